//! Decoding a mask, and laying it over its photo.

use std::path::Path;

use anyhow::{Result, ensure};
use fast_image_resize::PixelType;
use glam::UVec2;
use image::ImageFormat;
use image::metadata::Orientation;

use super::decode::{Decoded, decode, stored_size};
use super::resample::{resize, same_shape};
use crate::core::raster::{cell_at, places};
use crate::geometry::{Camera, Lens};

/// 255 for each pixel that counts, and the size. It is rotated by `orientation` only if it lacks
/// the `shape` as stored.
fn binary(file: &[u8], shape: glam::DVec2, orientation: Orientation) -> Result<(Vec<u8>, UVec2)> {
    let Decoded { picture: mut mask, format, .. } = decode(file)?;
    if !same_shape((mask.width(), mask.height()).into(), shape) {
        mask.apply_orientation(orientation);
    }
    let size = UVec2::new(mask.width(), mask.height());
    ensure!(
        same_shape(size, shape),
        "it is {}×{}, another shape than the photo. If it was drawn before the photo was \
         undistorted, keep the first model in the scene's folder",
        size.x,
        size.y
    );
    // Zero means ignore, but JPEG leaves no clean zeros.
    let black = if format == Some(ImageFormat::Jpeg) { u16::MAX / 2 } else { 0 };
    let keeps =
        |pixel: &image::LumaA<u16>| if pixel[0] > black && pixel[1] > 0 { u8::MAX } else { 0 };
    Ok((mask.into_luma_alpha16().pixels().map(keeps).collect(), size))
}

/// 255 for each pixel of a photo of this `size` that counts. The photo was rotated by
/// `orientation`.
pub fn decode_mask(file: &[u8], size: UVec2, orientation: Orientation) -> Result<Vec<u8>> {
    let (mask, mask_size) = binary(file, size.as_dvec2(), orientation)?;
    resize(mask, PixelType::U8, mask_size, size)
}

/// The same from a mask of what the `raw` lens saw, for the undistorted `photo`.
pub fn decode_undistorted_mask(file: &[u8], raw: &Lens, photo: &Camera) -> Result<Vec<u8>> {
    let (mask, size) = binary(file, raw.size, Orientation::NoTransforms)?;
    let keeps = |pixel: UVec2| {
        let slope = (pixel.as_dvec2() + 0.5 - photo.centre) / photo.focal;
        let at =
            (raw.distortion.apply(slope) * raw.focal + raw.centre) * size.as_dvec2() / raw.size;
        // All four pixels around it must count, as the photo was interpolated from them.
        let corners = [[-0.5, -0.5], [-0.5, 0.5], [0.5, -0.5], [0.5, 0.5]].map(|step| {
            let at = (at + glam::DVec2::from(step)).as_uvec2().min(size - 1);
            mask[cell_at(at, size)]
        });
        corners.into_iter().fold(u8::MAX, u8::min)
    };
    Ok(places(photo.size).map(keeps).collect())
}

/// Which photo a mask was drawn on, going by its size.
pub enum DrawnOn {
    This,
    /// The photo as it was before it was undistorted.
    Raw,
    /// One of nearly its size, which undistorting gives and scaling does not.
    Unknown,
}

pub fn drawn_on(mask: &Path, photo: &Path, raw: Option<&Lens>) -> DrawnOn {
    let (Ok(mask), Ok(photo)) = (stored_size(mask), stored_size(photo)) else {
        return DrawnOn::This;
    };
    // How far its size is from a whole multiple or fraction of another.
    let misfit = |size: glam::DVec2| {
        let (small, large) = (size.min(mask.as_dvec2()), size.max(mask.as_dvec2()));
        (large / (large.x / small.x).round() - small).abs().max_element()
    };
    let own = misfit(photo.as_dvec2());
    match raw.filter(|raw| same_shape(mask, raw.size)) {
        Some(raw) if misfit(raw.size) < own.min(1.0) || !same_shape(mask, photo.as_dvec2()) => {
            DrawnOn::Raw
        }
        _ if own > 1.0 && (0.8..1.25).contains(&(f64::from(mask.x) / f64::from(photo.x))) => {
            DrawnOn::Unknown
        }
        _ => DrawnOn::This,
    }
}
