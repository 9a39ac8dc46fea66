//! The rotation, scale and shift that take one set of points to another (Umeyama 1991,
//! Least-Squares Estimation of Transformation Parameters Between Two Point Patterns).

use glam::{DMat3, DVec3};
use nalgebra::Matrix3;

use super::pose::{Pose, outer};
use super::ransac::Problem;
use crate::random::Random;

/// The rotation that brings the first of each pair closest to the second.
pub fn best_rotation(pairs: impl Iterator<Item = [DVec3; 2]>) -> DMat3 {
    let correlation: DMat3 = pairs.map(|[from, to]| outer(to, from)).sum();
    let matrix = Matrix3::from_column_slice(&correlation.to_cols_array());
    // Bounded, since the iteration never ends on numbers that are not finite.
    let factors = correlation.is_finite().then(|| matrix.try_svd(true, true, 1e-15, 200));
    let Some((u, v_t)) = factors.flatten().and_then(|it| it.u.zip(it.v_t)) else {
        return DMat3::IDENTITY;
    };
    let [u, v_t] = [u, v_t].map(|it| DMat3::from_cols_slice(it.as_slice()));
    u * DMat3::from_diagonal(DVec3::new(1.0, 1.0, (u * v_t).determinant().signum())) * v_t
}

#[derive(Clone, Copy, Debug)]
pub struct Similarity {
    pub rotation: DMat3,
    pub scale: f64,
    pub shift: DVec3,
}

impl Similarity {
    pub fn apply(&self, point: DVec3) -> DVec3 {
        self.scale * (self.rotation * point) + self.shift
    }

    pub fn apply_to_pose(&self, pose: &Pose) -> Pose {
        Pose {
            rotation: pose.rotation * self.rotation.transpose(),
            centre: self.apply(pose.centre),
        }
    }

    /// Takes the first of most pairs to within `tolerance` of the second. With `keeps_up` it may
    /// turn only about z. Also returns those pairs.
    pub fn fit(
        pairs: &[[DVec3; 2]],
        tolerance: f64,
        keeps_up: bool,
        random: &mut Random,
    ) -> Option<(Self, Vec<usize>)> {
        Alignment { pairs, tolerance, keeps_up }.ransac((pairs.len() / 2).max(3), 500, random)
    }
}

struct Alignment<'a> {
    pairs: &'a [[DVec3; 2]],
    tolerance: f64,
    keeps_up: bool,
}

impl Alignment<'_> {
    /// Heights count for nothing when the up is kept.
    fn counted(&self, vector: DVec3) -> DVec3 {
        if self.keeps_up { vector.with_z(0.0) } else { vector }
    }

    fn least_squares(&self, items: &[usize]) -> Similarity {
        let pairs = || items.iter().map(|&item| self.pairs[item]);
        let [from, to] =
            [0, 1].map(|side| pairs().map(|it| it[side]).sum::<DVec3>() / items.len() as f64);
        let offsets = || pairs().map(|[a, b]| [a - from, b - to].map(|it| self.counted(it)));
        let total =
            |of: &dyn Fn(DVec3, DVec3) -> f64| offsets().map(|[a, b]| of(a, b)).sum::<f64>();
        let rotation = match self.keeps_up {
            true => {
                DMat3::from_rotation_z(total(&|a, b| a.cross(b).z).atan2(total(&|a, b| a.dot(b))))
            }
            false => best_rotation(offsets()),
        };
        let scale = total(&|a, b| b.dot(rotation * a)) / total(&|a, _| a.length_squared());
        Similarity { rotation, scale, shift: to - scale * (rotation * from) }
    }
}

impl Problem<3> for Alignment<'_> {
    type Model = Similarity;

    fn len(&self) -> usize {
        self.pairs.len()
    }

    fn solve(&self, sample: [usize; 3]) -> Vec<Similarity> {
        Vec::from_iter(Some(self.least_squares(&sample)).filter(|it| it.scale > 0.0))
    }

    fn error(&self, model: &Similarity, item: usize) -> f64 {
        let [from, to] = self.pairs[item];
        self.counted(model.apply(from) - to).length_squared() / (self.tolerance * self.tolerance)
    }

    fn refine(&self, _: Similarity, inliers: &[usize]) -> Similarity {
        self.least_squares(inliers)
    }
}
