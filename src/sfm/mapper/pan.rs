//! Telling a pan from a capture. Through a wrong lens, a pan looks just like a flat wall that the
//! camera walked along, and gives a model that fits well. So every likely lens is tried.

use glam::DVec2;
use rayon::prelude::*;

use super::graph::{Edge, STILL, TOLERANCE};
use super::model::Capture;
use crate::core::sample;
use crate::geometry::Lens;
use crate::geometry::Projection::{self, Equidistant, Perspective};
use crate::sfm::estimators::rotation_alone;

/// In longer sides, and the factor from one to the next.
const FOCALS: [f64; 2] = [0.3, 3.0];
const STEP: f64 = 1.02;
/// A translation past a plane looks like a rotation with an infinite focal length. Beyond this
/// focal length, the two are hard to tell apart.
const LONGEST: f64 = 2.2;
/// Each with its first radial term.
const KINDS: [(Projection, f64); 5] = [
    (Perspective, 0.0),
    (Perspective, 0.05),
    (Perspective, -0.05),
    (Perspective, -0.12),
    (Equidistant, 0.0),
];
/// In longer sides, unless that of the view graph is more. The lenses are too coarse for less.
const LEAST_TOLERANCE: f64 = 0.0025;
/// Of the edges, this share may have moved.
const EXCEPTIONS: f64 = 0.1;
const MOST_EDGES: usize = 30;
const MOST_MATCHES: usize = 60;

/// Some of an edge's inliers, and how far they may be off, in longer sides.
struct Matches {
    pixels: Vec<[DVec2; 2]>,
    tolerance: f64,
}

impl Matches {
    fn of(capture: &Capture, edge: &Edge) -> Self {
        let photos = edge.photos.map(|it| &capture.photos[it]);
        let pixel = |indices: &[u16; 2], side: usize| {
            let photo = photos[side];
            photo.keypoints[usize::from(indices[side])].pixel.as_dvec2() / photo.size.max_element()
        };
        let pixels = sample(&edge.inliers, MOST_MATCHES).map(|it| [pixel(it, 0), pixel(it, 1)]);
        let tolerance = (TOLERANCE / photos[0].size.max_element()).max(LEAST_TOLERANCE);
        Self { pixels: pixels.collect(), tolerance }
    }

    /// Whether a rotation alone fits, and its mean error in tolerances, of which each match adds
    /// one at most.
    fn fit(&self, lens: &Lens) -> (bool, f64) {
        let rays: Vec<_> = self.pixels.iter().map(|it| it.map(|pixel| lens.ray(pixel))).collect();
        let angle = self.tolerance / lens.focal.x;
        let (rotation, share) = rotation_alone(&rays, angle);
        let errors = rays.iter().map(|&[a, b]| ((rotation * a).distance(b) / angle).min(1.0));
        (share >= STILL, errors.sum::<f64>() / rays.len() as f64)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Motion {
    Moved,
    /// A pan through a long lens, or short steps past something flat.
    Unclear,
    Turned,
}

/// By which lens, if any, lets rotations alone explain these edges.
pub fn motion(capture: &Capture, edges: &[&Edge]) -> Motion {
    let edges: Vec<_> = sample(edges, MOST_EDGES).map(|it| Matches::of(capture, it)).collect();
    let cost = |lens: &Lens| {
        let (mut spared, mut cost) = ((EXCEPTIONS * edges.len() as f64) as usize, 0.0);
        for (is_still, error) in edges.iter().map(|it| it.fit(lens)) {
            spared = spared.checked_sub(usize::from(!is_still))?;
            cost += error;
        }
        Some((cost, lens.focal.x))
    };
    let focals = (0..).map(|it| FOCALS[0] * STEP.powi(it)).take_while(|&it| it < FOCALS[1]);
    let lenses = focals.flat_map(|focal| {
        KINDS.map(|(kind, bend)| Lens::centred(focal, kind).with_radial(glam::DVec3::X * bend))
    });
    let fitting: Vec<_> = Vec::from_iter(lenses).par_iter().filter_map(cost).collect();
    match fitting.into_iter().min_by(|a, b| a.0.total_cmp(&b.0)) {
        Some((_, focal)) if focal < LONGEST => Motion::Turned,
        Some(_) => Motion::Unclear,
        None => Motion::Moved,
    }
}
