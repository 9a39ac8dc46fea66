//! Bringing a model down to a number of splats, with as little loss as can be.

use std::ops::ControlFlow;

use anyhow::Result;

use super::importance::Importance;
use crate::gpu::Gpu;
use crate::scene::Dataset;
use crate::splats::{Splats, merge};
use crate::train::{CACHE_BYTES, Config, Initial, Prepared, Start};

/// This share of the surplus is dropped, as the least missed, and the rest is merged.
const DROPPED: f64 = 0.5;
/// Passes over the photos, within these numbers of steps.
const PASSES: usize = 6;
const STEPS: [usize; 2] = [200, 2000];
/// The end of a training: no growth, all detail from the start, and low rates.
const REFIT: &str = "
growth.until = 0.0
schedule = { sh_every = 0.0, coarse = 0.0, cool_down = 0.6 }
rates = { position = 6e-4, final_position = 1e-4, scale = 0.007, rotation = 2e-3 }
floaters.clearing = 0.0
restraint = { dropout = 0.0, slowing = 1.0, largest = 'auto' }
";

/// The judge is left with the whole model.
pub fn reduce(splats: &mut Splats, most: usize, importance: &mut Importance) -> Result<()> {
    let mut dropped = importance.least_missed()?;
    let mut kept = dropped.split_off((DROPPED * (splats.len() - most) as f64) as usize);
    kept.sort_unstable();
    importance.hide(&dropped)?;
    let influence = importance.influence()?;
    importance.hide(&[])?;
    splats.remove(dropped);
    merge(splats, most, Some(kept.into_iter().map(|it| influence[it].blend_weight).collect()));
    Ok(())
}

/// Trains the splats a little further, on the photos and with the settings of their run.
pub fn refit(
    gpu: &Gpu,
    splats: Splats,
    scene: &Dataset,
    run: Config,
    mut report: impl FnMut(usize, usize),
) -> Result<Splats> {
    let mut config = run.with_toml(REFIT)?;
    config.steps = Some((PASSES * scene.views.len()).clamp(STEPS[0], STEPS[1]));
    (config.max_splats, config.sh_degree, config.antialias) =
        (Some(splats.len()), splats.sh_degree, splats.antialiased);
    (config.depths, config.geometry.start) = (None, 0.0);
    let up = splats.up;
    let mut trainer = Prepared::new(scene, config, CACHE_BYTES)?
        .start(gpu, Start::Fresh(Initial::Splats(splats)))?;
    trainer.train(|progress| {
        report(progress.step, progress.steps);
        ControlFlow::Continue(())
    })?;
    Ok(Splats { up, ..trainer.splats()? })
}
