//! The stages in a row, and the buffers between them.

use anyhow::Result;
use glam::UVec2;
use image::Rgba32FImage;

use super::bin::Bins;
use super::gpu_splats::GpuSplats;
use super::project::Paint;
use super::projected::{PROJECTED_WORDS, TRANSMITTANCE_MIN};
use super::rasterize::Rasterizer;
use super::uniforms::CameraUniforms;
use crate::camera::Camera;
use crate::error::is_out_of_memory;
use crate::gpu::{Buffer, Gpu, Reading, Staging};
use crate::picture::SurfacePicture;

pub struct Pipeline {
    gpu: Gpu,
    pub projected: Buffer,
    pub rasterizer: Rasterizer,
    pub staging: Staging,
}

impl Pipeline {
    /// A pipeline for up to `splats`, which draws larger pictures than `pixels` in bands.
    pub fn new(gpu: &Gpu, splats: usize, pixels: usize) -> Result<Self> {
        let pixels = pixels.min(gpu.max_words() / 4).max(2 * Camera::MAX_SIDE as usize);
        Ok(Self {
            gpu: gpu.clone(),
            projected: gpu.alloc(splats * PROJECTED_WORDS)?,
            rasterizer: Rasterizer::new(gpu, splats, pixels)?,
            staging: Staging::default(),
        })
    }

    /// The most pixels in a band.
    pub fn pixels(&self, paint: Paint) -> usize {
        self.rasterizer.image.words() / paint.words()
    }

    /// Queues one band's worth of picture, as [`Rasterizer::draw_model`] does.
    pub fn draw(&self, model: &GpuSplats, camera: &CameraUniforms) -> Bins {
        self.draw_roughly(model, camera, TRANSMITTANCE_MIN)
    }

    /// As [`Self::draw`], without what lies behind a block that lets less than `faintest` through.
    pub fn draw_roughly(&self, model: &GpuSplats, camera: &CameraUniforms, faintest: f32) -> Bins {
        self.rasterizer.draw_model((model, &self.projected), camera, Paint::Colour, faintest)
    }

    /// Leaves one band's worth of picture, whole, in the rasteriser's image.
    pub fn draw_whole(
        &mut self,
        model: &GpuSplats,
        camera: &CameraUniforms,
        paint: Paint,
    ) -> Result<Bins> {
        let Self { projected, rasterizer, .. } = self;
        rasterizer
            .until_whole(|it| it.draw_model((model, projected), camera, paint, TRANSMITTANCE_MIN))
    }

    /// A premultiplied picture on the host.
    pub fn render(
        &mut self,
        model: &GpuSplats,
        camera: &CameraUniforms,
        paint: Paint,
    ) -> Result<Rgba32FImage> {
        self.start_render(model, camera, paint)?.wait()
    }

    /// As [`Self::render`], leaving the last band's way to the host to any thread.
    pub fn start_render(
        &mut self,
        model: &GpuSplats,
        camera: &CameraUniforms,
        paint: Paint,
    ) -> Result<PendingPicture> {
        let size = camera.size();
        let mut picture = PendingPicture { size, paint, arrived: Vec::new(), last: None };
        let mut bands = Rasterizer::bands(size, self.pixels(paint));
        bands.reverse();
        while let Some(rows) = bands.pop() {
            match self.draw_whole(model, &camera.band(&rows), paint) {
                Err(error) if is_out_of_memory(&error) && rows.len() > 1 => {
                    let middle = rows.start.midpoint(rows.end);
                    bands.extend([middle..rows.end, rows.start..middle]);
                    continue;
                }
                drawn => drop(drawn?),
            }
            picture.receive()?;
            let band = self.rasterizer.image.part(0, paint.words() * rows.len() * size.x as usize);
            picture.last = Some(self.gpu.start_read(&[&band], &self.staging));
        }
        Ok(picture)
    }
}

/// A picture on its way from the GPU.
pub struct PendingPicture {
    size: UVec2,
    paint: Paint,
    arrived: Vec<f32>,
    last: Option<Reading>,
}

impl PendingPicture {
    fn receive(&mut self) -> Result<()> {
        let total = self.paint.words() * self.size.as_u64vec2().element_product() as usize;
        self.last.take().map_or(Ok(()), |band| {
            self.arrived.reserve_exact(total - self.arrived.len());
            band.wait_with(|bytes| self.arrived.extend_from_slice(bytemuck::cast_slice(bytes[0])))
        })
    }

    pub fn wait(mut self) -> Result<Rgba32FImage> {
        self.receive()?;
        Ok(Rgba32FImage::from_raw(self.size.x, self.size.y, self.arrived).expect("bands fill it"))
    }

    /// For a picture that was painted as a surface.
    pub fn wait_for_surface(mut self) -> Result<SurfacePicture> {
        self.receive()?;
        Ok(SurfacePicture { size: self.size, words: self.arrived })
    }
}
