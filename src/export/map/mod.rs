//! Orthophotos and height maps, and the control points that place them.

mod geotiff;
mod ortho;
mod sheet;

#[cfg(test)]
mod tests;

pub use geotiff::ensure_room;
pub use ortho::Ortho;
pub use sheet::{Sheet, Wishes};
