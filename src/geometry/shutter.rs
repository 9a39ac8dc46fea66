//! A rolling shutter: the camera moves while its rows are read out.

use glam::{DVec2, DVec3};
use serde::{Deserialize, Serialize};

/// Time counts from the principal point, by the slope of a ray along the `sweep`. So the rates
/// include the readout time, and do not depend on the picture's size.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Shutter {
    /// The axis of the picture along which it is read: y, or x if it has been turned upright since.
    pub sweep: DVec2,
    /// The camera's rotation vector and its translation in a unit of time, in its own frame.
    pub spin: DVec3,
    pub velocity: DVec3,
}

impl Shutter {
    /// Where a point of the camera's frame is when its row is read.
    pub fn apply(&self, point: DVec3) -> DVec3 {
        point
            - self.sweep.dot(point.truncate()) / point.z * (self.spin.cross(point) + self.velocity)
    }
}
