//! Which cameras to render.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use glam::{DVec3, UVec2};

use super::panorama;
use crate::camera::paths::{self, Orbit};
use crate::camera::{Camera, Extent, files};
use crate::dataset::{Dataset, Split};
use crate::gpu::Gpu;
use crate::render::Renderer;
use crate::splats::Splats;
use crate::statistics::quantile;

const DEFAULT_SIZE: UVec2 = UVec2::new(1280, 720);
const PANORAMA_SIZE: UVec2 = UVec2::new(4096, 2048);

pub enum CameraPath {
    Orbit {
        frames: usize,
    },
    /// Smoothly past the guiding cameras.
    Tour {
        frames: usize,
    },
    /// In nerfstudio's format.
    File(PathBuf),
    /// The dataset's own.
    Views,
}

enum Cameras {
    /// Each with the name of its picture.
    Placed(Vec<(String, Camera)>),
    /// An orbit is placed once it can be seen.
    Orbit { orbit: Orbit, frames: usize, size: UVec2 },
}

/// A plan that needs no GPU yet.
pub struct Shoot {
    cameras: Cameras,
    extent: Extent,
    fps: Option<f64>,
    is_panorama: bool,
    /// The up to which panoramas are levelled, unless their cameras were given.
    level: Option<DVec3>,
}

/// Splats on the GPU, and the cameras to draw them from.
pub struct Frames {
    pub renderer: Renderer,
    pub cameras: Vec<(String, Camera)>,
    pub fps: Option<f64>,
    /// Whether each frame shows all that is around its camera.
    pub is_panorama: bool,
    /// A depth that takes in nearly all splats from the first camera.
    pub farthest: f32,
}

impl Shoot {
    /// The dataset's views guide it, or else `run_cameras`.
    pub fn plan(
        splats: &Splats,
        path: CameraPath,
        size: Option<UVec2>,
        mut is_panorama: bool,
        dataset: Option<(&Dataset, Split)>,
        run_cameras: impl FnOnce() -> Vec<Camera>,
    ) -> Result<Self> {
        let views = dataset.map(|(dataset, split)| dataset.split(split)).unwrap_or_default();
        let guides = match dataset {
            Some((dataset, _)) => {
                dataset.ensure_usable(views.len(), &[])?;
                views.iter().map(|view| view.camera).collect()
            }
            None => run_cameras(),
        };
        let orbit = splats.orbit(&guides);
        let extent = dataset.map_or(orbit.extent(), |(it, _)| it.extent(&it.views));
        let size = size.or(is_panorama.then_some(PANORAMA_SIZE));
        let (mut fps, usual_size) = (None, size.unwrap_or(DEFAULT_SIZE));
        let is_ours = matches!(path, CameraPath::Orbit { .. } | CameraPath::Tour { .. });
        let level = (is_panorama && is_ours).then_some(orbit.up);
        let cameras = match path {
            CameraPath::Orbit { frames } => Cameras::Orbit { orbit, frames, size: usual_size },
            CameraPath::Tour { frames } => {
                ensure!(
                    !guides.is_empty(),
                    "--tour needs the run's cameras.json beside the splats, or --scene"
                );
                Cameras::Placed(numbered(paths::tour(&guides, frames, usual_size)))
            }
            CameraPath::File(path) => {
                let file = files::read_path(&path, size)?;
                (fps, is_panorama) = (file.fps, is_panorama || file.is_panorama);
                Cameras::Placed(numbered(file.cameras))
            }
            CameraPath::Views => {
                let sized = |camera: Camera| size.map_or(camera, |size| camera.reframed(size));
                Cameras::Placed(views.into_iter().map(|it| (it.name, sized(it.camera))).collect())
            }
        };
        Ok(Self { cameras, extent, fps, is_panorama, level })
    }

    pub fn upload(self, gpu: &Gpu, splats: Splats) -> Result<Frames> {
        let Self { fps, is_panorama, level, .. } = self;
        let drawn = |it: &Camera| if is_panorama { panorama::faces(it)[0] } else { *it }.pixels();
        let pixels = match &self.cameras {
            Cameras::Placed(cameras) => cameras.iter().map(|it| drawn(&it.1)).max().unwrap_or(0),
            Cameras::Orbit { orbit, size, .. } => drawn(&orbit.camera(0.0, *size)),
        };
        let mut renderer = Renderer::sized(gpu, &splats, self.extent, pixels)?;
        let mut cameras = match self.cameras {
            Cameras::Placed(cameras) => cameras,
            Cameras::Orbit { orbit, frames, size } => {
                let orbit = renderer.unblocked(orbit)?;
                numbered(
                    (0..frames).map(|it| orbit.camera(it as f64 / frames as f64, size)).collect(),
                )
            }
        };
        if let Some(up) = level {
            for (_, camera) in &mut cameras {
                let ahead = camera.position + up.cross(camera.rotation.row(0));
                *camera = Camera::look_at(camera.position, ahead, up, camera.size, 1.0);
            }
        }
        let distance = |position: DVec3| position.distance(cameras[0].1.position);
        let farthest = 1.25 * quantile(splats.sample_positions().into_iter().map(distance), 0.98);
        Ok(Frames { renderer, cameras, fps, is_panorama, farthest: farthest.max(1e-6) as f32 })
    }
}

fn numbered(cameras: Vec<Camera>) -> Vec<(String, Camera)> {
    (0..).map(|index| format!("frame_{index:04}")).zip(cameras).collect()
}
