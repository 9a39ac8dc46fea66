//! Parallel building blocks: ballots and sums over a group, prefix sums and a radix sort.

pub mod checks;
pub mod group;
pub mod scan;
pub mod sort;
pub mod sum;
