//! A small copy of a posed photo, and telling its subject from its backdrop.

use anyhow::Result;
use fast_image_resize::PixelType;
use glam::{DVec2, DVec3, U8Vec3, UVec2, Vec3};

use super::geodesic::distances;
use crate::core::raster::cell_at;
use crate::core::{quantile, sample};
use crate::geometry::{Lens, Pose};
use crate::scene::resize;
use crate::sfm::shot::Shot;

const SIDE: f64 = 512.0;
const BLACK: f64 = 8.0;
/// A change of colour from one pixel to the next costs nothing up to this many levels.
const NOISE: f32 = 1.5;
/// What each step costs the subject besides, so that it cannot run out over a plain backdrop.
const TRAVEL: f32 = 0.5;
/// Shadows on the backdrop change its brightness, so hue counts this many times as much.
const HUE: f32 = 2.0;

pub struct Preview {
    pub size: UVec2,
    pub pose: Pose,
    lens: Lens,
    /// Its pixels to one of the lens's.
    scale: f64,
    pixels: Vec<[u8; 3]>,
}

impl Preview {
    /// `size` is the photo's in the pixels of `lens`.
    pub fn new(shot: &Shot, pose: Pose, lens: Lens, size: DVec2) -> Result<Self> {
        let picture = shot.rgb()?;
        let scale = (SIDE / size.max_element()).min(f64::from(shot.size.x) / size.x);
        let size = (size * scale).round().as_uvec2().max(UVec2::ONE);
        let pixels = resize(
            picture.as_chunks::<3>().0.to_vec(),
            PixelType::U8x3,
            picture.dimensions().into(),
            size,
        )?;
        Ok(Self { size, pose, lens, scale, pixels })
    }

    pub fn width(&self) -> usize {
        self.size.x as usize
    }

    /// A share of the longer side, in pixels.
    pub fn span(&self, share: f32) -> f32 {
        share * self.size.max_element() as f32
    }

    /// The pixels that a small length at a point covers.
    pub fn footprint(&self, point: DVec3, length: f64) -> f32 {
        (length * self.lens.focal.x * self.scale / point.distance(self.pose.position)) as f32
    }

    pub fn pixel_of(&self, point: DVec3) -> Option<usize> {
        let centred = self.lens.project(self.pose.local(point))?.pixel;
        let pixel = (centred * self.scale + self.size.as_dvec2() / 2.0).floor().as_ivec2();
        let pixel = UVec2::try_from(pixel).ok().filter(|it| it.cmplt(self.size).all())?;
        Some(cell_at(pixel, self.size))
    }

    /// The pixels that these points fall on.
    pub fn raster(&self, points: &[DVec3]) -> Vec<bool> {
        let mut is_hit = vec![false; self.pixels.len()];
        points.iter().filter_map(|&it| self.pixel_of(it)).for_each(|it| is_hit[it] = true);
        is_hit
    }

    fn colour(&self, pixel: usize) -> Vec3 {
        U8Vec3::from(self.pixels[pixel]).as_vec3()
    }

    /// Black trains as empty space with no mask, and a mask could lose a subject's dark parts to
    /// it.
    pub fn is_black(&self, backdrop: &[bool]) -> bool {
        let levels = (0..backdrop.len())
            .filter(|&it| backdrop[it])
            .map(|it| self.colour(it).max_element().into());
        quantile(levels, 0.9) <= BLACK
    }

    /// For each pixel, by how many levels the `other` photo differs there, once their exposures
    /// match on the `backdrop`. None if it has another size.
    pub fn changes(&self, other: &Self, backdrop: &[bool]) -> Option<Vec<f32>> {
        (self.size == other.size).then_some(())?;
        let shared: Vec<_> = (0..backdrop.len()).filter(|&it| backdrop[it]).collect();
        let ratios =
            || sample(&shared, 2000).map(|&it| (self.colour(it) + 1.0) / (other.colour(it) + 1.0));
        let gain = Vec3::from(
            [0, 1, 2]
                .map(|channel: usize| quantile(ratios().map(|it| it[channel].into()), 0.5) as f32),
        );
        let change = |pixel| (self.colour(pixel) - gain * other.colour(pixel)).abs().max_element();
        Some((0..backdrop.len()).map(change).collect())
    }

    /// Gives each pixel to whichever seeds reach it with the least change of colour along the way.
    /// An edge costs the backdrop no more than its `changes` from photo to photo, so a room's own
    /// edges do not stop it.
    pub fn segment(&self, [subject, backdrop]: [&[bool]; 2], changes: &[f32]) -> Vec<bool> {
        let edge = |from: usize, to: usize| {
            let step = self.colour(to) - self.colour(from);
            let grey = step.element_sum() / 3.0;
            (grey * grey + HUE * HUE * (step - grey).length_squared()).sqrt()
        };
        let to_subject =
            distances(subject, self.width(), |from, to| (edge(from, to) - NOISE).max(0.0) + TRAVEL);
        let to_backdrop = distances(backdrop, self.width(), |from, to| {
            (edge(from, to).min(HUE * changes[from].max(changes[to])) - NOISE).max(0.0)
        });
        to_subject
            .into_iter()
            .zip(to_backdrop)
            .map(|(subject, backdrop)| subject < backdrop)
            .collect()
    }
}
