//! Pictures of fixed splats.

use anyhow::Result;
use glam::UVec2;
use image::Rgba32FImage;

use super::gpu_splats::GpuSplats;
use super::pipeline::{PendingPicture, Pipeline};
use super::project::Paint;
use super::uniforms::RenderSettings;
use crate::camera::paths::Orbit;
use crate::camera::{Camera, Extent};
use crate::error::Error;
use crate::gpu::Gpu;
use crate::picture::{self, Picture, SurfacePicture};
use crate::splats::Splats;

/// Larger pictures are drawn in bands.
const USUAL_PIXELS: usize = 1 << 22;
const MOST_PIXELS_AT_ONCE: usize = 1 << 24;

/// Splats on the GPU, and the buffers to draw them with.
pub struct Renderer {
    pub(crate) model: GpuSplats,
    pub(crate) pipeline: Pipeline,
    pub(crate) settings: RenderSettings,
}

impl Renderer {
    /// Uploads the splats. The near plane follows from their size, so units do not matter.
    pub fn new(gpu: &Gpu, splats: &Splats) -> Result<Self, Error> {
        Ok(Self::sized(gpu, splats, splats.orbit(&[]).extent(), USUAL_PIXELS)?)
    }

    /// Draws what `camera` sees, at up to 16,384 pixels a side.
    pub fn render(&mut self, camera: &Camera) -> Result<Picture, Error> {
        camera.ensure_sound()?;
        Ok(Picture(self.paint(camera, Paint::Colour)?))
    }

    /// The depths and normals of what `camera` sees.
    pub fn render_surface(&mut self, camera: &Camera) -> Result<SurfacePicture, Error> {
        camera.ensure_sound()?;
        Ok(self.start_render(camera, Paint::Surface)?.wait_for_surface()?)
    }

    pub(crate) fn start_render(&mut self, camera: &Camera, paint: Paint) -> Result<PendingPicture> {
        self.pipeline.start_render(&self.model, &self.settings.uniforms(camera), paint)
    }

    /// A renderer for a scene of this extent, and for pictures of about this many pixels.
    pub(crate) fn sized(gpu: &Gpu, splats: &Splats, extent: Extent, pixels: usize) -> Result<Self> {
        gpu.ensure_memory_limit();
        let model = GpuSplats::upload(gpu, &splats.rows)?;
        let pipeline = Pipeline::new(gpu, model.len, pixels.min(MOST_PIXELS_AT_ONCE))?;
        let settings = RenderSettings {
            origin: splats.origin,
            near: extent.near_plane(),
            antialias: splats.antialiased,
        };
        Ok(Self { model, pipeline, settings })
    }

    /// Brings an orbit that no cameras guided inside the walls or hedges that would block it: to
    /// about the farthest distance from which its most blurred view is the least so.
    pub(crate) fn unblocked(&mut self, orbit: Orbit) -> Result<Orbit> {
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
                *sharpness = picture::sharpness(&self.paint(&camera, Paint::Colour)?);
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

    pub(crate) fn paint(&mut self, camera: &Camera, paint: Paint) -> Result<Rgba32FImage> {
        self.pipeline.render(&self.model, &self.settings.uniforms(camera), paint)
    }
}
