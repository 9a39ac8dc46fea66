//! Dense point clouds.

mod files;
mod options;

pub use files::CloudFormat;
pub use options::{Cloud, CloudOptions};
