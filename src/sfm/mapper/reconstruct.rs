//! The mapper's steps in order, and its second attempts.

use anyhow::Result;

use super::audit::{audit, has_look_alikes, is_contested};
use super::calibrate::{LensGroup, calibrate};
use super::folds::{is_contradicted, likelier, unfold};
use super::global::place;
use super::graph::{Edge, verify};
use super::grow::grow;
use super::model::{Cameras, Capture, Model};
use super::order;
use super::refine::{finish, refine};
use crate::core::Sets;
use crate::geometry::Pose;
use crate::sfm::progress::{Stage, Watch};

/// The pairs are verified anew if a focal length turns out to differ by this share.
const RECALIBRATED: f64 = 0.08;
/// With less than this share of the connected photos placed, it also grows a model from one pair.
const ENOUGH_PLACED: f64 = 0.9;
/// The first round takes out enough of a chain's drift for the second to close its loops.
const CLOSING_ROUNDS: usize = 2;

pub struct Reconstructed {
    pub model: Model,
    /// Whether places that look alike may have been taken for one.
    pub is_doubtful: bool,
}

/// The best model that it finds, which may have no photos.
pub fn reconstruct(
    capture: &Capture,
    groups: &[LensGroup],
    edges: &mut Vec<Edge>,
    cameras: Cameras,
    watch: &Watch,
) -> Result<Reconstructed> {
    let mut model = attempt(capture, edges, cameras.clone(), false, watch)?;
    let has_changed = |photo: usize| {
        (model.cameras.lens(photo).focal.x / cameras.lens(photo).focal.x).ln().abs() > RECALIBRATED
    };
    let mut cameras = cameras.clone();
    if model.cameras.placed().filter(|it| has_changed(it.0)).count() > model.placed_count() / 10 {
        cameras = model.cameras.clone();
        watch.begin(Stage::Verification, capture.pairs.len())?;
        *edges = verify(capture, &capture.pairs, &cameras, watch)?;
        model = better(attempt(capture, edges, cameras.clone(), false, watch)?, model);
    }
    let connected = Sets::linked(
        capture.photos.len(),
        edges.iter().filter(|it| it.inliers.len() >= 30).map(|it| it.photos),
    );
    let connected = connected.largest().into_iter().filter(|&it| it).count();
    if (model.placed_count() as f64) < ENOUGH_PLACED * connected as f64
        || is_contested(capture, edges, &model)
    {
        model = better(model, attempt(capture, edges, cameras, true, watch)?);
    }
    let has_repeats = is_contradicted(capture, edges, &model);
    if has_repeats {
        model = likelier(capture, edges, model, in_order(capture, groups, edges, watch)?);
    }
    let is_doubtful = unfold(&mut model) || has_repeats || has_look_alikes(capture, edges, &model);
    watch.advance(1)?;
    if model.placed_count() > 0 {
        model = finish(capture, model, watch)?;
        let seen = model.sightings(2);
        model.retain(|photo| seen[photo] > 0);
    }
    watch.advance(1)?;
    Ok(Reconstructed { model, is_doubtful })
}

/// Follows the photos from one to the next, then starts again from the matches that fit that chain.
/// The lenses are found anew, as look-alikes mislead their search too.
fn in_order(
    capture: &Capture,
    groups: &[LensGroup],
    edges: &[Edge],
    watch: &Watch,
) -> Result<Model> {
    let solve = |some: &Capture, cameras: Cameras, from_a_pair: bool| {
        watch.begin(Stage::Verification, some.pairs.len())?;
        attempt(some, &mut verify(some, &some.pairs, &cameras, watch)?, cameras, from_a_pair, watch)
    };
    let chain = order::chain(capture, edges);
    let cameras = calibrate(&chain, groups, watch)?;
    let mut model = better(solve(&chain, cameras.clone(), false)?, solve(&chain, cameras, true)?);
    for _ in 0..CLOSING_ROUNDS {
        let rough = grow(capture, model, watch)?;
        model = solve(&order::borne_out(capture, &rough), rough.cameras, false)?;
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
    model = grow(capture, model, watch)?;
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
