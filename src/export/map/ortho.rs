//! Writing a map a patch at a time.

use std::path::Path;

use anyhow::{Result, ensure};
use glam::UVec2;
use ndarray::ArrayView3;

use super::geotiff::{NO_HEIGHT, Raster};
use super::sheet::Sheet;
use crate::core::Reporter;

/// Some pixels of a map, row by row.
pub struct Patch {
    pub colours: Vec<[u8; 4]>,
    pub heights: Vec<f32>,
}

pub trait Surface {
    /// A multiple of the files' tiles.
    fn patch_side(&self) -> u32;

    fn draw(&mut self, sheet: &Sheet, first: UVec2, size: UVec2) -> Result<Patch>;
}

/// Returns the share of the pixels that show something.
pub fn save(
    surface: &mut dyn Surface,
    sheet: &Sheet,
    map: &Path,
    heights: Option<&Path>,
    reporter: &Reporter,
) -> Result<f64> {
    let (side, mut shown) = (surface.patch_side(), 0);
    let mut map = Raster::colours(map, sheet)?;
    let mut heights = heights.map(|path| Raster::heights(path, sheet)).transpose()?;
    let patches = (sheet.size + side - 1) / side;
    for index in 0..patches.element_product() {
        let first = UVec2::new(index % patches.x, index / patches.x) * side;
        let size = (sheet.size - first).min(UVec2::splat(side));
        let patch = surface.draw(sheet, first, size)?;
        shown += patch.heights.iter().filter(|&&it| it != NO_HEIGHT).count();
        let shape = |bands| (size.y as usize, size.x as usize, bands);
        let colours = ArrayView3::from_shape(shape(4), patch.colours.as_flattened())?;
        let levels = ArrayView3::from_shape(shape(1), &patch.heights)?;
        let added = rayon::join(
            || map.add(first, colours),
            || heights.as_mut().map_or(Ok(()), |it| it.add(first, levels)),
        );
        added.0.and(added.1)?;
        reporter.progress(
            "mapping",
            "tile",
            index as usize + 1,
            patches.element_product() as usize,
        )?;
    }
    ensure!(shown > 0, "the map is empty: check --bounds, --top and --up");
    let (map, heights) = rayon::join(|| map.finish(), || heights.map_or(Ok(()), Raster::finish));
    map.and(heights)?;
    Ok(shown as f64 / sheet.size.as_dvec2().element_product())
}
