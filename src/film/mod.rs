//! Rendering many cameras to stills, folders of frames and films.

mod ffmpeg;
mod frames;
mod panorama;
mod shoot;

pub use frames::{Destination, Look, Medium};
pub use shoot::{CameraPath, Shoot};
