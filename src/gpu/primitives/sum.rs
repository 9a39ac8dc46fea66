//! Repeatable float sums. Burn's own use float atomics, whose order varies from run to run.

use super::group::{self, SUM_ROOM};
use crate::gpu::runtime::buffer::Buffer;
use crate::gpu::runtime::device::Gpu;
use crate::gpu::runtime::kernel::*;

/// Rows that a thread waits for together.
const AT_ONCE: usize = 8;

impl Gpu {
    /// Adds up the first `rows` rows of `table`, each as long as `total` (a multiple of 4 words).
    pub(crate) fn sum_rows(&self, table: &Buffer, rows: usize, total: &Buffer) {
        let columns = total.words() / 4;
        launch!(self, sum_rows, grid(columns), GROUP_DIM, table, total, rows, columns);
    }
}

/// A group owns a column.
#[cube(launch, create_dummy_kernel)]
fn sum_rows(table: &[Vec4], total: &mut [Vec4], rows: usize, columns: usize) {
    let mut own = Vec4::new(0.0);
    for first in range_stepped(UNIT_POS as usize, rows, AT_ONCE * GROUP) {
        #[unroll]
        for next in 0..AT_ONCE {
            let row = first + next * GROUP;
            own +=
                select(row < rows, table[row.min(rows - 1) * columns + CUBE_POS], Vec4::new(0.0));
        }
    }
    let sum = group::sum(own, &mut Shared::<[Vec4]>::new_slice(SUM_ROOM));
    if UNIT_POS == 0 {
        total[CUBE_POS] = sum;
    }
}
