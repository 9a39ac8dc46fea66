//! Resizing and undistorting pixels.

use anyhow::Result;
use fast_image_resize::{FilterType, PixelType, ResizeAlg, ResizeOptions, Resizer, images};
use glam::{DVec2, IVec2, UVec2, Vec4};

use crate::geometry::Camera;

/// A resampled pixel counts only if about all that went into it does.
pub const WHOLLY: u8 = 250;

/// A channel's value, of 8 or 16 bits.
pub trait Level: Copy + Into<f32> {
    fn nearest(value: f32) -> Self;
}

impl Level for u8 {
    fn nearest(value: f32) -> Self {
        (value + 0.5) as Self
    }
}

impl Level for u16 {
    fn nearest(value: f32) -> Self {
        (value + 0.5) as Self
    }
}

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
    let mut target = images::Image::new(to.x, to.y, kind);
    let filter = if kind == PixelType::U8 { FilterType::Bilinear } else { FilterType::CatmullRom };
    let options = ResizeOptions::new().resize_alg(ResizeAlg::Convolution(filter)).use_alpha(false);
    Resizer::new().resize(&source, &mut target, &options)?;
    Ok(bytemuck::pod_collect_to_vec(target.buffer()))
}

/// The pixels that the pinhole `canvas` sees of a photo of this `size`, and which of them count.
/// `locate` finds a ray in the photo by its slope. A panorama `wraps` from side to side.
pub fn undistort<T: Level>(
    canvas: &Camera,
    locate: impl Fn(DVec2) -> Option<DVec2>,
    (size, wraps): (UVec2, bool),
    texels: &[[T; 4]],
    counts: Option<&[u8]>,
) -> (Vec<[T; 4]>, Vec<u8>) {
    let sample = |pixel: UVec2| {
        let source = locate((pixel.as_dvec2() + 0.5 - canvas.centre) / canvas.focal)?;
        let corner = (source - 0.5).floor();
        let [across, down] = (source - 0.5 - corner).as_vec2().to_array().map(catmull_rom);
        let mut sum = Vec4::ZERO;
        for (row, column) in (0..16).map(|tap| (tap / 4, tap % 4)) {
            let mut at = corner.as_ivec2() + IVec2::new(column as i32, row as i32) - 1;
            if wraps {
                at.x = at.x.rem_euclid(size.x as i32);
            }
            let at = at.max(IVec2::ZERO).as_uvec2().min(size - 1);
            let (index, weight) = ((at.y * size.x + at.x) as usize, across[column] * down[row]);
            counts.is_none_or(|counts| counts[index] >= WHOLLY).then_some(())?;
            sum += weight * Vec4::from(texels[index].map(T::into));
        }
        Some(sum.to_array().map(T::nearest))
    };
    let pixels = (0..canvas.size.y).flat_map(|y| (0..canvas.size.x).map(move |x| UVec2::new(x, y)));
    pixels
        .map(|pixel| sample(pixel).map_or(([T::nearest(0.0); 4], 0), |texel| (texel, u8::MAX)))
        .unzip()
}

fn catmull_rom(t: f32) -> [f32; 4] {
    let weights = [
        -t * (1.0 - t).powi(2),
        2.0 + t * t * (3.0 * t - 5.0),
        t * (1.0 + t * (4.0 - 3.0 * t)),
        t * t * (t - 1.0),
    ];
    weights.map(|weight| 0.5 * weight)
}

/// Whether one size could be the other, scaled and then rounded.
pub fn same_shape(size: UVec2, other: DVec2) -> bool {
    const SLACK_PIXELS: f64 = 1.1;
    let size = size.as_dvec2();
    let larger = size.element_sum().max(other.element_sum());
    size.perp_dot(other).abs() <= SLACK_PIXELS * larger
}
