//! What the mapper is given and what it builds. Its pixels count from the middle of a photo that
//! is at most 2,000 wide, so that one set of thresholds serves all sizes.

use glam::{DVec2, DVec3, Vec2};
use rayon::prelude::*;

use super::calibration::Calibration;
use crate::core::{Random, quantile, sample};
use crate::geometry::{Lens, Pose, Shutter, Similarity};
use crate::sfm::estimators::Ray;
use crate::sfm::matching::Pair;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Keypoint {
    pub pixel: Vec2,
    /// Up to 1. Large features are placed less exactly.
    pub weight: f32,
}

#[derive(Clone)]
pub struct Photo {
    pub size: DVec2,
    pub keypoints: Vec<Keypoint>,
    pub timing: Option<Timing>,
}

/// When a photo was taken.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Timing {
    /// The first photo of its camera.
    pub camera: usize,
    /// By that camera's clock.
    pub seconds: f64,
    /// The side of the photo along which its rows are read.
    pub rows: DVec2,
}

pub struct Capture {
    pub photos: Vec<Photo>,
    pub pairs: Vec<Pair>,
    pub seed: u64,
}

impl Capture {
    pub fn random(&self, [a, b]: [usize; 2]) -> Random {
        Random::new(&[self.seed, a as u64, b as u64])
    }

    /// The same photos with other matches.
    pub fn with_pairs(&self, pairs: Vec<Pair>) -> Self {
        Self { photos: self.photos.clone(), pairs, seed: self.seed }
    }

