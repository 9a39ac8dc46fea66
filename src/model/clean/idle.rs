//! Splats that add next to nothing to any picture, or that their neighbours can stand in for.

use anyhow::Result;

use super::importance::Importance;
use super::observations::Observations;
use crate::core::sample;
use crate::geometry::Camera;
use crate::splats::Splats;

/// The squared error that pruning may add, as a share of the model's own error against the photos.
/// Refitting then takes back nearly all of it.
const GROWTH: f64 = 0.46;
/// The mean squared error at 30 dB, which is assumed when there are no photos.
const USUAL_ERROR: f64 = 1e-3;
/// Bounds on that error: 40 and 23 dB. A flawless model can still spare what no eye would miss, and
/// one that fits its photos badly is no reason to spoil it further.
const ERRORS: [f64; 2] = [1e-4, 5e-3];
/// The views on which an error is measured.
const TRIALS: usize = 12;
const HALVINGS: usize = 7;
/// The fit takes as many passes over the cameras as these pixels allow, within these numbers.
const FITTED_PIXELS: usize = 250_000_000;
const PASSES: [usize; 2] = [1, 3];

/// Those too faint for a renderer to draw. Returns how many went.
pub fn remove_invisible(splats: &mut Splats) -> usize {
    let before = splats.len();
    splats.rows.retain(|it| it.alpha() >= 1.0 / 255.0);
    before - splats.len()
}

/// Removes the `floaters`, which are in order, and then the least missed splats. The rest are
/// fitted to the pictures of all but the floaters. Returns how many idle ones went.
pub fn remove_idle(
    splats: &mut Splats,
    floaters: &[usize],
    mut importance: Importance,
) -> Result<usize> {
    importance.hide(floaters)?;
    let Observations { photos, cameras, .. } = importance.observations;
    let photos: Vec<_> = sample(photos, TRIALS).collect();
    let error = if photos.is_empty() { USUAL_ERROR } else { importance.error(&photos)? };
    let allowed = GROWTH * error.clamp(ERRORS[0], ERRORS[1]);
    let originals = importance.pictures(&Vec::from_iter(sample(cameras, TRIALS).copied()))?;
    let originals: Vec<_> = originals.iter().collect();
    let idle =
        importance.least_missed()?.into_iter().filter(|it| floaters.binary_search(it).is_err());
    let ranked: Vec<_> = floaters.iter().copied().chain(idle).collect();
    // Two splats that can replace each other both seem idle, so sensitivities do not add up. The
    // count is found by bisection on the measured error.
    let (mut count, mut too_many) = (floaters.len(), ranked.len());
    for _ in 0..HALVINGS {
        let middle = count.midpoint(too_many);
        importance.hide(&ranked[..middle])?;
        *(if importance.error(&originals)? <= allowed { &mut count } else { &mut too_many }) =
            middle;
    }
    importance.hide(floaters)?;
    splats.remove(ranked[..count].iter().copied());
    let pixels: usize = cameras.iter().map(Camera::pixels).sum();
    importance.distil(splats, (FITTED_PIXELS / pixels.max(1)).clamp(PASSES[0], PASSES[1]))?;
    Ok(count - floaters.len())
}
