//! From splats to a mesh: rendered depths are fused into a truncated signed distance field (TSDF),
//! whose zeros are the surface (Curless and Levoy 1996).

pub mod checks;
mod coverage;
mod extract;
mod files;
mod grid;
mod options;
mod stages;
mod triangles;
mod tsdf;
mod tsdf_sample;
mod vertex_colours;

#[cfg(test)]
mod tests;

pub use files::MeshFormat;
pub use options::MeshOptions;
pub use triangles::Mesh;
