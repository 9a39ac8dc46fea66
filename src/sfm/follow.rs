//! Bridging blur and plain walls in a video. Where two chosen frames match poorly, points are
//! followed through all the frames between, each of which is much like the last.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use glam::{UVec2, Vec2};
use image::{DynamicImage, GenericImageView};
use rayon::prelude::*;

use super::input::Frame;
use super::mapper::{Capture, Edge, Keypoint};
use super::matching::Pair;
use super::optical_flow::Pyramid;
use super::progress::{Stage, Watch};
use super::shot::Shot;

/// A step from one chosen frame to the next is weak with fewer inliers.
const FIRM: usize = 120;
/// Points are followed from this many chosen frames before a weak step, and to as many after, so
/// that they carry the scale across it.
const MARGIN: usize = 2;
/// A followed point drifts, so it counts for less than a feature, and only over so many steps.
const WEIGHT: f32 = 0.5;
const LONGEST_MATCH: usize = 4;

struct Followed {
    position: Vec2,
    velocity: Vec2,
    /// The last chosen frames that it was in, and its keypoint in each.
    seen: Vec<(usize, u16)>,
}

struct Tracker<'a> {
    shots: &'a mut [Shot],
    capture: &'a mut Capture,
    last: Option<Pyramid>,
    points: Vec<Followed>,
    matches: BTreeMap<[usize; 2], Vec<[u16; 2]>>,
}

/// Adds keypoints and matches around each weak step, and returns the pairs that gained some.
pub fn bridge(
    shots: &mut [Shot],
    capture: &mut Capture,
    edges: &[Edge],
    watch: &Watch,
) -> Result<BTreeSet<[usize; 2]>> {
    let firm: BTreeSet<_> =
        edges.iter().filter(|it| it.inliers.len() >= FIRM).map(|it| it.photos).collect();
    let frames = shots.iter().enumerate().filter(|it| !it.1.is_masked && !it.1.is_panorama);
    let frames: Vec<_> =
        frames.filter_map(|(photo, it)| Some((photo, it.source.frame.clone()?))).collect();
    let mut tracker =
        Tracker { shots, capture, last: None, points: Vec::new(), matches: BTreeMap::new() };
    for chosen in frames.chunk_by(|a, b| a.1.video.id == b.1.video.id) {
        let mut spans = Vec::<[usize; 2]>::new();
        for step in
            (1..chosen.len()).filter(|&it| !firm.contains(&[chosen[it - 1].0, chosen[it].0]))
        {
            let ends = [step.saturating_sub(1 + MARGIN), (step + MARGIN).min(chosen.len() - 1)];
            let [first, last] = ends.map(|it| chosen[it].1.number);
            match spans.last_mut().filter(|span| span[1] >= first) {
                Some(span) => span[1] = last,
                None => spans.push([first, last]),
            }
        }
        tracker.run(chosen, &spans, watch)?;
    }
    let Tracker { capture, mut matches, .. } = tracker;
    let changed = matches.keys().copied().collect();
    for pair in &mut capture.pairs {
        pair.matches.extend(matches.remove(&pair.photos).unwrap_or_default());
    }
    capture.pairs.extend(matches.into_iter().map(|(photos, matches)| Pair { photos, matches }));
    Ok(changed)
}

impl Tracker<'_> {
    /// `spans` are the first and the last frame of each stretch.
    fn run(
        &mut self,
        chosen: &[(usize, Frame)],
        spans: &[[usize; 2]],
        watch: &Watch,
    ) -> Result<()> {
        if spans.is_empty() {
            return Ok(());
        }
        watch.begin(Stage::Following, spans.iter().map(|[first, last]| last - first + 1).sum())?;
        let mut numbers =
            spans.iter().flat_map(|&[first, last]| (first..=last).map(move |it| (it, it == first)));
        chosen[0].1.video.small_frames(spans, |picture| {
            let Some((number, is_first)) = numbers.next() else { return Ok(()) };
            self.points.retain(|_| !is_first);
            self.advance(Pyramid::new(&picture.to_luma8()));
            if let Ok(index) = chosen.binary_search_by_key(&number, |it| it.1.number) {
                self.record(chosen[index].0, &picture);
            }
            watch.advance(1)
        })
    }

    fn advance(&mut self, next: Pyramid) {
        let follow = |point: Followed| {
            let position = self.last.as_ref()?.follow(&next, point.position, point.velocity)?;
            Some(Followed { position, velocity: position - point.position, ..point })
        };
        self.points = std::mem::take(&mut self.points).into_par_iter().filter_map(follow).collect();
        self.last = Some(next);
    }

    /// Starts new points in a chosen frame, and makes keypoints of all.
    fn record(&mut self, photo: usize, picture: &DynamicImage) {
        let velocity = self.points.iter().map(|it| it.velocity).sum::<Vec2>()
            / self.points.len().max(1) as f32;
        let corners =
            self.last.iter().flat_map(|it| it.corners(self.points.iter().map(|it| it.position)));
        let new: Vec<_> =
            corners.map(|position| Followed { position, velocity, seen: Vec::new() }).collect();
        self.points.extend(new);
        let (own, size) = (&mut self.capture.photos[photo], UVec2::from(picture.dimensions()));
        for Followed { position, seen, .. } in &mut self.points {
            let Ok(index) = u16::try_from(own.keypoints.len()) else { break };
            let pixel = (*position / size.as_vec2() - 0.5) * own.size.as_vec2();
            own.keypoints.push(Keypoint { pixel, weight: WEIGHT });
            let image::Rgba([colour @ .., _]) =
                picture.get_pixel(position.x as u32, position.y as u32);
            self.shots[photo].colours.push(colour);
            for &(earlier, other) in seen.iter().rev().take(LONGEST_MATCH) {
                self.matches.entry([earlier, photo]).or_default().push([other, index]);
            }
            seen.push((photo, index));
        }
    }
}
