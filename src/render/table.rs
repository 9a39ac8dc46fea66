//! A row of values for each splat, laid out for coalesced loads.

use anyhow::Result;

use crate::gpu::kernel::*;
use crate::gpu::{Buffer, Gpu};

/// Splats whose cells of one column are neighbours, so that a subgroup's loads coalesce.
pub const CLUSTER: usize = 32;

/// Where a splat's four words of `column` are, in a table of `columns`.
#[cube]
pub fn cell(splat: usize, column: usize, columns: usize) -> usize {
    (splat / CLUSTER * columns + column) * CLUSTER + splat % CLUSTER
}

/// A row of four-word cells for each splat.
#[derive(Clone)]
pub struct Table {
    pub buffer: Buffer,
    pub columns: usize,
}

impl Table {
    pub const CLUSTER: usize = CLUSTER;

    pub fn new(gpu: &Gpu, capacity: usize, columns: usize) -> Result<Self> {
        let buffer = gpu.alloc(Self::words(capacity, columns))?;
        Ok(Self { buffer, columns })
    }

    pub fn words(rows: usize, columns: usize) -> usize {
        rows.next_multiple_of(CLUSTER) * columns * 4
    }

    /// The part that holds the first `rows` rows.
    pub fn head(&self, rows: usize) -> Buffer {
        self.buffer.part(0, Self::words(rows, self.columns))
    }
}

/// From a table's bytes on the host.
pub fn read_cell(table: &[u8], row: usize, column: usize, columns: usize) -> [u32; 4] {
    bytemuck::pod_read_unaligned(&table[16 * cell(row, column, columns)..][..16])
}
