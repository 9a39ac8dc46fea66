//! Signs that a model has laid places that look alike on each other.

use rayon::prelude::*;

use super::graph::{Edge, best_worths, partner_counts};
use super::model::{Capture, Model, Owners, Point};
use crate::core::{quantile, sample};

const FEWEST_CLASHES: usize = 3;
/// A model contradicts an edge if it puts the two ends of a usual match this angle apart.
const WIDE_GAP: f64 = 0.05;
/// An edge is strong if it has this share of the inliers of its photos' best.
const STRONG: f64 = 0.25;
/// The share of an edge's features that tell how rare they get.
const RAREST: f64 = 0.03;
/// Photos stand side by side if they are this near, as a share of their distance from what they
/// show.
const BESIDE: f64 = 0.15;

/// Whether the model contradicts more strong edges than accidents explain, or one from a photo to
/// the next.
pub fn is_contradicted(capture: &Capture, edges: &[Edge], model: &Model) -> bool {
    let contradicted = contradicted(capture, edges, model);
    contradicted.len() >= FEWEST_CLASHES.max(model.placed_count() / 50)
        || contradicted.iter().any(|&[a, b]| a + 1 == b)
}

/// Whether the edges that the model contradicts hold rarer features than those that it follows. A
/// look-alike matches only what repeats, so then it is the model that follows the look-alikes.
pub fn spurns_rare_features(capture: &Capture, edges: &[Edge], model: &Model) -> bool {
    let (spurned, partners) =
        (contradicted(capture, edges, model), partner_counts(capture, edges.iter()));
    let commonness = |is_wanted: &dyn Fn([usize; 2]) -> bool| {
        let of_edge = |Edge { photos, inliers, .. }: &Edge| {
            let count =
                |it: &[u16; 2]| [0, 1].map(|side| partners[photos[side]][usize::from(it[side])]);
            quantile(inliers.iter().map(count).map(|[a, b]| f64::from(a + b)), RAREST)
        };
        quantile(edges.iter().filter(|it| is_wanted(it.photos)).map(of_edge), 0.5)
    };
    spurned.len() >= FEWEST_CLASHES
        && commonness(&|it| spurned.contains(&it)) < commonness(&|[a, b]| a + 1 == b)
}

/// Whether `second` is likelier than `first`. A folded model explains more matches than the true
/// one, so the two are compared by `completeness`. That test would favour a stretched model, so it
/// applies only where one of them parts a photo from the next.
pub fn is_likelier(capture: &Capture, edges: &[Edge], second: &Model, first: &Model) -> bool {
    let parts_neighbours =
        |model: &&Model| contradicted(capture, edges, model).iter().any(|&[a, b]| a + 1 == b);
    let may_fold = [first, second].iter().any(parts_neighbours);
    // What the second lacks is solved later, as a part of its own, so that is not held against it.
    let mut common = first.clone();
    common.retain(|photo| second.cameras.poses[photo].is_some() || !may_fold);
    let merit =
        |model: &Model| model.support() * if may_fold { completeness(capture, model) } else { 1.0 };
    let margin = if second.placed_count() < first.placed_count() { 1.05 } else { 1.0 };
    merit(second) > margin * merit(&common)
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
