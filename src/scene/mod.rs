//! Views, photos and masks, and finding them on disk. No GPU.

mod dataset;
mod discover;
mod folders;
mod formats;
mod free_space;
mod location;
mod names;
mod open;
mod options;
mod photos;
mod picture_paths;
mod plane_sweep;
mod points;
mod profile;
mod reconstruction;
mod sector;
mod sky;
mod visibility;

#[cfg(test)]
mod tests;

pub use dataset::{Dataset, Split};
pub use discover::bare::capture_files;
pub use discover::clouds::faces_away;
pub use discover::locate::Preference;
pub use discover::masks::{Wanted, find_masks};
pub use folders::{CUT_OUT, RUN_LOCK, RUN_POSES, SOLVED, below, entries, given};
pub use formats::read_poses;
pub use free_space::FreeSpace;
pub(crate) use free_space::octree;
pub use location::{SceneLocation, real_path};
pub use names::is_photo;
pub use open::holds_a_model;
pub use options::{DatasetOptions, HoldOut, Meaning, SurveyOptions};
pub use photos::cache::{CachedImage, ImageCache, decoders};
pub use photos::checks;
pub use photos::colour::to_srgb;
pub use photos::decode::{decode_photo, stored_size};
pub use photos::depth_fit::{DepthKind, fit_depths};
pub use photos::depths::{DepthMap, find_depths};
pub use photos::downscale::{Downscale, downscaled, reduced};
pub use photos::fingerprint::Fingerprint;
pub use photos::mask_pixels::decode_mask;
pub use photos::photo::Photo;
pub use photos::resample::resize;
pub use photos::view::{Skipped, View};
pub use picture_paths::picture_paths;
pub use points::{Point, nearest_depths, read_point_cloud};
pub use profile::SceneProfile;
pub use sky::Sky;
pub use visibility::Visibility;
