//! Resizing and undistorting pixels.

use anyhow::Result;
use fast_image_resize::{FilterType, PixelType, ResizeAlg, ResizeOptions, Resizer, images};
use glam::{DVec2, UVec2, Vec4};

use crate::geometry::Camera;

/// A resampled pixel counts only if about all that went into it does.
pub const WHOLLY: u8 = 250;
/// A run of this many pixels is taken to lie along a line in the photo if its middle is this near
/// one.
const RUN: usize = 16;
const STRAIGHT: f64 = 0.01;

/// A channel's value, of 8 or 16 bits.
pub trait Level: Copy + Into<f32> {
    fn nearest(value: f32) -> Self;

    fn floats(texel: [Self; 4]) -> Vec4 {
        Vec4::from(texel.map(Self::into))
    }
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
    let (width, pixels) = (size.x as usize, canvas.pixels());
    let sample = |source: DVec2| {
        // Two pixels on, so that it is positive, and a cast rounds it down.
        let shifted = source + 1.5;
        let corner = shifted.as_ivec2();
        let [across, down] = (shifted - corner.as_dvec2()).as_vec2().to_array().map(catmull_rom);
        let first = corner - 3;
        let is_inside = first.min_element() >= 0 && (first + 4).cmple(size.as_ivec2()).all();
        let mut sum = Vec4::ZERO;
        for (y, weight) in (first.y..).zip(down) {
            let start = y.clamp(0, size.y as i32 - 1) as usize * width;
            let column = |x: i32| {
                if wraps { x.rem_euclid(size.x as i32) } else { x.clamp(0, size.x as i32 - 1) }
            };
            let row = [0, 1, 2, 3].map(|it| {
                start + if is_inside { first.x + it } else { column(first.x + it) } as usize
            });
            counts.is_none_or(|counts| row.iter().all(|&it| counts[it] >= WHOLLY)).then_some(())?;
            let [a, b, c, d] = row.map(|it| T::floats(texels[it]));
            sum += weight * (across[0] * a + across[1] * b + across[2] * c + across[3] * d);
        }
        Some(sum.to_array().map(T::nearest))
    };
    let (mut result, mut has_source) = (vec![[T::nearest(0.0); 4]; pixels], vec![0; pixels]);
    let rows = result
        .chunks_mut(canvas.size.x as usize)
        .zip(has_source.chunks_mut(canvas.size.x as usize));
    for (y, (row, has_source)) in rows.enumerate() {
        let exact = |x: usize| {
            locate((DVec2::new(x as f64, y as f64) + 0.5 - canvas.centre) / canvas.focal)
        };
        let mut end = exact(0);
        for first in (0..row.len()).step_by(RUN) {
            let start = std::mem::replace(&mut end, exact(first + RUN));
            let is_straight = |&(start, end): &(DVec2, DVec2)| {
                exact(first + RUN / 2)
                    .is_some_and(|it| it.abs_diff_eq(start.midpoint(end), STRAIGHT))
            };
            let line = start
                .zip(end)
                .filter(is_straight)
                .map(|(start, end)| (start, (end - start) / RUN as f64));
            for x in first..row.len().min(first + RUN) {
                let source = line
                    .map(|(start, step)| start + step * (x - first) as f64)
                    .or_else(|| exact(x));
                if let Some(texel) = source.and_then(sample) {
                    (row[x], has_source[x]) = (texel, u8::MAX);
                }
            }
        }
    }
    (result, has_source)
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
