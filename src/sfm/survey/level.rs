//! Which way is up in a model, going by its gimbal, by how the cameras were held, and by the
//! ground.

use glam::{DMat3, DQuat, DVec3, UVec2};

use super::fit::Hint;
use crate::core::{median_point, quantile, sample};
use crate::geometry::{Camera, Pose, Similarity, up};
use crate::sfm::input::Tags;
use crate::sfm::mapper::{Model, Point};

/// Cameras that look down and agree this well are on a gimbal.
const STEADY: f64 = 0.9995;

/// Stands the model so that −y is up and a usual point is one unit from its cameras. Returns what
/// is known of up in that frame.
pub fn stand(model: &mut Model, tags: &[&Tags]) -> Vec<Hint> {
    let as_held = |(photo, pose): (usize, &Pose)| {
        let [forward, up] = [DVec3::Z, tags[photo].up].map(|it| pose.rotation.transpose() * it);
        Camera::look_at(pose.position, pose.position + forward, up, UVec2::ONE, 1.0)
    };
    let cameras: Vec<_> = model.cameras.placed().map(as_held).collect();
    let mean =
        |of: fn(&Camera) -> DVec3| cameras.iter().map(of).sum::<DVec3>() / cameras.len() as f64;
    let distance = |point: &Point| {
        Some(point.position.distance(model.cameras.poses[point.track[0].photo()]?.position))
    };
    let depth = quantile(model.points.iter().filter_map(distance), 0.5);
    let (held, looks_down) =
        (up::from_cameras(&cameras, depth), up::looking_down(&cameras, depth).is_some());
    let is_steady = looks_down && mean(Camera::forward).length() > STEADY;
    let by_cameras = Hint {
        up: held,
        degrees: if is_steady { 0.7 } else { 4.0 },
        // On a flight to and fro, any tilt of the camera cancels.
        is_guess: !(looks_down && mean(Camera::up).length() < 0.3),
    };

    let heading = cameras[0].forward() + 0.5 * cameras[0].up();
    let level = |up: DVec3| {
        Camera::look_at(DVec3::ZERO, heading.reject_from(up), up, UVec2::ONE, 1.0).rotation
    };
    let points: Vec<_> =
        sample(&model.points, 20_000).map(|point| level(held) * point.position).collect();
    // A plane that is tilted far from the cameras' up is a hillside or a wall.
    let floor =
        up::from_floors(&points).filter(|floor| -floor.y > if looks_down { 0.7 } else { 0.97 });
    let by_floor =
        floor.map(|it| Hint { up: level(held).transpose() * it, degrees: 2.0, is_guess: true });
    let mut hints: Vec<_> =
        [gimbal(model, tags), by_floor, Some(by_cameras)].into_iter().flatten().collect();
    hints.sort_by(|a, b| a.degrees.total_cmp(&b.degrees));

    let rotation =
        DMat3::from_quat(DQuat::from_rotation_arc(level(held) * hints[0].up, DVec3::NEG_Y))
            * level(held);
    let scale = 1.0 / depth.max(1e-30);
    // Along a line, GPS leaves open whether the cameras face a wall or the ground. The guess is the
    // first, but the fit must be able to start from the second.
    let facing = Some(-mean(Camera::forward)).filter(|it| !looks_down && it.length() > 0.85);
    hints.extend(facing.map(|it| Hint { up: it.normalize(), degrees: 90.0, is_guess: true }));
    model.transform(&Similarity {
        rotation,
        scale,
        translation: -scale * (rotation * mean(|camera| camera.position)),
    });
    hints.into_iter().map(|it| Hint { up: rotation * it.up, ..it }).collect()
}

/// Only if the photos' readings agree with one another, as those of a gimbal that works do.
fn gimbal(model: &Model, tags: &[&Tags]) -> Option<Hint> {
    let ups = model
        .cameras
        .placed()
        .filter_map(|(photo, pose)| Some(pose.rotation.transpose() * tags[photo].gimbal?));
    let ups: Vec<_> = ups.collect();
    let up = median_point(&ups).try_normalize()?;
    let scatter = quantile(ups.iter().map(|it| it.angle_between(up).to_degrees()), 0.7);
    (scatter < 5.0).then_some(Hint { up, degrees: 0.5 + scatter / 4.0, is_guess: false })
}
