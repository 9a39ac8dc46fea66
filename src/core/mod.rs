//! Errors, files, progress and small maths, which every other folder may use.

mod error;
pub mod io;
pub mod kd_tree;
pub mod picture;
mod progress;
mod random;
pub mod raster;
mod statistics;
mod union_find;

pub use error::{Error, Result};
pub(crate) use error::{is_cancelled, is_out_of_memory};
pub use picture::{Picture, SurfacePicture};
pub use progress::{Event, Reporter};
pub use random::Random;
pub use statistics::{bounds, median_point, quantile, quantile_point, sample};
pub use union_find::Sets;
