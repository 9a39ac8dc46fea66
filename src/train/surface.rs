//! The part of a step that draws depths and normals, and finds their terms' gradient.

use anyhow::Result;

use super::loss::SurfaceTerms;
use crate::gpu::{Buffer, Gpu};
use crate::render::{
    Bins, CameraUniforms, Culler, GpuSplats, Paint, SURFACE_WORDS, SurfaceGradient,
};

pub struct SurfaceStage {
    pub gradient: SurfaceGradient,
    image: Buffer,
    grad_image: Buffer,
}

impl SurfaceStage {
    pub const BYTES_A_SPLAT: u64 = SurfaceGradient::BYTES_A_SPLAT;
    pub const BYTES_A_PIXEL: u64 = 8 * SURFACE_WORDS as u64;

    pub fn new(gpu: &Gpu, splats: usize, pixels: usize) -> Result<Self> {
        Ok(Self {
            gradient: SurfaceGradient::new(gpu, splats)?,
            image: gpu.alloc(SURFACE_WORDS * pixels)?,
            grad_image: gpu.alloc(SURFACE_WORDS * pixels)?,
        })
    }

    /// Sums the terms' gradient. It reuses the colours' `bins`, and their transmittance cutoffs for
    /// the forward and the backward pass.
    pub fn sum(
        &self,
        gpu: &Gpu,
        (model, culler, camera): (&[GpuSplats], Option<&Culler>, &CameraUniforms),
        bins: &Bins,
        terms: &SurfaceTerms,
        transmittance_cutoff: [f32; 2],
    ) {
        let Self { gradient, image, grad_image } = self;
        // The median must be reached.
        let [drawn, learning] = transmittance_cutoff.map(|it| it.min(0.4));
        match culler {
            None => model[0].project(gpu, camera, Paint::Surface, &gradient.table, None),
            Some(culler) => culler.repaint(model, camera, Paint::Surface, &gradient.table),
        }
        bins.blend(gpu, Paint::Surface, &gradient.table, image, drawn);
        terms.write_gradient(gpu, image, grad_image);
        gradient.sum(gpu, bins, [image, grad_image], learning);
    }
}
