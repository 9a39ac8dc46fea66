//! A rolling shutter: the camera moves while its rows are read out.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Result, ensure};
use glam::{DVec2, DVec3};
use serde::{Deserialize, Serialize};

use crate::core::io;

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
    pub fn times(self, factor: f64) -> Self {
        Self { spin: factor * self.spin, velocity: factor * self.velocity, ..self }
    }

    /// Adds the rates of `other`, and keeps its own sweep.
    pub fn plus(self, other: &Self) -> Self {
        Self { spin: self.spin + other.spin, velocity: self.velocity + other.velocity, ..self }
    }

    /// Where a point of the camera's frame is when its row is read.
    pub fn apply(&self, point: DVec3) -> DVec3 {
        point
            - self.sweep.dot(point.truncate()) / point.z * (self.spin.cross(point) + self.velocity)
    }
}

/// gausplat-shutters.json: the skew that solving took out of a model's keypoints. It stands beside
/// the model's files, whose poses are those of each photo's middle row.
#[derive(Default, Serialize, Deserialize)]
pub struct Shutters {
    format: u32,
    /// By the photos' names.
    pub photos: BTreeMap<String, Shutter>,
}

impl Shutters {
    pub const FILE: &str = "gausplat-shutters.json";
    const FORMAT: u32 = 1;

    pub fn new(photos: BTreeMap<String, Shutter>) -> Self {
        Self { format: Self::FORMAT, photos }
    }

    /// Those of the model in `folder`. Most have none.
    pub fn beside(folder: &Path) -> Result<Self> {
        let path = folder.join(Self::FILE);
        let shutters =
            io::read_versioned(&path, Self::FORMAT, |it: &Self| it.format)?.unwrap_or_default();
        for (name, Shutter { sweep, .. }) in &shutters.photos {
            let (path, name) = (path.display(), io::excerpt(name, 400));
            ensure!(DVec2::AXES.contains(sweep), "{path}: the sweep of {name} is neither x nor y");
        }
        Ok(shutters)
    }
}

#[test]
fn version_1_is_read() {
    let shutters = Shutters::beside(&crate::testing::in_repository("tests/data/shutters-v1"));
    let (spin, velocity) = (DVec3::new(0.001, 0.0, -0.002), DVec3::new(0.0, -0.25, 0.0));
    assert_eq!(shutters.unwrap().photos["a.jpg"], Shutter { sweep: DVec2::Y, spin, velocity });
}
