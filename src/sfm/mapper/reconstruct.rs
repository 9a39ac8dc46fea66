//! The mapper's steps in order, and its second attempts.

use std::collections::HashSet;

use anyhow::Result;

use super::audit::{audit, is_contested};
use super::calibrate::{LensGroup, calibrate};
use super::folds::{is_contradicted, is_likelier, spurns_rare_features};
use super::global::place;
use super::graph::{Edge, verify};
use super::grow::{Order, grow};
use super::model::{Cameras, Capture, Model};
use super::refine::{finish, refine};
use super::ties::firm_parts;
use super::{lenses, order};
use crate::core::{Sets, quantile};
use crate::geometry::Pose;
use crate::sfm::progress::{Stage, Watch};

/// The pairs are verified anew if the lenses turn out to put a ray elsewhere by this share of the
/// distance from a photo's middle to its corner, and at most so many times.
const RECALIBRATED: f64 = 0.08;
const MOST_RECALIBRATIONS: usize = 3;
/// With less than this share of the connected photos placed, it also grows a model from one pair.
const ENOUGH_PLACED: f64 = 0.9;
/// The first round takes out enough of a chain's drift for the second to close its loops.
const CLOSING_ROUNDS: usize = 2;
/// Photos are in sequence if this share of them match the next one well.
const IN_SEQUENCE: f64 = 0.75;
/// A part after the first is kept if it has this many photos.
pub const SMALLEST_PART: usize = 8;
/// Edges with this many inliers connect photos.
const FIRM: usize = 30;

pub struct Reconstructed {
    /// Each in a frame of its own, the largest first. That one may have no photos.
    pub parts: Vec<Model>,
    /// Photos that could be placed, but not firmly.
    pub loose: Vec<usize>,
    /// Whether places look alike, and the photos have no order to tell them apart by.
    pub is_doubtful: bool,
}

pub fn reconstruct(
    capture: &Capture,
    groups: &[LensGroup],
    edges: &mut Vec<Edge>,
    cameras: Cameras,
    watch: &Watch,
) -> Result<Reconstructed> {
    let (model, mut is_doubtful) = largest(capture, groups, edges, cameras, watch)?;
    let mut is_open: Vec<_> = model.cameras.poses.iter().map(Option::is_none).collect();
    let (cameras, mut models) = (model.cameras.clone(), vec![model]);
    loop {
        let open = edges.iter().filter(|it| it.photos.iter().all(|&photo| is_open[photo]));
        let (is_next, count) = connected(capture, open);
        if count < SMALLEST_PART {
            break;
        }
        let pairs = capture.pairs.iter().filter(|it| it.photos.iter().all(|&photo| is_next[photo]));
        let rest = capture.with_pairs(pairs.cloned().collect());
        let (model, is_unsure) =
            largest(&rest, groups, &mut verified(&rest, &cameras, watch)?, cameras.clone(), watch)?;
        let has_failed = model.placed_count() < SMALLEST_PART;
        for (photo, is_open) in is_open.iter_mut().enumerate() {
            *is_open &= model.cameras.poses[photo].is_none() && !(has_failed && is_next[photo]);
        }
        is_doubtful |= is_unsure && !has_failed;
        models.extend((!has_failed).then_some(model));
    }
    watch.advance(1)?;
    let mut all: Vec<_> = models.into_iter().flat_map(|it| firm_parts(capture, it)).collect();
    all.sort_by_key(|it| std::cmp::Reverse(it.placed_count()));
    let small = all.split_off(all.partition_point(|it| it.placed_count() >= SMALLEST_PART).max(1));
    let loose = small.iter().flat_map(|it| it.cameras.placed().map(|it| it.0)).collect();
    let parts = all.into_iter().map(|it| finish(capture, it, watch)).collect::<Result<_>>()?;
    watch.advance(1)?;
    Ok(Reconstructed { parts, loose, is_doubtful })
}

/// Whether each photo is in the largest set that firm edges connect, and how many are.
fn connected<'a>(capture: &Capture, edges: impl Iterator<Item = &'a Edge>) -> (Vec<bool>, usize) {
    let links = edges.filter(|it| it.inliers.len() >= FIRM).map(|it| it.photos);
    let is_in = Sets::linked(capture.photos.len(), links).largest();
    let count = is_in.iter().filter(|&&it| it).count();
    (is_in, count)
}

fn verified(capture: &Capture, cameras: &Cameras, watch: &Watch) -> Result<Vec<Edge>> {
    watch.begin(Stage::Verification, capture.pairs.len())?;
    verify(capture, &capture.pairs, cameras, watch)
}

