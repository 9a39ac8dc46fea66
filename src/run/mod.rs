//! A run: a training with a folder, in which it keeps checkpoints, previews and its result.

mod active;
pub mod blocks;
mod curve;
pub mod folder;
mod output;
mod report;
mod request;
pub mod selftest;
mod start;
mod summary;

#[cfg(test)]
mod tests;

pub use active::{Event, Run};
pub use folder::EXPOSURES;
pub use folder::{CAMERAS, CONFIG, Existing, Folder, RECORD, RESULT};
pub use report::Report;
pub use request::{Part, Request};
pub use summary::RunSummary;
