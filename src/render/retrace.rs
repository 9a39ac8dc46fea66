//! The arithmetic of blending's backward pass: each pixel's share of a splat's gradient, and the
//! sums of those over a row. [`super::sums`] names the terms.

use super::hits::{Block, Hit, PIXELS_A_LANE};
use super::projected::{ALPHA_MAX, TRANSMITTANCE_MIN};
use super::regroup::{RUN, Regrouper, SIDE};
use super::surface_texel::{HALF, depth_on};
use super::tiling::Tiling;
use crate::gpu::kernel::*;

/// A pixel as the blend is retraced from front to back.
#[derive(CubeType)]
pub struct Retraced {
    pub pixel: usize,
    /// Of the colour or the normal, and of alpha.
    pub gradient: Vec4,
    /// Of a surface's mean and median depth.
    pub grad_depths: Vec4,
    pub transmittance: f32,
    /// The gradient times all that is still to be blended into the pixel.
    remainder: f32,
}

#[cube]
impl Retraced {
    pub fn new(
        block: &Block,
        #[comptime] right: usize,
        image: &[Vec4],
        upstream: &[Vec4],
        tiling: &Tiling,
        #[comptime] is_surface: bool,
    ) -> Retraced {
        let (exists, pixel) = block.pixel(UNIT_POS as usize * PIXELS_A_LANE + right, tiling);
        let first = if is_surface { 2 * pixel } else { pixel };
        let gradient = upstream[first];
        let mut grad_depths = Vec4::new(0.0);
        let mut remainder = gradient.dot(image[first]);
        if is_surface {
            grad_depths = upstream[first + 1];
            remainder += grad_depths.x() * image[first + 1].x();
        }
        Retraced { pixel, gradient, grad_depths, transmittance: f32::cast_from(exists), remainder }
    }

    /// Skips to where the blend had this colour and transmittance.
    pub fn resume(&mut self, state: Vec4) {
        self.transmittance *= state.w();
        self.remainder -= self.gradient.dot(extend(state.xyz(), 1.0f32 - state.w()));
    }

    /// Blends one more hit, and returns its w and q. The w of a surface's median is negated.
    pub fn blend(
        &mut self,
        hit: &Hit,
        plane: Vec4,
        offset: Vec2,
        #[comptime] right: usize,
        #[comptime] is_surface: bool,
    ) -> Vec2 {
        let (alpha, g, colour) = (hit.alpha(offset, right), self.gradient, hit.colour);
        let (taken, was_before_median) = (alpha * self.transmittance, self.transmittance > HALF);
        self.transmittance -= taken;
        let goes_on = self.transmittance >= TRANSMITTANCE_MIN;
        let mut weight = select(goes_on, taken, 0.0);
        // ∂L/∂w.
        let shade = if is_surface {
            g.dot(extend(colour, 1.0)) + self.grad_depths.x() * depth_on(plane, offset, right)
        } else {
            fma(g.x(), colour.x(), fma(g.y(), colour.y(), fma(g.z(), colour.z(), g.w())))
        };
        self.remainder = fma(-weight, shade, self.remainder);
        let grad_log_alpha = taken * (shade - self.remainder / self.transmittance);
        if is_surface {
            weight = select(was_before_median && self.transmittance <= HALF, -weight, weight);
        }
        vec2(weight, select(goes_on && alpha < ALPHA_MAX, grad_log_alpha, 0.0))
    }
}

/// Sums one row of the block for one hit, from each pixel's (w, q) and gradient.
#[cube]
pub fn sum_row(
    hit: &Hit,
    row: usize,
    shares: &Array<Vec2>,
    gradients: &Array<Vec3>,
    sums: &mut Array<f32>,
    #[comptime] scores: bool,
) {
    let u_left = fma(hit.b, row as f32, hit.u0);
    let v = fma(hit.d, row as f32, hit.v0);
    // Σq, Σq·x and Σq·x², whose factors are constants once this is unrolled.
    let mut moments = vec3(shares[0].y(), 0.0, 0.0);
    let mut weighted = gradients[0].times(shares[0].x());
    let mut absolute_gradient = Vec2::new(0.0);
    #[unroll]
    for column in 0..SIDE {
        let (q, x) = (shares[column].y(), column as f32);
        if comptime!(column > 0) {
            moments += vec3(1.0, x, x * x).times(q);
            weighted += gradients[column].times(shares[column].x());
        }
        if scores {
            let u = fma(hit.a, x, u_left);
            absolute_gradient += vec2(u, fma(hit.b, u, hit.d * v)).abs().times(q.abs());
        }
    }
    let q_u = hit.a * moments.y() + u_left * moments.x();
    let q_u_x = hit.a * moments.z() + u_left * moments.y();
    let q_v = v * moments.x();
    sums[0] = q_u;
    sums[1] = q_v;
    sums[2] = moments.x();
    sums[3] = hit.a * q_u_x + u_left * q_u;
    sums[4] = v * q_u;
    sums[5] = v * q_v;
    sums[6] = weighted.x();
    sums[7] = weighted.y();
    sums[8] = weighted.z();
    if scores {
        sums[9] = absolute_gradient.x() * hit.a;
        sums[10] = absolute_gradient.y();
    }
}

/// Sums a surfel's three words of depth over one row, and takes the median's sign off its weights.
#[cube]
pub fn sum_row_depths(
    hit: &Hit,
    row: usize,
    shares: &mut Array<Vec2>,
    grad_depths: &Array<Vec3>,
    sums: &mut Array<f32>,
) {
    let mut moments = Vec2::new(0.0);
    #[unroll]
    for column in 0..SIDE {
        let (weight, grad) = (shares[column].x(), grad_depths[column]);
        let e = weight.abs() * grad.x() + select(weight < 0.0, grad.y(), 0.0);
        moments += vec2(1.0, column as f32).times(e);
        shares[column] = vec2(weight.abs(), shares[column].y());
    }
    sums[9] = moments.x();
    sums[10] = hit.a * moments.y() + fma(hit.b, row as f32, hit.u0) * moments.x();
    sums[11] = fma(hit.d, row as f32, hit.v0) * moments.x();
}

/// The gradients of this thread's row, from those of each thread's own two pixels. Were they read
/// from memory, a driver might read them again in every run.
#[cube]
pub fn row_gradients(left: Vec4, right: Vec4, regrouper: &mut Regrouper) -> Array<Vec3> {
    let mut red_green = Array::<Vec4>::new(RUN);
    let mut blue = Array::<Vec4>::new(RUN);
    #[unroll]
    for hit in 0..RUN {
        red_green[hit] = vec4(left.x(), left.y(), right.x(), right.y());
        blue[hit] = vec4(left.z(), 0.0, right.z(), 0.0);
    }
    let (red_green, blue) = (regrouper.rows(&mut red_green), regrouper.rows(&mut blue));
    let mut gradients = Array::<Vec3>::new(SIDE);
    #[unroll]
    for column in 0..SIDE {
        gradients[column] = vec3(red_green[column].x(), red_green[column].y(), blue[column].x());
    }
    gradients
}
