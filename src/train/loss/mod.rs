//! What training minimises, with one file for each term.

pub(crate) mod checks;
mod custom;
mod depth_normal;
mod depth_prior;
mod multi_view;
mod photometric;
mod raster;
mod ssim;
mod surface;
mod texels;

pub use custom::Render;
pub(crate) use custom::{Term, unpacked};
pub(crate) use depth_prior::DepthPrior;
pub(crate) use multi_view::{Motion, MultiView};
pub(crate) use photometric::{PhotometricLoss, Totals};
pub(crate) use raster::Raster;
pub(crate) use ssim::Comparison;
pub(crate) use surface::SurfaceTerms;
pub(crate) use texels::{Texels, to_texels};
pub(crate) use texels::{cover, level};
