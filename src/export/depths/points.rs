//! Confirmed depths as points in space.

use anyhow::Result;
use glam::{DVec2, Vec3};

use super::stages::Depths;
use super::texel::{GUESSED, MATCHED, Texel, normal_from};
use crate::geometry::Camera;

#[derive(Clone, Copy)]
pub struct Point {
    /// From the splats' origin.
    pub position: Vec3,
    pub normal: Vec3,
    /// The width of its pixel.
    pub footprint: f32,
    pub is_matched: bool,
    /// Whether it is plain, and only the splats vouch for its depth.
    pub is_guess: bool,
    /// Whether a nearer view has the same point.
    pub is_repeated: bool,
}

impl Depths {
    /// Hands `take` what `pick` makes of each view's points, from every `step`th pixel each way.
    pub fn each_point<T: Send>(
        &mut self,
        step: usize,
        pick: impl Fn(Point) -> Option<T> + Sync,
        mut take: impl FnMut(&mut Self, Vec<T>) -> Result<()>,
    ) -> Result<()> {
        let origin = self.source.origin();
        let work = |camera: &Camera, map: &[Texel]| {
            let (to_world, mut picked) = (camera.rotation.transpose().as_mat3(), Vec::new());
            for (y, row) in map.chunks(camera.size.x as usize).enumerate().step_by(step) {
                for (x, it) in
                    row.iter().enumerate().step_by(step).filter(|it| it.1.confirmed != 0.0)
                {
                    let (pixel, depth) = (DVec2::new(x as f64, y as f64) + 0.5, it.confirmed.abs());
                    picked.extend(pick(Point {
                        position: (camera.unproject(pixel, depth.into()) - origin).as_vec3(),
                        normal: to_world * normal_from(it.normal),
                        footprint: depth / camera.focal.x as f32,
                        is_matched: it.score >= MATCHED,
                        is_guess: it.score == GUESSED,
                        is_repeated: it.confirmed < 0.0,
                    }));
                }
            }
            picked
        };
        self.each_map("gathering points", work, |depths, _, picked| take(depths, picked))
    }

    /// From about `most` pixels, or from every `least_step`th if that is fewer.
    pub fn some_points(&mut self, most: usize, least_step: usize) -> Result<Vec<Point>> {
        let pixels: usize = self.grids.iter().map(Camera::pixels).sum();
        let mut all = Vec::new();
        self.each_point((pixels / most).isqrt().max(least_step), Some, |_, points| {
            all.extend(points);
            Ok(())
        })?;
        Ok(all)
    }
}
