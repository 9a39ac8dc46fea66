//! Orthophotos and height maps, and the control points that place them.

mod control;
mod crs;
mod gcp_list;
mod geotiff;
mod ortho;
mod placement;
mod sheet;

#[cfg(test)]
mod tests;

pub use control::{Control, Residual, root_mean_square};
pub use gcp_list::GcpList;
pub use geotiff::ensure_room;
pub use ortho::Ortho;
pub use placement::Placement;
pub use sheet::{Sheet, Wishes};
