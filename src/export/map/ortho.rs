//! Drawing a map from straight above, a patch at a time.

use std::path::Path;

use anyhow::{Result, ensure};
use glam::{DMat3, DVec2, DVec3, UVec2, Vec3};
use ndarray::{Array3, ArrayView3};
use rayon::prelude::*;

use super::geotiff::{NO_HEIGHT, Raster};
use super::sheet::{Coverage, Sheet};
use crate::core::{Reporter, picture};
use crate::geometry::Camera;
use crate::render::{CameraUniforms, Paint, Renderer};

/// A multiple of the files' tiles.
const PATCH: u32 = 1024;

pub struct Ortho<'a> {
    pub renderer: Renderer,
    pub sheet: &'a Sheet,
    pub cameras: &'a [Camera],
    /// What the splats were trained over, which thin ground relies on for its colour.
    pub background: Vec3,
}

impl Ortho<'_> {
    /// What the renderer should have room for.
    pub const PIXELS: usize = 2 * (PATCH * PATCH) as usize;

    /// Returns the share of the pixels that show something.
    pub fn save(mut self, map: &Path, heights: Option<&Path>, reporter: &Reporter) -> Result<f64> {
        let (size, mut shown) = (self.sheet.size, 0);
        let mut map = Raster::colours(map, self.sheet)?;
        let mut heights = heights.map(|path| Raster::heights(path, self.sheet)).transpose()?;
        let patches = (size + PATCH - 1) / PATCH;
        for index in 0..patches.element_product() {
            let first = UVec2::new(index % patches.x, index / patches.x) * PATCH;
            let (colours, levels) = self.draw(first, (size - first).min(UVec2::splat(PATCH)))?;
            shown += levels.iter().filter(|&&it| it != NO_HEIGHT).count();
            map.add(first, colours.view())?;
            heights.as_mut().map_or(Ok(()), |it| it.add(first, levels.view()))?;
            reporter.progress(
                "mapping",
                "tile",
                index as usize + 1,
                patches.element_product() as usize,
            )?;
        }
        ensure!(shown > 0, "the map is empty: check --bounds, --top and --up");
        let (map, heights) =
            rayon::join(|| map.finish(), || heights.map_or(Ok(()), Raster::finish));
        map.and(heights)?;
        Ok(shown as f64 / size.as_dvec2().element_product())
    }

    fn draw(&mut self, first: UVec2, size: UVec2) -> Result<(Array3<u8>, Array3<f32>)> {
        let (settings, sheet) = (self.renderer.settings, self.sheet);
        let to_map = sheet.placement.to_map;
        let eye = sheet.top + f64::from(settings.near) * to_map.scale;
        let camera = Camera {
            rotation: DMat3::from_diagonal(DVec3::new(1.0, -1.0, -1.0)) * to_map.rotation,
            position: sheet.point(first.as_dvec2(), eye),
            size,
            focal: DVec2::splat(to_map.scale / sheet.pixel_size),
            centre: DVec2::ZERO,
        };
        let camera = CameraUniforms { is_parallel: 1, ..settings.uniforms(&camera) };
        let picture = self.renderer.start_drawing(&camera, Paint::Colour)?.wait()?;
        let picture = picture::over(&picture, self.background);
        let surface = self.renderer.start_drawing(&camera, Paint::Surface)?;
        let depths = surface.wait_for_surface()?.median_depth();

        let (cameras, height_factor) = (self.cameras, sheet.placement.height_factor());
        let texel =
            |seen: &mut Coverage,
             (index, (&[red, green, blue], depth)): (usize, (&[u8; 3], f32))| {
                let pixel = first + UVec2::new(index as u32 % size.x, index as u32 / size.x);
                let height = eye - f64::from(depth) * to_map.scale;
                match depth > 0.0 && seen.holds(sheet.point(pixel.as_dvec2() + 0.5, height)) {
                    true => ([red, green, blue, 255], (height * height_factor) as f32),
                    false => ([0; 4], NO_HEIGHT),
                }
            };
        let texels = picture.as_chunks().0.par_iter().zip(depths).enumerate();
        let (colours, heights): (Vec<_>, Vec<_>) =
            texels.map_init(|| Coverage::new(cameras), texel).unzip();
        let shape = |bands| (size.y as usize, size.x as usize, bands);
        let colours = ArrayView3::from_shape(shape(4), colours.as_flattened())?.to_owned();
        Ok((colours, Array3::from_shape_vec(shape(1), heights)?))
    }
}
