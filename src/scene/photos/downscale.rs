//! How many times smaller photos are trained on than they are stored.

use anyhow::Result;
use fast_image_resize::PixelType;
use glam::UVec2;
use image::{DynamicImage, RgbImage};

use super::resample::resize;
use crate::core::quantile;

/// It follows from the photos' sizes alone, so the pose solver can keep each photo that it decodes
/// at the size that training will want.
#[derive(Clone, Copy, Debug)]
pub enum Downscale {
    By(f64),
    /// Until a usual photo's longer side is no more than this.
    ToSide(u32),
}

impl Downscale {
    pub fn factor(self, longer_sides: impl IntoIterator<Item = f64>) -> f64 {
        match self {
            Self::By(factor) => factor,
            Self::ToSide(side) => (quantile(longer_sides, 0.5) / f64::from(side)).max(1.0),
        }
    }
}

pub fn downscaled(size: UVec2, factor: f64) -> UVec2 {
    (size.as_dvec2() / factor.max(1.0)).round().as_uvec2().max(UVec2::ONE)
}

/// Resizes a picture of 8-bit RGB, as nearly all photos are. Others stay as they are, since their
/// alpha or their further bits are dealt with first.
pub fn reduced(picture: DynamicImage, size: UVec2) -> Result<DynamicImage> {
    let DynamicImage::ImageRgb8(picture) = picture else { return Ok(picture) };
    let own = picture.dimensions().into();
    let bytes = resize(picture.into_raw(), PixelType::U8x3, own, size)?;
    Ok(RgbImage::from_raw(size.x, size.y, bytes).expect("it was resized to fit").into())
}
