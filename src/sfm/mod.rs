//! Structure from motion: camera poses from photos or a video, with nothing else installed but
//! ffmpeg for video.
//!
//! ```no_run
//! use std::ops::ControlFlow;
//!
//! use gausplat::{Gpu, sfm};
//!
//! let gpu = Gpu::open(None)?;
//! let options = sfm::Options::default();
//! let solved = sfm::solve(&gpu, &["photos"], "scene", &options, |_| ControlFlow::Continue(()))?;
//! println!("{} of {} photos", solved.report.registered, solved.report.photos);
//! let dataset = solved.dataset;
//! # Ok::<(), gausplat::Error>(())
//! ```

mod align;
mod base;
pub(crate) mod checks;
mod colmap;
mod control;
mod decoded;
mod diagnosis;
mod estimators;
mod extract;
mod features;
mod follow;
mod gcp_list;
mod groups;
mod input;
mod mapper;
mod matching;
mod optical_flow;
mod panorama;
mod progress;
mod relate;
mod scene;
mod shot;
mod solve;
mod summary;
mod tilt;
mod turntable;

pub(crate) use base::Base;
pub(crate) use control::{Control, Residual, root_mean_square};
pub(crate) use gcp_list::GcpList;
pub(crate) use input::{holds_a_capture, input_files};
pub use progress::{Progress, Stage};
pub(crate) use scene::MODELS;
pub use solve::{Options, Part, Report, Solved, solve};
pub(crate) use solve::{open_solved, solve_while_opening};
pub(crate) use summary::CaptureSummary;

pub use crate::geometry::{GeoReference, Geodetic};
