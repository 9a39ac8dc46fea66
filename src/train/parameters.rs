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
    /// Since the last densification: the summed score, and the views that gave any. After the
    /// splats' rows come two for each group's share of the camera's gradient, which spares a binding.
    pub evidence: Table,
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
            evidence: Table::new(
                gpu,
                Table::words(capacity, 1) / 4 + 2 * capacity.div_ceil(GROUP),
                1,
            )?,
            capacity,
            unread: gpu.alloc(4)?,
        })
    }

    pub fn tables(&self) -> [&Table; 6] {
        let [geometry, red, green, blue] = self.model.tables();
        [geometry, red, green, blue, &self.moments, &self.evidence]
    }

    /// Takes a step down the gradient that `sums` give for the splats as `camera` sees them, unless
    /// they are void, plus any `by_geometry`. `by_pose` receives the gradients by a shift and a
    /// turn of the world.
    pub fn step(
        &self,
        gpu: &Gpu,
        camera: &CameraUniforms,
        (sums, by_geometry): (&Buffer, Option<&Buffer>),
        update: Update,
        by_pose: Option<&Buffer>,
    ) {
        let [geometry, red, green, blue, moments, evidence] = self.tables().map(|it| &it.buffer);
        let (len, pose_start) = (self.model.len, Table::words(self.capacity, 1));
        // The kernel needs so many registers that small groups fill the GPU better.
        let threads = if by_pose.is_some() { GROUP } else { 64 };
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
                    evidence,
                    sums,
                    by_geometry.unwrap_or(&self.unread),
                    camera,
                    update,
                    len,
                    pose_start / 4,
                    by_pose.is_some(),
                    by_geometry.is_some(),
                    self.model.precision.is_compact(),
                );
            }
            if let Some(by_pose) = by_pose {
                let groups = len.div_ceil(GROUP);
                gpu.sum_rows(
                    &self.evidence.buffer.part(pose_start, 8 * groups.max(1)),
                    groups,
                    by_pose,
                );
            }
        });
    }
}
