//! Floaters: splats that hang in the air, and those that the photos are better without.

use anyhow::Result;
use glam::DVec3;
use rayon::prelude::*;

use super::importance::Importance;
use super::islands::islands;
use super::probe::Influence;
use crate::core::{quantile, sample};
use crate::geometry::Camera;
use crate::splats::{Splat, Splats};

/// In median distances from a splat to the nearest camera: the gap that makes an island, and how
/// far out islands are looked for. Further out, a true backdrop is just as sparse.
const GAP: f64 = 0.03;
const RANGE: f64 = 2.5;
/// An island with more than this share of the splats is taken for a real object.
const LARGEST: f64 = 0.002;
/// For a pure floater, ∂L/∂ln α = 2·‖ΔC‖², where ΔC is what removing it changes. The bar is 8 times
/// lower because ‖ΔC‖² is estimated from random probes: where one near camera sees most of a splat,
/// one estimate in 200 is that much too high.
const LEAST_GRADIENT: f32 = 0.25;
/// At convergence a splat's loss gradient is zero but for noise, which is about `NOISE` ·
/// sensitivity / √(blend weight).
const NOISE: f32 = 12.0;
/// The least sensitivity for each unit of blend weight. Fainter splats lie in layers that each get
/// the gradient of the same error, and removing them all would overshoot. In free space, all may
/// go.
const STRIKING: f32 = 0.02;
/// Fewer cameras than this cannot tell where an island is.
const WITNESSES: usize = 3;
/// A floater also raises the loss gradient of the true splats behind it. So if the suspects have
/// this share of all blend weight, they are dimmed and everything is measured again. Those that the
/// photos then miss are kept.
const MANY: f32 = 0.002;
const DIMMED: f32 = 0.2;
const ROUNDS: usize = 3;

/// Islands, on their shape alone.
pub fn floaters_by_shape(splats: &Splats) -> Vec<usize> {
    small_islands(splats, &[]).concat()
}

/// The indices of the floaters, in ascending order.
pub fn floaters(splats: &Splats, importance: &mut Importance) -> Result<Vec<usize>> {
    let cameras = &importance.observations.cameras;
    if importance.observations.photos.is_empty() {
        let mut afloat = small_islands(splats, cameras).concat();
        afloat.sort_unstable();
        return Ok(afloat);
    }
    let space = importance.observations.free_space.as_ref();
    let is_free = |it: &Splat| space.is_some_and(|space| space.holds(it.place(splats.origin)));
    let is_free: Vec<_> = splats.rows.par_iter().map(is_free).collect();
    let (mut islands, mut suspects) = (Vec::new(), Vec::new());
    let mut influence = rayon::in_place_scope(|scope| {
        scope.spawn(|_| islands = small_islands(splats, cameras));
        importance.influence_on_photos()
    })?;
    for round in 1..=ROUNDS {
        let is_afloat = |island: &&Vec<usize>| {
            let total = |of: fn(&Influence) -> f32| {
                island.iter().map(|&it| of(&influence[it])).sum::<f32>()
            };
            let witnesses = cameras
                .iter()
                .filter(|it| it.sees(splats.rows[island[0]].place(splats.origin)).is_some());
            witnesses.count() < WITNESSES
                || total(|it| it.loss_gradient) > LEAST_GRADIENT * total(|it| it.sensitivity)
        };
        let is_floater = |&splat: &usize| {
            let Influence { sensitivity, loss_gradient, blend_weight, .. } = influence[splat];
            loss_gradient > (LEAST_GRADIENT + NOISE / blend_weight.sqrt()) * sensitivity
                && (sensitivity > STRIKING * blend_weight || is_free[splat])
        };
        suspects.retain(|&it: &usize| influence[it].loss_gradient >= -influence[it].sensitivity);
        suspects.extend(islands.iter().filter(is_afloat).flatten());
        // A new suspect needs one more round to be confirmed.
        if round < ROUNDS {
            suspects.extend((0..splats.len()).filter(is_floater));
        }
        suspects.sort_unstable();
        suspects.dedup();
        let blend_weight = suspects.iter().map(|&it| influence[it].blend_weight).sum::<f32>();
        if round == ROUNDS
            || blend_weight < MANY * influence.iter().map(|it| it.blend_weight).sum::<f32>()
        {
            break;
        }
        importance.dim(&suspects, DIMMED)?;
        influence = importance.influence_on_photos()?;
    }
    Ok(suspects)
}

fn small_islands(splats: &Splats, cameras: &[Camera]) -> Vec<Vec<usize>> {
    let orbit = splats.orbit(cameras);
    let eyes: Vec<_> = match cameras {
        [] => vec![orbit.target],
        _ => sample(cameras, 200).map(|it| it.position).collect(),
    };
    let distance = |point: DVec3| {
        eyes.iter().map(|it| it.distance_squared(point)).fold(f64::MAX, f64::min).sqrt()
    };
    let usual = match cameras {
        [] => orbit.distance / 2.0,
        _ => quantile(sample(&splats.sample_positions(), 5000).map(|&it| distance(it)), 0.5),
    };
    let all: Vec<_> = (0..splats.len()).collect();
    let is_small = |it: &Vec<usize>| it.len() as f64 <= LARGEST * all.len() as f64;
    let is_near =
        |it: &Vec<usize>| distance(splats.rows[it[0]].place(splats.origin)) < RANGE * usual;
    islands(&splats.rows, &all, (GAP * usual) as f32)
        .into_par_iter()
        .filter(|it| is_small(it) && is_near(it))
        .collect()
}
