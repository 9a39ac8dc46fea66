//! Rendering many cameras to stills, folders of frames and films.

mod destination;
mod export;
mod ffmpeg;
mod panorama;
mod passes;
mod plan;
mod write;

pub use destination::{Destination, Medium};
pub use passes::{FrameOptions, Pass};
pub use plan::{CameraPath, FramePlan};
