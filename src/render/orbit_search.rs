//! Choosing an orbit for a model that has no cameras. From inside a wall, from behind a façade or
//! from far off, much of a picture is blur.

use std::f64::consts::TAU;

use anyhow::Result;
use glam::{UVec2, Vec4};
use image::Rgba32FImage;

use super::project::Paint;
use super::renderer::Renderer;
use crate::geometry::orbit::Orbit;

const TRIAL_SIZE: UVec2 = UVec2::new(192, 128);
const CELL: usize = 16;
/// A cell shows all the detail that counts at this mean second difference, and is drawn in full
/// from this alpha.
const DETAILED: f32 = 0.02;
const DRAWN: f32 = 0.2;
const ANGLES: usize = 12;
const DISTANCES: i32 = 9;
const CLOSER: f64 = 0.72;
/// The orbit goes all the way round if that has this share of the detail of its best arc.
const ROUND: f32 = 0.78;
/// A farther orbit shows more, so it is taken if it has this share of the best one's detail.
const FARTHER: f32 = 0.97;

/// The share of a picture's drawn cells that hold detail.
fn detail(picture: &Rgba32FImage) -> f32 {
    let width = picture.width() as usize;
    let of_cell = |band: &[[f32; 4]], left: usize| {
        let threes = band.chunks(width).flat_map(|row| row[left..][..CELL].windows(3));
        let [bend, alpha] = threes.fold([0.0; 2], |[bend, alpha], three| {
            let [a, b, c] = [0, 1, 2].map(|it| Vec4::from(three[it]));
            [bend + (a + c - 2.0 * b).truncate().abs().element_sum(), alpha + b.w]
        });
        let samples = (CELL * (CELL - 2)) as f32;
        glam::vec2(bend / DETAILED, alpha / DRAWN).min(glam::Vec2::splat(samples))
    };
    let bands = picture.as_chunks::<4>().0.chunks(width * CELL);
    let cells = bands.flat_map(|band| (0..width).step_by(CELL).map(move |it| of_cell(band, it)));
    let total = cells.sum::<glam::Vec2>();
    total.x / (total.y + 1.0)
}

/// Mean plus minimum, since one blurred view spoils a film.
fn merit(views: &[f32]) -> f32 {
    views.iter().sum::<f32>() / views.len() as f32 + views.iter().copied().fold(f32::MAX, f32::min)
}

/// The first that is nearly as good as the best, and the best's merit.
fn farthest(trials: &[(Orbit, f32)]) -> (Orbit, f32) {
    let best = trials.iter().map(|it| it.1).fold(0.0, f32::max);
    (trials.iter().find(|it| it.1 >= FARTHER * best).unwrap_or(&trials[0]).0, best)
}

impl Renderer {
    /// Brings an orbit that no cameras guided inside the walls or hedges that would block it. If
    /// the model was photographed from one side, the orbit keeps to that.
    pub(crate) fn unblocked(&mut self, orbit: Orbit) -> Result<Orbit> {
        if orbit.follows_cameras {
            return Ok(orbit);
        }
        let (mut circles, mut arcs, step) = (Vec::new(), Vec::new(), TAU / ANGLES as f64);
        for circle in (0..DISTANCES).map(|closer| orbit.scaled(CLOSER.powi(closer))) {
            let view = |angle: usize| {
                let camera = circle.camera(angle as f64 / ANGLES as f64, TRIAL_SIZE);
                Ok(detail(&self.paint(&camera, Paint::Colour)?))
            };
            let views: Vec<_> = (0..ANGLES).map(view).collect::<Result<_>>()?;
            circles.push((circle, merit(&views)));
            let arc = |middle: usize| {
                let near = [ANGLES - 1, 0, 1].map(|it| views[(middle + it) % ANGLES]);
                (circle.arc(step * middle as f64, step), merit(&near))
            };
            arcs.extend((0..ANGLES).map(arc).max_by(|a, b| a.1.total_cmp(&b.1)));
        }
        let (circle, arc) = (farthest(&circles), farthest(&arcs));
        Ok(if circle.1 >= ROUND * arc.1 { circle.0 } else { arc.0 })
    }
}

#[cfg(test)]
mod tests {
    use glam::{DVec3, Vec3};

    use super::*;
    use crate::core::Random;
    use crate::gpu::Gpu;
    use crate::splats::{Splat, Splats};

    /// Opaque splats of random greys and one width, at `place` of random directions.
    fn speckles(count: usize, width: f32, place: impl Fn(Vec3) -> Vec3) -> Vec<Splat> {
        let mut random = Random::new(&[count as u64]);
        let splat = |_| {
            let [x, y, z, grey] = [(); 4].map(|()| random.between(-1.0, 1.0) as f32);
            let position = place(Vec3::new(x, y, z).normalize()).into();
            Splat::new(position, [width.ln(); 3], [1.0, 0.0, 0.0, 0.0], [0.5 + grey / 2.0; 3], 0.99)
        };
        (0..count).map(splat).collect()
    }

    fn orbit_of(parts: &[Vec<Splat>]) -> (Orbit, Orbit) {
        let splats = Splats { up: Some(DVec3::NEG_Y), ..parts.concat().into() };
        let (gpu, framing) = (Gpu::for_tests(), splats.orbit(&[]));
        (framing, Renderer::new(&gpu, &splats).unwrap().unblocked(framing).unwrap())
    }

    #[test]
    fn an_object_is_circled_whole() {
        let (framing, found) = orbit_of(&[speckles(3000, 0.03, |it| it)]);
        assert_eq!((found.distance, found.swing), (framing.distance, None));
    }

    #[test]
    fn a_room_is_circled_from_within() {
        let (inner, outer) = (speckles(4000, 0.02, |it| it), speckles(60, 0.3, |it| 1.6 * it));
        let (_, found) = orbit_of(&[inner, outer]);
        assert!(found.distance < 1.6 && found.swing.is_none(), "{found:?}");
    }

    #[test]
    fn a_facade_is_seen_from_its_front() {
        let wall = |x: f32| move |it: Vec3| it.with_x(x);
        let (front, back) = (speckles(3000, 0.015, wall(0.0)), speckles(40, 0.5, wall(0.3)));
        let (_, found) = orbit_of(&[front, back]);
        assert!(found.heading.x > 0.8 && found.swing.is_some(), "{found:?}");
    }
}
