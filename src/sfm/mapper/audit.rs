//! Removing photos whose place is in doubt. None is moved: a repair that looks right often is not.

use rayon::prelude::*;

use super::graph::{Edge, TOLERANCE};
use super::model::{Capture, Model};
use crate::core::{Sets, sample};
use crate::sfm::estimators::RelativePose;

const FEWEST_POINTS: usize = 12;
/// A photo needs this many points with tracks of three, since two-view points do not fix a
/// baseline's length.
const FEWEST_FIRM_POINTS: usize = 4;
/// The share of a photo's edges that must fit the model, and that leaves no doubt.
const LEAST_AGREEMENT: f64 = 0.3;
const CLEAR_AGREEMENT: f64 = 0.6;

/// For each photo, the share of its edges that fit the model. An edge weighs the square of its
/// support, so that a photo's best edges outvote its many weak ones.
fn agreement(capture: &Capture, edges: &[Edge], model: &Model) -> Vec<f64> {
    let cameras = &model.cameras;
    let fitting = |edge: &Edge| {
        let [first, second] = edge.photos.map(|photo| cameras.poses[photo]);
        let (pose, tolerance) =
            (RelativePose::between(&first?, &second?), cameras.angle(TOLERANCE, edge.photos));
        let fits = |indices: &&[u16; 2]| {
            let ray = |side: usize| {
                let seen = capture.observation(edge.photos[side], indices[side]);
                cameras.lens(seen.photo()).ray(seen.keypoint.pixel.as_dvec2())
            };
            pose.error([ray(0), ray(1)], tolerance) < 1.0
        };
        let some = || sample(&edge.inliers, 100);
        Some((
            edge.photos,
            edge.support.powi(2),
            some().filter(fits).count() as f64 / some().count() as f64,
        ))
    };
    let mut sums = vec![[1e-9; 2]; capture.photos.len()];
    for (photos, weight, share) in edges.par_iter().filter_map(fitting).collect::<Vec<_>>() {
        for photo in photos {
            sums[photo][0] += weight * share;
            sums[photo][1] += weight;
        }
    }
    sums.into_iter().map(|[part, all]| part / all).collect()
}

/// Whether the model contradicts the best edges of many photos.
pub fn is_contested(capture: &Capture, edges: &[Edge], model: &Model) -> bool {
    let low = agreement(capture, edges, model).into_iter().filter(|&it| it < CLEAR_AGREEMENT);
    5 * low.count() > model.placed_count()
}

/// Keeps the largest rigid part, without its doubtful photos.
pub fn audit(capture: &Capture, edges: &[Edge], model: &mut Model) {
    let (count, agreement) = (capture.photos.len(), agreement(capture, edges, model));
    model.retain(|photo| agreement[photo] >= LEAST_AGREEMENT);
    loop {
        let (before, all, firm) = (model.placed_count(), model.sightings(2), model.sightings(3));
        let links = shared_points(model, 3).into_iter().filter(|it| it.1 >= FEWEST_FIRM_POINTS);
        let is_rigid = Sets::linked(count, links.map(|it| it.0)).largest();
        model.retain(|photo| {
            is_rigid[photo] && all[photo] >= FEWEST_POINTS && firm[photo] >= FEWEST_FIRM_POINTS
        });
        if model.placed_count() == before {
            return;
        }
    }
}

/// For pairs of photos, how many points both see of those that at least `views` photos do.
pub fn shared_points(model: &Model, views: usize) -> Vec<([usize; 2], usize)> {
    let count = model.cameras.poses.len();
    let mut tracks_of = vec![Vec::new(); count];
    for point in model.points.iter().filter(|it| it.track.len() >= views) {
        point.track.iter().for_each(|seen| tracks_of[seen.photo()].push(&point.track));
    }
    let row = |(photo, tracks): (usize, Vec<&Vec<_>>)| {
        let mut counts = vec![0; count];
        tracks
            .into_iter()
            .flatten()
            .for_each(|seen: &super::model::Observation| counts[seen.photo()] += 1);
        (photo + 1..count).map(move |other| ([photo, other], counts[other])).filter(|it| it.1 > 0)
    };
    tracks_of.into_par_iter().enumerate().flat_map_iter(row).collect()
}
