//! Priors on positions: GPS fixes for cameras, and surveyed places for control points.

use glam::DVec3;
use nalgebra::{Matrix3, Vector3};

/// Beyond this many standard deviations, an anchor pulls less and less (Cauchy's loss).
const SCALE: f64 = 3.0;

#[derive(Clone, Copy, Debug)]
pub struct Anchor {
    pub position: DVec3,
    /// One over the standard deviation along each axis, so 0 for an unknown coordinate.
    pub precision: DVec3,
}

#[derive(Default)]
pub struct Anchors {
    /// By photo, or empty.
    pub cameras: Vec<Option<Anchor>>,
    /// For the first points.
    pub points: Vec<Anchor>,
    /// The standard deviation of an observation in pixels, which puts both in one unit.
    pub noise: f64,
}

impl Anchors {
    pub const NONE: &'static Self = &Self { cameras: Vec::new(), points: Vec::new(), noise: 1.0 };

    pub fn camera(&self, photo: usize) -> Option<&Anchor> {
        self.cameras.get(photo)?.as_ref()
    }
}

impl Anchor {
    /// The squared distance in standard deviations.
    pub fn misfit(&self, position: DVec3) -> f64 {
        ((position - self.position) * self.precision).length_squared()
    }

    pub fn cost(&self, position: DVec3, noise: f64) -> f64 {
        (noise * SCALE).powi(2) * (self.misfit(position) / SCALE.powi(2)).ln_1p()
    }

    /// JᵀJ and Jᵀr.
    pub fn linearise(&self, position: DVec3, noise: f64) -> (Matrix3<f64>, Vector3<f64>) {
        let weights =
            (noise * self.precision).powf(2.0) / (1.0 + self.misfit(position) / SCALE.powi(2));
        let gradient = weights * (position - self.position);
        (Matrix3::from_diagonal(&weights.to_array().into()), gradient.to_array().into())
    }
}
