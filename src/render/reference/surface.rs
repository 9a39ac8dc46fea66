//! Depths and normals, from the covariance's own matrix.

use glam::{DMat2, DMat3, DVec2, DVec3, UVec2};

use super::project::{Ellipse, Row, axes, jacobian, project};
use crate::core::raster::places;
use crate::geometry::Camera;

/// The normal and alpha, the mean depth (all premultiplied), and the median depth.
pub type Texel = [f64; 6];

struct Surfel {
    ellipse: Ellipse,
    normal: DVec3,
    slopes: DVec2,
}

fn surfel(row: &Row, camera: &Camera, antialias: bool) -> Option<Surfel> {
    let ellipse = project(row, camera, antialias)?;
    let local = camera.rotation * (DVec3::from_slice(row) - camera.position);
    let axes = camera.rotation * axes(row);
    let (covariance, to_screen) = (axes * axes.transpose(), jacobian(local, camera));
    let on_screen = DMat2::from_mat3(to_screen * covariance * to_screen.transpose());
    let with_depth = (to_screen * covariance * DVec3::Z).truncate();
    let slopes = (on_screen + DMat2::IDENTITY * 0.3).inverse() * with_depth;
    Some(Surfel { ellipse, normal: -(DMat3::inverse(&covariance) * local).normalize(), slopes })
}

pub fn render_surface(rows: &[Row], camera: &Camera, antialias: bool) -> Vec<Texel> {
    let mut surfels: Vec<_> = rows.iter().filter_map(|it| surfel(it, camera, antialias)).collect();
    surfels.sort_by(|a, b| a.ellipse.depth.total_cmp(&b.ellipse.depth));
    let texel = |pixel: UVec2| {
        let centre = pixel.as_dvec2() + 0.5;
        let (mut normal, mut cover, mut sum, mut median) = (DVec3::ZERO, 0.0, 0.0, 0.0);
        for it in &surfels {
            let Some(alpha) = it.ellipse.alpha_at(centre) else { continue };
            if (1.0 - cover) * (1.0 - alpha) < 1e-4 {
                break;
            }
            let depth = it.ellipse.depth + it.slopes.dot(centre - it.ellipse.centre);
            let weight = alpha * (1.0 - cover);
            if cover < 0.5 && cover + weight >= 0.5 {
                median = depth;
            }
            (normal, cover, sum) =
                (normal + weight * it.normal, cover + weight, sum + weight * depth);
        }
        [normal.x, normal.y, normal.z, cover, sum, median]
    };
    places(camera.size).map(texel).collect()
}
