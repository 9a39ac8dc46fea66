//! The stages in a row, and the buffers between them.

use std::ops::Range;

use anyhow::Result;
use glam::UVec2;
use image::Rgba32FImage;

use super::bin::Bins;
use super::cull::Culler;
use super::depth::DepthOrder;
use super::gpu_splats::GpuSplats;
use super::pages::Paging;
use super::project::Paint;
use super::projected::{PROJECTED_WORDS, TRANSMITTANCE_MIN};
use super::rasterize::Rasterizer;
use super::segments::SavedBlends;
use super::uniforms::CameraUniforms;
use crate::core::{SurfacePicture, is_out_of_memory};
use crate::geometry::Camera;
use crate::gpu::{Buffer, Gpu, Reading, Staging};

pub struct Pipeline {
    pub(super) gpu: Gpu,
    pub projected: Buffer,
    /// Only for a model of several pages.
    pub culler: Option<Culler>,
    pub rasterizer: Rasterizer,
    pub staging: Staging,
}

impl Pipeline {
    /// It draws larger pictures than `pixels` in bands.
    pub fn new(gpu: &Gpu, paging: Paging, pixels: usize) -> Result<Self> {
        let pixels = pixels.max(2 * Camera::MAX_SIDE as usize).min(gpu.max_words() / 4);
        let culler = (paging.count > 1).then(|| Culler::new(gpu, paging)).transpose()?;
        let splats = culler.as_ref().map_or(paging.rows, |it| it.room);
        Ok(Self {
            gpu: gpu.clone(),
            projected: gpu.alloc(splats * PROJECTED_WORDS)?,
            culler,
            rasterizer: Rasterizer::new(gpu, splats, pixels)?,
            staging: Staging::default(),
        })
    }

    /// The rows of `projected` that are filled: by a page of `len` splats, or by frustum culling.
    pub fn projected_len(&self, len: usize) -> usize {
        self.culler.as_ref().map_or(len, |it| it.room)
    }

    /// The most pixels in a band.
    pub fn pixels(&self, paint: Paint) -> usize {
        self.rasterizer.image.words() / paint.words()
    }

    /// Queues one band's worth of picture, as [`Rasterizer::draw`] does.
    pub fn draw(&self, model: &[GpuSplats], camera: &CameraUniforms) -> Bins {
        let projected = self.project(model, camera, Paint::Colour);
        self.rasterizer.draw(projected, camera, Paint::Colour, (TRANSMITTANCE_MIN, None))
    }

    /// As [`Self::draw`], without what lies behind a block that lets less than
    /// `transmittance_cutoff` through, and with its blends saved for the backward pass.
    pub fn draw_for_training(
        &self,
        model: &[GpuSplats],
        camera: &CameraUniforms,
        transmittance_cutoff: f32,
        saved: &SavedBlends,
    ) -> Bins {
        let projected = self.project(model, camera, Paint::Colour);
        self.rasterizer.draw(projected, camera, Paint::Colour, (transmittance_cutoff, Some(saved)))
    }

    /// Leaves one band's worth of picture, whole, in the rasteriser's image.
    pub fn draw_whole(
        &mut self,
        model: &[GpuSplats],
        camera: &CameraUniforms,
        paint: Paint,
    ) -> Result<Bins> {
        loop {
            let projected = self.project(model, camera, paint);
            let bins = self.rasterizer.draw(projected, camera, paint, (TRANSMITTANCE_MIN, None));
            if let Some(bins) = self.rasterizer.if_whole(bins)? {
                return Ok(bins);
            }
        }
    }

    fn project(
        &self,
        model: &[GpuSplats],
        camera: &CameraUniforms,
        paint: Paint,
    ) -> (&Buffer, usize) {
        let (projected, binner) = (&self.projected, &self.rasterizer.binner);
        match &self.culler {
            None => model[0].project(&self.gpu, camera, paint, projected, Some(binner)),
            Some(culler) => {
                culler.gather((model, camera, paint), projected, &binner.status);
                let order = DepthOrder::beyond(camera.near);
                binner.find_keys(projected, culler.room, camera.size(), order);
            }
        }
        (projected, self.projected_len(model[0].len))
    }

    /// A premultiplied picture, whose last band's way to the host is left to any thread.
    pub fn start_render(
        &mut self,
        model: &[GpuSplats],
        camera: &CameraUniforms,
        paint: Paint,
    ) -> Result<PendingPicture> {
        self.in_bands(camera.size(), paint, |it, rows| {
            it.draw_whole(model, &camera.band(rows), paint)
        })
    }

    /// A band for which `draw` lacks memory is halved.
    pub(super) fn in_bands(
        &mut self,
        size: UVec2,
        paint: Paint,
        mut draw: impl FnMut(&mut Self, &Range<u32>) -> Result<Bins>,
    ) -> Result<PendingPicture> {
        let mut picture = PendingPicture { size, paint, arrived: Vec::new(), last: None };
        let mut bands = Rasterizer::bands(size, self.pixels(paint));
        bands.reverse();
        while let Some(rows) = bands.pop() {
            match draw(self, &rows) {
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
