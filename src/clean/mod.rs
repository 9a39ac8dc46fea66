//! Choosing which splats to keep, by what the cameras and the photos say of them.

pub mod checks;
mod evidence;
mod floaters;
mod idle;
mod influence;
mod islands;
mod judge;
mod limit;
mod subject;

pub use evidence::Evidence;
pub use floaters::{floaters, floaters_by_shape};
pub use idle::{remove_idle, remove_invisible};
pub use judge::Judge;
pub use limit::{reduce, refit};
pub use subject::keep_subject;
