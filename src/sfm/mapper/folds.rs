//! Signs that a model has laid places that look alike on each other.

use std::collections::{BTreeMap, BTreeSet};

use rayon::prelude::*;

use super::audit::shared_points;
use super::graph::{Edge, best_worths};
use super::model::{Capture, Model, Owners, Point};
use crate::core::{Sets, quantile, sample};

/// A fold is cut if that severs less than this share of all that photos have in common.
const MOST_SEVERED: f64 = 0.02;
const FEWEST_CLASHES: usize = 3;
/// A model contradicts an edge if it puts the two ends of a usual match this angle apart.
const WIDE_GAP: f64 = 0.05;
/// An edge is strong if it has this share of the inliers of its photos' best.
const STRONG: f64 = 0.25;
/// Photos stand side by side if they are this near, as a share of their distance from what they
/// show.
const BESIDE: f64 = 0.15;

/// Whether the model contradicts more strong edges than accidents explain.
pub fn is_contradicted(capture: &Capture, edges: &[Edge], model: &Model) -> bool {
    contradicted(capture, edges, model).len() >= FEWEST_CLASHES.max(model.placed_count() / 50)
}

/// A folded model explains more matches than the true one, so the two are compared by
/// `completeness`. That test would favour a stretched model, so it applies only where one of them
/// parts a photo from the next.
pub fn likelier(capture: &Capture, edges: &[Edge], first: Model, second: Model) -> Model {
    let parts_neighbours =
        |model: &&Model| contradicted(capture, edges, model).iter().any(|&[a, b]| a + 1 == b);
    let may_fold = [&first, &second].iter().any(parts_neighbours);
    let merit =
        |model: &Model| model.support() * if may_fold { completeness(capture, model) } else { 1.0 };
    if merit(&second) > merit(&first) { second } else { first }
}

/// The strong edges that the model contradicts. Either they are false or the model is.
fn contradicted(capture: &Capture, edges: &[Edge], model: &Model) -> Vec<[usize; 2]> {
    let owners = Owners::new(capture, model);
    let best = best_worths(capture.photos.len(), edges, |edge| edge.inliers.len() as f64);
    let is_contradicted = |Edge { photos, inliers, .. }: &&Edge| {
        let gaps = sample(inliers, 50).filter_map(|&it| owners.gap(capture, model, *photos, it));
        photos.iter().all(|&photo| inliers.len() as f64 > STRONG * best[photo])
            && quantile(gaps, 0.5) > WIDE_GAP
    };
    edges.par_iter().filter(is_contradicted).map(|edge| edge.photos).collect()
}

/// The share of the observations that the points should have that they do have. In a fold, photos
/// miss what is unique to the other place (Heinly et al. 2014, Correcting for Duplicate Scene
/// Structure).
fn completeness(capture: &Capture, Model { cameras, points }: &Model) -> f64 {
    let counts = |Point { position, track }: &Point| {
        let centres: Vec<_> =
            track.iter().filter_map(|it| Some(cameras.poses[it.photo()]?.position)).collect();
        let missed = cameras.placed().filter(|(photo, pose)| {
            let (reach, size) =
                (BESIDE * pose.position.distance(*position), capture.photos[*photo].size);
            centres.iter().any(|centre| centre.distance(pose.position) < reach)
                && track.iter().all(|seen| seen.photo() != *photo)
                && (cameras.lens(*photo).project(pose.local(*position)))
                    .is_some_and(|it| it.pixel.abs().cmplt(size / 2.0).all())
        });
        [track.len(), missed.count()]
    };
    let [seen, missed] =
        sample(points, 3000).map(counts).fold([0; 2], |a, b| [a[0] + b[0], a[1] + b[1]]);
    seen as f64 / (seen + missed).max(1) as f64
}

/// Places that look alike can be folded onto each other with no large error. That shows in photos
/// that stand side by side and face the same way, yet have nothing in common. Cuts the model
/// between them if little holds it together there, and returns whether a fold remains.
pub fn unfold(model: &mut Model) -> bool {
    let mut links = shared_points(model, 2);
    let (shared, seen): (BTreeMap<_, _>, _) = (links.iter().copied().collect(), model.sightings(2));
    let mut depths = vec![Vec::new(); seen.len()];
    for point in &model.points {
        for (photo, pose) in
            point.track.iter().filter_map(|it| Some((it.photo(), model.cameras.poses[it.photo()]?)))
        {
            depths[photo].push(point.position.distance(pose.position));
        }
    }
    let depths: Vec<_> = depths.into_par_iter().map(|it| quantile(it, 0.5)).collect();
    let rich: Vec<_> = model.cameras.placed().filter(|it| seen[it.0] >= 150).collect();
    let mut clashes = Vec::new();
    for (index, &(a, first)) in rich.iter().enumerate() {
        for &(b, second) in &rich[index + 1..] {
            let is_beside = first.position.distance(second.position)
                < BESIDE * depths[a].min(depths[b])
                && first.rotation.row(2).dot(second.rotation.row(2)) > 15f64.to_radians().cos();
            if is_beside && 50 * shared.get(&[a, b]).unwrap_or(&0) < seen[a].min(seen[b]) {
                clashes.push([a, b]);
            }
        }
    }
    let involved = BTreeSet::from_iter(clashes.iter().flatten()).len();
    if clashes.len() < FEWEST_CLASHES || involved < (2 * FEWEST_CLASHES).max(rich.len() / 25) {
        return false;
    }
    links.sort_by_key(|link| std::cmp::Reverse(link.1));
    let (mut sets, mut severed) = (Sets::new(seen.len()), 0);
    for &([a, b], points) in &links {
        let [a, b] = [sets.find(a), sets.find(b)];
        let mut would_clash =
            |clash: &[usize; 2]| [[a, b], [b, a]].contains(&clash.map(|it| sets.find(it)));
        if a != b && clashes.iter().any(&mut would_clash) {
            severed += points;
        } else {
            sets.join(a, b);
        }
    }
    let is_cut =
        (severed as f64) < MOST_SEVERED * links.iter().map(|it| it.1).sum::<usize>() as f64;
    if is_cut {
        let is_kept = sets.largest();
        model.retain(|photo| is_kept[photo]);
    }
    !is_cut
}
