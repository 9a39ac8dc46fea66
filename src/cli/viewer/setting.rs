//! What the page is told of the scene.

use std::path::Path;
use std::time::SystemTime;

use glam::{DVec2, DVec3, UVec2, Vec3};
use serde::Serialize;

use crate::core::{io, sample};
use crate::geometry::Camera;
use crate::geometry::orbit::Orbit;
use crate::scene::View;

pub const MAX_PIXELS: usize = 3840 * 2160;
pub const MAX_SIDE: u32 = 4096;
const OUTLINE_POINTS: usize = 3000;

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

/// A model, as the page's commands must name it.
pub struct Shown<'a> {
    pub title: &'a Path,
    pub splats: &'a Path,
    /// The flags that say how to take it.
    pub flags: Vec<String>,
    pub background: Vec3,
    /// Whether the commands would choose another background.
    pub is_background_given: bool,
    /// Some of its points, with none of the far background.
    pub points: Vec<DVec3>,
}

/// What the page is told once.
#[derive(Serialize)]
pub struct Setting {
    /// Differs each time that a server starts.
    pub(super) server: String,
    /// Stays the same for as long as a view that was kept makes sense.
    model: String,
    title: String,
    /// The file's name and its flags, as a shell takes them.
    splats: String,
    pub(super) background: Vec3,
    is_background_given: bool,
    /// For the crop box to start from.
    points: Vec<DVec3>,
    home: Pose,
    up: DVec3,
    pub(super) distance: f64,
    pub(super) cameras: Vec<ViewerCamera>,
    max_side: u32,
    max_pixels: usize,
}

impl Setting {
    pub fn new(shown: Shown, orbit: &Orbit, cameras: Vec<ViewerCamera>) -> Self {
        let Shown { title, splats, mut flags, background, is_background_given, points } = shown;
        flags.insert(0, splats.to_string_lossy().into());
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
            splats: io::shell_line(&flags),
            background,
            is_background_given,
            points: sample(&points, OUTLINE_POINTS).copied().collect(),
            home: (&orbit.camera(0.0, UVec2::ONE)).into(),
            up,
            distance,
            cameras,
            max_side: MAX_SIDE,
            max_pixels: MAX_PIXELS,
        }
    }
}
