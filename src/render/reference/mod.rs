//! Each stage again, plainly, in f64 on the CPU and from the textbook formulas.

#[cfg(test)]
pub mod bin;
pub mod blend;
#[cfg(test)]
pub mod blend_backward;
mod difference;
pub mod project;
#[cfg(test)]
pub mod project_backward;
mod scenery;
mod surface;

pub use blend::render;
pub use difference::slope;
pub use project::{Row, SETTINGS, rows};
pub use scenery::{awkward_camera, random_splats};
pub use surface::{Texel, render_surface};
