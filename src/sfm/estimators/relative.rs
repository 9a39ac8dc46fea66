//! The pose of one camera as another sees it.

use glam::{DMat3, DVec3};

use super::five_point::five_point;
use super::ransac::{Problem, Samples, gauss_newton};
use crate::core::{Random, sample};
use crate::geometry::{Pose, best_rotation, rigid, rotation_from};

const MOST_TRIALS: usize = 600;
const MOST_REFINED: usize = 300;

/// A point p in the first camera's frame is `rotation`·p + `translation` in the second's.
#[derive(Clone, Copy, Debug)]
pub struct RelativePose {
    pub rotation: DMat3,
    /// Of length 1.
    pub translation: DVec3,
}

impl RelativePose {
    pub fn between(first: &Pose, second: &Pose) -> Self {
        Self {
            rotation: second.rotation * first.rotation.transpose(),
            translation: second.local(first.position).normalize_or(DVec3::X),
        }
    }

    /// Those of the four that an essential matrix [t]ₓ·R allows (Horn 1990) in which all `rays`, which
    /// fit it, meet ahead of both cameras or are parallel to within `tolerance`.
    #[inline]
    fn from_essential(
        essential: DMat3,
        rays: &[[DVec3; 2]; 5],
        tolerance: f64,
        poses: &mut Vec<Self>,
    ) {
        let norm = essential.to_cols_array().iter().map(|it| it * it).sum::<f64>();
        let DMat3 { x_axis: x, y_axis: y, z_axis: z } = essential * (2.0 / norm).sqrt();
        let cofactors = [y.cross(z), z.cross(x), x.cross(y)];
        let longest =
            |a: DVec3, b: DVec3| if a.length_squared() > b.length_squared() { a } else { b };
        let t = cofactors.into_iter().fold(DVec3::ZERO, longest).normalize();
        let cofactors = DMat3::from_cols(cofactors[0], cofactors[1], cofactors[2]);
        let twist = DMat3::from_cols(t.cross(x), t.cross(y), t.cross(z));
        for rotation in [cofactors - twist, cofactors + twist] {
            // A processor cannot predict these tests, so they are made with no branches.
            let (mut are_ahead, mut are_behind) = (true, true);
            for &[first, second] in rays {
                let first = rotation * first;
                let (a, b, cosine) = (first.dot(t), second.dot(t), first.dot(second));
                let (near, far) = (cosine * b > a, b > cosine * a);
                let are_parallel = 1.0 - cosine < tolerance * tolerance;
                are_ahead &= are_parallel | near & far;
                are_behind &= are_parallel | !near & !far;
            }
            for (fits, translation) in [(are_ahead, t), (are_behind, -t)] {
                if fits && (rotation.determinant() - 1.0).abs() < 1e-4 {
                    poses.push(Self { rotation, translation });
                }
            }
        }
    }

    /// How far along each ray they come closest, in baselines.
    pub fn depths(&self, [first, second]: [DVec3; 2]) -> [f64; 2] {
        let first = self.rotation * first;
        let [a, b, cosine] =
            [first.dot(self.translation), second.dot(self.translation), first.dot(second)];
        [cosine * b - a, b - cosine * a].map(|it| it / (1.0 - cosine * cosine).max(1e-18))
    }

    /// Sampson's distance squared, in units of the angle `tolerance`. Rays that would meet behind a
    /// camera are scored as if they met at infinity. An outlier's error may be understated.
    #[inline]
    pub fn error(&self, [first, second]: [DVec3; 2], tolerance: f64) -> f64 {
        let (first, t) = (self.rotation * first, self.translation);
        let (misfit, unit) = (second.dot(t.cross(first)).powi(2), tolerance * tolerance);
        // Neither error is under half the misfit, which settles most outliers.
        if misfit > 2.0 * unit {
            return 1.0;
        }
        let (a, b, cosine) = (first.dot(t), second.dot(t), first.dot(second));
        let squared = match cosine * b > a && b > cosine * a {
            true => misfit / (2.0 - a * a - b * b).max(1e-18),
            false => 1.0 - cosine,
        };
        squared / unit
    }
}

struct TwoViews<'a> {
    rays: &'a [[DVec3; 2]],
    tolerance: f64,
}

impl Problem<5> for TwoViews<'_> {
    type Model = RelativePose;

    fn len(&self) -> usize {
        self.rays.len()
    }

    fn solve(&self, samples: &Samples<5>, models: &mut Vec<RelativePose>) {
        let problems = samples.map(|it| it.map(|item| self.rays[item]));
        five_point(&problems, |lane, essential| {
            RelativePose::from_essential(essential, &problems[lane], self.tolerance, models);
        });
    }

    #[inline]
    fn error(&self, pose: &RelativePose, item: usize) -> f64 {
        pose.error(self.rays[item], self.tolerance)
    }

    fn refine(&self, mut pose: RelativePose, inliers: &[usize]) -> RelativePose {
        pose.rotation = rigid(pose.rotation);
        for _ in 0..3 {
            let (t, (across, down)) = (pose.translation, pose.translation.any_orthonormal_pair());
            let row = |&item: &usize| {
                let (a, b) = (pose.rotation * self.rays[item][0], self.rays[item][1]);
                let (along_a, along_b) = (a.dot(t), b.dot(t));
                let scale = (2.0 - along_a * along_a - along_b * along_b).max(1e-18).sqrt().recip();
                let residual = b.dot(t.cross(a)) * scale;
                let by_turn =
                    (a.cross(b.cross(t)) + residual * along_a * scale * a.cross(t)) * scale;
                let by_shift =
                    (a.cross(b) + residual * scale * (along_a * a + along_b * b)) * scale;
                (
                    residual,
                    [
                        by_turn.x,
                        by_turn.y,
                        by_turn.z,
                        by_shift.dot(across),
                        by_shift.dot(down),
                        0.0,
                    ],
                )
            };
            let step = gauss_newton(sample(inliers, MOST_REFINED).map(row), 0.4 * self.tolerance);
            pose.rotation = rotation_from(DVec3::from_slice(&step)) * pose.rotation;
            pose.translation = (t + step[3] * across + step[4] * down).normalize();
        }
        pose
    }
}

/// The pose that fits most pairs of rays to within the angle `tolerance`, and those pairs.
pub fn relative_pose(
    rays: &[[DVec3; 2]],
    tolerance: f64,
    fewest: usize,
    random: &mut Random,
) -> Option<(RelativePose, Vec<usize>)> {
    let (pose, inliers) = TwoViews { rays, tolerance }.ransac(fewest, MOST_TRIALS, random)?;
    Some((RelativePose { rotation: rigid(pose.rotation), ..pose }, inliers))
}

/// The rotation that best fits the rays, as if the camera had not moved, and the share of them
/// that it fits to within `tolerance`.
pub fn rotation_alone(rays: &[[DVec3; 2]], tolerance: f64) -> (DMat3, f64) {
    let miss = |rotation: DMat3, [a, b]: [DVec3; 2]| {
        (rotation * a).distance_squared(b) / tolerance.powi(2)
    };
    let mut rotation = best_rotation(sample(rays, MOST_REFINED).copied());
    for _ in 0..3 {
        let weighted = |&[a, b]: &[DVec3; 2]| [a, b / (1.0 + miss(rotation, [a, b]))];
        rotation = best_rotation(sample(rays, MOST_REFINED).map(weighted));
    }
    let fitting = rays.iter().filter(|&&pair| miss(rotation, pair) < 1.0).count();
    (rotation, fitting as f64 / rays.len() as f64)
}
