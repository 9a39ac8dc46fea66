//! What training minimises. A file a term.

mod custom;
mod photometric;
mod ssim;
mod texels;

pub use custom::Render;
pub(crate) use custom::{Term, unpacked};
pub(crate) use photometric::{PhotometricLoss, Totals};
pub(crate) use ssim::Comparison;
pub(crate) use texels::Texels;
