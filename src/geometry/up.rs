//! Which way is up: from the cameras if there are any, and else from floors and tables.

use glam::{DMat3, DVec2, DVec3};

use super::camera::Camera;
use super::pose::outer;
use super::survey::spread;
use crate::core::{median_point, quantile, sample};

/// In COLMAP's frame this is roughly up, as photos are mostly taken upright.
pub const USUAL: DVec3 = DVec3::NEG_Y;
/// A layer's thickness, in median distances from the model's centre.
const LAYER: f64 = 0.03;
const LAYERS: usize = 256;
/// The sine of the most that a floor is tilted. The search goes a little further, so that the
/// approach to a wall is not taken for a floor.
const MOST_TILT: f64 = 0.8;
const SEARCHED_TILT: f64 = 0.85;
/// How much more crowded the layers must be along a direction for it to replace the usual up.
const LEAST_GAIN: f64 = 1.25;

/// From cameras that see to a usual `depth`, or 0 if that is unknown.
pub fn from_cameras(cameras: &[Camera], depth: f64) -> DVec3 {
    looking_down(cameras, depth).map_or_else(|| held_level(cameras), |down| -down)
}

/// The cameras' common direction, if it is down. People and drones that face a wall hold the camera
/// level, and move sideways. So they face the ground if they are rolled far more than they are
/// aimed apart, or if they travel a long way towards the tops of their photos. The cameras are in
/// the order in which they were used.
pub fn looking_down(cameras: &[Camera], depth: f64) -> Option<DVec3> {
    let mean =
        |of: fn(&Camera) -> DVec3| cameras.iter().map(of).sum::<DVec3>() / cameras.len() as f64;
    let (forward, top) = (mean(Camera::forward), mean(Camera::up));
    let are_rolled =
        top.length() < 0.6 || 1.0 - top.length() > 0.02 + 10.0 * (1.0 - forward.length());
    let steps = cameras.windows(2).map(|it| it[1].rotation * (it[1].position - it[0].position));
    let shares: DVec3 = steps.map(|it| it.normalize_or_zero().powf(2.0)).sum();
    let flies = shares.y > shares.x + shares.z
        && depth > 0.0
        && spread(cameras, top.normalize_or_zero()) > 0.5 * depth;
    // A survey that was placed by another program has z up.
    let is_placed = forward.z < -0.98
        && depth > 0.0
        && spread(cameras, DVec3::X).min(spread(cameras, DVec3::Y)) > 0.5 * depth;
    (forward.length() > 0.85 && (are_rolled || flies || is_placed)).then(|| forward.normalize())
}

/// People hold cameras level and rarely point them at the sky, so up is at right angles to the
/// cameras' x axes.
fn held_level(cameras: &[Camera]) -> DVec3 {
    let (mut sideways, mut hint) = (DMat3::IDENTITY * 0.02 * cameras.len() as f64, DVec3::ZERO);
    for camera in cameras {
        sideways += outer(camera.rotation.row(0), camera.rotation.row(0));
        hint += camera.up() - 0.1 * camera.forward();
    }
    // On a straight walk those axes leave the pitch open, and the floor is more level than the aim.
    let travel = cameras
        .windows(2)
        .map(|it| (it[1].position - it[0].position).normalize_or_zero())
        .sum::<DVec3>()
        / cameras.len() as f64;
    if quantile(cameras.iter().map(|it| it.forward().dot(travel).abs()), 0.5) > 0.8 {
        sideways += outer(travel, travel) * 0.2 * cameras.len() as f64;
    }
    (sideways.inverse() * hint).normalize_or(USUAL)
}

/// The direction near [`USUAL`] along which the positions crowd into the fewest layers.
pub fn from_floors(positions: &[DVec3]) -> Option<DVec3> {
    let centre = median_point(positions);
    let layer = LAYER * quantile(positions.iter().map(|it| it.distance(centre)), 0.5);
    let offsets: Vec<_> = sample(positions, 5000).map(|it| (it - centre) / layer).collect();
    let best_near = |around: DVec2, reach: i32, spacing: f64| {
        (-reach..=reach)
            .flat_map(|x| (-reach..=reach).map(move |z| glam::ivec2(x, z).as_dvec2()))
            .map(|cell| around + spacing * cell)
            .filter(|tilt| tilt.length() < SEARCHED_TILT)
            .max_by_key(|&tilt| crowding(&offsets, tilted(tilt)))
    };
    let coarse = best_near(DVec2::ZERO, (SEARCHED_TILT / LAYER) as i32, LAYER)?;
    let tilt = best_near(coarse, 6, LAYER / 6.0)?;
    let [found, usual] = [tilted(tilt), USUAL].map(|up| crowding(&offsets, up) as f64);
    (tilt.length() < MOST_TILT && found > LEAST_GAIN * usual).then(|| tilted(tilt))
}

