//! The stages in a row, and the buffers between them.

use anyhow::Result;
use image::Rgba32FImage;

use super::bin::{Bins, DepthOrder};
use super::gpu_splats::GpuSplats;
use super::project::Paint;
use super::projected::PROJECTED_WORDS;
use super::rasterize::Rasterizer;
use super::uniforms::CameraUniforms;
use crate::camera::Camera;
use crate::error::is_out_of_memory;
use crate::gpu::{Buffer, Gpu};

pub struct Pipeline {
    gpu: Gpu,
    pub projected: Buffer,
    pub rasterizer: Rasterizer,
}

impl Pipeline {
    /// A pipeline for up to `splats`, which draws larger pictures than `pixels` in bands.
    pub fn new(gpu: &Gpu, splats: usize, pixels: usize) -> Result<Self> {
        let pixels = pixels.min(gpu.max_words() / 4).max(Camera::MAX_SIDE as usize);
        Ok(Self {
            gpu: gpu.clone(),
            projected: gpu.alloc(splats * PROJECTED_WORDS)?,
            rasterizer: Rasterizer::new(gpu, splats, pixels)?,
        })
    }

    /// The most pixels in a band.
    pub fn pixels(&self) -> usize {
        self.rasterizer.image.words() / 4
    }

    /// Queues one band's worth of picture, as [`Rasterizer::draw`] does.
    pub fn draw(&self, model: &GpuSplats, camera: &CameraUniforms) -> Bins {
        model.project(&self.gpu, camera, Paint::Colour, &self.projected);
        self.rasterizer.draw(
            &self.projected,
            model.len,
            camera.size(),
            DepthOrder::beyond(camera.near),
        )
    }

    /// Leaves one band's worth of picture, whole, in the rasteriser's image.
    pub fn draw_whole(
        &mut self,
        model: &GpuSplats,
        camera: &CameraUniforms,
        paint: Paint,
    ) -> Result<()> {
        model.project(&self.gpu, camera, paint, &self.projected);
        self.rasterizer.draw_whole(
            &self.projected,
            model.len,
            camera.size(),
            DepthOrder::beyond(camera.near),
        )?;
        Ok(())
    }

    /// A premultiplied picture on the host.
    pub fn render(
        &mut self,
        model: &GpuSplats,
        camera: &CameraUniforms,
        paint: Paint,
    ) -> Result<Rgba32FImage> {
        let size = camera.size();
        let mut picture = Rgba32FImage::new(size.x, size.y);
        let row_words = 4 * size.x as usize;
        let mut bands = Rasterizer::bands(size, self.pixels());
        while let Some(rows) = bands.pop() {
            match self.draw_whole(model, &camera.band(&rows), paint) {
                Err(error) if is_out_of_memory(&error) && rows.len() > 1 => {
                    let middle = rows.start.midpoint(rows.end);
                    bands.extend([rows.start..middle, middle..rows.end]);
                    continue;
                }
                drawn => drawn?,
            }
            let words = rows.len() * row_words;
            let band = self.gpu.read_bytes(&[&self.rasterizer.image.part(0, words)])?;
            let target = &mut picture.as_mut()[rows.start as usize * row_words..][..words];
            bytemuck::cast_slice_mut(target).copy_from_slice(&band[0]);
        }
        Ok(picture)
    }
}
