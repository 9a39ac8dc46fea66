//! Boxes and spheres to crop to.

use glam::{DQuat, DVec3, EulerRot};

use crate::core::io::numbers;

/// A box or a sphere.
#[derive(Clone, Copy, Debug)]
pub struct Region(Shape);

#[derive(Clone, Copy, Debug)]
enum Shape {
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
    /// The box along the axes that has these two opposite corners.
    pub fn between(a: [f64; 3], b: [f64; 3]) -> Self {
        let (a, b) = (DVec3::from(a), DVec3::from(b));
        Self(Shape::Bounds([a.min(b), a.max(b)]))
    }

    /// A box that is rotated about the x, then the y, then the z axis.
    pub fn rotated_box(centre: [f64; 3], size: [f64; 3], degrees: [f64; 3]) -> Self {
        let (size, rotation) = (DVec3::from(size).abs(), rotation_from_degrees(degrees.into()));
        Self(Shape::Box { centre: centre.into(), size, rotation })
    }

    /// A sphere.
    pub fn sphere(centre: [f64; 3], radius: f64) -> Self {
        Self(Shape::Sphere { centre: centre.into(), radius })
    }

    /// From a centre, a size and, if it is rotated, three angles, with commas between.
    pub(crate) fn parse_box(text: &str) -> Option<Self> {
        let all = numbers::<9>(text).or_else(|| numbers(&format!("{text},0,0,0")))?;
        let parts = all.as_chunks().0;
        all.iter().all(|it| it.is_finite()).then(|| Self::rotated_box(parts[0], parts[1], parts[2]))
    }

    pub(crate) fn holds(&self, point: DVec3) -> bool {
        match self.0 {
            Shape::Bounds([low, high]) => point.cmpge(low).all() && point.cmple(high).all(),
            Shape::Box { centre, size, rotation } => {
                (rotation.inverse() * (point - centre)).abs().cmple(size / 2.0).all()
            }
            Shape::Sphere { centre, radius } => point.distance(centre) <= radius,
        }
    }
}

/// Whether a point is in all of the regions, or with `invert` in none.
pub fn crops_keep(crops: &[Region], invert: bool, point: DVec3) -> bool {
    crops.iter().all(|it| it.holds(point) != invert)
}

/// About the fixed x axis, then y, then z.
pub fn rotation_from_degrees(degrees: DVec3) -> DQuat {
    let [x, y, z] = degrees.to_array().map(f64::to_radians);
    DQuat::from_euler(EulerRot::ZYX, z, y, x)
}
