//! From what the user names to a list of photo files.

mod ffmpeg;
mod fix;
mod gather;
mod hdr;
mod heic;
mod keyframes;
mod mend;
mod subtitles;
mod tags;
mod video;
mod xmp;

#[cfg(test)]
mod tests;

pub use fix::Fix;
pub use gather::{Source, gather, holds_a_capture, input_files};
pub use tags::Tags;
pub use video::Frame;
