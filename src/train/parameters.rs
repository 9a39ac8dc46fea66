//! The splats under training, with the optimiser's state.

use anyhow::Result;

use super::optimiser::{MOMENT_COLUMNS, Update, adam};
use crate::gpu::kernel::*;
use crate::gpu::{Buffer, Gpu};
use crate::render::{CameraUniforms, GpuSplats, Precision, Table};

/// All that training keeps for each splat of a page.
pub struct Parameters {
    pub model: GpuSplats,
    pub moments: Table,
    /// Since the last densification: the sum of the absolute gradients, and the number of views
    /// that gave one.
    pub absolute_gradients: Table,
    pub capacity: usize,
    /// Stands in for a buffer that a step does not have.
    unread: Buffer,
}

impl Parameters {
    pub const fn bytes_a_splat(precision: Precision) -> u64 {
        GpuSplats::bytes_a_splat(precision) + 16 * (MOMENT_COLUMNS + 1) as u64
    }

    pub fn new(gpu: &Gpu, capacity: usize, precision: Precision) -> Result<Self> {
        Ok(Self {
            model: GpuSplats::empty(gpu, capacity, precision)?,
            moments: Table::new(gpu, capacity, MOMENT_COLUMNS)?,
            absolute_gradients: Table::new(gpu, capacity, 1)?,
            capacity,
            unread: gpu.alloc(4)?,
        })
    }

    pub fn tables(&self) -> [&Table; 6] {
        let [geometry, red, green, blue] = self.model.tables();
        [geometry, red, green, blue, &self.moments, &self.absolute_gradients]
    }

    /// Takes a step down the gradient that `sums` give for the splats as `camera` sees them, unless
    /// they are void, plus any `grad_geometry`.
    pub fn step(
        &self,
        gpu: &Gpu,
        camera: &CameraUniforms,
        (sums, grad_geometry): (&Buffer, Option<&Buffer>),
        update: Update,
    ) {
        let [geometry, red, green, blue, moments, absolute_gradients] =
            self.tables().map(|it| &it.buffer);
        let len = self.model.len;
        // The kernel needs so many registers that small groups fill the GPU better.
        let threads = 64;
        gpu.stage("project backward and Adam", || {
            // SAFETY: the tables and the sums hold `len` splats.
            unsafe {
                launch_unchecked!(
                    gpu,
                    adam,
                    grid(len.div_ceil(threads)),
                    CubeDim::new_1d(threads as u32),
                    geometry,
                    red,
                    green,
                    blue,
                    moments,
                    absolute_gradients,
                    sums,
                    grad_geometry.unwrap_or(&self.unread),
                    camera,
                    update,
                    len,
                    grad_geometry.is_some(),
                    self.model.precision.is_compact(),
                );
            }
        });
    }
}
