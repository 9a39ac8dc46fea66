//! The sphere beyond which splats are far background: sky, and land too distant to show parallax.

use glam::DVec3;

use super::camera::Camera;
use super::layout::Extent;
use crate::core::{median_point, quantile};

/// The horizon's radius, in sizes of the scene.
const RADIUS: f64 = 20.0;

#[derive(Clone, Copy, Debug)]
pub struct Horizon {
    pub centre: DVec3,
    pub radius: f64,
}

impl Horizon {
    /// The scene's size is the spread of its cameras or the median distance of its `positions`,
    /// whichever is more. So a scene's points and its splats give about the same horizon.
    pub fn of(cameras: &[Camera], positions: &[DVec3]) -> Self {
        let Extent { centre, radius } = match cameras {
            [] => Extent { centre: median_point(positions), radius: 0.0 },
            _ => Extent::of_cameras(cameras),
        };
        let usual = quantile(positions.iter().map(|it| it.distance(centre)), 0.5);
        Self { centre, radius: RADIUS * radius.max(usual) }
    }

    pub fn is_beyond(&self, point: DVec3) -> bool {
        self.radius > 0.0 && point.distance_squared(self.centre) > self.radius * self.radius
    }
}
