//! Which cameras to render.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use glam::{DVec3, UVec2};

use crate::camera::paths::{self, Orbit};
use crate::camera::{Camera, Extent, files};
use crate::dataset::{Dataset, Split};
use crate::gpu::Gpu;
use crate::render::Renderer;
use crate::splats::Splats;
use crate::statistics::quantile;

const DEFAULT_SIZE: UVec2 = UVec2::new(1280, 720);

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
}

/// Splats on the GPU, and the cameras to draw them from.
pub struct Frames {
    pub renderer: Renderer,
    pub cameras: Vec<(String, Camera)>,
    pub fps: Option<f64>,
    /// A depth that takes in nearly all splats from the first camera.
    pub farthest: f32,
}

impl Shoot {
    /// The dataset's views guide it, or else `run_cameras`.
    pub fn plan(
        splats: &Splats,
        path: CameraPath,
        size: Option<UVec2>,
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
        let (mut fps, usual_size) = (None, size.unwrap_or(DEFAULT_SIZE));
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
                let cameras;
                (cameras, fps) = files::read_path(&path, size)?;
                Cameras::Placed(numbered(cameras))
            }
            CameraPath::Views => {
                let sized = |camera: Camera| size.map_or(camera, |size| camera.reframed(size));
                Cameras::Placed(views.into_iter().map(|it| (it.name, sized(it.camera))).collect())
            }
        };
        Ok(Self { cameras, extent, fps })
    }

    pub fn upload(self, gpu: &Gpu, splats: Splats) -> Result<Frames> {
        let pixels = match &self.cameras {
            Cameras::Placed(cameras) => cameras.iter().map(|it| it.1.pixels()).max().unwrap_or(0),
            Cameras::Orbit { size, .. } => size.element_product() as usize,
        };
        let mut renderer = Renderer::sized(gpu, &splats, self.extent, pixels)?;
        let cameras = match self.cameras {
            Cameras::Placed(cameras) => cameras,
            Cameras::Orbit { orbit, frames, size } => {
                let orbit = renderer.unblocked(orbit)?;
                numbered(
                    (0..frames).map(|it| orbit.camera(it as f64 / frames as f64, size)).collect(),
                )
            }
        };
        let distance = |position: DVec3| position.distance(cameras[0].1.position);
        let farthest = 1.25 * quantile(splats.sample_positions().into_iter().map(distance), 0.98);
        Ok(Frames { renderer, cameras, fps: self.fps, farthest: farthest.max(1e-6) as f32 })
    }
}

fn numbered(cameras: Vec<Camera>) -> Vec<(String, Camera)> {
    (0..).map(|index| format!("frame_{index:04}")).zip(cameras).collect()
}
