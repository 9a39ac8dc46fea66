//! A first guess at every photo's position, once the rotations are known.
//!
//! A pair gives its baseline's direction, and its length as a share of the distance to what both
//! photos see. That distance is found for each photo first, and so the lengths are known. Unlike
//! directions alone, this also holds along a straight path.

use glam::{DMat3, DVec3};

use super::averaging::{Averaging, Difference};
use super::baselines::Depth;
use super::graph::Edge;

/// What a sound edge may be off by: in the logarithm of a distance, and in baselines.
const USUAL_ERROR: f64 = 0.3;
/// The same for a ratio of distances that shared keypoints gave.
const MEASURED_ERROR: f64 = 0.1;
/// A shorter baseline, as a share of the distance, is known no better than this one.
const SHORT: f64 = 0.05;

pub struct Positions {
    pub centres: Vec<DVec3>,
    /// Each photo's usual distance to what it sees.
    pub distances: Vec<f64>,
    /// For each edge, whether it agrees.
    pub agrees: Vec<bool>,
}

struct Shift {
    by: DVec3,
    usual_error: f64,
}

impl Difference for Shift {
    type Value = DVec3;
    const START: DVec3 = DVec3::ZERO;
    const MOST_DRIFT: f64 = f64::INFINITY;
    const MOST_ERRORS: f64 = 5.0;

    fn length(&self) -> f64 {
        self.by.length()
    }

    fn usual_error(&self) -> f64 {
        self.usual_error
    }

    fn cross(&self, from: DVec3, is_forward: bool) -> DVec3 {
        if is_forward { from + self.by } else { from - self.by }
    }

    fn misfit(&self, [first, second]: [DVec3; 2]) -> DVec3 {
        first + self.by - second
    }

    fn moved(value: DVec3, step: DVec3) -> DVec3 {
        value + step
    }
}

/// Edges come with their strengths and their median depths.
pub fn average(
    rotations: &[DMat3],
    edges: &[(&Edge, f64, [f64; 2])],
    depths: &[[Depth; 2]],
) -> Positions {
    let (ends, strengths): (Vec<_>, Vec<_>) = edges.iter().map(|it| (it.0.photos, it.1)).unzip();
    let averaging = Averaging::new(rotations.len(), &ends, &strengths);
    let ratio = |[a, b]: &[Depth; 2]| Shift {
        by: DVec3::X * (b.in_baselines / a.in_baselines).ln(),
        usual_error: if a.is_measured && b.is_measured { MEASURED_ERROR } else { USUAL_ERROR },
    };
    let (logarithms, _) = averaging.fit(&depths.iter().map(ratio).collect::<Vec<_>>());
    let distances: Vec<_> = logarithms.into_iter().map(|it| it.x.exp()).collect();
    let baseline = |((edge, ..), [a, b]): (&(&Edge, f64, [f64; 2]), &[Depth; 2])| {
        let distance = edge.photos.map(|photo| distances[photo].sqrt()).iter().product::<f64>();
        let length = distance / (a.in_baselines * b.in_baselines).sqrt();
        let direction = rotations[edge.photos[1]].transpose() * -edge.pose.translation;
        Shift { by: direction * length, usual_error: USUAL_ERROR * (length + SHORT * distance) }
    };
    let (centres, agrees) =
        averaging.fit(&edges.iter().zip(depths).map(baseline).collect::<Vec<_>>());
    Positions { centres, distances, agrees }
}
