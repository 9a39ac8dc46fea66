//! The part of a step that draws depths and normals, and finds their terms' gradient.

use anyhow::Result;

use crate::gpu::{Buffer, Gpu};
use crate::loss::SurfaceTerms;
use crate::render::{
    Bins, CameraUniforms, GpuSplats, Paint, SURFACE_WORDS, Sieve, SurfaceGradient,
};

pub struct SurfaceStage {
    pub gradient: SurfaceGradient,
    image: Buffer,
    by_image: Buffer,
}

impl SurfaceStage {
    pub const BYTES_A_SPLAT: u64 = SurfaceGradient::BYTES_A_SPLAT;
    pub const BYTES_A_PIXEL: u64 = 8 * SURFACE_WORDS as u64;

    pub fn new(gpu: &Gpu, splats: usize, pixels: usize) -> Result<Self> {
        Ok(Self {
            gradient: SurfaceGradient::new(gpu, splats)?,
            image: gpu.alloc(SURFACE_WORDS * pixels)?,
            by_image: gpu.alloc(SURFACE_WORDS * pixels)?,
        })
    }

    /// Sums the terms' gradient. `bins` are those of the colours, and blocks are left where those
    /// are, in each of the two passes.
    pub fn sum(
        &self,
        gpu: &Gpu,
        (model, sieve, camera): (&[GpuSplats], Option<&Sieve>, &CameraUniforms),
        bins: &Bins,
        terms: &SurfaceTerms,
        faintest: [f32; 2],
    ) {
        let Self { gradient, image, by_image } = self;
        // The median must be reached.
        let [drawn, learning] = faintest.map(|it| it.min(0.4));
        match sieve {
            None => model[0].project(gpu, camera, Paint::Surface, &gradient.table, None),
            Some(sieve) => sieve.repaint(model, camera, Paint::Surface, &gradient.table),
        }
        bins.blend_surface(gpu, &gradient.table, image, drawn);
        terms.write_gradient(gpu, image, by_image);
        gradient.sum(gpu, bins, [image, by_image], learning);
    }
}
