//! Surveys: captures whose cameras look one way, from all over a site that is wider than any photo.

use glam::{DQuat, DVec3};

use super::layout::Extent;
use super::pinhole::Camera;
use crate::statistics::quantile;

/// The cameras agree this well on a direction, and spread across it by this many depths.
const AGREEMENT: f64 = 0.7;
const RADIUS: f64 = 1.5;

fn spread(cameras: &[Camera], along: DVec3) -> f64 {
    let at = |share| quantile(cameras.iter().map(|it| it.position.dot(along)), share);
    at(0.9) - at(0.1)
}

/// Which way a survey looks, if cameras that see to a usual `depth` are one.
pub fn survey_axis(cameras: &[Camera], depth: f64) -> Option<DVec3> {
    let forward = cameras.iter().map(Camera::forward).sum::<DVec3>() / cameras.len() as f64;
    let is_wide = Extent::of_cameras(cameras).radius > RADIUS * depth;
    (forward.length() > AGREEMENT && is_wide && spread(cameras, forward) < depth)
        .then(|| forward.normalize())
}

/// Which way is up, for a survey that covers an area, as a flight does and a walk along a wall does
/// not. A drone may keep one heading, and then the tops of its photos all point along the ground.
pub fn above_survey(cameras: &[Camera], depth: f64) -> Option<DVec3> {
    let axis = survey_axis(cameras, depth).filter(|_| depth > 0.0)?;
    let across =
        |it: u8| DQuat::from_axis_angle(axis, 0.2 * f64::from(it)) * axis.any_orthonormal_vector();
    (0..16).all(|it| spread(cameras, across(it)) > depth).then_some(-axis)
}

#[test]
fn a_flight_at_one_heading_looks_down_and_a_walk_along_a_wall_does_not() {
    let grid = |gaps: [f64; 2]| {
        let camera = |it: u8| {
            let from = DVec3::new(gaps[0] * f64::from(it % 8), gaps[1] * f64::from(it / 8), 50.0);
            Camera::look_at(from, from - DVec3::Z, DVec3::Y, glam::UVec2::splat(8), 1.0)
        };
        above_survey(&Vec::from_iter((0..64).map(camera)), 50.0)
    };
    assert!(grid([30.0, 30.0]).unwrap().abs_diff_eq(DVec3::Z, 1e-9));
    assert_eq!([grid([60.0, 1.0]), grid([2.0, 2.0])], [None; 2]);
}
