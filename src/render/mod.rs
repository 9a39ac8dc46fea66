//! Drawing splats and differentiating the picture. One file a GPU stage.

mod bin;
mod blend;
mod blend_backward;
mod harmonics;
mod hits;
mod model;
mod project;
mod project_backward;
mod projected;
mod rasterize;
mod renderer;
mod view;

pub(crate) mod reference;
#[cfg(test)]
mod tests;

pub(crate) use bin::Status;
pub(crate) use blend_backward::BlendGradient;
pub(crate) use model::{Model, Table};
pub(crate) use project::Paint;
pub(crate) use rasterize::Rasterizer;
pub(crate) use renderer::Renderer;
pub(crate) use view::{Framing, View};

/// The device functions that the training kernels share with the renderer.
pub(crate) mod device {
    pub use super::bin::{COMPLETED_STEPS, OVERFLOWED};
    pub use super::model::{COLOUR_COLUMNS, GEOMETRY_COLUMNS, Gaussian, cell};
    pub use super::project_backward::project_backward;
    pub use super::projected::{PROJECTED_WORDS, Projected};
}
