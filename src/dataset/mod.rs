//! Views, photos and masks, and finding them on disk. No GPU.

mod cache;
mod capture;
mod decode;
mod fingerprint;
mod formats;
mod lens;
mod locate;
mod masks;
mod names;
mod options;
mod photo;
mod picture_paths;
mod points;
mod reconstruction;
mod resample;
mod view;

#[cfg(test)]
mod tests;

pub use cache::{ImageCache, decoders};
pub use capture::{Dataset, Skipped, Split};
pub use decode::{decode, stored_size};
pub use fingerprint::Fingerprint;
pub use locate::{RUN_LOCK, RUN_POSES, capture_files, given, holds_a_model};
pub use masks::{decode_mask, find_masks};
pub use names::is_photo;
pub use options::{DatasetOptions, Meaning};
pub use photo::Photo;
pub use picture_paths::picture_paths;
pub use points::{Point, read_point_cloud};
pub use resample::resize;
pub use view::View;
