//! A photo's blur, as the mean of the sharp picture at some offsets.
//!
//! Each tap's offset is linear in the pixel's place and in its disparity. So it can stand for a
//! moment of a shake, with its roll and its parallax, or for a point of the aperture, which blurs
//! all but one depth. Blurring the picture, and not each splat, keeps opaque edges right.

use crate::gpu::kernel::*;
use crate::gpu::{Buffer, Gpu};
use crate::render::BLOCK_SIDE;

pub const TAPS: usize = 24;
pub const MOST_DISPARITY: f32 = 2.0;
/// A tap has four factors for its offset to the right, and four for that down, in pixels of the
/// photo.
pub const BLUR_WORDS: usize = 8 * TAPS;

/// Interpolation blurs by a variance of ⅙ pixel² on average. Taking this much of the Laplacian from
/// the picture first makes up for that, which the splats would otherwise have to.
pub const SHARPENING: f32 = 1.0 / 12.0;

uniforms! {
    /// A picture of some rows of a photo.
    Window {
        width: u32,
        height: u32,
        top: u32,
        whole_height: u32,
        /// Its pixels to one of the photo's.
        scale: f32,
        /// The depth at which the disparity is zero. Far away it is −1.
        usual_depth: f32,
    }
}

#[derive(Clone)]
pub struct Blur {
    pub taps: Buffer,
    /// For each block of the picture's pixels.
    pub inverse_depths: Buffer,
    pub window: Window,
}

/// Spread evenly over a disc of radius 1.
fn disc() -> impl Iterator<Item = glam::Vec2> {
    let radius = |index: usize| ((index as f32 + 0.5) / TAPS as f32).sqrt();
    (0..TAPS).map(move |index| glam::Vec2::from_angle(2.4 * index as f32) * radius(index))
}

/// A small disc. With all taps in one place, nothing would move them apart.
pub fn first_taps() -> Vec<f32> {
    disc().flat_map(|at| [at.x, 0.0, 0.0, 0.5 * at.y, at.y, 0.0, 0.0, -0.5 * at.x]).collect()
}

/// A disc whose radius is |x + y·disparity| of the `circle`, and never quite zero.
pub fn defocused_taps(circle: glam::Vec2) -> Vec<f32> {
    let tap = |at: glam::Vec2| {
        let (fixed, by_depth) = (circle.x * at + 0.5 * at.perp(), circle.y * at);
        [fixed.x, 0.0, 0.0, by_depth.x, fixed.y, 0.0, 0.0, by_depth.y]
    };
    disc().flat_map(tap).collect()
}

/// Of the taps' offsets in pixels², over a usual picture.
pub fn variance(taps: &[f32]) -> f64 {
    /// The mean squares of the basis.
    const USUAL: [f32; 4] = [1.0, 0.3, 0.2, 0.2];
    let of_factor = |factor: usize| {
        let all = || taps[factor..].iter().step_by(8);
        let mean = all().sum::<f32>() / TAPS as f32;
        USUAL[factor % 4] * all().map(|it| (it - mean).powi(2)).sum::<f32>() / TAPS as f32
    };
    (0..8).map(of_factor).sum::<f32>().into()
}

impl Blur {
    fn pixels(&self) -> usize {
        self.window.width as usize * self.window.height as usize
    }

    /// With a `sign` of −1 it is the adjoint, but for the slight change of the offsets across a
    /// blur.
    pub fn apply(&self, gpu: &Gpu, from: &Buffer, to: &Buffer, sign: f32) {
        let Self { taps, inverse_depths, window } = self;
        gpu.stage("blur", || {
            launch!(
                gpu,
                blur,
                grid_for(self.pixels()),
                GROUP_DIM,
                from,
                taps,
                inverse_depths,
                to,
                window,
                sign
            )
        });
    }

    /// It is its own adjoint.
    pub fn sharpen(&self, gpu: &Gpu, from: &Buffer, to: &Buffer) {
        gpu.stage("blur", || {
            launch!(gpu, sharpen, grid_for(self.pixels()), GROUP_DIM, from, to, self.window)
        });
    }
}

