//! Blending depths and normals, with the weights that colours have.

use super::bin::Bins;
use super::hits::{Block, Hits, LANES, LANES_DIM, PIXELS_A_LANE, own_offset};
use super::projected::{Projected, TRANSMITTANCE_MIN};
use super::tiling::Tiling;
use crate::gpu::group::Subgroups;
use crate::gpu::kernel::*;
use crate::gpu::{Buffer, Gpu};

pub const SURFACE_WORDS: usize = 8;
/// The median depth is that of the splat which takes the transmittance to this or below.
pub const HALF: f32 = 0.5;
const RUN: usize = 4;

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

    /// Adds to this pixel's gradient. `by_mean` is by [`Self::mean`].
    pub fn add_gradient(
        &self,
        gradients: &mut [Vec4],
        pixel: usize,
        by_normal_and_alpha: Vec4,
        by_mean: f32,
        by_median: f32,
    ) {
        let by_depth = by_mean / self.alpha.max(1e-6);
        gradients[2 * pixel] += by_normal_and_alpha - vec4(0.0, 0.0, 0.0, by_depth * self.mean());
        gradients[2 * pixel + 1] += vec4(by_depth, by_median, 0.0, 0.0);
    }
}

impl Bins {
    /// As [`Self::blend`], from surfels to [`SurfaceTexel`]s.
    pub fn blend_surface(&self, gpu: &Gpu, surfels: &Buffer, image: &Buffer, faintest: f32) {
        gpu.pace(self.work());
        // SAFETY: the bins index `surfels`, and `image` holds the tiling's pixels.
        gpu.stage("blend surface", || unsafe {
            launch_unchecked!(
                gpu,
                blend_surface,
                self.tiling.block_grid(),
                LANES_DIM,
                surfels,
                self.pairs.keys,
                self.pairs.values,
                self.starts,
                image,
                self.tiling,
                faintest,
                gpu.subgroups(),
            )
        });
        gpu.pace(self.work());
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

/// A group owns a block and a thread two pixels.
#[cube(launch, create_dummy_kernel)]
fn blend_surface(
    surfels: &[Vec4],
    keys: &[u32],
    splats: &[u32],
    starts: &[u32],
    image: &mut [Vec4],
    tiling: Tiling,
    faintest: f32,
    #[comptime] subgroups: Subgroups,
) {
    let block = Block::here(&tiling);
    if !block.in_picture {
        terminate!();
    }
    let mut hits = Hits::new(block, starts, subgroups);
    let mut planes = Shared::<[Vec4]>::new_slice(LANES);
    let (lane, offset) = (UNIT_POS as usize, own_offset());
    let mut facings = Array::<Vec4>::new(PIXELS_A_LANE);
    let mut depths = Array::<Vec3>::new(PIXELS_A_LANE);
    let mut transmittances = Array::<f32>::new(PIXELS_A_LANE);
    #[unroll]
    for right in 0..PIXELS_A_LANE {
        let (exists, _) = block.pixel(lane * PIXELS_A_LANE + right, &tiling);
        facings[right] = Vec4::new(0.0);
        depths[right] = Vec3::new(0.0);
        transmittances[right] = f32::cast_from(exists);
    }
    loop {
        let (count, splat) = hits.next_batch(keys, splats, surfels);
        planes[lane] = plane_over(&block, &Projected::load(surfels, splat as usize), lane < count);
        sync_cube();
        let mut goes_on = count == LANES;
        for first in range_stepped(0, count, RUN) {
            #[unroll]
            for next in 0..RUN {
                let (hit, plane) = (hits.get(first + next), planes[first + next]);
                #[unroll]
                for right in 0..PIXELS_A_LANE {
                    let (before, so_far) = (transmittances[right], depths[right]);
                    let taken = hit.alpha(offset, right) * before;
                    let (after, depth) = (before - taken, depth_on(plane, offset, right));
                    let weight = select(after >= TRANSMITTANCE_MIN, taken, 0.0);
                    transmittances[right] = after;
                    facings[right] += extend(hit.colour, 1.0).times(weight);
                    depths[right] = vec3(
                        so_far.x() + weight * depth,
                        select(before > HALF && after <= HALF, depth, so_far.y()),
                        so_far.z().max(select(weight > 0.0, depth.abs(), 0.0)),
                    );
                }
            }
            let is_clear = transmittances[0].max(transmittances[1]) >= faintest;
            if hits.ballot.threads_where(is_clear) == 0 {
                goes_on = false;
                break;
            }
        }
        if !goes_on {
            break;
        }
    }
    #[unroll]
    for right in 0..PIXELS_A_LANE {
        let (exists, pixel) = block.pixel(lane * PIXELS_A_LANE + right, &tiling);
        if exists {
            image[2 * pixel] = facings[right];
            image[2 * pixel + 1] = extend(depths[right], 0.0);
        }
    }
}
