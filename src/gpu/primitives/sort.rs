//! A stable radix sort of key-value pairs whose number only the GPU knows.

use anyhow::Result;

use super::group::prefix_sum;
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
/// Digits are counted in each block, in each run of this many blocks, and in each run of this many
/// runs. So a block finds its offsets from a few dozen counts, and no launch has to scan them.
const FAN: usize = 16;
/// Runs are counted by atomics, into one of these sets of tallies while the others are cleared. The
/// first pass has a set of its own, so that it is clear when the next sort begins.
const SETS: usize = 3;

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
    /// Rows of a count for each digit: for each set the long runs' and the short runs', and then
    /// the blocks'.
    counts: Buffer,
}

impl Sorter {
    pub const BYTES_A_PAIR: u64 = 17;

    pub fn new(gpu: &Gpu, capacity: usize) -> Result<Self> {
        let [blocks, short_runs, long_runs] = rows(capacity);
        Ok(Self {
            gpu: gpu.clone(),
            input: List::new(gpu, capacity)?,
            spare: List::new(gpu, capacity)?,
            counts: gpu.alloc((SETS * (long_runs + short_runs) + blocks) * DIGITS)?,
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

    /// Sorts the input, at most `bound` pairs, by the low `bits` of its keys. Those are rounded up
    /// to two or more bytes.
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
        let [_, short_runs, long_runs] = rows(self.capacity()).map(|it| it as u32);
        let (mut from, mut to) = (&self.input, &self.spare);
        for index in 0..bits.div_ceil(DIGIT_BITS).max(2) {
            let pass = Pass {
                shift: index * DIGIT_BITS,
                bound: bound as u32,
                numbers: u32::from(numbers && index == 0),
                set: if index == 0 { 0 } else { 1 + index % 2 },
                long_runs,
                set_rows: long_runs + short_runs,
            };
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
        set: u32,
        /// The rows of counts that a set has for its long runs, and in all.
        long_runs: u32,
        set_rows: u32,
    }
}

/// The blocks, the short runs and the long runs of so many pairs.
fn rows(pairs: usize) -> [usize; 3] {
    [1, FAN, FAN * FAN].map(|blocks| pairs.max(1).div_ceil(blocks * BLOCK))
}

#[cube]
impl Pass {
    fn keys(&self, listed: &[u32]) -> usize {
        select(self.numbers != 0, self.bound, listed[0]) as usize
    }

    /// Where this thread's digit is counted for a block, a short run and a long run.
    fn of_block(&self, block: usize) -> usize {
        (SETS * self.set_rows as usize + block) * DIGITS + UNIT_POS as usize
    }

    fn of_short_run(&self, run: usize) -> usize {
        self.of_long_run(self.long_runs as usize + run)
    }

    fn of_long_run(&self, run: usize) -> usize {
        ((self.set * self.set_rows) as usize + run) * DIGITS + UNIT_POS as usize
    }
}

#[cube]
fn digit_of(key: u32, shift: u32) -> usize {
    (key >> shift) as usize % DIGITS
}

/// A group owns a block, and in the end a thread owns a digit.
#[cube(launch, create_dummy_kernel)]
fn count_digits(keys: &[u32], len: &[u32], counts: &mut [Atomic<u32>], pass: Pass) {
    let (len, shift) = (pass.keys(len), pass.shift);
    let (thread, set_rows) = (UNIT_POS as usize, pass.set_rows as usize);
    for row in range_stepped(CUBE_POS, SETS * set_rows, CUBE_COUNT) {
        if row / set_rows != pass.set as usize {
            counts[row * DIGITS + thread].store(0);
        }
    }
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
    let count = histogram[thread].load();
    counts[pass.of_block(CUBE_POS)].store(count);
    if count > 0 {
        counts[pass.of_short_run(CUBE_POS / FAN)].fetch_add(count);
        counts[pass.of_long_run(CUBE_POS / (FAN * FAN))].fetch_add(count);
    }
}

/// How often this thread's digit comes in the blocks before its group's, and in all of them.
#[cube]
fn digit_counts(counts: &[u32], pass: &Pass, len: usize) -> (u32, u32) {
    let (block, short_run, long_run) = (CUBE_POS, CUBE_POS / FAN, CUBE_POS / (FAN * FAN));
    let mut before = 0u32;
    let mut in_all = 0u32;
    // With no branch between them, all these loads are under way at once.
    #[unroll]
    for back in 1..FAN {
        let in_block = counts[pass.of_block(block - (block % FAN).min(back))];
        let in_run = counts[pass.of_short_run(short_run - (short_run % FAN).min(back))];
        before +=
            select(back <= block % FAN, in_block, 0) + select(back <= short_run % FAN, in_run, 0);
    }
    for run in 0..len.div_ceil(FAN * FAN * BLOCK) {
        let count = counts[pass.of_long_run(run)];
        before += select(run < long_run, count, 0);
        in_all += count;
    }
    (before, in_all)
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
    let (in_earlier_blocks, in_all) = digit_counts(counts, &pass, len);
    let (digit_start, kept) = prefix_sum(in_all, &mut seen);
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
