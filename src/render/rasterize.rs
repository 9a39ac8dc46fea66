//! Rasterisation: binning and blending together, and as an autodiff operation.

use std::ops::Range;

use anyhow::Result;
use burn::tensor::Tensor;
use glam::UVec2;

use super::bin::{Binner, Bins};
use super::blend_backward::BlendGradient;
use super::depth::DepthOrder;
use super::project::Paint;
use super::projected::TRANSMITTANCE_MIN;
use super::segments::SavedBlends;
use super::tiling::Tiling;
use super::uniforms::CameraUniforms;
use crate::gpu::{Buffer, Gpu, Graph, Operand};

/// Buffers that turn projected splats into a picture. Each picture overwrites the last.
pub struct Rasterizer {
    gpu: Gpu,
    pub binner: Binner,
    /// Premultiplied red, green, blue and alpha.
    pub image: Buffer,
}

impl Rasterizer {
    pub const BYTES_A_SPLAT: u64 = Binner::BYTES_A_SPLAT;

    pub fn new(gpu: &Gpu, splats: usize, pixels: usize) -> Result<Self> {
        Ok(Self {
            gpu: gpu.clone(),
            binner: Binner::new(gpu, splats, splats)?,
            image: gpu.alloc(4 * pixels)?,
        })
    }

    /// Splits a picture into equal bands of rows that can each be drawn with `max_pixels`.
    pub fn bands(size: UVec2, max_pixels: usize) -> Vec<Range<u32>> {
        let rows_that_fit = (max_pixels / size.x as usize).min(size.y as usize) as u32;
        let count = size.y.div_ceil(rows_that_fit.clamp(1, Tiling::max_height(size.x)));
        let edge = |band: u32| band * size.y / count;
        (0..count).map(|band| edge(band)..edge(band + 1)).collect()
    }

    /// Queues a picture of `len` splats whose depth keys are in the binner. If it overflows the
    /// pair buffer it is blank, and the status says so.
    pub fn draw(
        &self,
        (projected, len): (&Buffer, usize),
        camera: &CameraUniforms,
        paint: Paint,
        (transmittance_cutoff, saved): (f32, Option<&SavedBlends>),
    ) -> Bins {
        let Self { gpu, binner, image } = self;
        let mut bins = binner.bin(projected, len, camera.size(), DepthOrder::beyond(camera.near));
        bins.saved = saved.cloned();
        bins.blend(gpu, paint, projected, image, transmittance_cutoff);
        bins
    }

    /// Draws a picture, waiting for it and growing the pair buffer until it is whole.
    pub fn draw_whole(
        &mut self,
        projected: &Buffer,
        len: usize,
        size: UVec2,
        order: DepthOrder,
    ) -> Result<Bins> {
        loop {
            self.binner.find_keys(projected, len, size, order);
            let bins = self.binner.bin(projected, len, size, order);
            bins.blend(&self.gpu, Paint::Colour, projected, &self.image, TRANSMITTANCE_MIN);
            if let Some(bins) = self.if_whole(bins)? {
                return Ok(bins);
            }
        }
    }

    /// Waits for a picture. If it overflowed, makes room for drawing it again.
    pub fn if_whole(&mut self, bins: Bins) -> Result<Option<Bins>> {
        let status = self.binner.take_status()?;
        if !status.overflowed {
            return Ok(Some(bins));
        }
        drop(bins);
        self.make_room(status.most_pairs).map(|()| None)
    }

    /// Grows the pair buffer to hold `pairs`, with slack if there is memory for that.
    pub fn make_room(&mut self, pairs: usize) -> Result<()> {
        match self.binner.resize_pairs(pairs + pairs / 5) {
            Err(_) if pairs > self.binner.pair_capacity() => self.binner.resize_pairs(pairs),
            _ => Ok(()),
        }
    }

    /// Enters the picture just drawn from `projected` into the autodiff graph.
    pub fn record(
        &self,
        graph: &Graph,
        projected: Operand,
        len: usize,
        bins: Bins,
        gradient: BlendGradient,
    ) -> Tensor<3> {
        let (gpu, image, splats) = (self.gpu.clone(), self.image.clone(), projected.values.clone());
        let shape = [bins.tiling.height as usize, bins.tiling.width as usize, 4];
        self.gpu.record("rasterize", graph, [projected], (&self.image, shape), move |upstream| {
            gradient.compute(&gpu, &bins, (&splats, len), &image, upstream);
            [gradient.sums]
        })
    }
}
