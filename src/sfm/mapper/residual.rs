//! What bundle adjustment minimises: each observation's error, and each lens's distance from its
//! prior.

use glam::{DVec2, DVec3};
use nalgebra::{Matrix2x3, Matrix2x6, Vector2, Vector6};

use super::model::{Calibration, Cameras, Observation};
use crate::geometry::equidistant;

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
    /// With respect to a rotation and a translation, as [`crate::geometry::Pose::moved`] takes
    /// them.
    pub jacobian_pose: Matrix2x6<f64>,
    pub jacobian_lens: Matrix2x6<f64>,
    pub jacobian_point: Matrix2x3<f64>,
}

type Slopes = ([DVec3; 2], [[f64; 6]; 2]);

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
        Some((angle * lens.focal.x, (slopes.map(|it| frame * it * lens.focal.x), [[0.0; 6]; 2])))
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
        Some(Linearised {
            residual: Vector2::new(error.x, error.y) * weight,
            jacobian_pose: Matrix2x6::from_fn(|row, it| {
                if it < 3 { jacobian_rotation[row][it] } else { -jacobian_point[row][it - 3] }
            }),
            jacobian_lens: Matrix2x6::from_fn(|row, term| jacobian_lens[row][term] * weight),
            jacobian_point: Matrix2x3::from_fn(|row, axis| jacobian_point[row][axis]),
        })
    }
}

impl Calibration {
    /// Each term's offset from its prior, and the prior's weight in squared pixels for each
    /// observation. That is too weak to matter unless the capture leaves the term open, as flat
    /// ground seen from above does the focal length.
    pub fn pull(&self) -> (Vector6<f64>, Vector6<f64>) {
        let (lens, prior) = (self.lens, self.prior);
        let (radial, centre) = (lens.radial() - prior.radial(), lens.centre - prior.centre);
        let offsets = [
            (lens.focal.x / prior.focal.x).ln(),
            radial.x,
            radial.y,
            centre.x,
            centre.y,
            lens.stretch() - prior.stretch(),
        ];
        let (focal, shift) = (if self.is_trusted { 0.5 } else { 0.05 }, 1.0 / prior.focal.x);
        (offsets.into(), Vector6::new(focal, 0.03, 0.05, shift, shift, 5.0).map(|it: f64| it * it))
    }
}
