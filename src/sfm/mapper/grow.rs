//! Adding photos to a model by the points that they see (as in Schönberger and Frahm 2016,
//! Structure-from-Motion Revisited), many at a time.

use anyhow::Result;
use glam::DVec3;
use rayon::prelude::*;

use super::bundle::Adjustment;
use super::calibration::Calibration;
use super::model::{Capture, Model, Observation, Owners};
use super::refine::refine;
use super::tracks::{MOST_ERROR, point_of};
use crate::core::{quantile, sample};
use crate::geometry::{Lens, Pose, Projection};
use crate::sfm::estimators::absolute_pose;
use crate::sfm::progress::Watch;

const TOLERANCE: f64 = 8.0;
const FEWEST_INLIERS: usize = 15;
/// The whole model is refined whenever it has grown by this factor.
const REFINED_EVERY: f64 = 1.25;
/// Other focal lengths to try for a photo that its group's does not fit.
const ZOOMS: [f64; 12] = [0.35, 0.43, 0.52, 0.62, 0.73, 0.86, 1.16, 1.37, 1.62, 1.93, 2.35, 2.9];

/// Poses that are tried for a photo in sequence, each on the points that the earlier ones left.
const RIVALS: usize = 4;
/// In usual strides.
const LONGEST_STRIDE: f64 = 3.0;

#[derive(Clone, Copy, PartialEq)]
pub enum Order {
    /// The photos that see most points come first.
    Strongest,
    /// Each photo follows its neighbour by name, and stands as near to it as its matches allow.
    Sequence,
}

struct Placement {
    photo: usize,
    pose: Pose,
    own_lens: Option<Lens>,
    /// Keypoints, and the points that they show.
    inliers: Vec<(u16, usize)>,
}

struct Growth<'a> {
    capture: &'a Capture,
    model: Model,
    order: Order,
    /// For each photo, its pairs and its side of each.
    pairs_of: Vec<Vec<(usize, usize)>>,
    owners: Owners,
}

/// Adds every photo that it can, and places anew those that were forced to fit the wrong lens.
pub fn grow(capture: &Capture, model: Model, order: Order, watch: &Watch) -> Result<Model> {
    let mut pairs_of = vec![Vec::new(); capture.photos.len()];
    for (index, pair) in capture.pairs.iter().enumerate() {
        (0..2).for_each(|side| pairs_of[pair.photos[side]].push((index, side)));
    }
    let mut growth =
        Growth { capture, owners: Owners::new(capture, &model), model, order, pairs_of };
    let photos = (0..capture.photos.len()).into_par_iter();
    let is_zoomed: Vec<_> = photos.map(|photo| growth.is_zoomed(photo)).collect();
    growth.model.retain(|photo| !is_zoomed[photo]);
    let mut refined_at = growth.model.placed_count();
    // A photo is tried again only when it sees more points than when it failed.
    let mut failed_with = vec![0; capture.photos.len()];
    loop {
        watch.check()?;
        growth.owners = Owners::new(capture, &growth.model);
        let is_open = |photo: usize| growth.model.cameras.poses[photo].is_none();
        let attempt = |(photo, failed_with): (usize, &mut usize)| {
            let sightings = is_open(photo).then(|| growth.sightings(photo))?;
            let placement =
                (sightings.len() > *failed_with).then(|| growth.locate(photo, &sightings))?;
            *failed_with = if placement.is_none() { sightings.len() * 11 / 10 } else { 0 };
            placement
        };
        let mut found: Vec<_> =
            failed_with.par_iter_mut().enumerate().filter_map(attempt).collect();
        if order == Order::Sequence
            && found.iter().any(|it| growth.stride(it.photo, &it.pose).is_some())
        {
            found.retain(|it| growth.stride(it.photo, &it.pose).is_some());
        }
        // Weak ones wait, as the strong ones may bring them more points.
        let most = found.iter().map(|it| it.inliers.len()).max().unwrap_or(0);
        found.retain(|it| it.inliers.len() >= (most / 3).min(100));
        let (is_done, mut is_new) = (found.is_empty(), vec![false; capture.photos.len()]);
        for placement in found {
            is_new[placement.photo] = true;
            growth.add(placement);
        }
        growth.adjust(&is_new, watch)?;
        let placed = growth.model.placed_count();
        if placed > refined_at && (is_done || placed as f64 >= REFINED_EVERY * refined_at as f64) {
            (growth.model, refined_at) = (refine(capture, growth.model.cameras, watch)?, placed);
        } else if is_done {
            return Ok(growth.model);
        }
    }
}

