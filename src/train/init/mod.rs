//! The splats that training starts from.

mod dome;
mod fill;
mod points;

pub use points::Initial;