/// The best model of the largest part, and whether it is in doubt.
fn largest(
    capture: &Capture,
    groups: &[LensGroup],
    edges: &mut Vec<Edge>,
    mut cameras: Cameras,
    watch: &Watch,
) -> Result<(Model, bool)> {
    let mut model = attempt(capture, edges, cameras.clone(), false, watch)?;
    let (_, count) = connected(capture, edges.iter());
    let is_in_sequence =
        order::steps(capture.photos.len(), edges).len() as f64 > IN_SEQUENCE * count as f64;
    if is_in_sequence && is_contradicted(capture, edges, &model) {
        let rival = in_sequence(capture, groups, edges, watch)?;
        if is_likelier(capture, edges, &rival, &model) {
            let is_doubtful = spurns_rare_features(capture, edges, &rival);
            return Ok((rival, is_doubtful));
        }
    }
    let mut are_individual = false;
    for _ in 0..MOST_RECALIBRATIONS {
        let own = if are_individual { None } else { lenses::individual(&model, watch)? };
        are_individual |= own.is_some();
        if let Some(mut own) = own {
            for (photos, share) in
                groups.iter().filter_map(|it| Some((&it.photos, it.uncropped_focal?)))
            {
                lenses::frame_crops(capture, photos, share, &mut own);
            }
            model = refine(capture, own, watch)?;
        }
        if !differ(capture, &cameras, &model.cameras) {
            break;
        }
        cameras = model.cameras.clone();
        // Most of the time would go on the pairs that have nothing in common.
        let linked: HashSet<_> = edges.iter().map(|it| it.photos).collect();
        let pairs = capture
            .pairs
            .iter()
            .filter(|it| linked.contains(&it.photos) || it.matches.len() > 3 * FIRM);
        *edges = verified(&capture.with_pairs(pairs.cloned().collect()), &cameras, watch)?;
        model = better(attempt(capture, edges, cameras.clone(), false, watch)?, model);
    }
    if (model.placed_count() as f64) < ENOUGH_PLACED * count as f64
        || is_contested(capture, edges, &model)
    {
        model = better(model, attempt(capture, edges, cameras, true, watch)?);
    }
    let is_doubtful = is_contradicted(capture, edges, &model)
        && (!is_in_sequence || spurns_rare_features(capture, edges, &model));
    Ok((model, is_doubtful))
}

/// Whether many photos' lenses have changed much.
fn differ(capture: &Capture, before: &Cameras, after: &Cameras) -> bool {
    let has_changed = |&(photo, _): &(usize, _)| {
        let (old, new) = (before.lens(photo), after.lens(photo));
        let shift = old.centre.distance(new.centre) / (capture.photos[photo].size.length() / 2.0);
        shift + (new.focal.x / old.focal.x).ln().abs() > RECALIBRATED
    };
    after.placed().filter(has_changed).count() > after.placed().count() / 10
}

/// Follows the photos from one to the next, then starts again from the matches that fit that chain.
/// The lenses are found anew, as look-alikes mislead their search too.
fn in_sequence(
    capture: &Capture,
    groups: &[LensGroup],
    edges: &[Edge],
    watch: &Watch,
) -> Result<Model> {
    let chain = order::distinctive(order::neighbours(capture, edges, 1), edges);
    let mut cameras = calibrate(&chain, groups, watch)?;
    let mut steps = verified(&chain, &cameras, watch)?;
    // A step that fits a look-alike has fewer inliers than most.
    let usual = quantile(steps.iter().map(|it| it.support), 0.6);
    steps.retain(|it| it.photos[0] + 1 == it.photos[1] && it.support >= usual);
    if !place_best_pair(&steps, &mut cameras) {
        return Ok(Model { cameras, points: Vec::new() });
    }
    watch.begin(Stage::Mapping, 1)?;
    let mut model = refine(&chain, cameras, watch)?;
    // Photos further apart are more often mistaken, so they serve only where the chain stalls.
    for reach in [1, order::LONGEST_SKIP] {
        model = grow(&order::neighbours(capture, edges, reach), model, Order::Sequence, watch)?;
    }
    for round in 0..CLOSING_ROUNDS {
        let fitting = order::borne_out(capture, &model);
        let own = if round > 0 { lenses::individual(&model, watch)? } else { None };
        let cameras = own.unwrap_or(model.cameras);
        model =
            attempt(&fitting, &mut verified(&fitting, &cameras, watch)?, cameras, false, watch)?;
    }
    Ok(model)
}

fn better(first: Model, second: Model) -> Model {
    if second.support() > 1.05 * first.support() { second } else { first }
}

fn attempt(
    capture: &Capture,
    edges: &mut [Edge],
    mut cameras: Cameras,
    from_a_pair: bool,
    watch: &Watch,
) -> Result<Model> {
    watch.begin(Stage::Mapping, 6)?;
    cameras.poses.fill(None);
    let is_placed = match from_a_pair {
        true => place_best_pair(edges, &mut cameras),
        false => place(capture, edges, &mut cameras, watch)?,
    };
    if !is_placed {
        return Ok(Model { cameras, points: Vec::new() });
    }
    watch.advance(1)?;
    let mut model = refine(capture, cameras, watch)?;
    watch.advance(1)?;
    if !from_a_pair {
        audit(capture, edges, &mut model);
    }
    let before = model.cameras.clone();
    watch.advance(1)?;
    model = grow(capture, model, Order::Strongest, watch)?;
    if model.cameras != before || from_a_pair {
        audit(capture, edges, &mut model);
    }
    watch.advance(1)?;
    Ok(model)
}

/// Many matches, at a wide angle, between photos that have many other partners.
fn place_best_pair(edges: &[Edge], cameras: &mut Cameras) -> bool {
    let mut partners = vec![0.0; cameras.poses.len()];
    edges.iter().flat_map(|edge| edge.photos).for_each(|photo| partners[photo] += 1.0);
    let worth = |edge: &Edge| {
        let parallax = edge.depths.map_or(0.0, |[a, b]| (1.0 / a.max(b)).min(0.2));
        edge.support
            * parallax
            * parallax
            * f64::min(partners[edge.photos[0]], partners[edge.photos[1]])
    };
    let moved = edges.iter().filter(|edge| edge.depths.is_some());
    let Some(Edge { photos: [a, b], pose, .. }) =
        moved.max_by(|a, b| worth(a).total_cmp(&worth(b)))
    else {
        return false;
    };
    cameras.poses[*a] = Some(Pose::IDENTITY);
    cameras.poses[*b] = Some(Pose {
        rotation: pose.rotation,
        position: pose.rotation.transpose() * -pose.translation,
    });
    true
}
