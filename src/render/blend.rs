//! Blending: each pixel composites its splats front to back, C = Σ cᵢ·αᵢ·Tᵢ, where T is
//! the product of 1 − α over the splats in front (Kerbl et al. 2023, 3DGS).

use super::bin::{Bins, Tiling};
use super::hits::{Block, Hits, LANES, LANES_DIM};
use crate::gpu::kernel::*;
use crate::gpu::{Buffer, Gpu};

/// Hits in one unrolled run, whose independent arithmetic hides the latency of each.
const RUN: usize = 8;

impl Bins {
    /// Writes premultiplied red, green, blue and alpha for every pixel.
    pub fn blend(&self, gpu: &Gpu, projected: &Buffer, image: &Buffer) {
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
                gpu.has_subgroups(),
            )
        });
        gpu.pace(self.work());
    }
}

/// A group owns a block and a thread a pixel.
#[cube(launch, create_dummy_kernel)]
fn blend(
    projected: &[Vec4],
    keys: &[u32],
    splats: &[u32],
    starts: &[u32],
    image: &mut [Vec4],
    tiling: Tiling,
    #[comptime] has_subgroups: bool,
) {
    let block = Block::here(&tiling);
    if !block.in_picture {
        terminate!();
    }
    let mut hits = Hits::new(block, starts, has_subgroups);
    let mut colour = Vec4::new(0.0);
    let mut transmittance = f32::cast_from(block.pixel_in_picture);
    loop {
        let (count, _) = hits.next_batch(keys, splats, projected);
        for first in range_stepped(0, count, RUN) {
            #[unroll]
            for next in 0..RUN {
                let hit = hits.get(first + next);
                let blended = hit.blend(block.offset, transmittance);
                colour += extend(hit.colour, 1.0).times(blended.alpha * transmittance);
                transmittance = blended.transmittance;
            }
        }
        let unfinished = hits.ballot.threads_where(transmittance > 0.0);
        if count < LANES || unfinished == 0 {
            break;
        }
    }
    if block.pixel_in_picture {
        image[block.pixel] = colour;
    }
}
