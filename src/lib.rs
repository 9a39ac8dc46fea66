//! Fast 3D Gaussian splatting on wgpu: train splats on photos, render them and convert them.
//!
//! ```no_run
//! use std::ops::ControlFlow;
//!
//! use gausplat::{Config, Dataset, Gpu, Renderer, Splats, Trainer};
//!
//! let gpu = Gpu::open(None)?;
//! let dataset = Dataset::open("scene")?;
//! let mut trainer = Trainer::new(&gpu, &dataset, Config::default())?;
//! trainer.train(|_progress| ControlFlow::Continue(()))?;
//! trainer.splats()?.save("out.sog")?;
//!
//! let mut renderer = Renderer::new(&gpu, &Splats::load("out.sog")?)?;
//! renderer.render(dataset.views()[0].camera())?.save("first.png")?;
//! # Ok::<(), gausplat::Error>(())
//! ```
//!
//! [`sfm::solve`] finds the poses of photos that have none. [`Trainer::add_loss`] adds a term in
//! ordinary Burn tensors. For an optimiser of your own, [`ops`] offers the renderer and the loss as
//! Burn autodiff operations.

#![warn(missing_docs)]

#[doc(hidden)]
pub mod cli;
mod core;
mod export;
mod geometry;
mod gpu;
mod model;
mod render;
mod run;
mod scene;
pub mod sfm;
mod splats;
#[cfg(test)]
mod testing;
mod train;

pub use burn;
pub use geometry::Camera;
pub use gpu::Gpu;
pub use render::Renderer;
pub use scene::{Dataset, DatasetOptions, HoldOut, Meaning, Point, Skipped, Split, View};
pub use splats::{Splat, Splats};
pub use train::eval::{EvalOptions, Scores, ViewScore, evaluate};
pub use train::loss::Render;
pub use train::{Background, Config, Preset, Progress, Trainer, ops};

pub use crate::core::error::Error;
pub use crate::core::picture::{Picture, SurfacePicture};
