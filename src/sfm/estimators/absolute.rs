//! The pose of a camera from known points.

use glam::DVec3;

use super::p3p::p3p;
use super::ransac::{Problem, Samples, gauss_newton};
use crate::core::Random;
use crate::geometry::Pose;

const MOST_TRIALS: usize = 2000;

struct Sightings<'a> {
    rays: &'a [DVec3],
    points: &'a [DVec3],
    tolerance: f64,
}

impl Problem<3> for Sightings<'_> {
    type Model = Pose;

    fn len(&self) -> usize {
        self.rays.len()
    }

    fn solve(&self, samples: &Samples<3>, models: &mut Vec<Pose>) {
        let [rays, points] =
            [self.rays, self.points].map(|all| samples.map(|it| it.map(|it| all[it])));
        p3p(&rays, &points, |_, pose| models.push(pose));
    }

    fn error(&self, pose: &Pose, item: usize) -> f64 {
        let seen = pose.local(self.points[item]).normalize_or_zero();
        seen.distance_squared(self.rays[item]) / (self.tolerance * self.tolerance)
    }

    fn refine(&self, mut pose: Pose, inliers: &[usize]) -> Pose {
        for _ in 0..4 {
            let rows = |&item: &usize| {
                let (seen, distance) = pose.local(self.points[item]).normalize_and_length();
                <[DVec3; 2]>::from(self.rays[item].any_orthonormal_pair()).map(|axis| {
                    let by_turn = seen.cross(axis);
                    let by_shift =
                        pose.rotation.transpose() * -axis.reject_from_normalized(seen) / distance;
                    (axis.dot(seen), bytemuck::cast([by_turn, by_shift]))
                })
            };
            let step = gauss_newton(inliers.iter().flat_map(rows), 0.3 * self.tolerance);
            pose = pose.moved(DVec3::from_slice(&step), DVec3::from_slice(&step[3..]));
        }
        pose
    }
}

/// The pose from which most points lie within the angle `tolerance` of their rays, and those.
pub fn absolute_pose(
    rays: &[DVec3],
    points: &[DVec3],
    tolerance: f64,
    fewest: usize,
    random: &mut Random,
) -> Option<(Pose, Vec<usize>)> {
    Sightings { rays, points, tolerance }.ransac(fewest, MOST_TRIALS, random)
}
