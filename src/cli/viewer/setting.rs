//! What the page is told of the scene.

use std::path::Path;
use std::time::SystemTime;

use glam::{DVec2, DVec3, UVec2};
use serde::Serialize;

use crate::core::io;
use crate::geometry::Camera;
use crate::geometry::orbit::Orbit;
use crate::scene::View;

pub const MAX_PIXELS: usize = 3840 * 2160;
pub const MAX_SIDE: u32 = 4096;

#[derive(Serialize)]
struct Pose {
    position: DVec3,
    forward: DVec3,
    up: DVec3,
    /// The tangents of half the field of view, across and down.
    slopes: DVec2,
}

impl From<&Camera> for Pose {
    fn from(camera: &Camera) -> Self {
        let slopes = 0.5 * camera.size.as_dvec2() / camera.focal;
        Self { position: camera.position, forward: camera.forward(), up: camera.up(), slopes }
    }
}

/// A place from which a photo was taken.
#[derive(Serialize)]
pub struct ViewerCamera {
    name: String,
    held_out: bool,
    pose: Pose,
    size: UVec2,
    has_photo: bool,
    #[serde(skip)]
    pub(super) camera: Camera,
    #[serde(skip)]
    pub(super) photo: Option<View>,
}

impl ViewerCamera {
    pub fn new(name: &str, camera: Camera, held_out: bool, photo: Option<&View>) -> Self {
        let (pose, size, has_photo) = ((&camera).into(), camera.size, photo.is_some());
        Self { name: name.into(), held_out, pose, size, has_photo, camera, photo: photo.cloned() }
    }
}

/// What the page is told once.
#[derive(Serialize)]
pub struct Setting {
    /// Differs each time that a server starts.
    pub(super) server: String,
    /// Stays the same for as long as a view that was kept makes sense.
    model: String,
    title: String,
    /// The file's name, as a shell takes it.
    splats: String,
    home: Pose,
    up: DVec3,
    pub(super) distance: f64,
    pub(super) cameras: Vec<ViewerCamera>,
    max_side: u32,
    max_pixels: usize,
}

impl Setting {
    pub fn new(title: &Path, splats: &Path, orbit: &Orbit, cameras: Vec<ViewerCamera>) -> Self {
        let Orbit { up, distance, .. } = *orbit;
        Self {
            server: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos().to_string(),
            model: format!(
                "{} {} {distance:.1e} {}",
                splats.display(),
                cameras.len(),
                (4.0 * up).round().as_ivec3()
            ),
            title: title.display().to_string(),
            splats: io::shell_word(&splats.to_string_lossy()).to_string(),
            home: (&orbit.camera(0.0, UVec2::ONE)).into(),
            up,
            distance,
            cameras,
            max_side: MAX_SIDE,
            max_pixels: MAX_PIXELS,
        }
    }
}
