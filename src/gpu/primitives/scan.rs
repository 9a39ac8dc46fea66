//! Exclusive prefix sums, by reduce-then-scan: decoupled look-back is not portable.

use anyhow::Result;

use super::group::{SUM_ROOM, prefix_sum};
use crate::gpu::runtime::buffer::Buffer;
use crate::gpu::runtime::device::Gpu;
use crate::gpu::runtime::kernel::*;

/// A thread owns this many neighbours.
pub const ITEMS: usize = 4;
pub const BLOCK: usize = GROUP * ITEMS;

#[derive(Clone)]
pub struct Scan {
    gpu: Gpu,
    /// For each item, the sum of those before it. The last two words are its [`summary`].
    pub offsets: Buffer,
    pub block_sums: Buffer,
}

impl Scan {
    pub fn new(gpu: &Gpu, capacity: usize) -> Result<Self> {
        Ok(Self {
            gpu: gpu.clone(),
            offsets: gpu.alloc(capacity + 2)?,
            block_sums: gpu.alloc(capacity.div_ceil(BLOCK))?,
        })
    }

    pub fn grid(bound: usize) -> Grid {
        grid(bound.div_ceil(BLOCK))
    }

    /// Scans the first `len[0]` values, of which there are at most `bound`.
    pub fn run(&self, values: &Buffer, len: &Buffer, bound: usize) {
        let Self { gpu, offsets, block_sums } = self;
        launch!(gpu, sum_blocks, Self::grid(bound), GROUP_DIM, values, len, offsets, block_sums);
        self.finish(len, bound);
    }

    /// Follows a kernel that has called [`start`].
    pub fn finish(&self, len: &Buffer, bound: usize) {
        let Self { gpu, offsets, block_sums } = self;
        // SAFETY: the kernel stays below `len[0]`, which the buffers were sized for.
        unsafe {
            launch_unchecked!(
                gpu,
                scan_blocks,
                Self::grid(bound),
                GROUP_DIM,
                block_sums,
                len,
                offsets
            )
        }
    }
}

/// How many items were scanned, and their sum, which is `u32::MAX` when near or past 2³¹.
#[cube]
pub fn summary(offsets: &[u32]) -> (u32, u32) {
    (offsets[offsets.len() - 2], offsets[offsets.len() - 1])
}

#[cube]
fn set_summary(offsets: &mut [u32], len: usize, total: u32) {
    let end = offsets.len();
    offsets[end - 2] = len as u32;
    offsets[end - 1] = total;
}

#[cube(launch, create_dummy_kernel)]
fn sum_blocks(values: &[u32], len: &[u32], offsets: &mut [u32], block_sums: &mut [u32]) {
    let len = len[0] as usize;
    if CUBE_POS * BLOCK >= len {
        terminate!();
    }
    let mut own = Array::<u32>::new(ITEMS);
    #[unroll]
    for item in 0..ITEMS {
        own[item] = values[(ABSOLUTE_POS * ITEMS + item).min(len - 1)];
    }
    start(&own, len, offsets, block_sums);
}

/// Takes this thread's values, and leaves offsets that count from the start of each block.
#[cube]
pub fn start(values: &Array<u32>, len: usize, offsets: &mut [u32], block_sums: &mut [u32]) {
    let first = ABSOLUTE_POS * ITEMS;
    let mut before = Array::<u32>::new(ITEMS);
    let mut own = 0u32;
    #[unroll]
    for item in 0..ITEMS {
        before[item] = own;
        own += select(first + item < len, values[item], 0);
    }
    let (prefix, sum) = prefix_sum(own, &mut Shared::<[u32]>::new_slice(SUM_ROOM));
    #[unroll]
    for item in 0..ITEMS {
        if first + item < len {
            offsets[first + item] = prefix + before[item];
        }
    }
    if UNIT_POS == 0 {
        block_sums[CUBE_POS] = sum;
    }
}

/// A group adds the sum of all earlier blocks to its own.
#[cube(launch, create_dummy_kernel)]
fn scan_blocks(block_sums: &[u32], len: &[u32], offsets: &mut [u32]) {
    let len = len[0] as usize;
    let start = CUBE_POS * BLOCK;
    if start >= len {
        if ABSOLUTE_POS == 0 {
            set_summary(offsets, len, 0);
        }
        terminate!();
    }
    let mut own = 0u32;
    // The high halves alone cannot wrap, so they show when the whole sum would.
    let mut own_high = 0u32;
    for block in range_stepped(UNIT_POS as usize, CUBE_POS + 1, GROUP) {
        own += block_sums[block];
        own_high += block_sums[block] >> 16;
    }
    let mut room = Shared::<[u32]>::new_slice(SUM_ROOM);
    let (_, through) = prefix_sum(own, &mut room);
    let base = through - block_sums[CUBE_POS];
    #[unroll]
    for item in 0..ITEMS {
        let index = start + item * GROUP + UNIT_POS as usize;
        if index < len {
            offsets[index] += base;
        }
    }
    if start + BLOCK >= len {
        let (_, high) = prefix_sum(own_high, &mut room);
        if UNIT_POS == 0 {
            set_summary(offsets, len, select(high < 0x8000, through, u32::MAX));
        }
    }
}
