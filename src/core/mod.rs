//! Errors, files, progress and small maths, which every other folder may use.

pub mod error;
pub mod io;
pub mod kd_tree;
pub mod picture;
pub mod random;
pub mod statistics;
pub mod union_find;
