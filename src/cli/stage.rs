//! Splats from a file, ready to be drawn, and where to look at them from.

use std::path::Path;

use anyhow::Result;
use glam::UVec2;
use image::Rgba32FImage;

use super::messages::warn;
use crate::camera::paths::Orbit;
use crate::camera::{Camera, Extent, files};
use crate::gpu::Gpu;
use crate::render::{Framing, Model, Paint, Renderer};
use crate::splats::Splats;
use crate::{io, picture, train};

/// The cameras of the run that made `splats`, a result or a checkpoint; none if it has no run.
pub fn run_cameras(splats: &Path) -> Vec<Camera> {
    let folder = io::folder_of(splats);
    let mut path = folder.join(train::CAMERAS);
    // The reference trainer keeps its results in point_cloud/iteration_N.
    for level in folder.canonicalize().iter().flat_map(|it| it.ancestors()).take(2) {
        if !path.is_file() && (level.ends_with("checkpoints") || level.ends_with("point_cloud")) {
            path = level.with_file_name(train::CAMERAS);
        }
    }
    let cameras = path
        .is_file()
        .then(|| files::read_cameras(&path).inspect_err(|error| warn(format_args!("{error:#}"))));
    cameras.and_then(Result::ok).unwrap_or_default()
}

/// An orbit guided by `cameras` if they show these splats, which may have been moved since.
pub fn orbit(splats: &Splats, cameras: &[Camera]) -> Orbit {
    let orbit = (!cameras.is_empty()).then(|| Orbit::among(cameras));
    let agrees = |orbit: &Orbit| splats.up.is_none_or(|up| up.dot(orbit.up) > 0.99);
    orbit.filter(agrees).unwrap_or_else(|| Orbit::around(&splats.sample_positions(), splats.up))
}

pub struct Stage {
    pub model: Model,
    pub renderer: Renderer,
    pub framing: Framing,
}

impl Stage {
    pub fn new(gpu: &Gpu, splats: Splats, extent: Extent, pixels: usize) -> Result<Self> {
        const MOST_PIXELS_AT_ONCE: usize = 1 << 24;
        gpu.limit_memory(None);
        let model = Model::upload(gpu, &splats.rows)?;
        let renderer = Renderer::new(gpu, model.len, pixels.min(MOST_PIXELS_AT_ONCE))?;
        let framing = Framing {
            origin: splats.origin,
            near: extent.near_plane(),
            antialias: splats.antialiased,
        };
        Ok(Self { model, renderer, framing })
    }

    /// Brings an orbit that no cameras guided inside the walls or hedges that would block it: to
    /// about the farthest distance from which its most blurred view is the least so.
    pub fn clear(&mut self, orbit: Orbit) -> Result<Orbit> {
        const TRIAL_SIZE: UVec2 = UVec2::new(192, 128);
        const ANGLES: usize = 12;
        if orbit.follows_cameras {
            return Ok(orbit);
        }
        let mut trials = Vec::new();
        for closer in 0..9 {
            let (trial, mut views) = (orbit.scaled(0.72f64.powi(closer)), [0.0; ANGLES]);
            for (angle, sharpness) in views.iter_mut().enumerate() {
                let camera = trial.camera(angle as f64 / ANGLES as f64, TRIAL_SIZE);
                *sharpness = picture::sharpness(&self.render(&camera, Paint::Colour)?);
            }
            trials.push((trial, views));
        }
        // Some directions hold less detail than others, so each is set against its own best.
        let sharpest: [f32; ANGLES] = std::array::from_fn(|angle| {
            trials.iter().map(|trial| trial.1[angle]).fold(1e-9, f32::max)
        });
        let worst = |views: &[f32; ANGLES]| {
            views.iter().zip(sharpest).map(|(view, best)| view / best).fold(1.0, f32::min)
        };
        let best = trials.iter().map(|trial| worst(&trial.1)).fold(0.0, f32::max);
        Ok(trials.iter().find(|trial| worst(&trial.1) >= 0.9 * best).map_or(orbit, |trial| trial.0))
    }

    pub fn render(&mut self, camera: &Camera, paint: Paint) -> Result<Rgba32FImage> {
        self.renderer.render(&self.model, &self.framing.view(camera), paint)
    }
}
