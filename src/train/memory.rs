//! Fitting a run into the GPU's memory.

use anyhow::Result;

use super::images::{Frame, GpuImages};
use super::refine::Refiner;
use super::step::Stepper;
use super::surface::SurfaceStage;
use crate::core::is_out_of_memory;
use crate::gpu::Gpu;
use crate::render::{GpuSplats, Paging, Precision, SavedBlends};

/// Memory for everything that grows with neither splats nor pixels.
const FIXED_BYTES: u64 = 4_000_000;

/// How many splats a trainer is to have room for.
pub struct Room {
    pub budget: usize,
    pub least: usize,
    /// The splats on each page of a state that is to be restored.
    pub saved: Vec<usize>,
}

/// The bytes that are taken whatever the number of splats, and those for each.
fn costs(pixels: usize, precision: Precision, draws_surface: bool) -> [u64; 2] {
    let surface = u64::from(draws_surface);
    [
        FIXED_BYTES
            + SavedBlends::bytes(pixels)
            + pixels as u64 * (Stepper::BYTES_A_PIXEL + surface * SurfaceStage::BYTES_A_PIXEL),
        Stepper::bytes_a_splat(precision) + surface * SurfaceStage::BYTES_A_SPLAT,
    ]
}

/// About how many splats can be trained under a `--memory` of `bytes`, with some left for photos.
pub fn splats_within(bytes: u64, pixels: usize, draws_surface: bool) -> usize {
    let [fixed, a_splat] = costs(pixels, Precision::Compact, draws_surface);
    ((Gpu::budget_within(bytes) / 10 * 9).saturating_sub(fixed) / a_splat) as usize
}

/// The largest stepper within `room` that memory allows, and the splats that it holds.
pub fn allocate(
    gpu: &Gpu,
    Room { budget, least, saved }: Room,
    frames: &[Frame],
    precision: Precision,
    draws_surface: bool,
) -> Result<(Stepper, usize)> {
    let [pixels, words] =
        [Frame::pixels, Frame::words].map(|size| frames.iter().map(size).max().unwrap_or(0));
    let [fixed, a_splat] = costs(pixels, precision, draws_surface);
    let fixed = fixed
        + words as u64 * (GpuImages::BYTES_A_WORD + Refiner::BYTES_A_WORD)
        + 1000 * frames.len() as u64;
    let affordable = (gpu.bytes_free().saturating_sub(fixed) / a_splat) as usize;
    let bindable = if saved.is_empty() { budget } else { saved.len() * GpuSplats::max_len(gpu) };
    let mut capacity = budget.min(affordable).min(bindable).max(least);
    loop {
        let paging = match saved.iter().max() {
            None => Paging::of(gpu, capacity),
            Some(&fullest) => Paging::in_pages(saved.len(), capacity.max(saved.len() * fullest)),
        };
        let stepper = Stepper::new(gpu, paging, pixels, precision).and_then(|mut it| {
            let rows = it.pipeline.projected_len(paging.rows);
            it.surface = draws_surface.then(|| SurfaceStage::new(gpu, rows, pixels)).transpose()?;
            Ok((it, capacity))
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
