//! The view graph: the pairs of photos whose matches fit one relative pose.

use anyhow::Result;
use glam::DVec3;
use rayon::prelude::*;

use super::model::{Cameras, Capture};
use crate::core::{Sets, quantile, sample};
use crate::sfm::estimators::{RelativePose, relative_pose, rotation_alone};
use crate::sfm::matching::Pair;
use crate::sfm::progress::Watch;

/// The most that an inlier is off its epipolar line, in pixels.
pub const TOLERANCE: f64 = 2.5;
const FEWEST_INLIERS: usize = 14;
const LEAST_SHARE: f64 = 0.25;
/// A pair did not move if a rotation alone fits this share of its inliers.
pub const STILL: f64 = 0.85;
/// A match that stays within this many pixels, in photos that moved, is a logo or a date.
const STUCK: f32 = 0.7;

pub struct Edge {
    pub photos: [usize; 2],
    pub pose: RelativePose,
    pub inliers: Vec<[u16; 2]>,
    /// The inliers' count, until [`weigh`] has seen all edges.
    pub support: f64,
    /// Each photo's usual distance to the points, in baselines. None if the camera only turned.
    pub depths: Option<[f64; 2]>,
}

fn pair_rays(rays: &[Vec<DVec3>], pair: &Pair) -> Vec<[DVec3; 2]> {
    let both =
        |indices: &[u16; 2]| [0, 1].map(|side| rays[pair.photos[side]][usize::from(indices[side])]);
    pair.matches.iter().map(both).collect()
}

/// The edges among `pairs`. Each pair is a unit of progress.
pub fn verify(
    capture: &Capture,
    pairs: &[Pair],
    cameras: &Cameras,
    watch: &Watch,
) -> Result<Vec<Edge>> {
    let rays = cameras.rays(capture);
    let edge = |pair: &Pair| {
        let (rays, tolerance) = (pair_rays(&rays, pair), cameras.angle(TOLERANCE, pair.photos));
        let fewest = FEWEST_INLIERS.max((LEAST_SHARE * rays.len() as f64) as usize);
        let (mut pose, inliers) =
            relative_pose(&rays, tolerance, fewest, &mut capture.random(pair.photos))?;
        let rays: Vec<_> = inliers.iter().map(|&index| rays[index]).collect();
        let inliers: Vec<_> = inliers.into_iter().map(|index| pair.matches[index]).collect();
        let (rotation, still) = rotation_alone(&rays, tolerance);
        let depths =
            [0, 1].map(|side| quantile(sample(&rays, 100).map(|&it| pose.depths(it)[side]), 0.5));
        let has_moved = still < STILL && depths[0].min(depths[1]) > 0.0;
        if !has_moved {
            pose.rotation = rotation;
        }
        let (support, depths) = (inliers.len() as f64, has_moved.then_some(depths));
        Some(Edge { photos: pair.photos, pose, inliers, support, depths })
    };
    let edges = pairs.par_iter().map(|pair| watch.advance(1).map(|()| edge(pair)));
    Ok(edges.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())
}

/// For each keypoint of each photo, in how many of these edges it is an inlier.
pub fn partner_counts<'a>(
    capture: &Capture,
    edges: impl Iterator<Item = &'a Edge>,
) -> Vec<Vec<u16>> {
    let mut partners: Vec<_> =
        capture.photos.iter().map(|photo| vec![0u16; photo.keypoints.len()]).collect();
    for (edge, side) in edges.flat_map(|edge| [(edge, 0), (edge, 1)]) {
        let counts = &mut partners[edge.photos[side]];
        edge.inliers.iter().for_each(|it| counts[usize::from(it[side])] += 1);
    }
    partners
}

/// Counts each inlier for less, the more photos its keypoints match. What repeats is matched all
/// over the capture, and what is unique only nearby (Kataria et al. 2020, Improving Structure from
/// Motion with Reliable Resectioning).
pub fn weigh(capture: &Capture, edges: &mut [Edge]) {
    let partners = partner_counts(capture, edges.iter());
    let matched = partners.iter().flat_map(|counts| sample(counts, 200)).filter(|&&it| it > 0);
    let usual = quantile(matched.map(|&it| it.into()), 0.5).max(1.0);
    edges.par_iter_mut().for_each(|edge| {
        let weight = |indices: &[u16; 2]| {
            let [a, b] = [0, 1].map(|side| partners[edge.photos[side]][usize::from(indices[side])]);
            (2.0 * usual / (usual + f64::from(a.max(b)))).powi(3)
        };
        edge.support = edge.inliers.iter().map(weight).sum();
    });
}

impl Capture {
    /// Drops the matches of keypoints that stay put from photo to photo while most others move.
    pub fn drop_overlays(&mut self) {
        let photos = &self.photos;
        let is_stuck = |pair: [usize; 2], indices: [u16; 2]| {
            let [a, b] =
                [0, 1].map(|side| photos[pair[side]].keypoints[usize::from(indices[side])].pixel);
            a.distance(b) < STUCK
        };
        let mut votes: Vec<_> =
            photos.iter().map(|photo| vec![0i32; photo.keypoints.len()]).collect();
        for pair in &self.pairs {
            for &indices in &pair.matches {
                let vote = if is_stuck(pair.photos, indices) { 1 } else { -2 };
                (0..2)
                    .for_each(|side| votes[pair.photos[side]][usize::from(indices[side])] += vote);
            }
        }
        // An overlay is in every photo, so it has more such partners than a few repeated shots
        // give.
        let enough = (photos.len() as i32 / 2).clamp(3, 8);
        for Pair { photos, matches } in &mut self.pairs {
            matches.retain(|it| {
                (0..2).all(|side| votes[photos[side]][usize::from(it[side])] < enough)
            });
        }
    }
}

/// For each pair of placed photos, the matches that fit their poses, if more do than by chance.
pub fn consistent_matches(capture: &Capture, cameras: &Cameras) -> Vec<Pair> {
    let rays = cameras.rays(capture);
    let consistent = |pair: &Pair| {
        let [first, second] = pair.photos.map(|photo| cameras.poses[photo]);
        let (pose, tolerance) =
            (RelativePose::between(&first?, &second?), cameras.angle(TOLERANCE, pair.photos));
        let both = pair.matches.iter().zip(pair_rays(&rays, pair));
        let matches: Vec<_> =
            both.filter(|it| pose.error(it.1, tolerance) < 1.0).map(|it| *it.0).collect();
        (matches.len() >= (pair.matches.len() / 6).max(6))
            .then_some(Pair { photos: pair.photos, matches })
    };
    capture.pairs.par_iter().filter_map(consistent).collect()
}

/// For each photo, the `worth` of its best edge.
pub fn best_worths(photos: usize, edges: &[Edge], worth: fn(&Edge) -> f64) -> Vec<f64> {
    let mut best = vec![0f64; photos];
    for edge in edges {
        edge.photos.iter().for_each(|&photo| best[photo] = best[photo].max(worth(edge)));
    }
    best
}

/// A label for each photo, shared by those that the edges connect.
pub fn parts<'a>(photos: usize, edges: impl Iterator<Item = &'a Edge>) -> Vec<usize> {
    Sets::linked(photos, edges.map(|it| it.photos)).labels()
}
