//! Blending: each pixel composites its splats front to back, C = Σ cᵢ·αᵢ·Tᵢ, where T is
//! the product of 1 − α over the splats in front (Kerbl et al. 2023, 3DGS).

use super::bin::Bins;
use super::hits::{Block, Hits, LANES, LANES_DIM, PIXELS_A_LANE, own_offset};
use super::projected::TRANSMITTANCE_MIN;
use super::tiling::Tiling;
use crate::gpu::group::Subgroups;
use crate::gpu::kernel::*;
use crate::gpu::{Buffer, Gpu};

/// Hits in one unrolled run, whose independent arithmetic hides the latency of each.
const RUN: usize = 8;

impl Bins {
    /// Writes premultiplied red, green, blue and alpha for every pixel. A block is left once none
    /// of its pixels lets `faintest` through.
    pub fn blend(&self, gpu: &Gpu, projected: &Buffer, image: &Buffer, faintest: f32) {
        gpu.pace(self.work());
        // SAFETY: the bins index `projected`, and `image` holds the tiling's pixels.
        gpu.stage("blend", || unsafe {
            launch_unchecked!(
                gpu,
                blend,
                self.tiling.block_grid(),
                LANES_DIM,
                projected,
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

/// A group owns a block and a thread two pixels.
#[cube(launch, create_dummy_kernel)]
fn blend(
    projected: &[Vec4],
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
    let (first_pixel, offset) = (UNIT_POS as usize * PIXELS_A_LANE, own_offset());
    let mut colours = Array::<Vec4>::new(PIXELS_A_LANE);
    let mut transmittances = Array::<f32>::new(PIXELS_A_LANE);
    #[unroll]
    for right in 0..PIXELS_A_LANE {
        let (exists, _) = block.pixel(first_pixel + right, &tiling);
        colours[right] = Vec4::new(0.0);
        transmittances[right] = f32::cast_from(exists);
    }
    loop {
        let (count, _) = hits.next_batch(keys, splats, projected);
        let mut goes_on = count == LANES;
        for first in range_stepped(0, count, RUN) {
            #[unroll]
            for next in 0..RUN {
                let hit = hits.get(first + next);
                #[unroll]
                for right in 0..PIXELS_A_LANE {
                    // Transmittance only falls, so a pixel that has finished stays so.
                    let taken = hit.alpha(offset, right) * transmittances[right];
                    transmittances[right] -= taken;
                    let weight = select(transmittances[right] >= TRANSMITTANCE_MIN, taken, 0.0);
                    colours[right] += extend(hit.colour, 1.0).times(weight);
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
        let (exists, pixel) = block.pixel(first_pixel + right, &tiling);
        if exists {
            image[pixel] = colours[right];
        }
    }
}
