//! Depth-normal consistency: the mean of α − N·n, where N is the premultiplied normal and n that
//! of the depths around the pixel (Huang et al. 2024, 2DGS; Zhang et al. 2024, RaDe-GS).

use super::raster::Raster;
use crate::gpu::kernel::*;
use crate::gpu::{Buffer, Gpu};
use crate::render::device::SurfaceTexel;

/// The share of n that comes from median depths. The rest is from mean ones.
pub const MEDIAN_SHARE: f32 = 0.6;

pub fn add_gradient(gpu: &Gpu, (image, frame): (&Buffer, Raster), weight: f32, gradient: &Buffer) {
    let (groups, weight) = (grid_for(frame.pixels()), weight / frame.pixels() as f32);
    launch!(gpu, depth_normal, groups, GROUP_DIM, image, gradient, frame, weight);
}

/// One pixel's term for one kind of depth. All zeros if a neighbour is missing or empty.
#[derive(CubeType)]
struct Term {
    /// With respect to the pixel's own normal and alpha.
    grad_facing: Vec4,
    /// With respect to the points to its right and below it. Those to its left and above it get the
    /// negatives.
    grad_across: Vec3,
    grad_down: Vec3,
}

#[cube]
fn point(image: &[Vec4], frame: &Raster, x: u32, y: u32, #[comptime] is_median: bool) -> Vec3 {
    let it = SurfaceTexel::load(image, (y * frame.width + x) as usize);
    let depth = if is_median { it.median } else { select(it.median > 0.0, it.mean(), 0.0) };
    frame.ray(x, y).times(depth)
}

#[cube]
fn term(image: &[Vec4], frame: &Raster, x: u32, y: u32, #[comptime] is_median: bool) -> Term {
    let mut grad_facing = Vec4::new(0.0);
    let mut grad_across = Vec3::new(0.0);
    let mut grad_down = Vec3::new(0.0);
    // A pixel before the first has wrapped around.
    if x > 0 && y > 0 && x < frame.width - 1 && y < frame.height - 1 {
        let it = SurfaceTexel::load(image, (y * frame.width + x) as usize);
        let (left, right) =
            (point(image, frame, x - 1, y, is_median), point(image, frame, x + 1, y, is_median));
        let (above, below) =
            (point(image, frame, x, y - 1, is_median), point(image, frame, x, y + 1, is_median));
        if left.z().min(right.z()).min(above.z()).min(below.z()).min(it.median) > 0.0 {
            // In units of the depth, so that the products stay in range.
            let unit = 1.0f32 / it.median;
            let (across, down) = ((right - left).times(unit), (below - above).times(unit));
            let shrink = inverse_length(cross(down, across));
            let normal = cross(down, across).times(shrink);
            let grad_cross = (normal.times(normal.dot(it.normal)) - it.normal).times(shrink * unit);
            grad_facing = extend(normal.times(-1.0), 1.0);
            grad_across = cross(grad_cross, down);
            grad_down = cross(across, grad_cross);
        }
    }
    Term { grad_facing, grad_across, grad_down }
}

/// The gradient of the four neighbours' terms with respect to this pixel's depth.
#[cube]
fn grad_depth(image: &[Vec4], frame: &Raster, x: u32, y: u32, #[comptime] is_median: bool) -> f32 {
    let grad_point = term(image, frame, x - 1, y, is_median).grad_across
        - term(image, frame, x + 1, y, is_median).grad_across
        + term(image, frame, x, y - 1, is_median).grad_down
        - term(image, frame, x, y + 1, is_median).grad_down;
    grad_point.dot(frame.ray(x, y))
}

/// A thread owns a pixel, and works out its neighbours' terms again, which needs no atomics.
#[cube(launch, create_dummy_kernel)]
fn depth_normal(image: &[Vec4], gradient: &mut [Vec4], frame: Raster, weight: f32) {
    let (x, y) = (ABSOLUTE_POS as u32 % frame.width, ABSOLUTE_POS as u32 / frame.width);
    if y < frame.height {
        let (of_mean, of_median) = (weight * (1.0 - MEDIAN_SHARE), weight * MEDIAN_SHARE);
        SurfaceTexel::load(image, ABSOLUTE_POS).add_gradient(
            gradient,
            ABSOLUTE_POS,
            term(image, &frame, x, y, false).grad_facing.times(of_mean)
                + term(image, &frame, x, y, true).grad_facing.times(of_median),
            of_mean * grad_depth(image, &frame, x, y, false),
            of_median * grad_depth(image, &frame, x, y, true),
        );
    }
}
