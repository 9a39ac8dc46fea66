//! A pixel of depths and normals, which are blended with the weights that colours have.

use super::hits::Block;
use super::projected::Projected;
use crate::gpu::kernel::*;

pub const SURFACE_WORDS: usize = 8;
/// The median depth is that of the splat which takes the transmittance to this or below.
pub const HALF: f32 = 0.5;

/// A pixel of a surface. Its gradient has the same layout.
#[derive(CubeType, Clone, Copy)]
#[expand(derive(Clone, Copy))]
pub struct SurfaceTexel {
    /// In the camera's frame, premultiplied.
    pub normal: Vec3,
    pub alpha: f32,
    /// The mean depth, premultiplied.
    pub depth: f32,
    /// Zero where alpha is under a half.
    pub median: f32,
    /// The greatest depth that was blended in, which bounds the gradients.
    pub farthest: f32,
}

#[cube]
impl SurfaceTexel {
    pub fn load(image: &[Vec4], pixel: usize) -> SurfaceTexel {
        let (facing, depths) = (image[2 * pixel], image[2 * pixel + 1]);
        SurfaceTexel {
            normal: facing.xyz(),
            alpha: facing.w(),
            depth: depths.x(),
            median: depths.y(),
            farthest: depths.z(),
        }
    }

    pub fn mean(&self) -> f32 {
        self.depth / self.alpha.max(1e-6)
    }

    /// Adds to this pixel's gradient. `grad_mean` is that of [`Self::mean`].
    pub fn add_gradient(
        &self,
        gradients: &mut [Vec4],
        pixel: usize,
        grad_normal_and_alpha: Vec4,
        grad_mean: f32,
        grad_median: f32,
    ) {
        let grad_depth = grad_mean / self.alpha.max(1e-6);
        gradients[2 * pixel] +=
            grad_normal_and_alpha - vec4(0.0, 0.0, 0.0, grad_depth * self.mean());
        gradients[2 * pixel + 1] += vec4(grad_depth, grad_median, 0.0, 0.0);
    }
}

/// A surfel's depth at the block's first pixel, and its slopes. Zeros if there is no surfel.
#[cube]
pub fn plane_over(block: &Block, it: &Projected, exists: bool) -> Vec4 {
    let first = it.depth + it.spare.dot(block.first_centre() - it.centre);
    select(exists, vec4(first, it.spare.x(), it.spare.y(), 0.0), Vec4::new(0.0))
}

#[cube]
pub fn depth_on(plane: Vec4, offset: Vec2, #[comptime] right: usize) -> f32 {
    plane.x() + plane.y() * (offset.x() + right as f32) + plane.z() * offset.y()
}
