//! The whole sphere of directions, in a camera's frame: as a panorama, and as the faces of a cube.

use glam::{DMat3, DVec2, DVec3};

/// A 90° view along one of a camera's axes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Face {
    pub name: &'static str,
    right: DVec3,
    forward: DVec3,
}

impl Face {
    /// In the order of their names.
    pub const ALL: [Self; 6] = [
        Self { name: "ahead", right: DVec3::X, forward: DVec3::Z },
        Self { name: "back", right: DVec3::NEG_X, forward: DVec3::NEG_Z },
        Self { name: "down", right: DVec3::X, forward: DVec3::Y },
        Self { name: "left", right: DVec3::Z, forward: DVec3::NEG_X },
        Self { name: "right", right: DVec3::NEG_Z, forward: DVec3::X },
        Self { name: "up", right: DVec3::X, forward: DVec3::NEG_Y },
    ];

    /// From the camera's frame to the face's.
    pub fn face_from_camera(&self) -> DMat3 {
        DMat3::from_cols(self.right, self.forward.cross(self.right), self.forward).transpose()
    }
}

/// How far right and how far down a ray points, in radians.
pub fn angles_of(ray: DVec3) -> DVec2 {
    DVec2::new(ray.x.atan2(ray.z), ray.y.atan2(ray.x.hypot(ray.z)))
}

/// The unit ray with these [`angles_of`].
pub fn ray_at(DVec2 { x: right, y: down }: DVec2) -> DVec3 {
    DVec3::new(down.cos() * right.sin(), down.sin(), down.cos() * right.cos())
}

/// Pixels to a radian, across and down, in an equirectangular picture of this size.
pub fn panorama_focal(size: DVec2) -> DVec2 {
    size / DVec2::new(std::f64::consts::TAU, std::f64::consts::PI)
}
