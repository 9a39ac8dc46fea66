//! How many blocks a site needs, and how large its coarse model is.

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use crate::train::{Config, Plan, splats_within};

/// The coarse model has at most these shares of the site's splats, and of those that fit in memory.
const COARSE_OF_SITE: usize = 4;
const COARSE_OF_MEMORY: usize = 3;
/// And this share of the steps that the whole would take.
const COARSE_STEPS: f64 = 0.4;
/// Its photos are halved, unless their shorter side is below this.
const SMALL_SIDE: u32 = 400;
/// What a block trains, for each splat that it keeps. The rest lie in its margin.
const WITH_MARGIN: f64 = 1.3;
/// Slurm's arrays are no longer unless a site says so.
pub const MOST_BLOCKS: usize = 1000;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Budget {
    pub blocks: usize,
    /// Of the whole site.
    pub splats: usize,
    pub coarse_splats: usize,
    pub coarse_steps: usize,
    /// How many times smaller the coarse model's photos are than the blocks'.
    pub coarse_shrink: u32,
}

impl Budget {
    pub fn choose(
        plan: &Plan,
        config: &Config,
        blocks: Option<usize>,
        memory: Option<u64>,
    ) -> Result<Self> {
        let ([width, height], splats) = (plan.resolution, plan.wanted_splats);
        let pixels = width as usize * height as usize;
        let room =
            memory.map_or(usize::MAX, |it| splats_within(it, pixels, config.draws_surface()));
        ensure!(
            room > 1000,
            "--memory has no room for photos of {width}×{height}: raise it, or --downscale"
        );
        let most = config.auto.most_splats;
        let coarse_splats = splats.div_ceil(COARSE_OF_SITE).min(room / COARSE_OF_MEMORY).min(most);
        let own = (((room - coarse_splats) as f64 / WITH_MARGIN) as usize).min(most);
        let blocks =
            blocks.unwrap_or(if splats <= room.min(most) { 1 } else { splats.div_ceil(own) });
        ensure!(
            (1..=MOST_BLOCKS).contains(&blocks),
            "that takes {blocks} blocks, and the limit is {MOST_BLOCKS}: lower --count or --max-splats, or raise --memory"
        );
        // Steps that are given are each block's, and the whole would take more.
        let steps = plan.steps as f64 * config.steps.map_or(1.0, |_| (blocks as f64).sqrt());
        Ok(Self {
            blocks,
            splats,
            coarse_splats,
            coarse_steps: (COARSE_STEPS * steps).ceil() as usize,
            coarse_shrink: if width.min(height) < SMALL_SIDE { 1 } else { 2 },
        })
    }
}
