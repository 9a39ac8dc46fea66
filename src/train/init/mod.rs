//! The splats that training starts from.

mod fill;
mod neighbours;
mod points;

pub use points::Initial;
