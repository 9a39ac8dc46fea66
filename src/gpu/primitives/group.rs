//! What the threads of a group work out together. Drivers differ in how wide subgroups are, which
//! threads they hold and whether they are full, so only [`Subgroups::Wide`] depends on that.

use crate::gpu::runtime::kernel::*;
pub use crate::gpu::runtime::subgroups::Subgroups;

/// Sums are taken along rows of this many threads, and then over the rows.
const ROW: usize = 16;
/// Entries of shared memory that a sum needs. Callers lend them, as some have none to spare.
pub const SUM_ROOM: usize = GROUP + GROUP / ROW;

/// The sum of `value` over the group's earlier threads, and over all of them.
#[cube]
pub fn prefix_sum(value: u32, room: &mut Shared<[u32]>) -> (u32, u32) {
    let thread = UNIT_POS as usize;
    let (row, place) = (thread / ROW, thread % ROW);
    sync_cube();
    room[thread] = value;
    sync_cube();
    let mut before = 0u32;
    #[unroll]
    for other in 0..ROW - 1 {
        before += select(other < place, room[row * ROW + other], 0);
    }
    if place == ROW - 1 {
        room[GROUP + row] = before + value;
    }
    sync_cube();
    let mut total = 0u32;
    for other in 0..CUBE_DIM as usize / ROW {
        let sum = room[GROUP + other];
        before += select(other < row, sum, 0);
        total += sum;
    }
    sync_cube();
    (before, total)
}

/// The sum of `value` over the group, in a fixed order; only thread 0 receives it.
#[cube]
pub fn sum(value: Vec4, room: &mut Shared<[Vec4]>) -> Vec4 {
    let thread = UNIT_POS as usize;
    sync_cube();
    room[thread] = value;
    sync_cube();
    if thread < ROW {
        let mut column = Vec4::new(0.0);
        for row in 0..CUBE_DIM as usize / ROW {
            column += room[row * ROW + thread];
        }
        room[GROUP + thread] = column;
    }
    sync_cube();
    let mut total = Vec4::new(0.0);
    if thread == 0 {
        #[unroll]
        for column in 0..ROW {
            total += room[GROUP + column];
        }
    }
    total
}

/// Votes among a group of 32 threads.
#[derive(CubeType)]
pub struct Ballot {
    /// Whether the group is one subgroup, with its lanes in the order of the threads.
    is_one_subgroup: bool,
    votes: Shared<[Atomic<u32>]>,
    #[cube(comptime)]
    subgroups: Subgroups,
}

#[cube]
impl Ballot {
    pub fn new(#[comptime] subgroups: Subgroups) -> Ballot {
        let mut is_one_subgroup = false.runtime();
        if comptime!(subgroups == Subgroups::Any) {
            is_one_subgroup = plane_ballot(UNIT_POS_PLANE == UNIT_POS).extract(0usize) == u32::MAX;
        }
        Ballot { is_one_subgroup, votes: Shared::<[Atomic<u32>]>::new_slice(1usize), subgroups }
    }

    /// A bit for each thread for which `condition` holds.
    pub fn threads_where(&self, condition: bool) -> u32 {
        let mut threads = 0u32;
        let subgroups = comptime!(self.subgroups);
        if comptime!(subgroups != Subgroups::None) {
            threads = plane_ballot(condition).extract(0usize);
        }
        if comptime!(subgroups != Subgroups::Wide) {
            threads = self.poll_unless_one_subgroup(condition, threads);
        }
        threads
    }

    fn poll_unless_one_subgroup(&self, condition: bool, ballot: u32) -> u32 {
        let mut threads = ballot;
        if !self.is_one_subgroup {
            // Each thread keeps its own bit up to date, so the word is never cleared.
            let own = 1u32 << UNIT_POS;
            if (self.votes[0].load() & own != 0) != condition {
                self.votes[0].fetch_xor(own);
            }
            sync_cube();
            threads = self.votes[0].load();
            sync_cube();
        }
        threads
    }
}
