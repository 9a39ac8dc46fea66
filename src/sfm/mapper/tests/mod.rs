//! The mapper on made-up matches: each kind of capture, with noise, false matches and no EXIF.

mod adjustment;
mod captures;
mod parts;
mod shutters;

use std::f64::consts::TAU;

use glam::{DVec2, DVec3, UVec2};

use super::*;
use crate::core::Random;
use crate::geometry::Projection::{Equidistant, Equirectangular, Perspective};
use crate::geometry::{Camera, Lens, Pose, Similarity};
use crate::sfm::matching::Pair;
use crate::sfm::progress::Watch;

const SIZE: DVec2 = DVec2::new(1000.0, 750.0);

fn vector(random: &mut Random) -> DVec3 {
    DVec3::from([(); 3].map(|()| random.between(-1.0, 1.0)))
}

fn looking(from: DVec3, target: DVec3) -> Pose {
    Camera::look_at(from, target, DVec3::Z, UVec2::ONE, 1.0).pose()
}

fn around(turns: f64, radius: f64, height: f64) -> DVec3 {
    (DVec2::from_angle(TAU * turns) * radius).extend(height)
}

struct World {
    cameras: Vec<(Pose, Lens)>,
    /// Each with its look. Points that look the same may match.
    points: Vec<(DVec3, usize)>,
}

impl World {
    fn new(
        count: usize,
        lens: Lens,
        pose: impl Fn(f64) -> Pose,
        mut point: impl FnMut(DVec3) -> DVec3,
    ) -> Self {
        let mut random = Random::new(&[7]);
        Self {
            cameras: (0..count).map(|index| (pose(index as f64 / count as f64), lens)).collect(),
            points: (0..2500).map(|look| (point(vector(&mut random)), look)).collect(),
        }
    }

    fn orbit(lens: Lens) -> Self {
        Self::new(24, lens, |at| looking(around(at, 4.0, 1.5), DVec3::ZERO), |it| it * 2.2)
    }

    fn walk(count: usize) -> Self {
        let pose = |at: f64| {
            let centre = DVec3::new(0.15 * (40.0 * at).sin(), 14.0 * at, 0.0);
            looking(
                centre,
                centre + DVec3::new(0.2 * (17.0 * at).sin(), 1.0, 0.1 * (29.0 * at).cos()),
            )
        };
        let corridor = |it: DVec3| {
            DVec3::new(1.5f64.copysign(it.x) + 0.5 * it.x, 10.0 + 11.0 * it.y, 1.5 * it.z)
        };
        Self::new(count, Lens::centred(750.0, Perspective), pose, corridor)
    }

    /// Four walls that differ in only so many points.
    fn courtyard(unique: usize) -> Self {
        let pose = |at: f64| {
            looking(around(at, 2.0, 0.3 * (9.0 * TAU * at).sin()), around(at + 0.03, 6.0, 0.0))
        };
        let wall = |it: DVec3| around(it.x / 2.0, 5.0 + it.y, 1.5 * it.z);
        let mut world = Self::new(34, Lens::centred(800.0, Perspective), pose, wall);
        let turned = |&(point, look): &(DVec3, usize)| {
            [0.0, 0.25, 0.5, 0.75].map(|turns| (point.rotate_z(TAU * turns), look))
        };
        let repeated: Vec<_> = world.points[unique..][..600].iter().flat_map(turned).collect();
        world.points.splice(unique.., repeated);
        world
    }

