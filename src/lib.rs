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

mod blocks;
mod camera;
mod clean;
#[doc(hidden)]
pub mod cli;
mod correct;
mod dataset;
mod edit;
mod error;
mod eval;
mod film;
mod geo;
mod gpu;
mod io;
mod loss;
mod map;
mod neighbours;
pub mod ops;
mod page;
mod picture;
mod random;
mod render;
mod run;
mod selftest;
mod sets;
pub mod sfm;
mod splats;
mod statistics;
mod surface;
#[cfg(test)]
mod testing;
mod train;
mod viewer;

pub use burn;
pub use camera::Camera;
pub use dataset::{Dataset, DatasetOptions, HoldOut, Meaning, Point, Skipped, Split, View};
pub use error::Error;
pub use eval::{EvalOptions, Scores, ViewScore, evaluate};
pub use gpu::Gpu;
pub use loss::Render;
pub use picture::{Picture, SurfacePicture};
pub use render::Renderer;
pub use splats::{Splat, Splats};
pub use train::{Background, Config, Preset, Progress, Trainer};
