//! A stable radix sort of key-value pairs whose number only the GPU knows.

use anyhow::Result;

use super::group::{SUM_ROOM, prefix_sum};
use crate::gpu::runtime::buffer::Buffer;
use crate::gpu::runtime::device::Gpu;
use crate::gpu::runtime::kernel::*;

/// Pairs with this key are left out, so sorting also compacts.
pub const DROPPED: u32 = u32::MAX;

const DIGIT_BITS: u32 = 8;
const DIGITS: usize = 1 << DIGIT_BITS;
const ITEMS: usize = 8;
const BLOCK: usize = GROUP * ITEMS;
/// Threads rank their keys in teams of 32, a bit of a word each, whatever the subgroup size.
const TEAM: usize = 32;
const TEAMS: usize = GROUP / TEAM;

#[derive(Clone)]
pub struct List {
    pub keys: Buffer,
    pub values: Buffer,
    pub len: Buffer,
}

impl List {
    fn new(gpu: &Gpu, capacity: usize) -> Result<Self> {
        Ok(Self { keys: gpu.alloc(capacity)?, values: gpu.alloc(capacity)?, len: gpu.alloc(1)? })
    }
}

#[derive(Clone)]
pub struct Sorter {
    gpu: Gpu,
    /// Where the pairs go before sorting, which overwrites them.
    pub input: List,
    spare: List,
    /// Each digit's total; then for each digit, its count in each block.
    counts: Buffer,
}

impl Sorter {
    pub const BYTES_A_PAIR: u64 = 17;

    pub fn new(gpu: &Gpu, capacity: usize) -> Result<Self> {
        Ok(Self {
            gpu: gpu.clone(),
            input: List::new(gpu, capacity)?,
            spare: List::new(gpu, capacity)?,
            counts: gpu.alloc((1 + capacity.div_ceil(BLOCK)) * DIGITS)?,
        })
    }

    pub fn capacity(&self) -> usize {
        self.input.keys.words()
    }

    pub fn bytes(&self) -> u64 {
        let lists = [&self.input, &self.spare].map(|it| [&it.keys, &it.values, &it.len]);
        let buffers = lists.into_iter().flatten().chain([&self.counts]);
        buffers.map(|buffer| 4 * buffer.words() as u64).sum()
    }

    /// Sorts the input, at most `bound` pairs, by the low `bits` (rounded up to bytes) of its keys.
    pub fn sort(&self, bits: u32, bound: usize) -> &List {
        self.run(bits, bound, false)
    }

    /// Sorts the first `len` keys of the input, with their indices for values.
    pub fn sort_indices(&self, bits: u32, len: usize) -> &List {
        self.run(bits, len, true)
    }

    fn run(&self, bits: u32, bound: usize, numbers: bool) -> &List {
        let gpu = &self.gpu;
        let blocks = grid(bound.div_ceil(BLOCK));
        // Idle threads are not free on a software adapter.
        let scanners = if bound > 256 * BLOCK { GROUP_DIM } else { CubeDim::new_1d(64) };
        let (mut from, mut to) = (&self.input, &self.spare);
        for shift in (0..bits).step_by(DIGIT_BITS as usize) {
            let pass =
                Pass { shift, bound: bound as u32, numbers: u32::from(numbers && shift == 0) };
            // SAFETY: the kernels stay below `len[0]`, which never passes the capacity.
            unsafe {
                launch_unchecked!(
                    gpu,
                    count_digits,
                    blocks,
                    GROUP_DIM,
                    from.keys,
                    from.len,
                    self.counts,
                    pass,
                );
                launch_unchecked!(
                    gpu,
                    scan_counts,
                    grid(DIGITS),
                    scanners,
                    from.len,
                    self.counts,
                    pass
                );
                launch_unchecked!(
                    gpu,
                    scatter,
                    blocks,
                    GROUP_DIM,
                    from.keys,
                    from.values,
                    from.len,
                    self.counts,
                    to.keys,
                    to.values,
                    to.len,
                    pass,
                );
            }
            (from, to) = (to, from);
        }
        from
    }
}

uniforms! {
    Pass {
        shift: u32,
        bound: u32,
        /// Whether there are exactly `bound` keys, whose values are their indices.
        numbers: u32,
    }
}

#[cube]
impl Pass {
    fn keys(&self, listed: &[u32]) -> usize {
        select(self.numbers != 0, self.bound, listed[0]) as usize
    }
}

#[cube]
fn digit_of(key: u32, shift: u32) -> usize {
    (key >> shift) as usize % DIGITS
}

/// A group owns a block, and in the end a thread owns a digit.
#[cube(launch, create_dummy_kernel)]
fn count_digits(keys: &[u32], len: &[u32], counts: &mut [u32], pass: Pass) {
    let (len, shift) = (pass.keys(len), pass.shift);
    let thread = UNIT_POS as usize;
    if CUBE_POS * BLOCK >= len {
        terminate!();
    }
    let histogram = Shared::<[Atomic<u32>]>::new_slice(DIGITS);
    histogram[thread].store(0);
    let mut own = Array::<u32>::new(ITEMS);
    #[unroll]
    for item in 0..ITEMS {
        let index = CUBE_POS * BLOCK + item * GROUP + thread;
        own[item] = select(index < len, keys[index.min(len - 1)], DROPPED);
    }
    sync_cube();
    #[unroll]
    for item in 0..ITEMS {
        if own[item] != DROPPED {
            histogram[digit_of(own[item], shift)].fetch_add(1);
        }
    }
    sync_cube();
    counts[DIGITS + thread * len.div_ceil(BLOCK) + CUBE_POS] = histogram[thread].load();
}

