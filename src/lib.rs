//! Fast 3D Gaussian splatting on wgpu: train splats on photos, render them and convert them.
//!
//! ```no_run
//! use std::ops::ControlFlow;
//! use gausplat::{Clean, Config, Dataset, Gpu, MeshOptions, Renderer, Run};
//!
//! let gpu = Gpu::open(None)?;
//! let run = Run::new(&gpu, Dataset::open("scene")?, Config::default()).in_folder("run");
//! let model = run.train(|_progress| ControlFlow::Continue(()))?;
//! let model = model.clean(&gpu, Clean::default())?;
//! model.save("out.sog")?;
//! model.mesh(&gpu, MeshOptions::default())?.save("out.glb")?;
//! Renderer::new(&gpu, model.splats())?.render(&model.cameras()[0])?.save("first.png")?;
//! # Ok::<(), gausplat::Error>(())
//! ```
//!
//! [`Run::of_capture`] and [`sfm::solve`] find the poses of photos that have none. A [`Trainer`]
//! trains with no files, and [`Trainer::add_loss`] adds a term in ordinary Burn tensors. For an
//! optimiser of your own, [`ops`] offers the renderer and the loss as Burn autodiff operations.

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
pub use export::cloud::{Cloud, CloudOptions};
pub use export::map::{Map, MapOptions};
pub use export::mesh::{Mesh, MeshOptions};
pub use export::{SaveOptions, Saved};
pub use geometry::{Camera, Region};
pub use gpu::Gpu;
pub use model::{Clean, Distance, Edits, LoadOptions, Merge, Model, Placing, evaluate};
pub use render::Renderer;
pub use run::Run;
pub use scene::{
    Dataset, DatasetOptions, HoldOut, Meaning, Point, Skipped, Split, SurveyOptions, View,
};
pub use splats::{Splat, Splats};
pub use train::eval::{EvalOptions, Scores, ViewScore};
pub use train::loss::Render;
pub use train::{Background, Config, Preset, Progress, Trainer, ops};

pub use crate::core::{Error, Event, Picture, Reporter, SurfacePicture};
