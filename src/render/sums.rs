//! What blending's backward pass sums for each splat, and the gradient that follows from that.
//!
//! Sums over pixels are taken in fixed point with integer atomics, so that their order cannot
//! change the result. Each splat has its own unit, from its area, the largest pixel gradient
//! and the brightest colour.
//!
//! With w = αT a splat's weight in a pixel, g the pixel's gradient and q = ∂L/∂ln α, a row of
//! twelve words holds q·u, q·v, q, q·u², q·u·v, q·v², w·g, and the absolute gradients in x and y,
//! Σ|∂L/∂centre| / 2 (Ye et al. 2024, AbsGS).

use super::hits::STRETCH;
use super::projected::{ALPHA_MIN, Projected, USUAL_BRIGHTEST};
use crate::gpu::kernel::*;

/// The words of a row that every pass fills, and those with the absolute gradients.
pub const GRADIENT_WORDS: usize = 9;
pub const SCORED_WORDS: usize = 11;
/// The first row's last word holds the picture's largest pixel gradient, times its glare.
pub const PEAK_WORD: usize = 11;
/// In place of the peak, when this picture or an earlier one overflowed. No sums are taken.
pub const VOID: u32 = u32::MAX;

/// Fixed-point steps to one unit of gradient, for a splat in a picture of `pixels`.
#[cube]
pub fn steps_a_unit(opacity: f32, shape: Vec3, pixels: u32, peak: u32) -> f32 {
    let area = core::f32::consts::PI * opacity / (shape.x() * shape.z());
    let summed_alpha = area.min(pixels as f32) + 2.0;
    (i32::MAX as f32 / USUAL_BRIGHTEST) / (summed_alpha * f32::reinterpret(peak))
}

/// The same for a surfel's depth. It may be the median wherever it shows at all, so that whole area
/// bounds the sums.
#[cube]
pub fn depth_steps_a_unit(shape: Vec3, pixels: u32, peak: u32) -> f32 {
    steps_a_unit(comptime!(-ALPHA_MIN.ln()), shape, pixels, peak)
}

#[cube]
pub fn peak_of(sums: &[UVec4]) -> u32 {
    sums[PEAK_WORD / 4].extract(3usize)
}

/// A splat's row, in steps.
#[derive(CubeType, Clone, Copy)]
#[expand(derive(Clone, Copy))]
pub struct Sums {
    first: Vec4,
    second: Vec4,
    third: Vec3,
}

#[cube]
fn signed(steps: UVec4) -> Vec4 {
    Vec4::cast_from(Vector::<i32, Const<4>>::reinterpret(steps))
}

#[cube]
impl Sums {
    /// Leaves the row zeroed for the next picture.
    pub fn take(sums: &mut [UVec4], splat: usize) -> Sums {
        let last = sums[3 * splat + 2];
        let (first, second) = (signed(sums[3 * splat]), signed(sums[3 * splat + 1]));
        let third = signed(last).xyz();
        let sizes = first.abs() + second.abs() + extend(third.abs(), 0.0);
        if sizes.dot(Vec4::new(1.0)) != 0.0 {
            let mut kept = UVec4::new(0u32);
            kept.insert(3usize, last.extract(3usize));
            sums[3 * splat] = UVec4::new(0u32);
            sums[3 * splat + 1] = UVec4::new(0u32);
            sums[3 * splat + 2] = kept;
        }
        Sums { first, second, third }
    }

    /// Leaves them zeroed, for a row that holds no absolute gradients and no peak.
    pub fn take_last_three(sums: &mut [UVec4], splat: usize) -> Vec3 {
        let (last, mut kept) = (sums[3 * splat + 2], UVec4::new(0u32));
        kept.insert(0usize, last.extract(0usize));
        sums[3 * splat + 2] = kept;
        let steps = signed(last);
        vec3(steps.y(), steps.z(), steps.w())
    }

    /// Whether any pixel added to the gradient of the splat's opacity or colour.
    pub fn is_touched(&self) -> bool {
        let words = vec4(self.first.z(), self.second.z(), self.second.w(), self.third.x());
        words.abs().dot(Vec4::new(1.0)) != 0.0
    }

    /// The gradient of a projected splat with this opacity and shape. Its `spare` is the absolute
    /// gradients.
    pub fn gradient(&self, opacity: f32, shape: Vec3, pixels: u32, peak: u32) -> Projected {
        let unit = 1.0f32 / steps_a_unit(opacity, shape, pixels, peak);
        let (once, twice) = (unit / STRETCH, unit / (STRETCH * STRETCH));
        let (grad_u, grad_v) = (self.first.x() * once, self.first.y() * once);
        let squares = vec3(self.first.w(), self.second.x(), self.second.y()).times(twice * -2.0f32);
        let (a, b, d) = (shape.x(), shape.y(), shape.z());
        Projected {
            centre: vec2(a * grad_u, b * grad_u + d * grad_v).times(2.0),
            opacity: self.first.z() * unit / opacity,
            depth: 0.0,
            shape: vec3((squares.x() - squares.y() * b / d) / a, squares.y() / d, squares.z() / d),
            colour: vec3(self.second.z(), self.second.w(), self.third.x()).times(unit),
            spare: vec2(self.third.y(), self.third.z()).times(twice),
        }
    }
}
