//! What shape an adapter's subgroups have.

use super::kernel::*;

/// What is known of an adapter's subgroups when a kernel is compiled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Subgroups {
    None,
    /// They may be narrower than 32 threads.
    Any,
    /// A group of 32 threads is one subgroup, with its lanes in the order of the threads.
    Wide,
}

impl Argument for Subgroups {
    type Declared = Self;

    fn declare(&self) -> Self {
        *self
    }

    fn pass(&self, to: &mut Arguments) {
        (*self != Self::None).pass(to);
        (*self == Self::Wide).pass(to);
    }
}

/// Writes all ones if a group of 32 is one subgroup, with its lanes in the order of the threads.
#[cube(launch, create_dummy_kernel)]
pub fn probe_subgroup(answer: &mut [u32]) {
    let in_order = plane_ballot(UNIT_POS_PLANE == UNIT_POS).extract(0usize);
    if UNIT_POS == 0 {
        answer[0] = in_order;
    }
}