/// The upward direction with this x and z.
fn tilted(tilt: DVec2) -> DVec3 {
    DVec3::new(tilt.x, -(1.0 - tilt.length_squared()).sqrt(), tilt.y)
}

/// How many pairs of `offsets` share a layer. Those beyond the last layer are backdrop.
fn crowding(offsets: &[DVec3], up: DVec3) -> usize {
    let mut counts = [0usize; LAYERS];
    // The half keeps a floor through the centre from being cut in two.
    let heights = offsets.iter().map(|offset| offset.dot(up) + (LAYERS / 2) as f64 + 0.5);
    for height in heights.filter(|height| (0.0..LAYERS as f64).contains(height)) {
        counts[height as usize] += 1;
    }
    counts.iter().map(|count| count * count.saturating_sub(1) / 2).sum()
}

#[test]
fn a_tilted_floor_gives_the_up_but_a_ball_or_a_wall_does_not() {
    let up_of = |positions: &[DVec3]| from_floors(positions).unwrap_or(USUAL);
    let mut random = crate::core::Random::new(&[5]);
    let mut point = || DVec3::from([(); 3].map(|()| random.between(-1.0, 1.0)));
    let ball: Vec<_> = (0..6000).map(|_| point()).filter(|it| it.length() < 1.0).collect();
    let mut beside_ball = |normal: DVec3| {
        let plane = (0..1500).map(|_| 2.0 * point().reject_from(normal) - normal + 0.01 * point());
        up_of(&plane.chain(ball.clone()).collect::<Vec<_>>())
    };
    let floor = DVec3::new(0.3, -0.9, -0.3).normalize();
    assert!(beside_ball(floor).dot(floor) > 0.999);
    assert_eq!(beside_ball(DVec3::new(0.0, -0.3, 0.95)), USUAL);
    assert_eq!(up_of(&ball), USUAL);
    assert_eq!(up_of(&[DVec3::ONE; 9]), USUAL);
    assert_eq!(up_of(&[]), USUAL);
}

#[test]
fn flights_look_down_and_rows_along_a_wall_do_not() {
    // Eight rows of eight, with this step within a row and between rows, and rolled by up to
    // `roll`.
    let looks_down = |step: DVec2, between: DVec2, roll: f64| {
        let camera = |it: u8| {
            let from = (step * f64::from(it % 8) + between * f64::from(it / 8)).extend(50.0);
            let top = DVec3::Y.rotate_z(roll * f64::from(it).sin());
            Camera::look_at(from, from + DVec3::Z, top, glam::UVec2::splat(8), 1.0)
        };
        let down = looking_down(&Vec::from_iter((0..64).map(camera)), 50.0);
        down.inspect(|it| assert!(it.abs_diff_eq(DVec3::Z, 1e-9))).is_some()
    };
    let (sideways, ahead) = (20.0 * DVec2::X, 20.0 * DVec2::Y);
    assert!(looks_down(ahead, sideways, 0.0) && looks_down(ahead, 8.0 * ahead, 0.0));
    assert!(looks_down(sideways, ahead, 0.5), "a kite swings");
    assert!(!looks_down(sideways, ahead, 0.05) && !looks_down(sideways, 8.0 * sideways, 0.05));
    assert!(!looks_down(0.1 * ahead, 0.1 * sideways, 0.0), "an arm reaches this far");
}

#[test]
fn a_straight_walk_is_level_however_the_camera_was_aimed() {
    let camera = |x: i32| {
        Camera::looking_at(
            [x.into(), 0.0, 0.0],
            [f64::from(x) + 1.0, 0.0, 0.2],
            [0.0, 0.0, 1.0],
            [40, 30],
            1.0,
        )
    };
    let up = from_cameras(&Vec::from_iter((0..30).map(camera)), 0.0);
    assert!(up.angle_between(DVec3::Z) < 0.04, "{up}");
}
