//! How much more blurred a photo is than the model's picture.
//!
//! A small blur with covariance C adds ½·Σᵢⱼ Cᵢⱼ·∂ᵢ∂ⱼI to a picture I, so C follows by regression.
//! A young model is softer than all its photos, but about equally for each.

use glam::{DMat3, DVec2, DVec3};
use serde::{Deserialize, Serialize};

use super::cells::Cell;
use super::defocus::guess_defocus;

const BANDS: usize = 4;

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Softness {
    /// Cxx − Cyy and 2·Cxy. Its length is the variance along a streak.
    pub streak: DVec2,
    /// The mean of Cxx and Cyy, in the band of depths where that is greatest.
    pub defocus: f64,
    /// From [`guess_defocus`].
    #[serde(default)]
    pub circle: DVec2,
}

impl Softness {
    /// Each cell has its weight and its depth.
    pub fn of(mut cells: Vec<(&Cell, f64, f64)>, usual_depth: f64) -> Self {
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
        let circle =
            guess_defocus(&Vec::from_iter(cells.iter().map(|it| (it.0, it.2))), usual_depth);
        Self { streak: DVec2::new(whole.x - whole.y, 2.0 * whole.z), defocus, circle }
    }

    /// For a picture that is `factor` times larger.
    pub fn enlarged(self, factor: f64) -> Self {
        let (Self { streak, defocus, circle }, square) = (self, factor * factor);
        Self { streak: streak * square, defocus: defocus * square, circle: circle * factor }
    }
}
