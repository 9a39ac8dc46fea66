//! A turn, a scale and a shift, and the one that takes a set of points to another (Umeyama 1991,
//! Least-Squares Estimation of Transformation Parameters Between Two Point Patterns).

use glam::{DMat3, DQuat, DVec3};
use nalgebra::Matrix3;
use serde::{Deserialize, Serialize};

use super::pinhole::Camera;

/// The rotation that brings the first of each pair closest to the second.
pub fn best_rotation(pairs: impl Iterator<Item = [DVec3; 2]>) -> DMat3 {
    let outer = |[from, to]: [DVec3; 2]| DMat3::from_cols(to * from.x, to * from.y, to * from.z);
    let correlation: DMat3 = pairs.map(outer).sum();
    let matrix = Matrix3::from_column_slice(&correlation.to_cols_array());
    // Bounded, since the iteration never ends on numbers that are not finite.
    let factors = correlation.is_finite().then(|| matrix.try_svd(true, true, 1e-15, 200));
    let Some((u, v_t)) = factors.flatten().and_then(|it| it.u.zip(it.v_t)) else {
        return DMat3::IDENTITY;
    };
    let [u, v_t] = [u, v_t].map(|it| DMat3::from_cols_slice(it.as_slice()));
    u * DMat3::from_diagonal(DVec3::new(1.0, 1.0, (u * v_t).determinant().signum())) * v_t
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Similarity {
    pub rotation: DMat3,
    pub scale: f64,
    pub shift: DVec3,
}

impl Default for Similarity {
    fn default() -> Self {
        Self::IDENTITY
    }
}

impl Similarity {
    pub const IDENTITY: Self = Self { rotation: DMat3::IDENTITY, scale: 1.0, shift: DVec3::ZERO };

    pub fn turn(rotation: DQuat) -> Self {
        Self { rotation: DMat3::from_quat(rotation), ..Self::IDENTITY }
    }

    pub fn shift(shift: DVec3) -> Self {
        Self { shift, ..Self::IDENTITY }
    }

    pub fn scale(scale: f64) -> Self {
        Self { scale, ..Self::IDENTITY }
    }

    /// The one that leaves the least squared distances. With `keeps_up` it turns only about z, and
    /// heights count only for its shift.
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
        Self { rotation, scale, shift: to - scale * (rotation * from) }
    }

    pub fn is_sound(&self) -> bool {
        let is_turn =
            (self.rotation * self.rotation.transpose()).abs_diff_eq(DMat3::IDENTITY, 1e-4);
        is_turn
            && self.rotation.determinant() > 0.0
            && (1e-12..1e12).contains(&self.scale)
            && self.shift.is_finite()
    }

    pub fn apply(&self, point: DVec3) -> DVec3 {
        self.scale * (self.rotation * point) + self.shift
    }

    pub fn apply_to_camera(&self, camera: &Camera) -> Camera {
        let rotation = camera.rotation * self.rotation.transpose();
        Camera { rotation, position: self.apply(camera.position), ..*camera }
    }

    pub fn then(&self, next: &Self) -> Self {
        Self {
            rotation: next.rotation * self.rotation,
            scale: next.scale * self.scale,
            shift: next.apply(self.shift),
        }
    }

    pub fn inverse(&self) -> Self {
        let (rotation, scale) = (self.rotation.transpose(), 1.0 / self.scale);
        Self { rotation, scale, shift: -scale * (rotation * self.shift) }
    }
}
