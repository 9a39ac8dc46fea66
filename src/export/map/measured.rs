//! The map of what the photos saw: heights from confirmed depths, and colours from the photos.

use anyhow::{Context, Result};
use glam::{DVec2, DVec3, UVec2, Vec3};
use rayon::prelude::*;

use super::geotiff::NO_HEIGHT;
use super::heights::Heights;
use super::ortho::{Patch, Surface};
use super::sheet::{Sheet, Wishes, box_around};
use crate::core::quantile;
use crate::core::raster::place_of;
use crate::export::depths::{Colours, Depths, Point, Spot};
use crate::geometry::Placement;

/// What was seen this many times more coarsely than is usual is backdrop.
const BACKDROP: f64 = 3.0;
const MOST_CELLS: f64 = 1.5e8;
const UNMATCHED_WEIGHT: f32 = 0.2;
/// Gaps are closed that are narrower than twice this share of a photo.
const GAP: f64 = 1.0 / 64.0;
/// The even blend gives the tone of squares of this many pixels.
const TONE: u32 = 32;
const BYTES_A_PIXEL: u64 = 256;
const EMPTY: &str = "the photos confirm too little for a map: check --top and --up";

pub struct Measured {
    depths: Depths,
    heights: Heights,
}

impl Measured {
    pub fn new(mut depths: Depths, placement: Placement, wishes: &Wishes) -> Result<(Self, Sheet)> {
        let (origin, to_map, coarsest) =
            (depths.source.origin(), placement.to_map, BACKDROP * depths.footprint);
        let place = |it: &Point| {
            let place = to_map.apply(origin + it.position.as_dvec3());
            let is_low = wishes.top.is_none_or(|top| place.z <= top);
            (is_low && !it.is_guess && f64::from(it.footprint) < coarsest).then_some(place)
        };
        let places: Vec<_> = depths.some_points(200_000, 1)?.iter().filter_map(place).collect();
        places.first().context(EMPTY)?;
        let [low, high] = box_around(&places);
        let (footprint, side) = (
            depths.footprint * to_map.scale,
            depths.grids.iter().map(|it| f64::from(it.size.max_element())),
        );
        let gap = (GAP * quantile(side, 0.5)).max(2.0) * footprint;
        let margin = 0.06 * (high - low).truncate().max_element() + 4.0 * gap;
        let area = (high - low + 2.0 * margin).truncate().element_product();
        let cell = footprint.max((area / MOST_CELLS).sqrt());
        let mut heights = Heights::new([low - margin, high + margin], cell);
        let (locate, inner) =
            (heights.locator(), [low - margin + 2.0 * gap, high + margin - 2.0 * gap]);
        let pick = |it: Point| {
            let place =
                place(&it).filter(|it| it.truncate() == it.clamp(inner[0], inner[1]).truncate())?;
            Some((locate(place)?, if it.is_matched { 1.0 } else { UNMATCHED_WEIGHT }))
        };
        depths.each_point(1, pick, |_, points| {
            points.into_iter().for_each(|(at, weight)| heights.add(at, weight));
            Ok(())
        })?;
        let site = heights.complete((gap / cell).round().max(1.0) as u16).context(EMPTY)?;
        let sheet = Sheet::new(placement, site, depths.photo_footprint * to_map.scale, wishes)?;
        Ok((Self { depths, heights }, sheet))
    }
}

impl Surface for Measured {
    /// Large, since each patch decodes the photos that show it.
    fn patch_side(&self) -> u32 {
        let side = (self.depths.source.gpu.bytes_free() / BYTES_A_PIXEL).isqrt().clamp(1024, 8192);
        side as u32 / 256 * 256
    }

    fn draw(&mut self, sheet: &Sheet, first: UVec2, size: UVec2) -> Result<Patch> {
        let (to_model, origin) = (sheet.placement.to_map.inverse(), self.depths.source.origin());
        let pixel = |index: u32| place_of(index as usize, size);
        let measure = |index: u32| {
            let place = sheet.place((first + pixel(index)).as_dvec2() + 0.5);
            Some(place.extend(self.heights.at(place)?))
        };
        let height = |index: u32| {
            measure(index).map_or(NO_HEIGHT, |it| (it.z * sheet.placement.height_factor()) as f32)
        };
        let heights: Vec<_> = (0..size.element_product()).into_par_iter().map(height).collect();
        let up = (to_model.rotation * DVec3::Z).as_vec3();
        let spot = |index: u32| {
            Some((index, Spot::new((to_model.apply(measure(index)?) - origin).as_vec3(), up)))
        };
        let (shown, spots): (Vec<_>, Vec<_>) =
            (0..size.element_product()).into_par_iter().filter_map(spot).unzip();
        let painted = self.depths.paint(&spots, sheet.pixel_size * to_model.scale)?;

        let tones = Tones::of(size, shown.iter().map(|&it| pixel(it)).zip(&painted));
        let colour = |(&index, it): (&u32, &Colours)| {
            (it.sharp() + tones.at(pixel(index)) + 0.5).as_u8vec3().extend(255).to_array()
        };
        let mut colours = vec![[0; 4]; heights.len()];
        let found: Vec<_> = shown.par_iter().zip(&painted).map(colour).collect();
        shown.into_iter().zip(found).for_each(|(index, it)| colours[index as usize] = it);
        Ok(Patch { colours, heights })
    }
}

/// By how much the even blend differs from the sharp one, summed over squares, and the pixels of
/// each.
struct Tones(Vec<glam::Vec4>, UVec2);

impl Tones {
    fn of<'a>(size: UVec2, pixels: impl Iterator<Item = (UVec2, &'a Colours)>) -> Self {
        let squares = (size + TONE - 1) / TONE;
        let mut sums = vec![glam::Vec4::ZERO; squares.element_product() as usize];
        for (pixel, it) in pixels {
            sums[(pixel.y / TONE * squares.x + pixel.x / TONE) as usize] +=
                (it.even() - it.sharp()).extend(1.0);
        }
        Self(sums, squares)
    }

    fn at(&self, pixel: UVec2) -> Vec3 {
        let at = (pixel.as_dvec2() + 0.5) / f64::from(TONE) - DVec2::splat(0.5);
        let sums = super::heights::bilinear(&self.0, self.1, at);
        sums.truncate() / sums.w
    }
}
