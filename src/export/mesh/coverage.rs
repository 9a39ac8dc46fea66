//! A first, coarse render from every camera: where the surface is, and how finely it was seen.

use std::f64::consts::PI;

use anyhow::Result;
use glam::{DVec2, UVec2, Vec3};

use crate::core::{Reporter, quantile, sample};
use crate::geometry::orbit::Orbit;
use crate::geometry::{Camera, Horizon};
use crate::render::Renderer;

const MOST_POINTS: usize = 6_000_000;
/// A block is at least 16 pixels wide, so every fourth pixel finds them all.
const LEAST_SPACING: f64 = 4.0;

pub struct Coverage {
    /// From the splats' origin.
    pub points: Vec<Vec3>,
    /// The median width of a pixel on the surface.
    pub footprint: f32,
}

impl Coverage {
    pub fn new(
        renderer: &mut Renderer,
        cameras: &[Camera],
        horizon: Horizon,
        reporter: &Reporter,
    ) -> Result<Self> {
        let pixels: usize = cameras.iter().map(Camera::pixels).sum();
        let spacing = (pixels as f64 / MOST_POINTS as f64).sqrt().max(LEAST_SPACING);
        let (mut points, mut footprints) = (Vec::new(), Vec::new());
        for (index, camera) in cameras.iter().enumerate() {
            let small = camera.shrunk(spacing);
            let (mut depths, width) =
                (renderer.render_surface(&small)?.median_depth(), small.size.x as usize);
            let is_sky = |depth: f32| {
                horizon.is_beyond(camera.position + f64::from(depth) * camera.forward())
            };
            depths.iter_mut().filter(|it| is_sky(**it)).for_each(|it| *it = 0.0);
            for (pixel, &depth) in depths.iter().enumerate().filter(|it| *it.1 > 0.0) {
                let pixel = DVec2::new((pixel % width) as f64, (pixel / width) as f64) + 0.5;
                points.push(
                    (small.unproject(pixel, depth.into()) - renderer.settings.origin).as_vec3(),
                );
            }
            let some = sample(&depths, 1000).filter(|depth| **depth > 0.0);
            footprints.extend(some.map(|&depth| f64::from(depth) / camera.focal.x));
            reporter.progress("surveying", "view", index + 1, cameras.len())?;
        }
        Ok(Self { points, footprint: quantile(footprints, 0.5) as f32 })
    }
}

/// Stands in for the photos of a bare model: rings from a little below it to nearly overhead.
pub fn all_around(orbit: &Orbit) -> Vec<Camera> {
    const RINGS: [(f64, u32); 5] = [(-15.0, 12), (10.0, 24), (30.0, 24), (50.0, 16), (75.0, 8)];
    const SIZE: UVec2 = UVec2::new(960, 720);
    let ring = |(degrees, count): (f64, u32)| {
        let ring = Orbit { pitch: degrees * PI / 180.0, swing: None, ..*orbit };
        (0..count).map(move |index| ring.camera(f64::from(index) / f64::from(count), SIZE))
    };
    RINGS.into_iter().flat_map(ring).collect()
}
