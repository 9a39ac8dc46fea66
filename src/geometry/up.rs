//! Which way is up: from the cameras if there are any, and else from floors and tables.

use glam::{DMat3, DVec2, DVec3};

use super::camera::Camera;
use super::pose::outer;
use super::survey::covers_an_area;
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

/// The cameras' common direction, if it is down. It is if they are rolled every way about it, or
/// cover an area, as a flight does and a walk along a wall does not. The second test is for drones
/// that keep one heading, whose photos' tops all point the same way along the ground.
pub fn looking_down(cameras: &[Camera], depth: f64) -> Option<DVec3> {
    let mean =
        |of: fn(&Camera) -> DVec3| cameras.iter().map(of).sum::<DVec3>() / cameras.len() as f64;
    let are_rolled = mean(Camera::forward).length() > 0.85 && mean(Camera::up).length() < 0.6;
    (are_rolled || covers_an_area(cameras, depth)).then(|| mean(Camera::forward).normalize())
}

/// People hold cameras level and rarely point them at the sky, so up is at right angles to the
/// cameras' x axes.
fn held_level(cameras: &[Camera]) -> DVec3 {
    let (mut sideways, mut hint) = (DMat3::IDENTITY * 0.02 * cameras.len() as f64, DVec3::ZERO);
    for camera in cameras {
        sideways += outer(camera.rotation.row(0), camera.rotation.row(0));
        hint += camera.up() - 0.1 * camera.forward();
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
fn a_flight_at_one_heading_looks_down_and_a_walk_along_a_wall_does_not() {
    let grid = |gaps: [f64; 2]| {
        let camera = |it: u8| {
            let from = DVec3::new(gaps[0] * f64::from(it % 8), gaps[1] * f64::from(it / 8), 50.0);
            Camera::look_at(from, from - DVec3::Z, DVec3::Y, glam::UVec2::splat(8), 1.0)
        };
        looking_down(&Vec::from_iter((0..64).map(camera)), 50.0)
    };
    assert!(grid([30.0, 30.0]).unwrap().abs_diff_eq(DVec3::NEG_Z, 1e-9));
    assert_eq!([grid([60.0, 1.0]), grid([2.0, 2.0])], [None; 2]);
}