    pub fn observation(&self, photo: usize, index: u16) -> Observation {
        Observation {
            photo: photo as u32,
            index,
            keypoint: self.photos[photo].keypoints[usize::from(index)],
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Observation {
    pub photo: u32,
    /// Among the photo's keypoints.
    pub index: u16,
    pub keypoint: Keypoint,
}

impl Observation {
    pub fn photo(&self) -> usize {
        self.photo as usize
    }
}

/// One feature in several photos.
pub type Track = Vec<Observation>;

#[derive(Clone, Debug, PartialEq)]
pub struct Point {
    pub position: DVec3,
    pub track: Track,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Cameras {
    pub calibrations: Vec<Calibration>,
    /// For each photo.
    pub calibration_of: Vec<usize>,
    pub poses: Vec<Option<Pose>>,
    /// These two are by photo, and empty until the last adjustment. The shutters' skew has been
    /// taken out of the keypoints.
    pub timings: Vec<Option<Timing>>,
    pub shutters: Vec<Option<Shutter>>,
}

impl Cameras {
    pub fn shutter(&self, photo: usize) -> Option<Shutter> {
        *self.shutters.get(photo)?
    }

    pub fn lens(&self, photo: usize) -> &Lens {
        &self.calibrations[self.calibration_of[photo]].lens
    }

    /// Gives these photos a calibration of their own.
    pub fn set_apart(&mut self, photos: &[usize], calibration: Calibration) {
        photos.iter().for_each(|&photo| self.calibration_of[photo] = self.calibrations.len());
        self.calibrations.push(calibration);
    }

    /// A number that no family of lenses has yet.
    pub fn new_family(&self) -> usize {
        self.calibrations.iter().map(|it| it.family + 1).max().unwrap_or(0)
    }

    pub fn placed(&self) -> impl Iterator<Item = (usize, &Pose)> {
        self.poses.iter().enumerate().filter_map(|(photo, pose)| Some((photo, pose.as_ref()?)))
    }

    /// The angle of `pixels` in a pair of photos.
    pub fn angle(&self, pixels: f64, photos: [usize; 2]) -> f64 {
        photos.iter().map(|&photo| 0.5 * pixels / self.lens(photo).focal.x).sum()
    }

    /// Every keypoint's ray in its camera's frame.
    pub fn rays(&self, capture: &Capture) -> Vec<Vec<DVec3>> {
        let rays = |(index, photo): (usize, &Photo)| {
            photo.keypoints.iter().map(|it| self.lens(index).ray(it.pixel.as_dvec2())).collect()
        };
        capture.photos.par_iter().enumerate().map(rays).collect()
    }

    /// In the world, if the photo is placed.
    pub fn ray(&self, seen: &Observation) -> Option<Ray> {
        let (pose, keypoint) = (self.poses[seen.photo()].as_ref()?, seen.keypoint);
        let direction =
            pose.rotation.transpose() * self.lens(seen.photo()).ray(keypoint.pixel.as_dvec2());
        Some(Ray { origin: pose.position, direction, weight: keypoint.weight.into() })
    }

    /// The error within which `share` of the points' observations lie, in pixels.
    pub fn usual_error(&self, points: &[Point], share: f64) -> f64 {
        let errors = sample(points, 10_000)
            .flat_map(|it| it.track.iter().map(|seen| self.error(it.position, seen)));
        quantile(errors, share)
    }

    /// In pixels; infinite if the photo cannot see the point.
    pub fn error(&self, position: DVec3, seen: &Observation) -> f64 {
        let pose = self.poses[seen.photo()].as_ref();
        let projection =
            pose.and_then(|pose| self.lens(seen.photo()).project(pose.local(position)));
        projection.map_or(f64::INFINITY, |it| it.pixel.distance(seen.keypoint.pixel.as_dvec2()))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Model {
    pub cameras: Cameras,
    pub points: Vec<Point>,
}

impl Model {
    pub fn placed_count(&self) -> usize {
        self.cameras.placed().count()
    }

    /// For each photo, how many points it sees of those that at least `views` photos do.
    pub fn sightings(&self, views: usize) -> Vec<usize> {
        let mut counts = vec![0; self.cameras.poses.len()];
        for seen in self.points.iter().filter(|it| it.track.len() >= views).flat_map(|it| &it.track)
        {
            counts[seen.photo()] += 1;
        }
        counts
    }

    /// Removes photos, and the points that cannot stand without them.
    pub fn retain(&mut self, keeps: impl Fn(usize) -> bool) {
        for (photo, pose) in self.cameras.poses.iter_mut().enumerate() {
            pose.take_if(|_| !keeps(photo));
        }
        self.points.iter_mut().for_each(|point| point.track.retain(|seen| keeps(seen.photo())));
        self.points.retain(|point| point.track.len() >= 2);
    }

    pub fn transform(&mut self, by: &Similarity) {
        self.cameras.poses.iter_mut().flatten().for_each(|pose| *pose = by.apply_to_pose(pose));
        self.cameras.shutters.iter_mut().flatten().for_each(|it| it.velocity *= by.scale);
        self.points.iter_mut().for_each(|point| point.position = by.apply(point.position));
    }

    /// How much it explains. A photo more counts for more than a point more.
    pub fn support(&self) -> f64 {
        self.sightings(3).iter().map(|&it| (it as f64).sqrt()).sum()
    }
}

/// For each keypoint of each photo, the point that it shows.
pub struct Owners(Vec<Vec<Option<u32>>>);

impl Owners {
    pub fn new(capture: &Capture, model: &Model) -> Self {
        let mut owners =
            Self(capture.photos.iter().map(|it| vec![None; it.keypoints.len()]).collect());
        for (index, point) in model.points.iter().enumerate() {
            point.track.iter().for_each(|seen| owners.set(seen, index));
        }
        owners
    }

    pub fn of(&self, seen: &Observation) -> Option<usize> {
        self.0[seen.photo()][usize::from(seen.index)].map(|it| it as usize)
    }

    pub fn set(&mut self, seen: &Observation, point: usize) {
        self.0[seen.photo()][usize::from(seen.index)] = Some(point as u32);
    }

    /// The angle by which one end of a match misses the point that the other shows. Unlike the
    /// epipolar error, this tells a window from the next one along.
    pub fn gap(
        &self,
        capture: &Capture,
        model: &Model,
        photos: [usize; 2],
        indices: [u16; 2],
    ) -> Option<f64> {
        let [a, b] = [0, 1].map(|side| capture.observation(photos[side], indices[side]));
        let miss = |[own, other]: [Observation; 2]| {
            let (point, ray) = (&model.points[self.of(&other)?], model.cameras.ray(&own)?);
            Some(ray.direction.angle_between(point.position - ray.origin))
        };
        [[a, b], [b, a]].into_iter().filter_map(miss).reduce(f64::max)
    }
}
