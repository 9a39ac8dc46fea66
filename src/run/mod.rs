//! A run: a training with a folder, in which it keeps checkpoints, previews and its result.

mod checkpoint;
mod curve;
mod folder;
mod identity;
mod output;
mod provenance;
mod record;
mod report;
mod request;
mod session;
mod start;
mod summary;

#[cfg(test)]
mod tests;

pub use folder::EXPOSURES;
pub use folder::{CAMERAS, CONFIG, Existing, Folder, RECORD, RESULT};
pub use provenance::Provenance;
pub use report::Report;
pub use request::{Part, Request};
pub use session::{Event, Run};
pub use summary::RunSummary;
