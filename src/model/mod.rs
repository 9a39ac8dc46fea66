//! [`Model`]: splats with their cameras, frame and past, and all that changes them.

pub mod clean;
mod edits;
mod provenance;
pub mod run_files;

pub use edits::Edits;
pub use provenance::Provenance;
