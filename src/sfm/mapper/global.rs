//! Placing all connected photos at once: rotations, then positions, then both with the lenses.

use anyhow::Result;
use rayon::prelude::*;

use super::baselines::usual_depths;
use super::bundle::Adjustment;
use super::graph::{Edge, weigh};
use super::model::{Cameras, Capture, Point, Track};
use super::residual::Objective;
use super::{positions, rotations, tracks};
use crate::core::{Sets, quantile};
use crate::geometry::Pose;
use crate::sfm::estimators::intersect;
use crate::sfm::progress::Watch;

/// Tracks for each photo. A few hundred are enough to find the shape.
const QUOTA: usize = 250;
const MATCHES_A_PAIR: usize = 300;

/// Gives poses to the largest part of the graph. Returns whether there was one.
pub fn place(
    capture: &Capture,
    edges: &mut [Edge],
    cameras: &mut Cameras,
    watch: &Watch,
) -> Result<bool> {
    let count = capture.photos.len();
    weigh(capture, edges);
    let (rotations, strengths) = rotations::average(count, edges);
    let sound = || edges.iter().zip(strengths.iter().copied()).filter(|it| it.1 > 0.0);
    let moved: Vec<_> =
        sound().filter_map(|(edge, strength)| Some((edge, strength, edge.depths?))).collect();
    let positions = positions::average(&rotations, &moved, &usual_depths(capture, cameras, &moved));
    let agreeing = || moved.iter().zip(&positions.agrees).filter(|it| *it.1).map(|it| it.0.0);
    let is_placed = Sets::linked(count, agreeing().map(|edge| edge.photos)).largest();
    if is_placed.iter().filter(|&&it| it).count() < 2 {
        return Ok(false);
    }
    let pose =
        |photo: usize| Pose { rotation: rotations[photo], position: positions.centres[photo] };
    cameras.poses = (0..count).map(|photo| is_placed[photo].then(|| pose(photo))).collect();

    let turned = sound().map(|it| it.0).filter(|edge| edge.depths.is_none());
    let kept =
        agreeing().chain(turned).filter(|edge| edge.photos.iter().all(|&photo| is_placed[photo]));
    let kept: Vec<_> = kept.collect();
    let some: Vec<_> = kept.par_iter().map(|edge| of_largest_features(&edge.inliers)).collect();
    let tracks =
        tracks::join(capture, kept.iter().zip(&some).map(|(edge, it)| (edge.photos, &it[..])));
    let tracks = tracks::thin(&tracks, count, QUOTA);
    let rough = |track: &Track| {
        let rays: Vec<_> = track.iter().filter_map(|seen| cameras.ray(seen)).collect();
        let distance = positions.distances[track[0].photo()];
        let is_ahead = |point: &glam::DVec3| {
            rays.iter().all(|ray| {
                (0.1 * distance..30.0 * distance).contains(&(point - ray.origin).dot(ray.direction))
            })
        };
        let position = intersect(rays.iter().copied()).filter(is_ahead);
        Point {
            position: position.unwrap_or(rays[0].origin + rays[0].direction * 2.0 * distance),
            track: track.clone(),
        }
    };
    let mut points: Vec<_> = tracks.par_iter().map(rough).collect();

    // The guess may be far off, so the tolerance starts wide. It is in focal lengths.
    let focal = quantile(cameras.placed().map(|(photo, _)| cameras.lens(photo).focal.x), 0.5);
    for (scale, turns) in [(0.05, false), (0.01, true)] {
        let objective = Objective { by_angle: true, scale: scale * focal };
        let adjustment = Adjustment {
            objective,
            turns,
            moves_lenses: false,
            tolerance: 0.02,
            ..Adjustment::USUAL
        };
        adjustment.run(cameras, &mut points, watch)?;
    }
    for tolerance in [0.03, 0.01] {
        let mut points = tracks::triangulate(cameras, &tracks, tolerance * focal);
        let objective = Objective { by_angle: false, scale: 0.15 * tolerance * focal };
        Adjustment { objective, tolerance: 5e-3, ..Adjustment::USUAL }.run(
            cameras,
            &mut points,
            watch,
        )?;
    }
    Ok(true)
}

/// Keypoints come largest first, so that all of a photo's pairs keep much the same ones.
fn of_largest_features(matches: &[[u16; 2]]) -> Vec<[u16; 2]> {
    let mut matches = matches.to_vec();
    if matches.len() > MATCHES_A_PAIR {
        matches.select_nth_unstable_by_key(MATCHES_A_PAIR, |it| (it[0].min(it[1]), it[0]));
        matches.truncate(MATCHES_A_PAIR);
    }
    matches
}
