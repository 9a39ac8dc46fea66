//! From a photo's file to undistorted pixels, with their mask and depths.

pub mod cache;
pub mod checks;
pub mod colour;
mod crispness;
pub mod decode;
pub mod depth_fit;
pub mod depths;
pub mod downscale;
pub mod fingerprint;
pub mod load;
pub mod mask_pixels;
pub mod photo;
pub mod resample;
pub mod thumbnail;
mod undistort;
pub mod undistorter;
pub mod view;
pub mod wide;
mod ycbcr_tiff;
