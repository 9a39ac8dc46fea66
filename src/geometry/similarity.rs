//! Similarity transforms, and the one that takes a set of points to another (Umeyama 1991,
//! Least-Squares Estimation of Transformation Parameters Between Two Point Patterns).

use glam::{DMat3, DQuat, DVec3};
use nalgebra::Matrix3;
use serde::{Deserialize, Serialize};

use super::camera::Camera;
use super::pose::{Pose, outer};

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

/// Takes a point to `scale · rotation · point + translation`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Similarity {
    pub rotation: DMat3,
    pub scale: f64,
    #[serde(rename = "shift")]
    pub translation: DVec3,
}

impl Default for Similarity {
    fn default() -> Self {
        Self::IDENTITY
    }
}

impl Similarity {
    pub const IDENTITY: Self =
        Self { rotation: DMat3::IDENTITY, scale: 1.0, translation: DVec3::ZERO };

    pub fn from_rotation(rotation: DQuat) -> Self {
        Self { rotation: DMat3::from_quat(rotation), ..Self::IDENTITY }
    }

    pub fn from_translation(translation: DVec3) -> Self {
        Self { translation, ..Self::IDENTITY }
    }

    pub fn from_scale(scale: f64) -> Self {
        Self { scale, ..Self::IDENTITY }
    }

    /// The one that leaves the least squared distances. With `keeps_up` it rotates only about z,
    /// and heights count only for its translation.
    pub fn between(pairs: impl Iterator<Item = [DVec3; 2]> + Clone, keeps_up: bool) -> Self {
        let count = pairs.clone().count() as f64;
        let [from, to] = [0, 1].map(|side| pairs.clone().map(|it| it[side]).sum::<DVec3>() / count);
        let counted = |vector: DVec3| if keeps_up { vector.with_z(0.0) } else { vector };
        let offsets = || pairs.clone().map(|[a, b]| [a - from, b - to].map(counted));
        let total =
            |of: &dyn Fn(DVec3, DVec3) -> f64| offsets().map(|[a, b]| of(a, b)).sum::<f64>();
        let rotation = match keeps_up {
            true => {
                DMat3::from_rotation_z(total(&|a, b| a.cross(b).z).atan2(total(&|a, b| a.dot(b))))
            }
            false => best_rotation(offsets()),
        };
        let scale = total(&|a, b| b.dot(rotation * a)) / total(&|a, _| a.length_squared());
        Self { rotation, scale, translation: to - scale * (rotation * from) }
    }

    pub fn is_sound(&self) -> bool {
        let is_rotation =
            (self.rotation * self.rotation.transpose()).abs_diff_eq(DMat3::IDENTITY, 1e-4);
        is_rotation
            && self.rotation.determinant() > 0.0
            && (1e-12..1e12).contains(&self.scale)
            && self.translation.is_finite()
    }

    pub fn apply(&self, point: DVec3) -> DVec3 {
        self.scale * (self.rotation * point) + self.translation
    }

    pub fn apply_to_pose(&self, pose: &Pose) -> Pose {
        Pose {
            rotation: pose.rotation * self.rotation.transpose(),
            position: self.apply(pose.position),
        }
    }

    pub fn apply_to_camera(&self, camera: &Camera) -> Camera {
        camera.with_pose(self.apply_to_pose(&camera.pose()))
    }

    pub fn then(&self, next: &Self) -> Self {
        Self {
            rotation: next.rotation * self.rotation,
            scale: next.scale * self.scale,
            translation: next.apply(self.translation),
        }
    }

    pub fn inverse(&self) -> Self {
        let (rotation, scale) = (self.rotation.transpose(), 1.0 / self.scale);
        Self { rotation, scale, translation: -scale * (rotation * self.translation) }
    }
}
