//! From splats to a mesh: confirmed depths are fused into a truncated signed distance field (TSDF),
//! whose zeros are the surface (Curless and Levoy 1996).

mod atlas;
mod charts;
pub mod checks;
mod extract;
mod fans;
mod files;
mod grid;
mod mend;
mod options;
mod quadric;
mod simplify;
mod slabs;
mod stages;
mod texture;
mod triangles;
mod tsdf;

#[cfg(test)]
mod tests;

pub use files::{Mesh, MeshFormat};
pub use options::MeshOptions;
