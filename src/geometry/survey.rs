//! Surveys: captures whose cameras look one way, from all over a site that is wider than any photo.

use glam::DVec3;

use super::camera::Camera;
use super::layout::Extent;
use crate::core::quantile;

/// The cameras agree this well on a direction, and spread across it by this many depths.
const AGREEMENT: f64 = 0.7;
const RADIUS: f64 = 1.5;

pub fn spread(cameras: &[Camera], along: DVec3) -> f64 {
    let at = |share| quantile(cameras.iter().map(|it| it.position.dot(along)), share);
    at(0.9) - at(0.1)
}

/// Which way the cameras look, if they agree on that.
pub fn common_direction(cameras: &[Camera]) -> Option<DVec3> {
    let forward = cameras.iter().map(Camera::forward).sum::<DVec3>() / cameras.len() as f64;
    (forward.length() > AGREEMENT).then_some(forward)
}

/// Which way a survey looks, if cameras that see to a usual `depth` are one.
pub fn survey_axis(cameras: &[Camera], depth: f64) -> Option<DVec3> {
    let forward = common_direction(cameras).filter(|_| depth > 0.0)?;
    let is_wide = Extent::of_cameras(cameras).radius > RADIUS * depth;
    (is_wide && spread(cameras, forward) < depth).then(|| forward.normalize())
}
