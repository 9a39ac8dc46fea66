//! Exclusive prefix sums, by reduce-then-scan: decoupled look-back is not portable.

use anyhow::Result;

use super::buffer::Buffer;
use super::device::Gpu;
use super::kernel::*;

const ITEMS: usize = 4;
const BLOCK: usize = GROUP * ITEMS;

#[derive(Clone)]
pub struct Scan {
    gpu: Gpu,
    /// For each item, the sum of those before it.
    pub offsets: Buffer,
    /// The sum of all items, or `u32::MAX` when that is near or past 2³¹.
    pub total: Buffer,
    block_sums: Buffer,
}

impl Scan {
    pub fn new(gpu: &Gpu, capacity: usize) -> Result<Self> {
        Ok(Self {
            gpu: gpu.clone(),
            offsets: gpu.alloc(capacity)?,
            total: gpu.alloc(1)?,
            block_sums: gpu.alloc(capacity.div_ceil(BLOCK))?,
        })
    }

    /// Scans the first `len[0]` values (at most `bound`), taken in `order` if there is one.
    pub fn run(&self, values: &Buffer, order: Option<&Buffer>, len: &Buffer, bound: usize) {
        let client = self.gpu.client();
        let blocks = grid(bound.div_ceil(BLOCK));
        // SAFETY: both kernels stay below `len[0]`, which the buffers were sized for.
        unsafe {
            sum_blocks::launch_unchecked(
                client,
                blocks.clone(),
                GROUP_DIM,
                values.arg(),
                order.unwrap_or(values).arg(),
                len.arg(),
                self.offsets.arg(),
                self.block_sums.arg(),
                order.is_some(),
            );
            scan_blocks::launch_unchecked(
                client,
                blocks,
                GROUP_DIM,
                self.block_sums.arg(),
                len.arg(),
                self.offsets.arg(),
                self.total.arg(),
            );
        }
    }
}

/// A thread owns `ITEMS` neighbours. Leaves offsets that count from the start of each block.
#[cube(launch_unchecked)]
fn sum_blocks(
    values: &[u32],
    order: &[u32],
    len: &[u32],
    offsets: &mut [u32],
    block_sums: &mut [u32],
    #[comptime] ordered: bool,
) {
    let len = len[0] as usize;
    if CUBE_POS * BLOCK >= len {
        terminate!();
    }
    let first = ABSOLUTE_POS * ITEMS;
    let mut before = Array::<u32>::new(ITEMS);
    let mut own = 0u32;
    #[unroll]
    for item in 0..ITEMS {
        before[item] = own;
        if first + item < len {
            if ordered {
                own += values[order[first + item] as usize];
            } else {
                own += values[first + item];
            }
        }
    }
    let (prefix, sum) = group_prefix_sum(own);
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
#[cube(launch_unchecked)]
fn scan_blocks(block_sums: &[u32], len: &[u32], offsets: &mut [u32], total: &mut [u32]) {
    let len = len[0] as usize;
    let start = CUBE_POS * BLOCK;
    if start >= len {
        if ABSOLUTE_POS == 0 {
            total[0] = 0;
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
    let (_, through) = group_prefix_sum(own);
    let base = through - block_sums[CUBE_POS];
    #[unroll]
    for item in 0..ITEMS {
        let index = start + item * GROUP + UNIT_POS as usize;
        if index < len {
            offsets[index] += base;
        }
    }
    if start + BLOCK >= len {
        let (_, high) = group_prefix_sum(own_high);
        if UNIT_POS == 0 {
            total[0] = select(high < 0x8000, through, u32::MAX);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::random::Random;

    fn scan(values: &[u32], order: Option<&[u32]>) -> (Vec<u32>, u32) {
        let gpu = Gpu::for_tests();
        let scan = Scan::new(&gpu, values.len()).unwrap();
        let order = order.map(|order| gpu.upload(order).unwrap());
        let len = gpu.upload(&[values.len() as u32]).unwrap();
        scan.run(&gpu.upload(values).unwrap(), order.as_ref(), &len, values.len());
        let offsets = gpu.read(&scan.offsets).unwrap()[..values.len()].to_vec();
        (offsets, gpu.read(&scan.total).unwrap()[0])
    }

    #[test]
    fn matches_a_running_sum_at_awkward_lengths() {
        for len in [0, 1, 3, 255, 1023, 1024, 1025, 4097, 300_001] {
            let mut random = Random::new(&[len as u64]);
            let values: Vec<u32> = (0..len).map(|_| random.below(100) as u32).collect();
            let running = values.iter().scan(0, |sum, it| Some(std::mem::replace(sum, *sum + it)));
            assert_eq!(scan(&values, None), (running.collect(), values.iter().sum()));
        }
    }

    #[test]
    fn follows_an_order() {
        assert_eq!(scan(&[1, 10, 100], Some(&[2, 0, 1])), (vec![0, 100, 101], 111));
    }

    #[test]
    fn a_total_that_would_wrap_saturates() {
        assert_eq!(scan(&vec![60_000; 72_000], None).1, u32::MAX);
    }
}
