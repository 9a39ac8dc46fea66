//! From splats to a mesh: rendered depths are fused into signed distances, whose zeros are the
//! surface (Curless and Levoy 1996).

pub mod checks;
mod coverage;
mod extract;
mod files;
mod grid;
mod stages;
mod triangles;
mod tsdf;
mod tsdf_sample;
mod vertex_colours;

#[cfg(test)]
mod tests;

pub use coverage::all_around;
pub use files::MeshFormat;
pub use stages::Meshing;
