//! Joining matches into tracks, choosing among tracks, and turning them into points.

use glam::DVec3;
use rayon::prelude::*;

use super::model::{Cameras, Capture, Observation, Point, Track};
use crate::core::Random;
use crate::sfm::estimators::{Ray, intersect};

/// The most that an observation may be off, in pixels.
pub const MOST_ERROR: f64 = 4.0;
/// The least angle between the rays of a point.
const LEAST_PARALLAX: f64 = 1f64.to_radians();
/// Bundle adjustment costs the square of a track's length, and gains little past this.
const LONGEST_ADJUSTED: usize = 24;
const MOST_TRIALS: usize = 12;

/// Pairs with more matches join first, and a match that would put two keypoints of one photo in a
/// track is refused, so that one false match cannot spoil two sound tracks.
pub fn join<'a>(
    capture: &Capture,
    pairs: impl Iterator<Item = ([usize; 2], &'a [[u16; 2]])>,
) -> Vec<Track> {
    let mut pairs: Vec<_> = pairs.collect();
    pairs.sort_by_key(|pair| std::cmp::Reverse(pair.1.len()));
    let mut joined = Joined {
        owners: capture.photos.iter().map(|photo| vec![None; photo.keypoints.len()]).collect(),
        tracks: Vec::new(),
        rivals: Vec::new(),
    };
    for (photos, matches) in pairs {
        for indices in matches {
            joined.link([0, 1].map(|side| (photos[side] as u32, indices[side])));
        }
    }
    joined.tracks.retain(|members| !members.is_empty());
    joined.tracks.par_sort_unstable_by_key(|members| members[0]);
    let observation = |(photo, index): Member| capture.observation(photo as usize, index);
    joined.tracks.into_par_iter().map(|it| it.into_iter().map(observation).collect()).collect()
}

/// A photo and one of its keypoints.
type Member = (u32, u16);

struct Joined {
    /// For each keypoint of each photo, its track.
    owners: Vec<Vec<Option<u32>>>,
    /// Each in the order of its photos, so that even a long one is searched quickly.
    tracks: Vec<Vec<Member>>,
    /// For each track, the last that refused it. The same two meet again in pair after pair.
    rivals: Vec<Option<u32>>,
}

impl Joined {
    #[inline]
    fn link(&mut self, ends: [Member; 2]) {
        match ends.map(|(photo, index)| self.owners[photo as usize][usize::from(index)]) {
            [Some(a), Some(b)] if a == b => {}
            [Some(a), Some(b)]
                if self.rivals[a as usize] == Some(b) || self.rivals[b as usize] == Some(a) => {}
            [Some(a), Some(b)] => {
                let is_shorter = self.tracks[a as usize].len() < self.tracks[b as usize].len();
                let [from, to] = if is_shorter { [a, b] } else { [b, a] };
                let members = std::mem::take(&mut self.tracks[from as usize]);
                if !self.extend(to, &members) {
                    self.tracks[from as usize] = members;
                    self.rivals[from as usize] = Some(to);
                }
            }
            [Some(track), None] => _ = self.extend(track, &ends[1..]),
            [None, Some(track)] => _ = self.extend(track, &ends[..1]),
            [None, None] => {
                self.tracks.push(Vec::new());
                self.rivals.push(None);
                self.extend(self.tracks.len() as u32 - 1, &ends);
            }
        }
    }

    /// Adds all of `members`, unless the track has one of their photos.
    fn extend(&mut self, track: u32, members: &[Member]) -> bool {
        let to = &mut self.tracks[track as usize];
        if members.iter().any(|new| to.binary_search_by_key(&new.0, |it| it.0).is_ok()) {
            return false;
        }
        for &(photo, index) in members {
            to.insert(to.partition_point(|it| it.0 < photo), (photo, index));
            self.owners[photo as usize][usize::from(index)] = Some(track);
        }
        true
    }
}

/// Enough tracks that each photo has `quota` if it can, the longer ones mostly first.
pub fn thin(tracks: &[Track], photos: usize, quota: usize) -> Vec<Track> {
    let mut random = Random::new(&[quota as u64]);
    let mut order: Vec<_> =
        tracks.iter().map(|it| it.len().min(6) * 256 + random.below(1024)).zip(0..).collect();
    order.par_sort_unstable_by(|a, b| b.cmp(a));
    let (mut counts, mut chosen) = (vec![0; photos], Vec::new());
    for (_, index) in order {
        let track: &Track = &tracks[index];
        if track.iter().any(|seen| counts[seen.photo()] < quota) {
            let mut track = track.clone();
            if track.len() > LONGEST_ADJUSTED {
                random.shuffle(&mut track);
                track.sort_by_key(|seen| counts[seen.photo()] >= quota);
                track.truncate(LONGEST_ADJUSTED);
            }
            track.iter().for_each(|seen| counts[seen.photo()] += 1);
            chosen.push((index, track));
        }
    }
    // In their first order, neighbours in memory are seen by the same photos.
    chosen.sort_unstable_by_key(|it| it.0);
    chosen.into_iter().map(|it| it.1).collect()
}

/// The points of enough tracks that each photo has `quota`.
pub fn some_points(cameras: &Cameras, tracks: &[Track], quota: usize) -> Vec<Point> {
    triangulate(cameras, &thin(tracks, cameras.poses.len(), quota), MOST_ERROR)
}

/// A point for each track of which two or more observations fit to within `tolerance` pixels.
pub fn triangulate(cameras: &Cameras, tracks: &[Track], tolerance: f64) -> Vec<Point> {
    tracks.par_iter().filter_map(|track| point_of(cameras, track, tolerance)).collect()
}

pub fn point_of(cameras: &Cameras, track: &[Observation], tolerance: f64) -> Option<Point> {
    type Sighting = (Observation, Ray);
    let all: Vec<Sighting> =
        track.iter().filter_map(|seen| Some((*seen, cameras.ray(seen)?))).collect();
    let meet =
        |some: &[Sighting]| intersect(some.iter().map(|it| it.1)).filter(|_| some.len() >= 2);
    let fitting = |position: DVec3| -> Vec<Sighting> {
        all.iter().filter(|it| cameras.error(position, &it.0) < tolerance).copied().collect()
    };
    let mut position = meet(&all)?;
    let mut inliers = fitting(position);
    if inliers.len() < all.len() && all.len() > 2 {
        let mut random = Random::new(&[all.len() as u64]);
        for trial in 0..MOST_TRIALS.min(all.len()) {
            if 5 * inliers.len() >= 4 * all.len() {
                break;
            }
            let other = (trial + 1 + random.below(all.len() - 1)) % all.len();
            let rival = meet(&[all[trial], all[other]]).map(fitting).unwrap_or_default();
            if rival.len() > inliers.len() {
                inliers = rival;
            }
        }
        position = meet(&inliers)?;
        inliers = fitting(position);
    }
    let directions = || inliers.iter().map(|it| (position - it.1.origin).normalize());
    let farthest_from =
        |from: DVec3| directions().min_by(|a, b| a.dot(from).total_cmp(&b.dot(from)));
    let edge = farthest_from(directions().next()?)?;
    let has_parallax = farthest_from(edge)?.dot(edge) < LEAST_PARALLAX.cos();
    has_parallax.then(|| Point { position, track: inliers.into_iter().map(|it| it.0).collect() })
}
