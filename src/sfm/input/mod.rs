//! From what the user names to a list of photo files.

mod ffmpeg;
mod gather;
mod hdr;
mod heic;
mod keyframes;
mod mend;
mod tags;
mod video;

#[cfg(test)]
mod tests;

pub use gather::{Source, gather, holds_a_capture, input_files};
pub use tags::Tags;
pub use video::Frame;
