//! The far background's first splats: a dome of opaque ones, coloured as the sky.
//!
//! If the photos show little sky, it lies dormant while the model grows, and then only fills what
//! would be black.

use std::f64::consts::PI;

use glam::DVec3;

use crate::scene::Sky;
use crate::splats::Splat;
use crate::train::densify::split::{DORMANT, FAR_OPACITY};

const MOST_SPLATS: usize = 8000;
const SHARE_OF_BUDGET: f64 = 0.05;
/// In radii of the horizon.
const DISTANCE: f64 = 2.5;
/// The sine of the lowest elevation. The dome goes below the horizon, where the ground ends.
const LOWEST: f64 = -0.25;
/// In spacings. Then 1% of the light gets through the weakest spot.
const WIDTH: f64 = 0.75;

/// Their positions count from `origin`. Only a model that `grows` can wake any.
pub fn dome(sky: &Sky, origin: DVec3, budget: usize, grows: bool) -> Vec<Splat> {
    let count = MOST_SPLATS.min((SHARE_OF_BUDGET * budget as f64) as usize);
    let ((east, north), radius) = (sky.up.any_orthonormal_pair(), DISTANCE * sky.horizon.radius);
    // A Fibonacci lattice.
    let direction = |index: usize| {
        let height = 1.0 - (1.0 - LOWEST) * (index as f64 + 0.5) / count as f64;
        let (sine, cosine) = (PI * (3.0 - 5f64.sqrt()) * index as f64).sin_cos();
        height * sky.up + (1.0 - height * height).sqrt() * (cosine * east + sine * north)
    };
    let directions: Vec<_> = (0..count).map(direction).collect();
    let spacing = radius * (2.0 * PI * (1.0 - LOWEST) / count as f64).sqrt();
    let splat = |(direction, colour): (&DVec3, glam::Vec3)| {
        let position = (sky.horizon.centre - origin + radius * direction).as_vec3();
        let log_scale = [(WIDTH * spacing).ln() as f32; 3];
        let rotation = [1.0, 0.0, 0.0, 0.0];
        let splat = Splat::new(position.into(), log_scale, rotation, colour.into(), FAR_OPACITY);
        if grows && !sky.is_ample { Splat { opacity: DORMANT, ..splat } } else { splat }
    };
    directions.iter().zip(sky.colours(&directions)).map(splat).collect()
}
