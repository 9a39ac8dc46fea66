//! Splats from a file, ready to be drawn, and where to look at them from.

use std::path::Path;

use anyhow::Result;
use glam::UVec2;
use image::Rgba32FImage;

use super::common::warn;
use crate::camera::paths::Orbit;
use crate::camera::{Camera, Extent, files};
use crate::gpu::Gpu;
use crate::render::{Model, Paint, Renderer, View};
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
    let positions = splats.sample_positions();
    let orbit = (!cameras.is_empty()).then(|| Orbit::among(cameras));
    let agrees = |orbit: &Orbit| splats.up.is_none_or(|up| up.dot(orbit.up) > 0.99);
    orbit.filter(agrees).unwrap_or_else(|| Orbit::around(&positions, splats.up))
}

pub struct Stage {
    pub model: Model,
    pub renderer: Renderer,
    /// The splats' description, without their rows.
    splats: Splats,
    near: f32,
}

impl Stage {
    pub fn new(gpu: &Gpu, mut splats: Splats, extent: Extent, pixels: usize) -> Result<Self> {
        const MOST_PIXELS_AT_ONCE: usize = 1 << 24;
        gpu.limit_memory(None);
        let model = Model::upload(gpu, &std::mem::take(&mut splats.rows))?;
        let renderer = Renderer::new(gpu, model.len, pixels.min(MOST_PIXELS_AT_ONCE))?;
        Ok(Self { model, renderer, splats, near: extent.near_plane() })
    }

    /// Brings an orbit that no cameras guided inside the walls or hedges that would block it: to
    /// the farthest distance at which the model looks about as sharp as from anywhere.
    pub fn clear(&mut self, orbit: Orbit) -> Result<Orbit> {
        const TRIAL_SIZE: UVec2 = UVec2::new(192, 128);
        const ANGLES: u32 = 6;
        if orbit.follows_cameras {
            return Ok(orbit);
        }
        let mut trials = Vec::new();
        for closer in 0..8 {
            let (trial, mut sharpness) = (orbit.scaled(0.72f64.powi(closer)), 0.0);
            for angle in 0..ANGLES {
                let camera = trial.camera(f64::from(angle) / f64::from(ANGLES), TRIAL_SIZE);
                sharpness += picture::sharpness(&self.render(&camera, Paint::Colour)?);
            }
            trials.push((trial, sharpness));
        }
        let best = trials.iter().map(|trial| trial.1).fold(0.0, f32::max);
        Ok(trials.iter().find(|trial| trial.1 >= 0.92 * best).map_or(orbit, |trial| trial.0))
    }

    pub fn viewer(&self) -> impl Fn(&Camera) -> View + use<> {
        let (origin, near, antialiased) = (self.splats.origin, self.near, self.splats.antialiased);
        move |camera| View::of(camera, origin, near).antialiased(antialiased)
    }

    pub fn render(&mut self, camera: &Camera, paint: Paint) -> Result<Rgba32FImage> {
        let view = self.viewer()(camera);
        self.renderer.render(&self.model, &view, paint)
    }
}
