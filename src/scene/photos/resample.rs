//! Resizing and undistorting pixels.

use anyhow::Result;
use fast_image_resize::{FilterType, PixelType, ResizeAlg, ResizeOptions, Resizer, images};
use glam::{DVec2, I64Vec2, IVec2, Mat4, UVec2, UVec4, Vec4};
use multiversion::multiversion;

use crate::geometry::Camera;

/// A resampled pixel counts only if about all that went into it does.
pub const WHOLLY: u8 = 250;
/// A run of this many pixels is taken to lie along a line in the photo if its middle is this near
/// one.
const RUN: usize = 16;
const STRAIGHT: f64 = 0.01;
/// The filter's weights are tabulated for this many places between two pixels.
const PHASES: usize = 256;
const FRACTION_BITS: u32 = 20;

/// A channel's value, of 8 or 16 bits.
pub trait Level: Copy + Into<f32> {
    fn nearest(texel: [f32; 4]) -> [Self; 4];
}

impl Level for u8 {
    #[inline(always)]
    fn nearest(texel: [f32; 4]) -> [Self; 4] {
        low_bits(texel, 255.0).as_u8vec4().into()
    }
}

impl Level for u16 {
    #[inline(always)]
    fn nearest(texel: [f32; 4]) -> [Self; 4] {
        low_bits(texel, 65_535.0).as_u16vec4().into()
    }
}

/// Words whose low bits are the nearest whole numbers from 0 to `most`. Adding 2²³ to a float
/// leaves just those in its mantissa, and unlike a cast it vectorises.
#[inline(always)]
fn low_bits(values: [f32; 4], most: f32) -> UVec4 {
    let shifted = Vec4::from(values).clamp(Vec4::ZERO, Vec4::splat(most)) + 8_388_608.0;
    bytemuck::cast(shifted)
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
    let mut result =
        vec![T::zeroed(); to.element_product() as usize * kind.size() / size_of::<T>()];
    let bytes = bytemuck::cast_slice_mut(&mut result);
    let mut target = images::Image::from_slice_u8(to.x, to.y, bytes, kind)?;
    let filter = if kind == PixelType::U8 { FilterType::Bilinear } else { FilterType::CatmullRom };
    let options = ResizeOptions::new().resize_alg(ResizeAlg::Convolution(filter)).use_alpha(false);
    Resizer::new().resize(&source, &mut target, &options)?;
    Ok(result)
}

/// The pixels that the pinhole `canvas` sees of a photo, and which of them count. `locate` finds a
/// ray in the photo by its slope. `shape` is the photo's size, and whether it wraps from side to
/// side as a panorama does.
#[multiversion(targets("x86_64+avx2"))]
pub fn undistort<T: Level>(
    canvas: &Camera,
    locate: impl Fn(DVec2) -> Option<DVec2>,
    shape: (UVec2, bool),
    texels: &[[T; 4]],
    counts: Option<&[u8]>,
) -> (Vec<[T; 4]>, Vec<u8>) {
    let pixels = canvas.pixels();
    let weights = std::array::from_fn(|it| catmull_rom(it as f32 / PHASES as f32));
    let (mut result, mut has_source) = (vec![T::nearest([0.0; 4]); pixels], vec![0; pixels]);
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
                .map(|(start, end)| (fixed(start), (fixed(end) - fixed(start)) / RUN as i64));
            for x in first..row.len().min(first + RUN) {
                let source = match line {
                    Some((start, step)) => Some(start + step * (x - first) as i64),
                    None => exact(x).map(fixed),
                };
                let Some(source) = source else { continue };
                if let Some(texel) = bicubic((source, &weights), shape, texels, counts) {
                    (row[x], has_source[x]) = (texel, u8::MAX);
                }
            }
        }
    }
    (result, has_source)
}

/// In fixed point, from the first pixel's centre. It is half a phase on, so that shifts round it.
#[inline(always)]
fn fixed(place: DVec2) -> I64Vec2 {
    ((place - 0.5 + 0.5 / PHASES as f64) * f64::from(1 << FRACTION_BITS)).as_i64vec2()
}

/// Nothing if a pixel that goes into it does not count.
#[inline(always)]
fn bicubic<T: Level>(
    (place, weights): (I64Vec2, &[Vec4; PHASES]),
    shape: (UVec2, bool),
    texels: &[[T; 4]],
    counts: Option<&[u8]>,
) -> Option<[T; 4]> {
    let first = (place >> FRACTION_BITS).as_ivec2() - 1;
    let phase = |it: i64| weights[(it >> (FRACTION_BITS - PHASES.ilog2())) as usize % PHASES];
    if let Some(counts) = counts {
        let least =
            block(counts, first, shape).as_flattened().iter().fold(u8::MAX, |a, &b| a.min(b));
        (least >= WHOLLY).then_some(())?;
    }
    // Down the four columns first, as a row's sixteen values lie side by side.
    let ([a, b, c, d], down) = (block(texels, first, shape), phase(place.y));
    let mut sums = [0.0; 16];
    for (index, sum) in sums.iter_mut().enumerate() {
        let at = |row: &[[T; 4]; 4]| -> f32 { row.as_flattened()[index].into() };
        *sum = (down.x * at(&a) + down.y * at(&b)) + (down.z * at(&c) + down.w * at(&d));
    }
    Some(T::nearest((Mat4::from_cols_array(&sums) * phase(place.x)).into()))
}

/// The four rows of four pixels from `first` on. Past the photo's edge, that repeats.
#[inline(always)]
fn block<V: Copy>(values: &[V], first: IVec2, (size, wraps): (UVec2, bool)) -> [[V; 4]; 4] {
    let (width, size) = (size.x as usize, size.as_ivec2());
    if first.min_element() >= 0 && (first + 4).cmple(size).all() {
        let values = &values[first.y as usize * width + first.x as usize..][..3 * width + 4];
        let row = |y: usize| *values[y * width..].first_chunk().expect("it is inside");
        return [row(0), row(1), row(2), row(3)];
    }
    let column = |x: i32| if wraps { x.rem_euclid(size.x) } else { x.clamp(0, size.x - 1) };
    [0, 1, 2, 3].map(|y| {
        let row = &values[(first.y + y).clamp(0, size.y - 1) as usize * width..];
        [0, 1, 2, 3].map(|x| row[column(first.x + x) as usize])
    })
}

fn catmull_rom(t: f32) -> Vec4 {
    let (cubic, square) = (Vec4::new(-0.5, 1.5, -1.5, 0.5), Vec4::new(1.0, -2.5, 2.0, -0.5));
    ((cubic * t + square) * t + Vec4::new(-0.5, 0.0, 0.5, 0.0)) * t + Vec4::Y
}

/// Whether one size could be the other, scaled and then rounded.
pub fn same_shape(size: UVec2, other: DVec2) -> bool {
    const SLACK_PIXELS: f64 = 1.1;
    let size = size.as_dvec2();
    let larger = size.element_sum().max(other.element_sum());
    size.perp_dot(other).abs() <= SLACK_PIXELS * larger
}
