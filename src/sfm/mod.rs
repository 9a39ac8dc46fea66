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

mod base;
pub(crate) mod checks;
mod colmap;
mod decoded;
mod diagnosis;
mod estimators;
mod extract;
mod features;
mod findings;
mod follow;
mod groups;
mod input;
mod mapper;
mod matching;
mod optical_flow;
mod panorama;
mod point_list;
mod progress;
mod relate;
mod scene;
mod shot;
mod solve;
mod summary;
mod survey;
mod tilt;
mod turntable;

pub(crate) use base::Base;
pub(crate) use findings::Findings;
pub use findings::WeakTie;
pub(crate) use input::{holds_a_capture, input_files};
pub use progress::{Progress, Stage};
pub(crate) use scene::MODELS;
pub use solve::{Options, Part, Report, Solved, solve};
pub(crate) use solve::{open_solved, solve_while_opening};
pub(crate) use summary::CaptureSummary;
pub(crate) use survey::{Control, GcpList, Hint, Setting, residual_table};
pub use survey::{GpsResidual, Residual};

pub use crate::geometry::{Accuracy, GeoReference, Geodetic};
