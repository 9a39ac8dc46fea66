//! Undistorting a photo with a bicubic filter, on the CPU.

use glam::{DVec2, I64Vec2, IVec2, Mat4, UVec2, UVec4, Vec4};
use multiversion::multiversion;

use super::resample::WHOLLY;
use crate::geometry::Camera;

/// A run of this many pixels is taken to lie along a line in the photo if its middle is this near
/// one.
const RUN: usize = 16;
const STRAIGHT: f64 = 0.01;
/// The filter's weights are tabulated for this many places between two pixels.
pub const PHASE_BITS: u32 = 8;
pub const PHASES: usize = 1 << PHASE_BITS;
const FRACTION_BITS: u32 = 20;
/// The weights are multiples of one over this. Sums of 8-bit levels are then exact in a float, so
/// every device gives the same bytes.
const WEIGHT_STEPS: f32 = 128.0;
/// The place of a pixel that the photo does not show.
pub const NOWHERE: IVec2 = IVec2::MIN;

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
    let (pixels, width, weights) = (canvas.pixels(), canvas.size.x as usize, weights());
    let (mut result, mut has_source) = (vec![T::nearest([0.0; 4]); pixels], vec![0; pixels]);
    let mut places = vec![NOWHERE; width];
    for (y, (row, has_source)) in
        result.chunks_mut(width).zip(has_source.chunks_mut(width)).enumerate()
    {
        locate_row(canvas, &locate, y, &mut places);
        for (x, &place) in places.iter().enumerate().filter(|it| *it.1 != NOWHERE) {
            if let Some(texel) = bicubic((place, &weights), shape, texels, counts) {
                (row[x], has_source[x]) = (texel, u8::MAX);
            }
        }
    }
    (result, has_source)
}

/// Finds each pixel of a row of the `canvas` in the photo, in phases from its first pixel's centre.
#[inline(always)]
pub fn locate_row(
    canvas: &Camera,
    locate: &impl Fn(DVec2) -> Option<DVec2>,
    y: usize,
    places: &mut [IVec2],
) {
    let exact =
        |x: usize| locate((DVec2::new(x as f64, y as f64) + 0.5 - canvas.centre) / canvas.focal);
    let in_phases = |place: I64Vec2| (place >> (FRACTION_BITS - PHASE_BITS)).as_ivec2();
    let mut end = exact(0);
    for (first, run) in (0..).step_by(RUN).zip(places.chunks_mut(RUN)) {
        let start = std::mem::replace(&mut end, exact(first + RUN));
        let is_straight = |&(start, end): &(DVec2, DVec2)| {
            exact(first + RUN / 2).is_some_and(|it| it.abs_diff_eq(start.midpoint(end), STRAIGHT))
        };
        let line = start
            .zip(end)
            .filter(is_straight)
            .map(|(start, end)| (fixed(start), (fixed(end) - fixed(start)) / RUN as i64));
        for (x, place) in run.iter_mut().enumerate() {
            *place = match line {
                Some((start, step)) => in_phases(start + step * x as i64),
                None => exact(first + x).map_or(NOWHERE, |it| in_phases(fixed(it))),
            };
        }
    }
}

/// In fixed point, from the first pixel's centre. It is half a phase on, so that shifts round it.
#[inline(always)]
fn fixed(place: DVec2) -> I64Vec2 {
    ((place - 0.5 + 0.5 / PHASES as f64) * f64::from(1 << FRACTION_BITS)).as_i64vec2()
}

/// Nothing if a pixel that goes into it does not count.
#[inline(always)]
fn bicubic<T: Level>(
    (place, weights): (IVec2, &[Vec4; PHASES]),
    shape: (UVec2, bool),
    texels: &[[T; 4]],
    counts: Option<&[u8]>,
) -> Option<[T; 4]> {
    let first = (place >> PHASE_BITS) - 1;
    let phase = |it: i32| weights[it as usize % PHASES];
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

/// Catmull-Rom's for each phase. Each four sum to 1.
pub fn weights() -> [Vec4; PHASES] {
    let (cubic, square) = (Vec4::new(-0.5, 1.5, -1.5, 0.5), Vec4::new(1.0, -2.5, 2.0, -0.5));
    std::array::from_fn(|phase| {
        let t = phase as f32 / PHASES as f32;
        let exact = ((cubic * t + square) * t + Vec4::new(-0.5, 0.0, 0.5, 0.0)) * t + Vec4::Y;
        let mut rounded = (exact * WEIGHT_STEPS).round() / WEIGHT_STEPS;
        rounded[exact.max_position()] += 1.0 - rounded.element_sum();
        rounded
    })
}
