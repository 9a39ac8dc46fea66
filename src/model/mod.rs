//! [`Model`]: splats with their cameras, their frame and their past, and all that changes them.

pub mod clean;
mod definition;
mod edits;
mod evaluate;
mod guard;
mod load;
mod merge;
mod photos;
mod placing;
mod provenance;
pub mod run_files;
pub mod sidecar;

pub use clean::Clean;
pub use definition::Model;
pub use edits::Edits;
pub use evaluate::evaluate;
pub use guard::Guard;
pub use load::LoadOptions;
pub use merge::Merge;
pub use photos::Photos;
pub use placing::{Distance, Placing};
pub use provenance::Provenance;