impl Growth<'_> {
    /// Each match of `photo` with a placed one: its keypoint, and the other's.
    fn matches(&self, photo: usize) -> Vec<(u16, Observation)> {
        let of_pair = |&(pair, side): &(usize, usize)| {
            let pair = &self.capture.pairs[pair];
            let other = pair.photos[1 - side];
            let matches =
                if self.model.cameras.poses[other].is_some() { &pair.matches[..] } else { &[] };
            matches.iter().map(move |it| (it[side], self.capture.observation(other, it[1 - side])))
        };
        self.pairs_of[photo].iter().flat_map(of_pair).collect()
    }

    /// The keypoints that match a point, those that most photos match first.
    fn sightings(&self, photo: usize) -> Vec<(u16, usize)> {
        let matches = self.matches(photo).into_iter();
        let mut all: Vec<_> =
            matches.filter_map(|(index, other)| Some((index, self.owners.of(&other)?))).collect();
        all.sort_unstable();
        let mut votes: Vec<_> = all.chunk_by(|a, b| a == b).collect();
        votes.sort_by_key(|same| std::cmp::Reverse(same.len()));
        votes.into_iter().map(|same| same[0]).collect()
    }

    /// Whether a placed photo misses most of what it should see, and fits at another focal length.
    fn is_zoomed(&self, photo: usize) -> bool {
        let Model { cameras, points } = &self.model;
        let fits = |(index, other): &(u16, Observation)| {
            let own = self.capture.observation(photo, *index);
            Some(cameras.error(points[self.owners.of(other)?].position, &own) < MOST_ERROR)
        };
        let verdicts: Vec<_> = sample(&self.matches(photo), 300).filter_map(fits).collect();
        cameras.poses[photo].is_some()
            && 2 * verdicts.iter().filter(|&&it| it).count() < verdicts.len()
            && self.locate(photo, &self.sightings(photo)).is_some_and(|it| it.own_lens.is_some())
    }

    /// The distance from a pose to the nearer of a photo's neighbours by name, if one is placed.
    fn stride(&self, photo: usize, pose: &Pose) -> Option<f64> {
        let poses = &self.model.cameras.poses;
        let neighbours =
            [photo.wrapping_sub(1), photo + 1].into_iter().filter_map(|it| *poses.get(it)?);
        neighbours.map(|it| it.position.distance(pose.position)).reduce(f64::min)
    }

    /// The upper quartile of the steps between the placed photos around this one.
    fn usual_stride(&self, photo: usize) -> f64 {
        let poses = &self.model.cameras.poses;
        let around = &poses[photo.saturating_sub(10)..poses.len().min(photo + 11)];
        quantile(
            around.windows(2).filter_map(|it| Some(it[0]?.position.distance(it[1]?.position))),
            0.75,
        )
    }

    /// A pose and the indices of its inliers. Along a row of identical windows, one pose fits for
    /// each window. The true one may have fewer inliers than another, but is much nearer to the
    /// last photo.
    fn resect(
        &self,
        photo: usize,
        rays: &[DVec3],
        points: &[DVec3],
        focal: f64,
    ) -> Option<(Pose, Vec<usize>)> {
        let (mut rest, mut random) =
            (Vec::from_iter(0..rays.len()), self.capture.random([photo; 2]));
        let rivals = std::iter::from_fn(|| {
            let [rays, points] =
                [rays, points].map(|all| Vec::from_iter(rest.iter().map(|&it| all[it])));
            let fewest = FEWEST_INLIERS.max(rays.len() / 6);
            let (pose, inliers) =
                absolute_pose(&rays, &points, TOLERANCE / focal, fewest, &mut random)?;
            let inliers: Vec<_> = inliers.into_iter().map(|it| rest[it]).collect();
            rest.retain(|it| inliers.binary_search(it).is_err());
            Some((pose, inliers))
        });
        let merit =
            |it: &(Pose, Vec<usize>)| it.1.len() as f64 / self.stride(photo, &it.0).unwrap_or(1.0);
        let count = if self.order == Order::Sequence { RIVALS } else { 1 };
        let rivals: Vec<_> = rivals.take(count).collect();
        // Where several poses fit and even the best is a leap, the true one was not found.
        let is_clear = rivals.len() == 1;
        let is_a_step = |pose: &Pose| {
            self.stride(photo, pose).is_none_or(|it| it < LONGEST_STRIDE * self.usual_stride(photo))
        };
        rivals
            .into_iter()
            .max_by(|a, b| merit(a).total_cmp(&merit(b)))
            .filter(|it| is_clear || is_a_step(&it.0))
    }

    fn locate(&self, photo: usize, sightings: &[(u16, usize)]) -> Option<Placement> {
        let points: Vec<_> = sightings.iter().map(|it| self.model.points[it.1].position).collect();
        let with = |lens: Lens| {
            let pixel =
                |index: u16| self.capture.observation(photo, index).keypoint.pixel.as_dvec2();
            let rays: Vec<_> = sightings.iter().map(|it| lens.ray(pixel(it.0))).collect();
            let (pose, inliers) = self.resect(photo, &rays, &points, lens.focal.x)?;
            let mut inliers: Vec<_> = inliers.into_iter().map(|it| sightings[it]).collect();
            inliers.sort_by_key(|it| it.0);
            inliers.dedup_by_key(|it| it.0);
            (inliers.len() >= FEWEST_INLIERS).then_some(Placement {
                photo,
                pose,
                own_lens: None,
                inliers,
            })
        };
        let usual = *self.model.cameras.lens(photo);
        let placement = with(usual);
        let inliers = placement.as_ref().map_or(0, |it| it.inliers.len());
        let can_tell = sightings.len() >= 3 * FEWEST_INLIERS
            && usual.projection() != Projection::Equirectangular;
        if 2 * inliers > sightings.len() || !can_tell || self.order == Order::Sequence {
            return placement;
        }
        let zoomed = ZOOMS.iter().filter_map(|zoom| {
            let lens = Lens { focal: usual.focal * zoom, ..usual };
            Some(Placement { own_lens: Some(lens), ..with(lens)? })
        });
        let best = zoomed.max_by_key(|it| it.inliers.len());
        best.filter(|it| it.inliers.len() > (3 * inliers / 2).max(2 * FEWEST_INLIERS)).or(placement)
    }

    fn add(&mut self, Placement { photo, pose, own_lens, inliers }: Placement) {
        let cameras = &mut self.model.cameras;
        cameras.poses[photo] = Some(pose);
        if let Some(lens) = own_lens {
            cameras.set_apart(&[photo], Calibration::new(lens, false, cameras.new_family()));
        }
        for (index, point) in inliers {
            self.observe(point, self.capture.observation(photo, index));
        }
        for (index, other) in self.matches(photo) {
            let own = self.capture.observation(photo, index);
            match [own, other].map(|seen| self.owners.of(&seen)) {
                [None, None] => {
                    let Some(mut point) = point_of(&self.model.cameras, &[own, other], MOST_ERROR)
                    else {
                        continue;
                    };
                    point.track.clear();
                    self.model.points.push(point);
                    [own, other]
                        .into_iter()
                        .for_each(|seen| self.observe(self.model.points.len() - 1, seen));
                }
                [Some(point), None] => self.observe(point, other),
                [None, Some(point)] => self.observe(point, own),
                _ => {}
            }
        }
    }

    fn observe(&mut self, index: usize, seen: Observation) {
        let point = &mut self.model.points[index];
        let is_new = point.track.iter().all(|other| other.photo != seen.photo);
        if is_new && self.model.cameras.error(point.position, &seen) < TOLERANCE {
            point.track.push(seen);
            self.owners.set(&seen, index);
        }
    }

    /// Moves the new photos and their points, with all else held.
    fn adjust(&mut self, is_new: &[bool], watch: &Watch) -> Result<()> {
        let Model { cameras, points } = &mut self.model;
        let mut seen: Vec<_> =
            points.extract_if(.., |it| it.track.iter().any(|it| is_new[it.photo()])).collect();
        let local = Adjustment {
            moving: Some(is_new),
            moves_lenses: false,
            most_steps: 5,
            ..Adjustment::USUAL
        };
        local.run(cameras, &mut seen, watch)?;
        points.extend(seen);
        Ok(())
    }
}
