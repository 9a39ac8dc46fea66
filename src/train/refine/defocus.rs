//! A first guess of a photo's defocus, from how its fine detail falls off with depth.
//!
//! The model soon takes on the blur that its photos share, so a fit that starts from no blur finds
//! only a part of it. This guess looks at the photo alone.

use glam::DVec2;

use super::blur::MOST_DISPARITY;
use super::cells::Cell;
use crate::core::quantile;

/// The logarithm of a cell's fine detail over its coarse detail, if it is sharp and if it is wholly
/// blurred, and the radius in pixels that gives their mean. They are fitted to discs of blur on a
/// power spectrum of 1/f^2.25, as natural scenes have.
const SHARP: f64 = -0.82;
const BLURRED: f64 = -3.7;
const HALFWAY: f64 = 2.15;
/// A cell with this mean coarse detail counts for half. A plain one shows only noise.
const PLAIN: f64 = 0.006;
/// The cells' depths are rough and bands mix them, so the best fit is about this much too narrow.
/// Training also narrows a blur more readily than it widens one.
const WIDENING: f64 = 1.4;
const BANDS: usize = 16;
/// The radii that are tried, in pixels of the picture.
const RADIUS_STEP: f64 = 0.25;
const WIDEST: i32 = 28;

fn log_ratio(radius: f64) -> f64 {
    SHARP + (BLURRED - SHARP) * radius.powi(2) / (radius.powi(2) + HALFWAY.powi(2))
}

/// The circle of confusion has a radius of |x + y·disparity| pixels. The cells come with their
/// depths, the nearest first.
pub fn guess_defocus(cells: &[(&Cell, f64)], usual_depth: f64) -> DVec2 {
    let band = |cells: &[(&Cell, f64)]| {
        let (mut sum, mut weights) = (0.0, 0.0);
        for (cell, _) in cells.iter().filter(|it| it.0.fine_detail * it.0.coarse_detail > 0.0) {
            let coarse = f64::from(cell.coarse_detail / cell.samples);
            let weight = coarse / (coarse + PLAIN);
            sum += weight * f64::from(cell.fine_detail / cell.coarse_detail).ln();
            weights += weight;
        }
        let disparity = usual_depth / quantile(cells.iter().map(|it| it.1), 0.5) - 1.0;
        (weights > 0.0).then(|| (disparity.min(MOST_DISPARITY.into()), sum / weights, weights))
    };
    let bands = Vec::from_iter(cells.chunks(cells.len().div_ceil(BANDS).max(1)).filter_map(band));
    let error = |guess: DVec2| {
        let errors = bands.iter().map(|&(disparity, measured, weight)| {
            weight * (measured - log_ratio(guess.x + guess.y * disparity)).abs()
        });
        (guess, errors.sum::<f64>())
    };
    let guesses = (0..=WIDEST).flat_map(|y| (-WIDEST..=WIDEST).map(move |x| glam::ivec2(x, y)));
    let errors = guesses.map(|it| error(RADIUS_STEP * it.as_dvec2()));
    WIDENING * errors.fold(error(DVec2::ZERO), |best, it| if it.1 < best.1 { it } else { best }).0
}

#[test]
fn the_aperture_and_the_depth_in_focus_are_found_and_plain_cells_hardly_count() {
    for truth in [DVec2::ZERO, DVec2::new(0.0, 4.0), DVec2::new(1.5, 3.0), DVec2::new(-2.0, 2.5)] {
        let cell = |index: u32| {
            let disparity = 1.0 - f64::from(index) / 100.0;
            let ratio = log_ratio(truth.x + truth.y * disparity).exp() as f32;
            let [fine_detail, coarse_detail] =
                if index % 2 == 1 { [1e-3; 2] } else { [ratio, 1.0] };
            let cell = Cell { samples: 64.0, fine_detail, coarse_detail, ..Cell::default() };
            (cell, 5.0 / (1.0 + disparity))
        };
        let cells = Vec::from_iter((0..192).map(cell));
        let guess = guess_defocus(&Vec::from_iter(cells.iter().map(|it| (&it.0, it.1))), 5.0);
        assert!((guess / WIDENING).distance(truth) < 0.4, "{guess} for {truth}");
    }
    assert_eq!(guess_defocus(&[], 5.0), DVec2::ZERO);
}
