//! A run: a training with a folder, in which it keeps checkpoints, previews and its result.

mod checkpoint;
mod folder;
mod identity;
mod output;
mod record;
mod report;
mod request;
mod session;
mod start;
mod summary;

#[cfg(test)]
mod tests;

pub use folder::{CONFIG, Existing, Folder, RESULT, cameras_beside};
pub use report::Report;
pub use request::Request;
pub use session::{Event, Run};
pub use summary::RunSummary;
