//! How much more blurred a photo is than the model's picture, and whether a capture's photos differ
//! in that.
//!
//! A small blur with covariance C adds ½·Σᵢⱼ Cᵢⱼ·∂ᵢ∂ⱼI to a picture I, so C follows by regression.
//! A young model is softer than all its photos, but about equally for each.

use glam::{DMat3, DVec2, DVec3};
use serde::{Deserialize, Serialize};

use super::blur::variance;
use super::cells::Cell;
use crate::core::quantile;

/// A capture is blurred if a quarter of its photos differ from the usual by this variance along
/// some direction, or if most have the second more than the model at some depth, in the photos'
/// pixels².
const SHAKEN: f64 = 1.3;
const DEFOCUSED: f64 = 0.7;
/// The same for the first test, when the model is still rough.
const CLEARLY_SHAKEN: f64 = 5.0;
const CLEARLY_DEFOCUSED: f64 = 1.9;
/// Blurs that were fitted are kept if a quarter of them have this variance.
const WIDE: f64 = 1.3;
const BANDS: usize = 4;

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Softness {
    /// Cxx − Cyy and 2·Cxy. Its length is the variance along a streak.
    pub streak: DVec2,
    /// The mean of Cxx and Cyy, in the band of depths where that is greatest.
    pub defocus: f64,
}

impl Softness {
    /// Each cell has its weight and its depth.
    pub fn of(mut cells: Vec<(&Cell, f64, f64)>) -> Self {
        let regress = |cells: &[(&Cell, f64, f64)]| {
            let (mut matrix, mut side) = (DMat3::ZERO, DVec3::ZERO);
            for &(cell, weight, _) in cells {
                let ([xx, yy, xy], [a, b, c]) = (
                    cell.squared_curvatures.as_dvec3().into(),
                    cell.crossed_curvatures.as_dvec3().into(),
                );
                matrix += DMat3::from_cols_array(&[xx, a, c, a, yy, b, c, b, xy]) * weight;
                side += weight * cell.error_by_curvature.as_dvec3();
            }
            let damping = 0.01 * (matrix.x_axis.x + matrix.y_axis.y) + 1e-12;
            (matrix + DMat3::IDENTITY * damping).inverse() * side * DVec3::new(2.0, 2.0, 1.0)
        };
        let whole = regress(&cells);
        cells.sort_by(|a, b| a.2.total_cmp(&b.2));
        let bands = cells.chunks(cells.len().div_ceil(BANDS).max(1)).map(regress);
        let defocus = bands.map(|it| it.x.midpoint(it.y)).fold(f64::MIN, f64::max);
        Self { streak: DVec2::new(whole.x - whole.y, 2.0 * whole.z), defocus }
    }

    /// For a picture that is `factor` times larger.
    pub fn enlarged(self, factor: f64) -> Self {
        Self { streak: self.streak * factor * factor, defocus: self.defocus * factor * factor }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum BlurTest {
    First,
    Last,
}

impl BlurTest {
    pub fn finds_blur(self, photos: &[Softness]) -> bool {
        let usual =
            DVec2::from([0, 1].map(|axis| quantile(photos.iter().map(|it| it.streak[axis]), 0.5)));
        let shake = quantile(photos.iter().map(|it| it.streak.distance(usual)), 0.75);
        let defocus = quantile(photos.iter().map(|it| it.defocus), 0.25);
        match self {
            Self::First => shake > CLEARLY_SHAKEN || defocus > CLEARLY_DEFOCUSED,
            Self::Last => shake > SHAKEN || defocus > DEFOCUSED,
        }
    }
}

pub fn are_wide(blurs: &[Vec<f32>]) -> bool {
    quantile(blurs.iter().map(|it| variance(it)), 0.75) > WIDE
}