    /// A point is matched only from directions less than about 40° apart. A fifth of the matches
    /// are false.
    fn capture(&self) -> Capture {
        let mut random = Random::new(&[8]);
        let mut sightings = |(pose, lens): &(Pose, Lens)| -> Vec<(usize, Keypoint)> {
            let sight = |(index, (point, _)): (usize, &(DVec3, usize))| {
                let local = pose.local(*point);
                let pixel = lens.project(local)?.pixel;
                let is_seen = pixel.abs().cmplt(SIZE / 2.0).all()
                    && lens.ray(pixel).dot(local.normalize()) > 0.9999;
                let pixel = (pixel + 0.6 * vector(&mut random).truncate()).as_vec2();
                (is_seen && local.length() < 9.0 && random.below(3) > 0)
                    .then_some((index, Keypoint { pixel, weight: 1.0 }))
            };
            self.points.iter().enumerate().filter_map(sight).collect()
        };
        let seen: Vec<_> = self.cameras.iter().map(&mut sightings).collect();
        let mut pairs = Vec::new();
        for (a, b) in (0..seen.len()).flat_map(|a| (a + 1..seen.len()).map(move |b| (a, b))) {
            let by_look: std::collections::HashMap<_, _> =
                (0u16..).zip(&seen[b]).map(|(it, seen)| (self.points[seen.0].1, it)).collect();
            let ray = |photo: usize, index: u16| {
                let (pose, point) =
                    (self.cameras[photo].0, self.points[seen[photo][usize::from(index)].0].0);
                (pose.local(point).normalize(), (point - pose.position).normalize())
            };
            let mut matches = Vec::new();
            for (index, (point, _)) in (0u16..).zip(&seen[a]) {
                let Some(&other) = by_look.get(&self.points[*point].1) else { continue };
                let is_twin = seen[b][usize::from(other)].0 != *point;
                let (first, second) = (ray(a, index), ray(b, other));
                if (if is_twin { first.0.dot(second.0) } else { first.1.dot(second.1) }) > 0.77 {
                    matches.push([
                        index,
                        if random.below(5) == 0 {
                            random.below(seen[b].len()) as u16
                        } else {
                            other
                        },
                    ]);
                }
            }
            pairs.extend((matches.len() >= 10).then_some(Pair { photos: [a, b], matches }));
        }
        let photo = |seen: Vec<(usize, Keypoint)>| Photo {
            size: SIZE,
            keypoints: seen.into_iter().map(|it| it.1).collect(),
            timing: None,
        };
        Capture { photos: seen.into_iter().map(photo).collect(), pairs, seed: 0 }
    }

    fn solve(&self, focal: Option<f64>) -> Reconstructed {
        self.solve_from(&self.capture(), focal)
    }

    fn solve_from(&self, capture: &Capture, focal: Option<f64>) -> Reconstructed {
        let watch = Watch::silent();
        let groups = [LensGroup {
            photos: (0..self.cameras.len()).collect(),
            focal,
            uncropped_focal: None,
            factory: None,
            is_panorama: self.cameras[0].1.projection() == Equirectangular,
        }];
        let cameras = calibrate(capture, &groups, &watch).unwrap();
        let mut edges = verify(capture, &capture.pairs, &cameras, &watch).unwrap();
        reconstruct(capture, &groups, &mut edges, cameras, &watch).unwrap()
    }

    fn assert_solved(&self, focal: Option<f64>) -> Model {
        let Reconstructed { mut parts, is_doubtful, .. } = self.solve(focal);
        assert!(parts.len() == 1 && !is_doubtful);
        let model = parts.remove(0);
        let centres: Vec<_> = model
            .cameras
            .placed()
            .map(|(photo, it)| [it.position, self.cameras[photo].0.position])
            .collect();
        let fit = Similarity::fit(&centres, 0.04, false, &mut Random::new(&[0]));
        assert_eq!(
            fit.map(|fit| fit.1.len()),
            Some(self.cameras.len()),
            "{} placed",
            centres.len()
        );
        for (photo, (_, truth)) in self.cameras.iter().enumerate() {
            let rotation = model.cameras.poses[photo].unwrap().rotation;
            assert!((rotation * rotation.transpose()).abs_diff_eq(glam::DMat3::IDENTITY, 1e-13));
            let lens = model.cameras.lens(photo);
            let is_right = (lens.focal.x / truth.focal.x - 1.0).abs() < 0.015
                && lens.projection() == truth.projection();
            assert!(is_right, "photo {photo}: {lens:?}");
        }
        model
    }
}
