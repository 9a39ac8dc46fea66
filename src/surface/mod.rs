//! From splats to a mesh: rendered depths are fused into signed distances, whose zeros are the
//! surface (Curless and Levoy 1996).

pub mod checks;
mod extract;
mod files;
mod fuse;
mod grid;
mod mesh;
mod sight;
mod stages;
mod survey;
mod tint;

#[cfg(test)]
mod tests;

pub use files::MeshFormat;
pub use stages::Meshing;
pub use survey::all_around;
