//! Where a camera stands, and small turns of it.

use glam::{DMat3, DQuat, DVec3};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Pose {
    /// World to camera.
    pub rotation: DMat3,
    pub centre: DVec3,
}

impl Pose {
    pub fn local(&self, point: DVec3) -> DVec3 {
        self.rotation * (point - self.centre)
    }

    /// Turned in its own frame, and shifted in the world's.
    pub fn moved(&self, turn: DVec3, shift: DVec3) -> Self {
        Self { rotation: rigid(rotation_from(turn) * self.rotation), centre: self.centre + shift }
    }
}

/// The nearest true rotation. Minimal solvers leave a slight shear, which adds up along a chain.
pub fn rigid(rotation: DMat3) -> DMat3 {
    DMat3::from_quat(DQuat::from_mat3(&rotation).normalize())
}

pub fn rotation_from(vector: DVec3) -> DMat3 {
    DMat3::from_quat(DQuat::from_scaled_axis(vector))
}

/// The axis times the angle, which is at most half a turn.
pub fn rotation_vector(rotation: DMat3) -> DVec3 {
    let quaternion = DQuat::from_mat3(&rotation);
    let (axis, cosine) = (quaternion.xyz() * quaternion.w.signum(), quaternion.w.abs());
    axis.normalize_or_zero() * 2.0 * axis.length().atan2(cosine)
}

pub fn angle_of(rotation: DMat3) -> f64 {
    rotation_vector(rotation).length()
}

/// a·bᵀ.
pub fn outer(a: DVec3, b: DVec3) -> DMat3 {
    DMat3::from_cols(a * b.x, a * b.y, a * b.z)
}
