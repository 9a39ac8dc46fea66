//! Choosing which splats to keep, by what the cameras and the photos say of them.

pub mod checks;
mod floaters;
mod idle;
mod influence;
mod islands;
mod judge;
mod limit;
mod subject;

pub use floaters::remove_floaters;
pub use idle::{remove_idle, remove_invisible};
pub use judge::{Evidence, Judge};
pub use limit::{reduce, refit};
pub use subject::keep_subject;
