//! Choosing which splats to keep, by what the cameras and the photos say of them.

pub mod checks;
mod floaters;
mod idle;
mod importance;
mod islands;
mod limit;
mod observations;
mod probe;
mod subject;

pub use floaters::{floaters, floaters_by_shape};
pub use idle::{remove_idle, remove_invisible};
pub use importance::Importance;
pub use limit::{reduce, refit};
pub use observations::Observations;
pub use subject::keep_subject;
