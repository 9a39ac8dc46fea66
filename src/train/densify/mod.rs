//! Densification: pruning faint splats, and splitting those with a large absolute gradient.

pub mod budget;
pub mod split;
