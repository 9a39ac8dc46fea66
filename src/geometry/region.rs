//! Boxes and spheres to crop to.

use glam::{DQuat, DVec3, EulerRot};

use crate::core::io::numbers;

#[derive(Clone, Copy, Debug)]
pub enum Region {
    /// The lowest and the highest corner.
    Bounds([DVec3; 2]),
    Box {
        centre: DVec3,
        size: DVec3,
        rotation: DQuat,
    },
    Sphere {
        centre: DVec3,
        radius: f64,
    },
}

impl Region {
    /// From a centre, a size and, if it is turned, three angles, with commas between.
    pub fn turned_box(text: &str) -> Option<Self> {
        let all = numbers::<9>(text).or_else(|| numbers(&format!("{text},0,0,0")))?;
        let [centre, size, degrees] = [0, 3, 6].map(|first| DVec3::from_slice(&all[first..]));
        (centre + size + degrees).is_finite().then(|| Self::Box {
            centre,
            size: size.abs(),
            rotation: rotation_from_degrees(degrees),
        })
    }

    pub fn holds(&self, point: DVec3) -> bool {
        match *self {
            Self::Bounds([low, high]) => point.cmpge(low).all() && point.cmple(high).all(),
            Self::Box { centre, size, rotation } => {
                (rotation.inverse() * (point - centre)).abs().cmple(size / 2.0).all()
            }
            Self::Sphere { centre, radius } => point.distance(centre) <= radius,
        }
    }
}

/// About x, then y, then z, which stay where they are.
pub fn rotation_from_degrees(degrees: DVec3) -> DQuat {
    let [x, y, z] = degrees.to_array().map(f64::to_radians);
    DQuat::from_euler(EulerRot::ZYX, z, y, x)
}
