//! A coarse map of a picture's depths, from the splats that were binned for its colours.

use anyhow::{Result, ensure};

use super::bin::Bins;
use super::hits::{Block, Hits, LANES, LANES_DIM};
use super::pages::{Pages, Paging};
use super::pipeline::Pipeline;
use super::project::Paint;
use super::projected::Projected;
use super::reference;
use super::tiling::{BLOCK_SIDE, Tiling};
use crate::gpu::group::Subgroups;
use crate::gpu::kernel::*;
use crate::gpu::{Buffer, Gpu};

/// What shows through less than this adds little to a depth.
const CUTOFF: f32 = 0.3;

impl Bins {
    /// Writes the blended inverse depth in the middle of each block of pixels, row by row. It is
    /// zero where there is nothing.
    pub fn inverse_depths(&self, gpu: &Gpu, projected: &Buffer, depths: &Buffer) {
        let Self { pairs, starts, tiling, .. } = self;
        gpu.stage("block depths", || {
            launch!(
                gpu,
                block_depths,
                tiling.block_grid(1),
                LANES_DIM,
                projected,
                pairs.keys,
                pairs.values,
                starts,
                depths,
                tiling,
                gpu.subgroups()
            )
        });
    }
}

/// A group owns a block, and each of its threads finds the same sums.
#[cube(launch, create_dummy_kernel)]
fn block_depths(
    projected: &[Vec4],
    keys: &[u32],
    splats: &[u32],
    starts: &[u32],
    depths: &mut [f32],
    tiling: Tiling,
    #[comptime] subgroups: Subgroups,
) {
    let block = Block::at(CUBE_POS as u32, &tiling);
    if !block.in_picture {
        terminate!();
    }
    let mut hits = Hits::new(block, starts, subgroups);
    let mut batch = Shared::<[Vec2]>::new_slice(LANES);
    let (lane, middle) = (UNIT_POS as usize, Vec2::new((BLOCK_SIDE - 1) as f32 / 2.0));
    let mut sum = 0.0f32;
    let mut transmittance = 1.0f32;
    loop {
        let (count, splat) = hits.next_batch(keys, splats, projected);
        let depth = Projected::load(projected, splat as usize).depth;
        let own = vec2(hits.get(lane).alpha(middle, 0usize), 1.0f32 / depth);
        batch[lane] = select(lane < count, own, Vec2::new(0.0));
        sync_cube();
        for hit in 0..LANES {
            let taken = select(transmittance > CUTOFF, batch[hit].x() * transmittance, 0.0);
            sum += taken * batch[hit].y();
            transmittance -= taken;
        }
        if hits.ballot.threads_where(transmittance > CUTOFF) == 0 || count < LANES {
            break;
        }
    }
    if lane == 0 {
        let corner = block.first_centre();
        let columns = tiling.width.div_ceil(BLOCK_SIDE);
        let index = corner.y() as u32 / BLOCK_SIDE * columns + corner.x() as u32 / BLOCK_SIDE;
        depths[index as usize] = sum / (1.0f32 - transmittance).max(1e-3);
    }
}

/// Compares the depths with the CPU's, for the tests and `devices --check`.
pub fn check_block_depths(gpu: &Gpu) -> Result<()> {
    let (camera, splats) = (reference::awkward_camera(), reference::random_splats(40, 1));
    let mut pipeline = Pipeline::new(gpu, Paging::of(gpu, splats.len()), camera.pixels())?;
    let (model, view) = (Pages::upload(gpu, &splats)?, reference::SETTINGS.uniforms(&camera));
    let blocks = camera.size.map(|it| it.div_ceil(BLOCK_SIDE));
    let depths = gpu.alloc(blocks.element_product() as usize)?;
    pipeline.draw_whole(&model, &view, Paint::Colour)?.inverse_depths(
        gpu,
        &pipeline.projected,
        &depths,
    );

    let rows = reference::rows(&splats);
    let mut ellipses = Vec::from_iter(
        rows.iter().filter_map(|it| reference::project::project(it, &camera, false)),
    );
    ellipses.sort_by(|a, b| a.depth.total_cmp(&b.depth));
    for (block, got) in (0..).zip(gpu.read::<f32>(&depths)?) {
        let middle = (glam::uvec2(block % blocks.x, block / blocks.x).as_dvec2() + 0.5)
            * f64::from(BLOCK_SIDE);
        let (mut sum, mut transmittance) = (0.0, 1.0);
        for it in &ellipses {
            if transmittance > f64::from(CUTOFF) {
                let taken = transmittance * it.alpha_at(middle).unwrap_or(0.0);
                (sum, transmittance) = (sum + taken / it.depth, transmittance - taken);
            }
        }
        let expected = sum / (1.0 - transmittance).max(1e-3);
        ensure!(
            (f64::from(got) - expected).abs() < 2e-3,
            "block {block} has {got}, not {expected}"
        );
    }
    Ok(())
}
