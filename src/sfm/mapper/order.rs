//! Telling places that look alike apart by the order of the photos. They are mostly named as they
//! were taken, and a photo that matches the next one is seldom of another place.

use std::collections::BTreeSet;

use rayon::prelude::*;

use super::graph::{Edge, best_worths};
use super::model::{Capture, Model, Owners};
use crate::core::{Sets, quantile};
use crate::sfm::matching::Pair;

/// With less than this share of their best edges' support, two photos in a row mark a jump.
const WEAKEST_STEP: f64 = 0.2;
/// What a chain may drift by before it meets itself, as an angle.
const MOST_DRIFT: f64 = 0.1;
/// A match is true if it is off by no more than this and twice its pair's drift.
const SLACK: f64 = 0.005;
const FEWEST_MATCHES: usize = 10;

/// Only the pairs of each photo with the next, and as few others as join those up.
pub fn chain(capture: &Capture, edges: &[Edge]) -> Capture {
    let best = best_worths(capture.photos.len(), edges, |edge| edge.support);
    let is_step = |&Edge { photos: [a, b], support, .. }: &Edge| {
        a + 1 == b && support > WEAKEST_STEP * best[a].min(best[b])
    };
    let mut order: Vec<_> = edges.iter().collect();
    order.sort_by(|a, b| is_step(b).cmp(&is_step(a)).then(b.support.total_cmp(&a.support)));
    let mut sets = Sets::new(capture.photos.len());
    let is_link = |edge: &&Edge| {
        (edge.depths.is_some() && sets.join(edge.photos[0], edge.photos[1])) || is_step(edge)
    };
    let links: BTreeSet<_> = order.into_iter().filter(is_link).map(|it| it.photos).collect();
    let kept = capture.pairs.iter().filter(|it| links.contains(&it.photos));
    with_pairs(capture, kept.cloned().collect())
}

/// Only the matches that agree with a rough model, which include those that close its loops.
pub fn borne_out(capture: &Capture, model: &Model) -> Capture {
    let owners = Owners::new(capture, model);
    let of_pair = |pair: &Pair| {
        let gap = |&indices: &[u16; 2]| {
            Some((indices, owners.gap(capture, model, pair.photos, indices)?))
        };
        let near: Vec<_> =
            pair.matches.iter().filter_map(gap).filter(|it| it.1 < MOST_DRIFT).collect();
        let most = SLACK + 2.0 * quantile(near.iter().map(|it| it.1), 0.25);
        let matches: Vec<_> = near.iter().filter(|it| it.1 < most).map(|it| it.0).collect();
        (matches.len() >= FEWEST_MATCHES).then_some(Pair { photos: pair.photos, matches })
    };
    with_pairs(capture, capture.pairs.par_iter().filter_map(of_pair).collect())
}

fn with_pairs(capture: &Capture, pairs: Vec<Pair>) -> Capture {
    Capture { photos: capture.photos.clone(), pairs, seed: capture.seed }
}
