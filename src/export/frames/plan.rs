//! Which cameras to render.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use glam::{DVec3, UVec2};
use serde::de::IgnoredAny;

use super::destination::frame_names;
use super::panorama;
use crate::core::{io, quantile};
use crate::geometry::orbit::{Direction, Orbit};
use crate::geometry::{Camera, Extent, Horizon, NamedCameras, camera_files, tour};
use crate::gpu::Gpu;
use crate::model::Model;
use crate::render::Renderer;
use crate::scene::{Split, read_poses};
use crate::splats::Splats;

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
    File(PathBuf),
    /// The dataset's own.
    Views,
}

/// A plan that needs no GPU yet.
pub struct FramePlan {
    cameras: Vec<Camera>,
    /// With its frames and their size. It is placed once it can be seen.
    orbit: Option<(Orbit, Direction, usize, UVec2)>,
    photos: Vec<String>,
    /// Whether a folder's frames take those names.
    pub is_named: bool,
    extent: Extent,
    horizon: Horizon,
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
    /// The `split` of the model's given scene guides it, or else the model's own cameras.
    pub fn plan(
        model: &Model,
        path: CameraPath,
        size: Option<UVec2>,
        is_panorama: bool,
        split: Split,
    ) -> Result<Self> {
        let (splats, dataset) = (&model.splats, model.given_scene.as_ref());
        let views = dataset.map(|it| it.split(split)).unwrap_or_default();
        dataset.map_or(Ok(()), |it| it.ensure_usable(views.len(), &[]))?;
        let guides = if dataset.is_some() {
            views.iter().map(|view| view.camera).collect()
        } else {
            model.cameras()
        };
        let orbit = splats.framed_orbit(&guides);
        let size = size.or(is_panorama.then_some(PANORAMA_SIZE));
        let is_ours = matches!(path, CameraPath::Orbit { .. } | CameraPath::Tour { .. });
        let mut plan = Self {
            cameras: Vec::new(),
            orbit: None,
            photos: Vec::new(),
            is_named: matches!(path, CameraPath::Views),
            extent: dataset.map_or(orbit.extent(), |it| it.profile(&it.views).extent),
            horizon: splats.horizon(&guides),
            fps: None,
            is_panorama,
            level: (is_panorama && is_ours).then_some(orbit.up),
        };
        let usual_size = size.unwrap_or(DEFAULT_SIZE);
        let sized = |camera: Camera| size.map_or(camera, |size| camera.reframed(size));
        match path {
            CameraPath::Orbit { frames, direction }
                if orbit.is_walk && direction == Direction::default() =>
            {
                model.reporter.note(
                    "the photos were taken along a path: following that, in place of an orbit",
                );
                plan.cameras = tour(&guides, frames, usual_size);
            }
            CameraPath::Orbit { frames, direction } => {
                plan.orbit = Some((orbit, direction, frames, usual_size))
            }
            CameraPath::Tour { frames } => {
                ensure!(!guides.is_empty(), "--tour needs the model's cameras, or --scene");
                plan.cameras = tour(&guides, frames, usual_size);
            }
            CameraPath::File(path) => {
                let photos = match io::read_json(&path) {
                    Ok(Kind::Cameras(_)) => io::read_json::<NamedCameras>(&path)?.0,
                    Err(_) if io::read_text(&path)?.contains("\"transform_matrix\"") => {
                        read_poses(&path, usual_size)?
                    }
                    _ => {
                        let file = camera_files::read_path(&path, size)?;
                        return Ok(Self {
                            cameras: file.cameras,
                            fps: file.fps,
                            is_panorama: is_panorama || file.is_panorama,
                            ..plan
                        });
                    }
                };
                ensure!(!photos.is_empty(), "{} lists no cameras", path.display());
                (plan.photos, plan.cameras) = photos
                    .into_iter()
                    .map(|(name, it)| (name, sized(model.provenance.moved.apply_to_camera(&it))))
                    .unzip();
            }
            CameraPath::Views => {
                (plan.photos, plan.cameras) =
                    views.into_iter().map(|it| (it.name, sized(it.camera))).unzip()
            }
        }
        Ok(plan)
    }

    /// The names of a folder's frames.
    pub fn names(&self) -> Vec<String> {
        if self.is_named {
            self.photos.clone()
        } else {
            frame_names(self.orbit.map_or(self.cameras.len(), |it| it.2))
        }
    }

    pub fn upload(self, gpu: &Gpu, splats: Splats) -> Result<Frames> {
        let Self { mut cameras, orbit, photos, extent, horizon, fps, is_panorama, level, .. } =
            self;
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
        let near = splats.sample_positions().into_iter().filter(|&it| !horizon.is_beyond(it));
        let farthest = 1.25 * quantile(near.map(distance), 0.98);
        Ok(Frames {
            renderer,
            cameras,
            photos,
            fps,
            is_panorama,
            farthest: farthest.max(1e-6) as f32,
        })
    }
}