#[cube]
impl Window {
    /// What a tap's factors multiply: 1, the place from −1 to 1 along the longer side, and the
    /// disparity.
    pub fn basis(&self, inverse_depths: &[f32], x: u32, y: u32) -> Vec4 {
        let (columns, rows) = (self.width.div_ceil(BLOCK_SIDE), self.height.div_ceil(BLOCK_SIDE));
        let place = vec2(x as f32, y as f32) + Vec2::new(0.5);
        let at = (place.times(1.0f32 / BLOCK_SIDE as f32) - Vec2::new(0.5)).max(Vec2::new(0.0));
        let (share, left, upper) = (at - at.floor(), at.x() as u32, at.y() as u32);
        let (right, lower) = ((left + 1).min(columns - 1), (upper + 1).min(rows - 1));
        let lefts = vec2(
            inverse_depths[(upper * columns + left) as usize],
            inverse_depths[(lower * columns + left) as usize],
        );
        let rights = vec2(
            inverse_depths[(upper * columns + right) as usize],
            inverse_depths[(lower * columns + right) as usize],
        );
        let inverse =
            (lefts + (rights - lefts).times(share.x())).dot(vec2(1.0f32 - share.y(), share.y()));
        let size = vec2(self.width as f32, self.whole_height as f32);
        let offset = ((place + vec2(0.0, self.top as f32)).times(2.0) - size)
            .times(1.0f32 / size.x().max(size.y()));
        vec4(1.0, offset.x(), offset.y(), (inverse * self.usual_depth - 1.0).min(MOST_DISPARITY))
    }

    /// The first of the four pixels around a place, and how far it is between them. Beyond the
    /// picture it is on the edge.
    pub fn locate(&self, place: Vec2) -> (usize, Vec2) {
        let last = vec2(self.width as f32, self.height as f32) - Vec2::new(1.0);
        let at = place.clamp(Vec2::new(0.0), last);
        let corner = at.floor().min(last - Vec2::new(1.0));
        ((corner.y() as u32 * self.width + corner.x() as u32) as usize, at - corner)
    }
}

#[cube]
pub fn offset(taps: &[Vec4], tap: usize, basis: Vec4) -> Vec2 {
    vec2(taps[2 * tap].dot(basis), taps[2 * tap + 1].dot(basis))
}

/// A thread owns a pixel.
#[cube(launch, create_dummy_kernel)]
fn blur(
    from: &[Vec4],
    taps: &[Vec4],
    inverse_depths: &[f32],
    to: &mut [Vec4],
    window: Window,
    sign: f32,
) {
    let (x, y) = (ABSOLUTE_POS as u32 % window.width, ABSOLUTE_POS as u32 / window.width);
    if y < window.height {
        let (basis, width) =
            (window.basis(inverse_depths, x, y).times(sign * window.scale), window.width as usize);
        let mut sum = Vec4::new(0.0);
        for tap in 0..TAPS {
            let (first, share) = window.locate(vec2(x as f32, y as f32) + offset(taps, tap, basis));
            let upper = from[first] + (from[first + 1] - from[first]).times(share.x());
            let lower = from[first + width]
                + (from[first + width + 1] - from[first + width]).times(share.x());
            sum += upper + (lower - upper).times(share.y());
        }
        to[ABSOLUTE_POS] = sum.times(1.0f32 / TAPS as f32);
    }
}

/// A thread owns a pixel.
#[cube(launch, create_dummy_kernel)]
fn sharpen(from: &[Vec4], to: &mut [Vec4], window: Window) {
    let (x, y) = (ABSOLUTE_POS as u32 % window.width, ABSOLUTE_POS as u32 / window.width);
    if y < window.height {
        let (pixel, width) = (ABSOLUTE_POS, window.width as usize);
        let across = from[select(x > 0, pixel - 1, pixel)]
            + from[select(x + 1 < window.width, pixel + 1, pixel)];
        let down = from[select(y > 0, pixel - width, pixel)]
            + from[select(y + 1 < window.height, pixel + width, pixel)];
        to[pixel] = from[pixel] + (from[pixel].times(4.0) - across - down).times(SHARPENING);
    }
}
