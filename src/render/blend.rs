//! Blending: each pixel composites its splats front to back, C = Σ cᵢ·αᵢ·Tᵢ, where T is
//! the product of 1 − α over the splats in front (Kerbl et al. 2023, 3DGS).

use super::bin::Bins;
use super::hits::{Block, Hits, LANES, LANES_DIM, PIXELS_A_LANE, own_offset};
use super::project::Paint;
use super::projected::{Projected, TRANSMITTANCE_MIN};
use super::segments::{SavedBlends, Segments};
use super::surface_texel::{HALF, depth_on, plane_over};
use super::tiling::Tiling;
use crate::gpu::group::Subgroups;
use crate::gpu::kernel::*;
use crate::gpu::{Buffer, Gpu};

impl Bins {
    /// Writes every pixel: premultiplied RGBA, or a `SurfaceTexel` if surfels were projected. A
    /// block is done once the transmittance of all its pixels is under `transmittance_cutoff`.
    pub fn blend(
        &self,
        gpu: &Gpu,
        paint: Paint,
        projected: &Buffer,
        image: &Buffer,
        transmittance_cutoff: f32,
    ) {
        let is_surface = paint == Paint::Surface;
        let saved = self.saved.as_ref().filter(|_| !is_surface);
        let (segments, states) = SavedBlends::segments(saved, &self.tiling);
        gpu.pace(self.work());
        // SAFETY: the bins index `projected`, `image` holds the tiling's pixels, and the saved
        // states those of each segment.
        gpu.stage(if is_surface { "blend surface" } else { "blend" }, || unsafe {
            launch_unchecked!(
                gpu,
                blend,
                self.tiling.block_grid(1),
                LANES_DIM,
                projected,
                self.pairs.keys,
                self.pairs.values,
                self.starts,
                image,
                states.unwrap_or(&self.starts),
                self.tiling,
                segments,
                transmittance_cutoff,
                is_surface,
                states.is_some(),
                gpu.subgroups(),
            )
        });
        gpu.pace(self.work());
    }
}

/// A group owns a block and a thread two pixels.
#[cube(launch, create_dummy_kernel)]
fn blend(
    projected: &[Vec4],
    keys: &[u32],
    splats: &[u32],
    starts: &[u32],
    image: &mut [Vec4],
    states: &mut [Vec4],
    tiling: Tiling,
    segments: Segments,
    transmittance_cutoff: f32,
    #[comptime] is_surface: bool,
    #[comptime] saves: bool,
    #[comptime] subgroups: Subgroups,
) {
    // Hits in one unrolled run, whose independent arithmetic hides the latency of each.
    let run = comptime!(if is_surface { 4usize } else { 8usize });
    let block = Block::at(CUBE_POS as u32, &tiling);
    if !block.in_picture {
        terminate!();
    }
    let mut hits = Hits::new(block, starts, subgroups);
    let (first_pixel, offset) = (UNIT_POS as usize * PIXELS_A_LANE, own_offset());
    let mut planes = Shared::<[Vec4]>::new_slice(comptime!(if is_surface { LANES } else { 1 }));
    // A surfel's normal takes the place of its colour.
    let mut colours = Array::<Vec4>::new(PIXELS_A_LANE);
    // The mean, the median and the farthest.
    let mut depths = Array::<Vec3>::new(PIXELS_A_LANE);
    let mut transmittances = Array::<f32>::new(PIXELS_A_LANE);
    #[unroll]
    for right in 0..PIXELS_A_LANE {
        let (exists, _) = block.pixel(first_pixel + right, &tiling);
        colours[right] = Vec4::new(0.0);
        depths[right] = Vec3::new(0.0);
        transmittances[right] = f32::cast_from(exists);
    }
    let mut segment = 0u32;
    if saves {
        let (first, end) = segments.range(starts, block.tile, 0);
        hits.seek(first, end);
    }
    loop {
        let (count, splat) = hits.next_batch(keys, splats, projected);
        if is_surface {
            let (lane, surfel) = (UNIT_POS as usize, Projected::load(projected, splat as usize));
            planes[lane] = plane_over(&block, &surfel, lane < count);
            sync_cube();
        }
        let mut goes_on = count == LANES;
        let mut is_opaque = false.runtime();
        for first in range_stepped(0, count, run) {
            #[unroll]
            for next in 0..run {
                let hit = hits.get(first + next);
                #[unroll]
                for right in 0..PIXELS_A_LANE {
                    // Transmittance only falls, so a pixel that has finished stays so.
                    let before = transmittances[right];
                    let taken = hit.alpha(offset, right) * before;
                    let after = before - taken;
                    let weight = select(after >= TRANSMITTANCE_MIN, taken, 0.0);
                    transmittances[right] = after;
                    colours[right] += extend(hit.colour, 1.0).times(weight);
                    if is_surface {
                        let (depth, so_far) =
                            (depth_on(planes[first + next], offset, right), depths[right]);
                        depths[right] = vec3(
                            so_far.x() + weight * depth,
                            select(before > HALF && after <= HALF, depth, so_far.y()),
                            so_far.z().max(select(weight > 0.0, depth.abs(), 0.0)),
                        );
                    }
                }
            }
            let is_clear = transmittances[0].max(transmittances[1]) >= transmittance_cutoff;
            if hits.ballot.threads_where(is_clear) == 0 {
                goes_on = false;
                is_opaque = true;
                break;
            }
        }
        if saves {
            // Once the block is opaque, each later segment is told so.
            while !goes_on {
                segment += 1;
                let (first, end) = segments.range(starts, block.tile, segment);
                if first == end {
                    break;
                }
                #[unroll]
                for right in 0..PIXELS_A_LANE {
                    let (exists, pixel) = block.pixel(first_pixel + right, &tiling);
                    if exists {
                        states[((segment - 1) * tiling.width * tiling.height) as usize + pixel] =
                            extend(colours[right].xyz(), transmittances[right]);
                    }
                }
                hits.seek(first, end);
                goes_on = !is_opaque;
            }
        }
        if !goes_on {
            break;
        }
    }
    #[unroll]
    for right in 0..PIXELS_A_LANE {
        let (exists, pixel) = block.pixel(first_pixel + right, &tiling);
        if exists {
            if is_surface {
                image[2 * pixel] = colours[right];
                image[2 * pixel + 1] = extend(depths[right], 0.0);
            } else {
                image[pixel] = colours[right];
            }
        }
    }
}
