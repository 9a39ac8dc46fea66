//! Splats that add next to nothing to any picture.

use anyhow::Result;
use rayon::prelude::*;

use super::judge::Judge;
use crate::picture::squared_error;
use crate::splats::Splats;

/// The squared error may grow by this share, which is just under a tenth of a decibel.
const GROWTH: f64 = 0.02;
/// That of 30 dB, for when there are no photos to measure it by.
const USUAL_ERROR: f64 = 1e-3;
/// Of two splats that stand in for each other, either seems idle, so they go in stages.
const STAGES: [f64; 2] = [0.3, 1.0];
const TRIES: usize = 3;

/// Those too faint for a renderer to draw. Returns how many went.
pub fn remove_invisible(splats: &mut Splats) -> usize {
    let before = splats.len();
    splats.rows.retain(|it| it.alpha() >= 1.0 / 255.0);
    before - splats.len()
}

/// Takes the least missed first, until a few views have changed by as much as is allowed. The judge
/// must then be shown the rest before it is asked more.
pub fn remove_idle(splats: &mut Splats, judge: &mut Judge) -> Result<usize> {
    let (before, allowed) = (splats.len(), GROWTH * judge.error()?.unwrap_or(USUAL_ERROR));
    let samples = 3.0 * judge.evidence.cameras.iter().map(|it| it.pixels() as f64).sum::<f64>();
    let (originals, mut gone, mut spent) = (judge.trial_pictures()?, Vec::new(), 0.0);
    for goal in STAGES.map(|share| share * allowed) {
        // Those already gone change nothing, and so come first.
        let mut ranked: Vec<_> =
            judge.changes()?.into_iter().map(|it| f64::from(it) / samples).zip(0..).collect();
        ranked.par_sort_by(|a, b| a.0.total_cmp(&b.0));
        // Changes add up to more than their sum, by a factor that the tries find.
        let (mut allowance, mut best) = (0.6 * (goal - spent), None);
        for _ in 0..TRIES {
            let mut left = allowance;
            let idle = ranked.iter().take_while(|(change, _)| {
                left -= change;
                left >= 0.0
            });
            let trial: Vec<_> = idle.map(|it| it.1).collect();
            judge.hide(&splats.rows, &trial)?;
            let errors = judge
                .trial_pictures()?
                .into_par_iter()
                .zip(&originals)
                .map(|(a, b)| squared_error(&a, b));
            let error = errors.collect::<Vec<_>>().iter().sum::<f64>() / originals.len() as f64;
            allowance *= (0.9 * (goal - spent) / (error - spent).max(1e-12)).min(4.0);
            if error <= goal && trial.len() < before {
                best = Some((trial, error));
                if error > 0.7 * goal {
                    break;
                }
            }
        }
        if let Some(best) = best {
            (gone, spent) = best;
        }
        judge.hide(&splats.rows, &gone)?;
    }
    splats.remove(gone);
    Ok(before - splats.len())
}
