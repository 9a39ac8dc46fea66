//! What the page is told of the scene.

use glam::{DVec3, UVec2};
use serde::Serialize;

use crate::camera::{Camera, paths::Orbit};

pub const MAX_PIXELS: usize = 3840 * 2160;
pub const MAX_SIDE: u32 = 4096;

#[derive(Clone, Serialize)]
struct Pose {
    position: DVec3,
    forward: DVec3,
    up: DVec3,
    fov: f64,
}

impl From<&Camera> for Pose {
    fn from(camera: &Camera) -> Self {
        Self {
            position: camera.position,
            forward: camera.forward(),
            up: camera.up(),
            fov: camera.fov(),
        }
    }
}

/// What the page is told once.
#[derive(Clone, Serialize)]
pub struct Setting {
    title: String,
    home: Pose,
    up: DVec3,
    distance: f64,
    cameras: Vec<Pose>,
    max_side: u32,
    max_pixels: usize,
}

impl Setting {
    pub fn new(title: String, orbit: &Orbit, cameras: &[Camera]) -> Self {
        Self {
            title,
            home: (&orbit.camera(0.0, UVec2::ONE)).into(),
            up: orbit.up,
            distance: orbit.distance,
            cameras: cameras.iter().map(Into::into).collect(),
            max_side: MAX_SIDE,
            max_pixels: MAX_PIXELS,
        }
    }
}
