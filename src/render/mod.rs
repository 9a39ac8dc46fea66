//! Drawing splats and differentiating the picture. Each GPU stage has a file here, and a CPU
//! reference in `reference`.

mod bin;
mod blend;
mod blend_backward;
mod block_depths;
mod colours;
mod cull;
mod depth;
mod dropout;
mod footprint;
mod gpu_splats;
mod harmonics;
mod hits;
mod orbit_search;
mod out_of_core;
mod pages;
mod pipeline;
mod project;
mod project_backward;
mod projected;
mod rasterize;
mod regroup;
mod renderer;
mod retrace;
mod segments;
mod shutter;
mod sums;
mod surface_backward;
mod surface_texel;
mod surfel;
mod table;
mod tiling;
mod uniforms;

pub(crate) mod reference;
#[cfg(test)]
mod tests;

pub(crate) use bin::{Bins, Status};
pub(crate) use blend_backward::BlendGradient;
pub use block_depths::check_block_depths;
pub(crate) use colours::Precision;
pub(crate) use cull::Culler;
pub(crate) use depth::DepthOrder;
pub(crate) use dropout::Dropout;
pub(crate) use gpu_splats::GpuSplats;
pub(crate) use pages::{Pages, Paging};
pub(crate) use pipeline::{PendingPicture, Pipeline};
pub(crate) use project::Paint;
pub(crate) use rasterize::Rasterizer;
pub use renderer::Renderer;
pub(crate) use segments::SavedBlends;
pub(crate) use surface_backward::SurfaceGradient;
pub(crate) use surface_texel::SURFACE_WORDS;
pub(crate) use table::Table;
pub(crate) use tiling::BLOCK_SIDE;
pub(crate) use uniforms::{CameraUniforms, RenderSettings};

/// The device functions that the training kernels share with the renderer.
pub(crate) mod device {
    pub use super::bin::OVERFLOWED;
    pub use super::colours::{
        COLOUR_COLUMNS, fetch_channel, load_channel, store_channel, unpack_channel,
    };
    pub use super::footprint::Footprint;
    pub use super::gpu_splats::{GEOMETRY_COLUMNS, Gaussian};
    pub use super::project_backward::{Shading, project_backward};
    pub use super::projected::{PROJECTED_WORDS, Projected, TRANSMITTANCE_MIN};
    pub use super::sums::{Sums, VOID, peak_of};
    pub use super::surface_texel::SurfaceTexel;
    pub use super::table::cell;
}
