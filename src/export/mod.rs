//! What a model can be turned into: files of splats, pages, frames, meshes, maps and point clouds.

pub mod cloud;
pub mod depths;
pub mod frames;
mod geokeys;
pub mod map;
pub mod mesh;
mod page;
mod save;

pub use save::{SaveOptions, Saved, Saver};
