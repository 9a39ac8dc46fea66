//! Which cameras to render.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use glam::{DVec3, UVec2};
use serde::de::IgnoredAny;

use crate::core::statistics::quantile;
use crate::geometry::orbit::{self, Direction, Orbit};
use crate::geometry::{Camera, Extent, Similarity, camera_files};
use crate::gpu::Gpu;
use crate::render::Renderer;
use crate::scene::{Dataset, Split, read_poses};
use crate::splats::Splats;
use super::panorama;

const DEFAULT_SIZE: UVec2 = UVec2::new(1280, 720);
const PANORAMA_SIZE: UVec2 = UVec2::new(4096, 2048);

pub enum CameraPath {
    Orbit {
        frames: usize,
        direction: Direction,
    },
    /// Smoothly past the guiding cameras.
    Tour {
        frames: usize,
    },
    /// With what has been done to the splats since they were in the frame of their photos.
    File(PathBuf, Similarity),
    /// The dataset's own.
    Views,
}

/// A plan that needs no GPU yet.
pub struct FramePlan {
    cameras: Vec<Camera>,
    /// With its frames and their size. It is placed once it can be seen.
    orbit: Option<(Orbit, Direction, usize, UVec2)>,
    photos: Vec<String>,
    is_named: bool,
    extent: Extent,
    fps: Option<f64>,
    is_panorama: bool,
    /// The up to which panoramas are levelled, unless their cameras were given.
    level: Option<DVec3>,
}

/// Splats on the GPU, and the cameras to draw them from.
pub struct Frames {
    pub renderer: Renderer,
    pub cameras: Vec<Camera>,
    /// The names of the cameras' photos, if they have any.
    pub photos: Vec<String>,
    /// Whether a folder's frames take those names.
    pub is_named: bool,
    pub fps: Option<f64>,
    /// Whether each frame shows all that is around its camera.
    pub is_panorama: bool,
    /// A depth that takes in nearly all splats from the first camera.
    pub farthest: f32,
}

/// Enough of a file of cameras to tell its kind.
#[derive(serde::Deserialize)]
#[serde(untagged)]
enum Kind {
    Cameras(#[expect(dead_code)] Vec<IgnoredAny>),
    Path {
        #[serde(rename = "camera_path")]
        _frames: IgnoredAny,
    },
}

impl FramePlan {
    /// The dataset's views guide it, or else `run_cameras`.
    pub fn plan(
        splats: &Splats,
        path: CameraPath,
        size: Option<UVec2>,
        is_panorama: bool,
        dataset: Option<(&Dataset, Split)>,
        run_cameras: Vec<Camera>,
    ) -> Result<Self> {
        let views = dataset.map(|(dataset, split)| dataset.split(split)).unwrap_or_default();
        let guides = match dataset {
            Some((dataset, _)) => {
                dataset.ensure_usable(views.len(), &[])?;
                views.iter().map(|view| view.camera).collect()
            }
            None => run_cameras,
        };
        let orbit = splats.orbit(&guides);
        let size = size.or(is_panorama.then_some(PANORAMA_SIZE));
        let is_ours = matches!(path, CameraPath::Orbit { .. } | CameraPath::Tour { .. });
        let mut shoot = Self {
            cameras: Vec::new(),
            orbit: None,
            photos: Vec::new(),
            is_named: matches!(path, CameraPath::Views),
            extent: dataset.map_or(orbit.extent(), |(it, _)| it.extent(&it.views)),
            fps: None,
            is_panorama,
            level: (is_panorama && is_ours).then_some(orbit.up),
        };
        let usual_size = size.unwrap_or(DEFAULT_SIZE);
        let sized = |camera: Camera| size.map_or(camera, |size| camera.reframed(size));
        match path {
            CameraPath::Orbit { frames, direction } => {
                shoot.orbit = Some((orbit, direction, frames, usual_size))
            }
            CameraPath::Tour { frames } => {
                ensure!(
                    !guides.is_empty(),
                    "--tour needs the run's cameras.json beside the splats, or --scene"
                );
                shoot.cameras = crate::geometry::orbit::tour(&guides, frames, usual_size);
            }
            CameraPath::File(path, moved) => {
                let photos = match io::read_json(&path) {
                    Ok(Kind::Cameras(_)) => camera_files::read_cameras(&path)?,
                    Err(_) if io::read_text(&path)?.contains("\"transform_matrix\"") => {
                        read_poses(&path, usual_size)?
                    }
                    _ => {
                        let file = camera_files::read_path(&path, size)?;
                        return Ok(Self {
                            cameras: file.cameras,
                            fps: file.fps,
                            is_panorama: is_panorama || file.is_panorama,
                            ..shoot
                        });
                    }
                };
                ensure!(!photos.is_empty(), "{} lists no cameras", path.display());
                (shoot.photos, shoot.cameras) = photos
                    .into_iter()
                    .map(|(name, it)| (name, sized(moved.apply_to_camera(&it))))
                    .unzip();
            }
            CameraPath::Views => {
                (shoot.photos, shoot.cameras) =
                    views.into_iter().map(|it| (it.name, sized(it.camera))).unzip()
            }
        }
        Ok(shoot)
    }

    pub fn upload(self, gpu: &Gpu, splats: Splats) -> Result<Frames> {
        let Self { mut cameras, orbit, photos, is_named, extent, fps, is_panorama, level } = self;
        let drawn = |it: &Camera| if is_panorama { panorama::faces(it)[0] } else { *it }.pixels();
        let first = orbit.map(|(orbit, .., size)| orbit.camera(0.0, size));
        let pixels = cameras.iter().chain(&first).map(drawn).max().unwrap_or(0);
        let mut renderer = Renderer::of_any_size(gpu, &splats, extent, pixels)?;
        if let Some((orbit, direction, frames, size)) = orbit {
            let orbit =
                if direction.distance.is_some() { orbit } else { renderer.unblocked(orbit)? };
            let orbit = orbit.directed(&direction, size);
            cameras = (0..frames).map(|it| orbit.camera(it as f64 / frames as f64, size)).collect();
        }
        if let Some(up) = level {
            for camera in &mut cameras {
                let ahead = camera.position + up.cross(camera.rotation.row(0));
                *camera = Camera::look_at(camera.position, ahead, up, camera.size, 1.0);
            }
        }
        let distance = |position: DVec3| position.distance(cameras[0].position);
        let farthest = 1.25 * quantile(splats.sample_positions().into_iter().map(distance), 0.98);
        Ok(Frames {
            renderer,
            cameras,
            photos,
            is_named,
            fps,
            is_panorama,
            farthest: farthest.max(1e-6) as f32,
        })
    }
}
