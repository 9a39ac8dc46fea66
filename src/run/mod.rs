//! A run: a training with a folder, in which it keeps checkpoints, previews and its result.

mod active;
mod addition;
pub mod blocks;
mod builder;
mod curve;
mod folder;
mod page;
mod report;
mod request;
pub mod selftest;
mod start;
mod summary;
mod writer;

#[cfg(test)]
mod tests;

pub use active::{ActiveRun, Outcome, ROUND};
pub use builder::Run;
pub use folder::{Existing, Folder};
pub use report::Report;
pub use request::Request;
pub use summary::RunSummary;
