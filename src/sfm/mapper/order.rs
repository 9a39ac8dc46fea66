//! Telling places that look alike apart by the order of the photos. They are mostly named as they
//! were taken, and a photo that matches the next one is seldom of another place.

use std::collections::BTreeSet;

use rayon::prelude::*;

use super::graph::{Edge, best_worths, partner_counts};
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
/// Photos that are further apart by name may match only by looking alike.
pub const LONGEST_SKIP: usize = 3;
/// The share of a pair's matches that count as distinctive, but at least so many.
const DISTINCTIVE: f64 = 0.4;
const ENOUGH_MATCHES: usize = 60;

/// The edges from each photo to the next, but for those that mark a jump.
pub fn steps(photos: usize, edges: &[Edge]) -> Vec<&Edge> {
    let best = best_worths(photos, edges, |edge| edge.support);
    let is_step = |&&Edge { photos: [a, b], support, .. }: &&Edge| {
        a + 1 == b && support > WEAKEST_STEP * best[a].min(best[b])
    };
    edges.iter().filter(is_step).collect()
}

/// Only the pairs of photos within `reach` of each other by name, and as few others as join those.
pub fn neighbours(capture: &Capture, edges: &[Edge], reach: usize) -> Capture {
    let steps: BTreeSet<_> =
        steps(capture.photos.len(), edges).iter().map(|it| it.photos).collect();
    let is_near =
        |[a, b]: [usize; 2]| b - a <= reach && (a..b).all(|it| steps.contains(&[it, it + 1]));
    let mut sets = Sets::linked(capture.photos.len(), steps.iter().copied());
    let mut others: Vec<_> = edges.iter().filter(|it| it.depths.is_some()).collect();
    // A blurred photo breaks the chain, and is best stepped over.
    others.sort_by(|a, b| {
        let is_far = |it: &Edge| it.photos[1] - it.photos[0] > LONGEST_SKIP;
        is_far(a).cmp(&is_far(b)).then(b.support.total_cmp(&a.support))
    });
    let links: BTreeSet<_> =
        others.iter().map(|it| it.photos).filter(|&[a, b]| sets.join(a, b)).collect();
    let kept = capture.pairs.iter().filter(|it| is_near(it.photos) || links.contains(&it.photos));
    capture.with_pairs(kept.cloned().collect())
}

/// Of each pair's matches, those that distant photos match least, and so are least likely to
/// repeat.
pub fn distinctive(mut capture: Capture, edges: &[Edge]) -> Capture {
    let distant = edges.iter().filter(|it| it.photos[1] - it.photos[0] > LONGEST_SKIP);
    let partners = partner_counts(&capture, distant);
    for Pair { photos, matches } in &mut capture.pairs {
        matches.sort_by_key(|it| {
            (0..2).map(|side| partners[photos[side]][usize::from(it[side])]).sum::<u16>()
        });
        matches.truncate(ENOUGH_MATCHES.max((DISTINCTIVE * matches.len() as f64) as usize));
    }
    capture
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
    capture.with_pairs(capture.pairs.par_iter().filter_map(of_pair).collect())
}
