//! Depths that were measured or predicted: the mean of |ln(rendered / given)| over the mean and
//! the median depth, wherever both are known.

use super::raster::Raster;
use crate::gpu::kernel::*;
use crate::gpu::{Buffer, Gpu};
use crate::render::device::SurfaceTexel;

/// Smaller errors are taken for the sensor's noise, and their gradient fades to zero.
pub const NOISE: f32 = 0.01;

pub struct DepthPrior {
    /// Floats, with zeros for holes.
    pub depths: Buffer,
    pub map: Raster,
    pub weight: f32,
}

impl DepthPrior {
    pub fn add_gradient(&self, gpu: &Gpu, (image, frame): (&Buffer, Raster), gradient: &Buffer) {
        let (groups, weight) = (grid_for(frame.pixels()), self.weight / frame.pixels() as f32);
        let Self { depths, map, .. } = self;
        launch!(gpu, depth_prior, groups, GROUP_DIM, image, depths, gradient, frame, map, weight);
    }
}

#[cube]
fn slope(depth: f32, given: f32) -> f32 {
    let error = (depth / given).ln();
    error * (error * error + NOISE * NOISE).inverse_sqrt() / depth
}

/// A thread owns a pixel.
#[cube(launch, create_dummy_kernel)]
fn depth_prior(
    image: &[Vec4],
    depths: &[f32],
    gradient: &mut [Vec4],
    frame: Raster,
    map: Raster,
    weight: f32,
) {
    let (x, y) = (ABSOLUTE_POS as u32 % frame.width, ABSOLUTE_POS as u32 / frame.width);
    if y < frame.height {
        let it = SurfaceTexel::load(image, ABSOLUTE_POS);
        let given = depths[map.index(map.place(frame.ray(x, y)))];
        if given > 0.0 && it.median > 0.0 && it.depth > 0.0 {
            let grad = vec2(slope(it.mean(), given), slope(it.median, given)).times(0.5 * weight);
            it.add_gradient(gradient, ABSOLUTE_POS, Vec4::new(0.0), grad.x(), grad.y());
        }
    }
}
