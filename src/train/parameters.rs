//! The splats under training, with the optimiser's state.

use anyhow::Result;

use super::optimiser::{MOMENT_COLUMNS, Update, adam};
use crate::gpu::kernel::*;
use crate::gpu::{Buffer, Gpu};
use crate::render::device::{COLOUR_COLUMNS, GEOMETRY_COLUMNS};
use crate::render::{CameraUniforms, GpuSplats, Table};

/// All that training keeps for each splat.
pub struct Parameters {
    pub model: GpuSplats,
    pub moments: Table,
    /// Since the last densification: the summed score, and the views that gave any.
    pub evidence: Table,
    pub capacity: usize,
    /// Each group's share of the camera's gradient.
    pose_sums: Buffer,
}

impl Parameters {
    pub const BYTES_A_SPLAT: u64 =
        16 * (GEOMETRY_COLUMNS + 3 * COLOUR_COLUMNS + MOMENT_COLUMNS + 1) as u64;

    pub fn new(gpu: &Gpu, capacity: usize) -> Result<Self> {
        Ok(Self {
            model: GpuSplats::empty(gpu, capacity)?,
            moments: Table::new(gpu, capacity, MOMENT_COLUMNS)?,
            evidence: Table::new(gpu, capacity, 1)?,
            capacity,
            pose_sums: gpu.alloc(8 * capacity.div_ceil(GROUP))?,
        })
    }

    pub fn tables(&self) -> [&Table; 6] {
        let [geometry, red, green, blue] = self.model.tables();
        [geometry, red, green, blue, &self.moments, &self.evidence]
    }

    /// Takes a step down `gradient`, that of the splats as projected by `camera`, unless `status`
    /// shows an overflow. `by_pose` receives the gradients by a shift and a turn of the world.
    pub fn step(
        &self,
        gpu: &Gpu,
        camera: &CameraUniforms,
        gradient: &Buffer,
        update: Update,
        status: &Buffer,
        by_pose: Option<&Buffer>,
    ) {
        let [geometry, red, green, blue, moments, evidence] =
            self.tables().map(|it| it.buffer.arg());
        let len = self.model.len;
        gpu.stage("project backward and Adam", || {
            // SAFETY: the tables and the gradient hold `len` splats.
            unsafe {
                adam::launch_unchecked(
                    gpu.client(),
                    grid_for(len),
                    GROUP_DIM,
                    geometry,
                    red,
                    green,
                    blue,
                    moments,
                    evidence,
                    gradient.arg(),
                    status.arg(),
                    self.pose_sums.arg(),
                    camera.arg(),
                    update.arg(),
                    len,
                    by_pose.is_some(),
                );
            }
            if let Some(by_pose) = by_pose {
                gpu.sum_rows(&self.pose_sums, len.div_ceil(GROUP), by_pose);
            }
        });
    }
}
