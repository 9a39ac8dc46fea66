//! A photo in a few thousand cells, and how much detail it has.

use glam::{U8Vec3, UVec2};

use super::photo::{Photo, grey};
use crate::core::raster::places;

const SIDE: u32 = 64;
/// Samples along each side of a cell.
const SAMPLES: u32 = 8;
/// A pixel has detail if |∂/∂x| + |∂/∂y| of its grey, each taken over two pixels, exceeds this
/// many levels. Noise and compression stay below.
const DETAILED: u32 = 16;

#[derive(Clone)]
pub struct Thumbnail {
    /// The pixel in the middle of each cell.
    pub photo: Photo,
    /// For each cell, its brightest grey less its darkest.
    pub contrasts: Vec<u8>,
    /// The share of the photo's pixels that have detail.
    pub detail: f64,
}

impl Thumbnail {
    pub fn of(photo: &Photo) -> Self {
        let size = (photo.size / photo.size.max_element().div_ceil(SIDE)).max(UVec2::ONE);
        let mut detailed = 0;
        let contrast = |cell: UVec2| {
            let (mut darkest, mut brightest) = (u8::MAX, 0);
            for sample in places(UVec2::splat(SAMPLES)) {
                let pixel = (2 * (cell * SAMPLES + sample) + 1) * photo.size / (2 * SAMPLES * size);
                let own = grey(photo.at(pixel));
                (darkest, brightest) = (darkest.min(own), brightest.max(own));
                let change = |axis: UVec2| {
                    let [before, after] = [pixel.saturating_sub(axis), pixel + axis];
                    u32::from(grey(photo.at(before)).abs_diff(grey(photo.at(after))))
                };
                detailed += u32::from(change(UVec2::X) + change(UVec2::Y) > DETAILED);
            }
            brightest - darkest
        };
        let contrasts = places(size).map(contrast).collect();
        let texels =
            places(size).map(|it| photo.at((2 * it + 1) * photo.size / (2 * size))).collect();
        let detail = f64::from(detailed) / f64::from(size.element_product() * SAMPLES * SAMPLES);
        Self { photo: Photo { size, texels, remainders: Vec::new() }, contrasts, detail }
    }

    pub fn colour(&self, cell: usize) -> U8Vec3 {
        U8Vec3::from_slice(&self.photo.texels[cell])
    }
}
