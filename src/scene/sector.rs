//! Holding out photos that stand together. Scores on every eighth photo flatter a model, since a
//! training photo is always next door.

use glam::DVec3;

use super::dataset::HOLD_OUT_EVERY;
use super::photos::view::View;

/// Holds out the eighth of the photos that are nearest to the middle one, in place and direction.
pub fn hold_out_sector(views: &mut [View]) {
    let mut photos: Vec<_> = views.chunk_by_mut(|a, b| a.shares_photo(b)).collect();
    let Some(middle) = photos.get(photos.len() / 2).map(|it| it[0].camera) else { return };
    let (count, places) = (photos.len(), || photos.iter().map(|it| it[0].camera.position));
    let mean = places().sum::<DVec3>() / count as f64;
    let variance = places().map(|it| it.distance_squared(mean)).sum::<f64>() / count as f64;
    let distance = |view: &View| {
        view.camera.position.distance_squared(middle.position) / variance.max(f64::MIN_POSITIVE)
            + view.camera.forward().distance_squared(middle.forward())
    };
    photos.sort_by(|a, b| distance(&a[0]).total_cmp(&distance(&b[0])));
    for (rank, views) in photos.into_iter().enumerate() {
        views.iter_mut().for_each(|view| view.held_out = rank < count.div_ceil(HOLD_OUT_EVERY));
    }
}
