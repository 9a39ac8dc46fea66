//! The lengths of each photo's baselines, relative to one another.
//!
//! Two pairs that share a photo triangulate some of the same keypoints, and the ratio of those
//! depths is the ratio of the baselines. The pairs' median depths would not do: a pair keeps only
//! the points that both its photos see, so on a walk they shrink with every step.

use glam::DVec3;
use rayon::prelude::*;

use super::graph::Edge;
use super::model::{Cameras, Capture};
use crate::core::quantile;

/// With fewer keypoints in common, two pairs are taken to see equally far.
const FEWEST_SHARED: usize = 4;
/// Depths are known no better for a longer baseline, as a share of the depth.
const AMPLE_PARALLAX: f64 = 0.1;
/// A point this many times further than a pair's usual one says little of the baseline.
const FARTHEST: f64 = 4.0;

/// A photo's usual depth, which is the same distance in all its edges, in one edge's baselines.
#[derive(Clone, Copy, Default)]
pub struct Depth {
    pub in_baselines: f64,
    /// Whether shared keypoints gave it.
    pub is_measured: bool,
}

/// For each end of each edge. Edges come with their strengths and their median depths.
pub fn usual_depths(
    capture: &Capture,
    cameras: &Cameras,
    edges: &[(&Edge, f64, [f64; 2])],
) -> Vec<[Depth; 2]> {
    let rays = cameras.rays(capture);
    let mut ends_of = vec![Vec::new(); rays.len()];
    let worth = |&(_, strength, [a, b]): &(&Edge, f64, [f64; 2])| {
        strength * AMPLE_PARALLAX.min(1.0 / a.max(b))
    };
    let mut order: Vec<_> = (0..edges.len()).collect();
    order.sort_by(|&a, &b| worth(&edges[b]).total_cmp(&worth(&edges[a])));
    for index in order {
        (0..2).for_each(|side| ends_of[edges[index].0.photos[side]].push((index, side)));
    }
    let of_photo = |(photo, ends): (usize, &Vec<(usize, usize)>)| {
        let samples = ends.iter().map(|&(index, side)| log_depths(edges[index], side, &rays));
        related(rays[photo].len(), &samples.collect::<Vec<_>>())
    };
    let found: Vec<_> = ends_of.par_iter().enumerate().map(of_photo).collect();
    let mut depths = vec![[Depth::default(); 2]; edges.len()];
    for (&(index, side), depth) in ends_of.iter().flatten().zip(found.into_iter().flatten()) {
        depths[index][side] = depth;
    }
    depths
}

/// Keypoints, and the logarithms of their depths in one edge's baselines.
type Samples = Vec<(usize, f64)>;

fn log_depths(
    (edge, _, usual): (&Edge, f64, [f64; 2]),
    side: usize,
    rays: &[Vec<DVec3>],
) -> Samples {
    let sample = |indices: &[u16; 2]| {
        let indices = indices.map(usize::from);
        let depth = edge.pose.depths([0, 1].map(|it| rays[edge.photos[it]][indices[it]]))[side];
        (depth > 0.0 && depth < FARTHEST * usual[side]).then(|| (indices[side], depth.ln()))
    };
    edge.inliers.iter().filter_map(sample).collect()
}

/// The best edge comes first, and sets the unit. Each later one is fitted to the keypoints so far.
fn related(keypoints: usize, edges: &[Samples]) -> Vec<Depth> {
    let (mut known, mut depths) = (vec![None; keypoints], vec![Depth::default(); edges.len()]);
    let mut waiting: Vec<_> = (0..edges.len()).collect();
    while !waiting.is_empty() {
        let gaps = |edge: usize| -> Vec<f64> {
            edges[edge].iter().filter_map(|&(it, depth)| Some(depth - known[it]?)).collect()
        };
        let next = waiting.iter().position(|&edge| gaps(edge).len() >= FEWEST_SHARED);
        let is_measured = next.is_some() || waiting.len() == edges.len();
        let edge = waiting.remove(next.unwrap_or(0));
        let offset = match next {
            Some(_) => quantile(gaps(edge), 0.5),
            None => quantile(edges[edge].iter().map(|it| it.1), 0.5),
        };
        for &(keypoint, depth) in &edges[edge] {
            known[keypoint].get_or_insert(depth - offset);
        }
        depths[edge] = Depth { in_baselines: offset.exp(), is_measured };
    }
    depths
}
