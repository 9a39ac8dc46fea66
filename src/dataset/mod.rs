//! Views, photos and masks, and finding them on disk. No GPU.

mod bare;
mod cache;
mod capture;
mod choose;
mod clouds;
mod colour;
mod decode;
mod depth_fit;
mod depths;
mod distortion;
mod fingerprint;
mod folders;
mod formats;
mod lens;
mod load;
mod locate;
mod mask_pixels;
mod masks;
mod names;
mod open;
mod options;
mod photo;
mod picture_paths;
mod points;
mod reconstruction;
mod resample;
mod sector;
mod view;
mod wide;

#[cfg(test)]
mod tests;

pub use bare::capture_files;
pub use cache::{CachedImage, ImageCache, decoders};
pub use capture::{Dataset, Skipped, Split};
pub use decode::{decode_photo, stored_size};
pub use depth_fit::{DepthKind, fit_depths};
pub use depths::{DepthMap, find_depths};
pub use fingerprint::Fingerprint;
pub use folders::{RUN_LOCK, RUN_POSES, given};
pub use formats::read_poses;
pub use mask_pixels::decode_mask;
pub use masks::{Wanted, find_masks};
pub use names::is_photo;
pub use open::holds_a_model;
pub use options::{DatasetOptions, HoldOut, Meaning, Rules};
pub use photo::Photo;
pub use picture_paths::picture_paths;
pub use points::{Point, nearest_depths, read_point_cloud};
pub use resample::resize;
pub use view::View;
