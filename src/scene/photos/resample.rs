//! Resizing pixels.

use anyhow::Result;
use fast_image_resize::{FilterType, PixelType, ResizeAlg, ResizeOptions, Resizer, images};
use glam::{DVec2, UVec2};

/// A resampled pixel counts only if about all that went into it does.
pub const WHOLLY: u8 = 250;

pub fn resize<T: bytemuck::Pod>(
    pixels: Vec<T>,
    kind: PixelType,
    from: UVec2,
    to: UVec2,
) -> Result<Vec<T>> {
    if from == to {
        return Ok(pixels);
    }
    let source = images::ImageRef::new(from.x, from.y, bytemuck::cast_slice(&pixels), kind)?;
    let mut result =
        vec![T::zeroed(); to.element_product() as usize * kind.size() / size_of::<T>()];
    let bytes = bytemuck::cast_slice_mut(&mut result);
    let mut target = images::Image::from_slice_u8(to.x, to.y, bytes, kind)?;
    let filter = if kind == PixelType::U8 { FilterType::Bilinear } else { FilterType::CatmullRom };
    let options = ResizeOptions::new().resize_alg(ResizeAlg::Convolution(filter)).use_alpha(false);
    Resizer::new().resize(&source, &mut target, &options)?;
    Ok(result)
}

/// Whether one size could be the other, scaled and then rounded.
pub fn same_shape(size: UVec2, other: DVec2) -> bool {
    const SLACK_PIXELS: f64 = 1.1;
    let size = size.as_dvec2();
    let larger = size.element_sum().max(other.element_sum());
    size.perp_dot(other).abs() <= SLACK_PIXELS * larger
}
