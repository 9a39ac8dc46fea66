//! Giving a model its level, its scale and its place on the Earth, from GPS and control points.

mod control;
mod fit;
mod gcp_list;
mod gps;
mod level;
mod marks;
mod place;
#[cfg(test)]
mod tests;

pub use control::{Control, Residual, Setting, residual_table};
pub use fit::Hint;
pub use gcp_list::GcpList;
pub use place::{GpsResidual, Photo, Placed, Surveyor};
