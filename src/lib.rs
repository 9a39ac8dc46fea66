//! 3D Gaussian splatting on any GPU.
//!
//! Most people want the `gausplat` command. The library offers its renderer and loss as Burn
//! autodiff operations: open a [`Gpu`], describe a [`Camera`], and see [`ops`].

mod camera;
#[doc(hidden)]
pub mod cli;
mod gpu;
mod io;
pub mod ops;
mod picture;
mod random;
mod render;
mod scene;
mod selftest;
mod splats;
mod statistics;
#[cfg(test)]
mod testing;
mod train;

pub use burn;
pub use camera::Camera;
pub use gpu::Gpu;
