//! Fitting a run into the GPU's memory.

use anyhow::Result;

use super::images::{Frame, GpuImages};
use super::step::Stepper;
use super::surface::SurfaceStage;
use crate::error::is_out_of_memory;
use crate::gpu::Gpu;
use crate::render::{GpuSplats, Precision};

/// Memory for everything that grows with neither splats nor pixels.
const FIXED_BYTES: u64 = 4_000_000;

/// The largest stepper up to `budget` splats, and no smaller than `least`, that memory allows.
pub fn allocate(
    gpu: &Gpu,
    budget: usize,
    least: usize,
    frames: &[Frame],
    precision: Precision,
    draws_surface: bool,
) -> Result<Stepper> {
    let surface = u64::from(draws_surface);
    let a_splat = Stepper::bytes_a_splat(precision) + surface * SurfaceStage::BYTES_A_SPLAT;
    let [pixels, words] =
        [Frame::pixels, Frame::words].map(|size| frames.iter().map(size).max().unwrap_or(0));
    let fixed = FIXED_BYTES
        + pixels as u64 * (Stepper::BYTES_A_PIXEL + surface * SurfaceStage::BYTES_A_PIXEL)
        + words as u64 * GpuImages::BYTES_A_WORD
        + 1000 * frames.len() as u64;
    let affordable = (gpu.bytes_free().saturating_sub(fixed) / a_splat) as usize;
    let mut capacity = budget.min(affordable).min(GpuSplats::max_len(gpu)).max(least);
    loop {
        let stepper = Stepper::new(gpu, capacity, pixels, precision).and_then(|mut it| {
            it.surface =
                draws_surface.then(|| SurfaceStage::new(gpu, capacity, pixels)).transpose()?;
            Ok(it)
        });
        match stepper {
            Err(error) if is_out_of_memory(&error) && capacity > least => {
                capacity = (capacity / 4 * 3).max(least)
            }
            Err(error) if is_out_of_memory(&error) => {
                let needed = (fixed + least as u64 * a_splat) as f64 / 1e6;
                return Err(error.context(format!(
                    "{least} splats with photos of this size need about {needed:.0} MB: raise --memory or --downscale"
                )));
            }
            stepper => return stepper,
        }
    }
}
