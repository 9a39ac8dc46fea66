//! Splats that add next to nothing to any picture, or that their neighbours can stand in for.

use anyhow::Result;

use super::importance::Importance;
use crate::geometry::Camera;
use crate::splats::Splats;

/// What goes may change the pictures by this share of the model's squared error. The rest of the splats
/// then make up for nearly all of that.
const GROWTH: f64 = 0.46;
/// That of 30 dB, for when there are no photos to measure it by.
const USUAL_ERROR: f64 = 1e-3;
/// Those of 40 and 23 dB. A flawless model can still spare what no eye would miss, and one that fits
/// its photos badly is no reason to spoil it further.
const ERRORS: [f64; 2] = [1e-4, 5e-3];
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

/// Of the splats that the judge was shown, takes the `floaters`, which are in order, and then the least
/// missed. Fits the rest to the pictures of all but the floaters. Returns how many idle ones went.
pub fn remove_idle(
    splats: &mut Splats,
    floaters: &[usize],
    importance: &mut Importance,
) -> Result<usize> {
    importance.hide(floaters)?;
    let photos = importance.photos()?;
    let error = if photos.is_empty() { USUAL_ERROR } else { importance.error(&photos)? };
    let allowed = GROWTH * error.clamp(ERRORS[0], ERRORS[1]);
    let originals = importance.pictures()?;
    let idle =
        importance.least_missed()?.into_iter().filter(|it| floaters.binary_search(it).is_err());
    let ranked: Vec<_> = floaters.iter().copied().chain(idle).collect();
    // Splats that stand in for each other each seem idle, so their changes do not add up.
    let (mut count, mut too_many) = (floaters.len(), ranked.len());
    for _ in 0..HALVINGS {
        let middle = count.midpoint(too_many);
        importance.hide(&ranked[..middle])?;
        *(if importance.error(&originals)? <= allowed { &mut count } else { &mut too_many }) =
            middle;
    }
    importance.hide(floaters)?;
    splats.remove(ranked[..count].iter().copied());
    let pixels: usize = importance.observations.cameras.iter().map(Camera::pixels).sum();
    importance.distil(splats, (FITTED_PIXELS / pixels.max(1)).clamp(PASSES[0], PASSES[1]))?;
    Ok(count - floaters.len())
}
