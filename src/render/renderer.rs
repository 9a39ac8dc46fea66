//! Pictures of fixed splats.

use anyhow::Result;
use image::Rgba32FImage;

use super::colours::Precision;
use super::gpu_splats::GpuSplats;
use super::out_of_core::OutOfCore;
use super::pages::{Pages, Paging};
use super::pipeline::{PendingPicture, Pipeline};
use super::project::Paint;
use super::projected::PROJECTED_WORDS;
use super::rasterize::Rasterizer;
use super::uniforms::{CameraUniforms, RenderSettings};
use crate::core::{Error, Picture, SurfacePicture, is_out_of_memory};
use crate::geometry::{Camera, Extent};
use crate::gpu::{Buffer, Gpu, Sorter};
use crate::splats::Splats;

/// Larger pictures are drawn in bands.
const USUAL_PIXELS: usize = 1 << 22;
const MOST_PIXELS_AT_ONCE: usize = 1 << 24;
/// With room for fewer at a time, too many would be left out.
const FEWEST_STREAMED: usize = 1000;

/// Splats on the GPU, and the buffers to draw them with.
pub struct Renderer {
    pub(crate) model: Pages,
    pub(crate) pipeline: Pipeline,
    pub(crate) settings: RenderSettings,
    /// If there is one, `model` holds only what the last band needed.
    pub(crate) out_of_core: Option<OutOfCore>,
}

impl Renderer {
    /// Uploads the splats, or keeps a copy to draw them in parts if they do not fit. The near
    /// plane follows from their size, so units do not matter.
    pub fn new(gpu: &Gpu, splats: &Splats) -> Result<Self, Error> {
        Ok(Self::of_any_size(gpu, splats, splats.orbit(&[]).extent(), USUAL_PIXELS)?)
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

    /// A picture on the GPU, which may last only until the next is drawn.
    pub(crate) fn draw(&mut self, camera: &Camera, paint: Paint) -> Result<Buffer> {
        if !self.streams() && camera.pixels() <= self.pipeline.pixels(paint) {
            self.pipeline.draw_whole(&self.model, &self.settings.uniforms(camera), paint)?;
            return Ok(self.pipeline.rasterizer.image.clone());
        }
        let pending = self.start_render(camera, paint)?;
        self.pipeline.gpu.upload(&match paint {
            Paint::Surface => pending.wait_for_surface()?.words,
            _ => pending.wait()?.into_raw(),
        })
    }

    pub(crate) fn start_render(&mut self, camera: &Camera, paint: Paint) -> Result<PendingPicture> {
        self.start_drawing(&self.settings.uniforms(camera), paint)
    }

    pub(crate) fn start_drawing(
        &mut self,
        camera: &CameraUniforms,
        paint: Paint,
    ) -> Result<PendingPicture> {
        let Self { model, pipeline, out_of_core, .. } = self;
        let Some(out_of_core) = out_of_core else {
            return pipeline.start_render(model, camera, paint);
        };
        let seen = out_of_core.in_frustum(camera);
        pipeline.in_bands(camera.size(), paint, |pipeline, rows| {
            out_of_core.load(&pipeline.gpu, &mut model.0[0], &seen, rows)?;
            pipeline.draw_whole(model, &camera.band(rows), paint)
        })
    }

    /// With all splats on the GPU, for a scene of this extent and pictures of about these pixels.
    pub(crate) fn sized(gpu: &Gpu, splats: &Splats, extent: Extent, pixels: usize) -> Result<Self> {
        gpu.ensure_memory_limit();
        let (paging, pixels) = (Paging::of(gpu, splats.len()), pixels.min(MOST_PIXELS_AT_ONCE));
        let pipeline = Pipeline::new(gpu, paging, pixels)?;
        Ok(Self::with(Pages::upload(gpu, &splats.rows)?, pipeline, splats, extent))
    }

    /// As [`Self::sized`], but splats that do not fit are uploaded as each picture needs them.
    pub(crate) fn of_any_size(
        gpu: &Gpu,
        splats: &Splats,
        extent: Extent,
        pixels: usize,
    ) -> Result<Self> {
        const PAIRS_A_SPLAT: u64 = 4;
        let refusal = match Self::sized(gpu, splats, extent, pixels) {
            Err(error) if is_out_of_memory(&error) => error,
            whole => return whole,
        };
        let (precision, free) = (Precision::to_keep(&splats.rows), gpu.bytes_free());
        let a_splat = GpuSplats::bytes_a_splat(precision)
            + 4 * PROJECTED_WORDS as u64
            + Rasterizer::BYTES_A_SPLAT
            + PAIRS_A_SPLAT * Sorter::BYTES_A_PAIR;
        // A quarter of the memory is for the picture.
        let pixels = pixels.min(USUAL_PIXELS).min(free as usize / 4 / 16);
        let capacity = ((free / 4 * 3 / a_splat) as usize).min(GpuSplats::max_len(gpu));
        if capacity < FEWEST_STREAMED {
            return Err(refusal);
        }
        let pipeline = Pipeline::new(gpu, Paging::of(gpu, capacity), pixels)?;
        let model = Pages(vec![GpuSplats::empty(gpu, capacity, precision)?]);
        let out_of_core = Some(OutOfCore::new(splats.rows.clone(), capacity));
        Ok(Self { out_of_core, ..Self::with(model, pipeline, splats, extent) })
    }

    fn with(model: Pages, pipeline: Pipeline, splats: &Splats, extent: Extent) -> Self {
        let (origin, near, antialias) = (splats.origin, extent.near_plane(), splats.antialiased);
        Self {
            model,
            pipeline,
            settings: RenderSettings { origin, near, antialias },
            out_of_core: None,
        }
    }

    pub(crate) fn streams(&self) -> bool {
        self.out_of_core.is_some()
    }

    pub(crate) fn paint(&mut self, camera: &Camera, paint: Paint) -> Result<Rgba32FImage> {
        self.start_render(camera, paint)?.wait()
    }
}