/// A group owns a digit, and turns its counts into the number in earlier blocks.
#[cube(launch, create_dummy_kernel)]
#[allow(clippy::needless_range_loop, reason = "kernels have no iterators")]
fn scan_counts(len: &[u32], counts: &mut [u32], pass: Pass) {
    let blocks = pass.keys(len).div_ceil(BLOCK);
    let share = blocks.div_ceil(CUBE_DIM as usize);
    let row = DIGITS + CUBE_POS * blocks;
    let start = row + (UNIT_POS as usize * share).min(blocks);
    let end = (start + share).min(row + blocks);
    let mut own = 0u32;
    for index in start..end {
        own += counts[index];
    }
    let (prefix, total) = prefix_sum(own, &mut Shared::<[u32]>::new_slice(SUM_ROOM));
    let mut before = prefix;
    for index in start..end {
        let count = counts[index];
        counts[index] = before;
        before += count;
    }
    if UNIT_POS == 0 {
        counts[CUBE_POS] = total;
    }
}

/// A group sorts its block in shared memory, so that each digit leaves as one run of stores.
#[cube(launch, create_dummy_kernel)]
fn scatter(
    keys: &[u32],
    values: &[u32],
    len: &[u32],
    counts: &[u32],
    sorted_keys: &mut [u32],
    sorted_values: &mut [u32],
    sorted_len: &mut [u32],
    pass: Pass,
) {
    let (len, shift) = (pass.keys(len), pass.shift);
    let thread = UNIT_POS as usize;
    if CUBE_POS * BLOCK >= len {
        if ABSOLUTE_POS == 0 {
            sorted_len[0] = 0;
        }
        terminate!();
    }
    // For each team and digit: which threads hold that digit in this round, and how often earlier
    // rounds did. They fill the 16 KiB that every adapter has, so they also serve for all that
    // follows.
    let holders = Shared::<[Atomic<u32>]>::new_slice(BLOCK);
    let mut seen = Shared::<[u32]>::new_slice(BLOCK);

    let team = thread / TEAM;
    let lane_bit = 1u32 << (thread % TEAM) as u32;
    let mut own_keys = Array::<u32>::new(ITEMS);
    let mut own_values = Array::<u32>::new(ITEMS);
    let mut ranks = Array::<u32>::new(ITEMS);
    #[unroll]
    for item in 0..ITEMS {
        let index = CUBE_POS * BLOCK + (team * ITEMS + item) * TEAM + thread % TEAM;
        own_keys[item] = select(index < len, keys[index.min(len - 1)], DROPPED);
        own_values[item] = index as u32;
        if pass.numbers == 0 {
            own_values[item] = values[index.min(len - 1)];
        }
    }
    let in_earlier_blocks = counts[DIGITS + thread * len.div_ceil(BLOCK) + CUBE_POS];
    let (digit_start, kept) = prefix_sum(counts[thread], &mut seen);
    #[unroll]
    for item in 0..ITEMS {
        holders[item * GROUP + thread].store(0);
        seen[item * GROUP + thread] = 0;
    }
    sync_cube();

    #[unroll]
    for item in 0..ITEMS {
        let slot = team * DIGITS + digit_of(own_keys[item], shift);
        let is_kept = own_keys[item] != DROPPED;
        if is_kept {
            holders[slot].fetch_or(lane_bit);
        }
        sync_cube();
        let peers = holders[slot].load();
        let earlier_peers = peers & (lane_bit - 1);
        let earlier_rounds = seen[slot];
        ranks[item] = earlier_rounds + earlier_peers.count_ones();
        sync_cube();
        if is_kept && earlier_peers == 0 {
            seen[slot] = earlier_rounds + peers.count_ones();
            holders[slot].store(0);
        }
        sync_cube();
    }

    let mut in_earlier_teams = Array::<u32>::new(TEAMS);
    let mut in_block = 0u32;
    #[unroll]
    for other in 0..TEAMS {
        in_earlier_teams[other] = in_block;
        in_block += seen[other * DIGITS + thread];
    }
    let (local_start, block_kept) = prefix_sum(in_block, &mut seen);
    #[unroll]
    for other in 0..TEAMS {
        seen[other * DIGITS + thread] = local_start + in_earlier_teams[other];
    }
    sync_cube();
    #[unroll]
    for item in 0..ITEMS {
        ranks[item] += seen[team * DIGITS + digit_of(own_keys[item], shift)];
        if own_keys[item] != DROPPED {
            holders[ranks[item] as usize].store(own_keys[item]);
        }
    }
    sync_cube();
    seen[thread] = digit_start + in_earlier_blocks - local_start;
    sync_cube();
    let mut targets = Array::<usize>::new(ITEMS);
    #[unroll]
    for item in 0..ITEMS {
        let local = item * GROUP + thread;
        let key = holders[local].load();
        targets[item] = (seen[digit_of(key, shift)] + local as u32) as usize;
        if local < block_kept as usize {
            sorted_keys[targets[item]] = key;
        }
    }
    sync_cube();
    #[unroll]
    for item in 0..ITEMS {
        if own_keys[item] != DROPPED {
            seen[ranks[item] as usize] = own_values[item];
        }
    }
    sync_cube();
    #[unroll]
    for item in 0..ITEMS {
        let local = item * GROUP + thread;
        if local < block_kept as usize {
            sorted_values[targets[item]] = seen[local];
        }
    }
    if ABSOLUTE_POS == 0 {
        sorted_len[0] = kept;
    }
}
