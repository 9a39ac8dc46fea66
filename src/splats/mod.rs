//! Splats on the host, and their file formats.

mod files;
mod format;
mod formats;
pub mod harmonics;
mod merge;
mod model;
mod palette;
mod quantise;
mod sketch;
mod summary;

#[cfg(test)]
mod tests;

pub use format::{Format, SPZ_VERSION, WriteOptions};
pub use formats::streamed;
pub use merge::merge;
pub use model::{SH_DC, Splat, Splats, morton_order};
pub use summary::SplatsSummary;
