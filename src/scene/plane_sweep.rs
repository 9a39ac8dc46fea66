//! The depth of the ground in a survey, from its photos alone: the plane on which neighbouring
//! photos agree best (Collins 1996, A Space-Sweep Approach to True Multi-Image Matching).

use glam::{DVec4, UVec2};
use rayon::prelude::*;

use super::photos::view::View;
use crate::core::raster::{cell_at, places};
use crate::core::{quantile, sample};
use crate::geometry::Camera;

/// Pairs of photos are compared, at this many pixels on the longer side.
const PAIRS: usize = 16;
const SIDE: f64 = 96.0;
/// A plane counts if the photos overlap on it by this share, and correlate this well.
const LEAST_OVERLAP: f64 = 0.2;
const LEAST_CORRELATION: f64 = 0.3;

pub fn ground_depth(views: &[View]) -> Option<f64> {
    let of_view = |view: &&View| {
        let baseline = |other: &&View| other.camera.position.distance(view.camera.position);
        let nearest = views
            .iter()
            .filter(|it| baseline(it) > 0.0)
            .min_by(|a, b| baseline(a).total_cmp(&baseline(b)))?;
        best_plane(&Detail::of(view)?, &Detail::of(nearest)?)
    };
    let depths: Vec<_> =
        sample(views, PAIRS).collect::<Vec<_>>().par_iter().filter_map(of_view).collect();
    (!depths.is_empty()).then(|| quantile(depths, 0.5))
}

/// A small photo's Laplacian, on which exposure and vignetting have little effect.
struct Detail {
    camera: Camera,
    values: Vec<f64>,
}

impl Detail {
    fn of(view: &View) -> Option<Self> {
        let view = view.clone().downscaled(f64::from(view.camera.size.max_element()) / SIDE);
        let photo = view.load().ok()?;
        let size = photo.size;
        let grey = |x: u32, y: u32| {
            photo.at(UVec2::new(x, y))[..3].iter().map(|&it| f64::from(it)).sum::<f64>()
        };
        // Two pixels apart, so that a match survives poses that are a pixel off.
        let laplacian = |UVec2 { x, y }| {
            4.0 * grey(x, y)
                - grey(x.saturating_sub(2), y)
                - grey(x + 2, y)
                - grey(x, y.saturating_sub(2))
                - grey(x, y + 2)
        };
        let values = places(size).map(laplacian).collect();
        Some(Self { camera: view.camera, values })
    }
}

/// Steps through planes half a pixel of disparity apart, and scores each by normalised
/// cross-correlation.
fn best_plane(own: &Detail, other: &Detail) -> Option<f64> {
    let camera = &own.camera;
    let correlation = |depth: f64| {
        let pair = |(pixel, &value): (UVec2, &f64)| {
            let pixel = pixel.as_dvec2() + 0.5;
            let there = other.camera.sees(camera.unproject(pixel, depth))?.0.as_uvec2();
            let theirs = other.values[cell_at(there, other.camera.size)];
            Some(DVec4::new(value * theirs, value * value, theirs * theirs, 1.0))
        };
        let sums: DVec4 = places(camera.size).zip(&own.values).filter_map(pair).sum();
        let score = sums.x / (sums.y * sums.z).sqrt();
        (sums.w > LEAST_OVERLAP * own.values.len() as f64 && score > LEAST_CORRELATION)
            .then_some((score, depth))
    };
    let at_one_pixel = camera.focal.x * camera.position.distance(other.camera.position);
    let depths = (2..2 * SIDE as u32).map(|halves| 2.0 * at_one_pixel / f64::from(halves));
    depths.filter_map(correlation).max_by(|a, b| a.0.total_cmp(&b.0)).map(|best| best.1)
}
