//! Priors on positions: GPS fixes for cameras, and surveyed places for control points.
//! A standard deviation of theirs costs as much as a pixel of an observation.

use glam::DVec3;
use nalgebra::{Matrix3, Vector3};

use super::residual::Objective;

/// A mark this many pixels from its point is on something else.
pub const MISMARKED: f64 = 10.0;
/// Beyond this many standard deviations, an anchor pulls less and less (Cauchy's loss).
const SCALE: f64 = 4.0;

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
}

impl Anchors {
    pub const NONE: &'static Self = &Self { cameras: Vec::new(), points: Vec::new() };

    /// A control point's marks were placed by a person, so none is taken for a false match.
    pub fn objective(&self, point: usize, usual: Objective) -> Objective {
        if point < self.points.len() { Objective { scale: MISMARKED, ..usual } } else { usual }
    }

    pub fn camera(&self, photo: usize) -> Option<&Anchor> {
        self.cameras.get(photo)?.as_ref()
    }
}

impl Anchor {
    /// The squared distance in standard deviations.
    pub fn misfit(&self, position: DVec3) -> f64 {
        ((position - self.position) * self.precision).length_squared()
    }

    pub fn cost(&self, position: DVec3) -> f64 {
        SCALE.powi(2) * (self.misfit(position) / SCALE.powi(2)).ln_1p()
    }

    /// JᵀJ and Jᵀr.
    pub fn linearise(&self, position: DVec3) -> (Matrix3<f64>, Vector3<f64>) {
        let weights = self.precision.powf(2.0) / (1.0 + self.misfit(position) / SCALE.powi(2));
        let gradient = weights * (position - self.position);
        (Matrix3::from_diagonal(&weights.to_array().into()), gradient.to_array().into())
    }
}
