//! What a model can be turned into: files of splats, pages, frames, meshes and maps.

pub mod frames;
pub mod map;
pub mod mesh;
mod page;
mod save;

pub use save::{SaveOptions, Saved, Saver};
