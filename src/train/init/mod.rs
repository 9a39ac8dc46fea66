//! The splats that training starts from.

mod fill;
mod points;

pub use points::Initial;
