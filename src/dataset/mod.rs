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
pub use fingerprint::Fingerprint;
pub use locate::holds_a_model;
pub use options::{DatasetOptions, Meaning};
pub use photo::Photo;
pub use picture_paths::picture_paths;
pub use points::{Point, read_point_cloud};
pub use view::View;
