//! An observation's error, as bundle adjustment minimises it.

use glam::{DVec2, DVec3};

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

/// A residual and its Jacobians, row by row, all times the root of the loss's weight.
pub struct Linearised {
    pub residual: [f64; 2],
    /// With respect to the pose, as [`crate::geometry::Pose::moved`] takes it, to the lens's own
    /// terms, and to its family's.
    pub jacobians: [[[f64; 6]; 2]; 3],
    pub jacobian_point: [[f64; 3]; 2],
}

type Slopes = ([DVec3; 2], [DVec2; LENS_TERMS]);

impl Objective {
    #[inline(always)]
    fn error(
        &self,
        cameras: &Cameras,
        local: DVec3,
        seen: &Observation,
    ) -> Option<(DVec2, Slopes)> {
        let (lens, pixel) = (cameras.lens(seen.photo()), seen.keypoint.pixel.as_dvec2());
        if !self.by_angle {
            let it = lens.project(local)?;
            return Some((it.pixel - pixel, (it.jacobian_point, it.jacobian_lens)));
        }
        let ray = lens.ray(pixel);
        let (across, down) = ray.any_orthonormal_pair();
        let frame = glam::DMat3::from_cols(across, down, ray);
        let (angle, [x, y]) = equidistant(frame.transpose() * local);
        let slopes = [frame * x * lens.focal.x, frame * y * lens.focal.x];
        Some((angle * lens.focal.x, (slopes, [DVec2::ZERO; LENS_TERMS])))
    }

    pub fn cost(&self, cameras: &Cameras, position: DVec3, seen: &Observation) -> f64 {
        let local = cameras.poses[seen.photo()].map(|pose| pose.local(position));
        let error = local.and_then(|local| self.error(cameras, local, seen));
        let squared = error.map_or(LOST * LOST, |it| it.0.length_squared());
        let in_scales = squared * (f64::from(seen.keypoint.weight) / self.scale).powi(2);
        self.scale.powi(2) * (1.0 + in_scales).ln()
    }

    #[inline(always)]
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
        let mut it = Linearised {
            residual: (error * weight).to_array(),
            jacobians: [[[0.0; 6]; 2]; 3],
            jacobian_point: [[0.0; 3]; 2],
        };
        for row in 0..2 {
            let by_local = jacobian_local[row] * weight;
            let by_point = pose.rotation.transpose() * by_local;
            it.jacobian_point[row] = by_point.into();
            it.jacobians[0][row] = bytemuck::cast([local.cross(by_local), -by_point]);
            for (node, terms) in [(1, &OWN_TERMS[..]), (2, &SHARED_TERMS[..])] {
                for (slope, &term) in it.jacobians[node][row].iter_mut().zip(terms) {
                    *slope = jacobian_lens[term][row] * weight;
                }
            }
        }
        Some(it)
    }
}
