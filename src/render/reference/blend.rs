//! Blending, with no tiles: every pixel looks at every splat.

use glam::{DVec4, UVec2};

use super::project::{Ellipse, Row, project};
use crate::core::raster::places;
use crate::geometry::Camera;

/// Premultiplied pixels, row by row.
pub fn blend(mut ellipses: Vec<Ellipse>, size: UVec2) -> Vec<DVec4> {
    ellipses.sort_by(|a, b| a.depth.total_cmp(&b.depth));
    let pixel = |place: UVec2| {
        let centre = place.as_dvec2() + 0.5;
        let mut sum = DVec4::ZERO;
        for ellipse in &ellipses {
            let Some(alpha) = ellipse.alpha_at(centre) else { continue };
            if (1.0 - sum.w) * (1.0 - alpha) < 1e-4 {
                break;
            }
            sum += ellipse.colour.extend(1.0) * alpha * (1.0 - sum.w);
        }
        sum
    };
    places(size).map(pixel).collect()
}

/// Projects and blends.
pub fn render(rows: &[Row], camera: &Camera, antialias: bool) -> Vec<DVec4> {
    blend(rows.iter().filter_map(|row| project(row, camera, antialias)).collect(), camera.size)
}
