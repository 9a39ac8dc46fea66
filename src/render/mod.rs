//! Drawing splats and differentiating the picture. A file a GPU stage, each with a twin on the
//! CPU in `twins`.

mod bin;
mod blend;
mod blend_backward;
mod gpu_splats;
mod harmonics;
mod hits;
mod pipeline;
mod project;
mod project_backward;
mod projected;
mod rasterize;
mod renderer;
mod uniforms;

#[cfg(test)]
mod tests;
pub(crate) mod twins;

pub(crate) use bin::{DepthOrder, Status};
pub(crate) use blend_backward::BlendGradient;
pub(crate) use gpu_splats::{GpuSplats, Table};
pub(crate) use pipeline::Pipeline;
pub(crate) use project::Paint;
pub(crate) use rasterize::Rasterizer;
pub use renderer::Renderer;
pub(crate) use uniforms::{CameraUniforms, RenderSettings};

/// The device functions that the training kernels share with the renderer.
pub(crate) mod device {
    pub use super::blend_backward::is_void;
    pub use super::gpu_splats::{COLOUR_COLUMNS, GEOMETRY_COLUMNS, Gaussian, cell};
    pub use super::project_backward::project_backward;
    pub use super::projected::{PROJECTED_WORDS, Projected};
}
