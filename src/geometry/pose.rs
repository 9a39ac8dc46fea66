//! A camera's pose, and rotations as vectors.

use std::collections::HashMap;

use glam::{DMat3, DQuat, DVec3};

use crate::core::{median_point, quantile};

/// A point of the world lies at `rotation · (point − position)` in the camera's frame.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Pose {
    pub rotation: DMat3,
    pub position: DVec3,
}

impl Pose {
    pub const IDENTITY: Self = Self { rotation: DMat3::IDENTITY, position: DVec3::ZERO };

    /// From COLMAP's form, in which a point lies at `rotation · point + translation`.
    pub fn from_colmap(rotation: DQuat, translation: DVec3) -> Self {
        let rotation = DMat3::from_quat(rotation);
        Self { rotation, position: -(rotation.transpose() * translation) }
    }

    /// From a camera-to-world matrix whose camera has y up and z backward.
    pub fn from_opengl(entry: impl Fn(usize, usize) -> f64) -> Self {
        let column = |column| DVec3::from([0, 1, 2].map(|row| entry(row, column)));
        // Matrices come rounded, and sometimes scaled.
        let unit = |vector: DVec3| vector / vector.length();
        let forward = unit(-column(2));
        let right = unit(forward.cross(column(1)));
        let rotation = DMat3::from_cols(right, forward.cross(right), forward).transpose();
        Self { rotation, position: column(3) }
    }

    pub fn local(&self, point: DVec3) -> DVec3 {
        self.rotation * (point - self.position)
    }

    /// Rotated by a rotation vector in its own frame, and translated in the world's.
    pub fn moved(&self, rotation: DVec3, translation: DVec3) -> Self {
        let rotation = rigid(rotation_from(rotation) * self.rotation);
        Self { rotation, position: self.position + translation }
    }
}

/// Whether two lists put the photos that they share in one frame; None if they share none. Refining
/// moves a pose far less than these bounds, and another reconstruction's frame far more.
pub fn poses_agree<'a>(
    known: &[(String, Pose)],
    found: impl Iterator<Item = (&'a str, Pose)>,
) -> Option<bool> {
    const RADIANS: f64 = 0.1;
    const SHARE_OF_SPREAD: f64 = 0.1;
    let known: HashMap<_, _> = known.iter().map(|(name, pose)| (name.as_str(), pose)).collect();
    let pairs: Vec<_> = found.filter_map(|(name, pose)| Some((*known.get(name)?, pose))).collect();
    let median =
        |of: &dyn Fn(&Pose, &Pose) -> f64| quantile(pairs.iter().map(|(a, b)| of(a, b)), 0.5);
    let middle = median_point(&pairs.iter().map(|it| it.0.position).collect::<Vec<_>>());
    let spread = median(&|a, _| a.position.distance(middle)).max(1e-6);
    (!pairs.is_empty()).then(|| {
        median(&|a, b| angle_of(a.rotation * b.rotation.transpose())) < RADIANS
            && median(&|a, b| a.position.distance(b.position)) < SHARE_OF_SPREAD * spread
    })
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
