//! An observation's error, as bundle adjustment minimises it.

use glam::{DVec2, DVec3};
use nalgebra::{Matrix2x3, Matrix2x6, Vector2};

use super::calibration::{OWN_TERMS, SHARED_TERMS};
use super::model::{Cameras, Observation};
use crate::geometry::{LENS_TERMS, equidistant};

/// A point behind its camera counts as this many pixels off.
const LOST: f64 = 1000.0;

#[derive(Clone, Copy)]
pub struct Objective {
    /// Whether errors are angles, times the focal length. Those pull a point round from behind a
    /// camera, but say nothing of the lens.
    pub by_angle: bool,
    /// Errors beyond this many pixels count less and less (Cauchy's loss).
    pub scale: f64,
}

/// A residual and its Jacobians, all times the root of the loss's weight.
pub struct Linearised {
    pub residual: Vector2<f64>,
    /// With respect to the pose, as [`crate::geometry::Pose::moved`] takes it, to the lens's own
    /// terms, and to its family's.
    pub jacobians: [Matrix2x6<f64>; 3],
    pub jacobian_point: Matrix2x3<f64>,
}

type Slopes = ([DVec3; 2], [[f64; LENS_TERMS]; 2]);

impl Objective {
    #[inline]
    fn error(
        &self,
        cameras: &Cameras,
        local: DVec3,
        seen: &Observation,
    ) -> Option<(DVec2, Slopes)> {
        let (lens, pixel) = (cameras.lens(seen.photo()), seen.keypoint.pixel.as_dvec2());
        if !self.by_angle {
            return lens
                .project(local)
                .map(|it| (it.pixel - pixel, (it.jacobian_point, it.jacobian_lens)));
        }
        let ray = lens.ray(pixel);
        let (across, down) = ray.any_orthonormal_pair();
        let frame = glam::DMat3::from_cols(across, down, ray);
        let (angle, slopes) = equidistant(frame.transpose() * local);
        Some((
            angle * lens.focal.x,
            (slopes.map(|it| frame * it * lens.focal.x), [[0.0; LENS_TERMS]; 2]),
        ))
    }

    pub fn cost(&self, cameras: &Cameras, position: DVec3, seen: &Observation) -> f64 {
        let local = cameras.poses[seen.photo()].map(|pose| pose.local(position));
        let error = local.and_then(|local| self.error(cameras, local, seen));
        let length = error.map_or(LOST, |it| it.0.length()) * f64::from(seen.keypoint.weight);
        self.scale.powi(2) * (length / self.scale).powi(2).ln_1p()
    }

    #[inline]
    pub fn linearise(
        &self,
        cameras: &Cameras,
        position: DVec3,
        seen: &Observation,
    ) -> Option<Linearised> {
        let pose = cameras.poses[seen.photo()].as_ref()?;
        let (local, weight) = (pose.local(position), f64::from(seen.keypoint.weight));
        let (error, (jacobian_local, jacobian_lens)) = self.error(cameras, local, seen)?;
        let weight = weight / (1.0 + (weight / self.scale).powi(2) * error.length_squared()).sqrt();
        let jacobian_point = jacobian_local.map(|it| pose.rotation.transpose() * it * weight);
        let jacobian_rotation = jacobian_local.map(|it| local.cross(it) * weight);
        let by_pose = Matrix2x6::from_fn(|row, it| {
            if it < 3 { jacobian_rotation[row][it] } else { -jacobian_point[row][it - 3] }
        });
        let by_lens = |terms: &[usize]| {
            Matrix2x6::from_fn(|row, it| {
                terms.get(it).map_or(0.0, |&term| jacobian_lens[row][term] * weight)
            })
        };
        Some(Linearised {
            residual: Vector2::new(error.x, error.y) * weight,
            jacobians: [by_pose, by_lens(&OWN_TERMS), by_lens(&SHARED_TERMS)],
            jacobian_point: Matrix2x3::from_fn(|row, axis| jacobian_point[row][axis]),
        })
    }
}
