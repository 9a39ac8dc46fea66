//! Tiled GeoTIFFs with overviews, written as their parts arrive.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use geotiff_writer::{
    CogBuilder, CogTileWriter, Compression, ExtraSample, GeoTiffBuilder, NumericSample,
    PhotometricInterpretation, Predictor, Resampling,
};
use glam::UVec2;
use indicatif::DecimalBytes;
use ndarray::{ArrayView3, Axis};

use super::sheet::Sheet;
use crate::core::io::unfinished::Unfinished;
use crate::core::{Error, io};
use crate::export::geokeys::in_system;

pub const NO_HEIGHT: f32 = -9999.0;
const TILE: u32 = 256;
/// The writer holds 16 tiles, so a coarser overview would read each tile anew for every row of
/// pixels.
const OVERVIEWS: [u32; 4] = [2, 4, 8, 16];
/// Four bytes a pixel and a third more for overviews, if nothing compresses.
const BYTES_A_PIXEL: f64 = 16.0 / 3.0;

/// Refuses files that might not fit. Their tiles wait in the temporary folder, plain and packed.
pub fn ensure_room(paths: &[&Path], sheet: &Sheet) -> Result<()> {
    let bytes =
        (BYTES_A_PIXEL * sheet.size.as_dvec2().element_product()) as u64 * paths.len() as u64;
    let temporary = std::env::temp_dir();
    for (folder, needed) in
        paths.iter().map(|it| (io::folder_of(it), bytes)).chain([(&*temporary, 2 * bytes)])
    {
        let existing = folder.ancestors().find(|it| it.exists()).unwrap_or(Path::new("."));
        let free = fs4::available_space(existing).with_context(|| Error::writing(folder))?;
        ensure!(
            needed <= free,
            "a map of {}×{} pixels needs {} on the disk of {}, which has {} free: give a larger --pixel-size, or --bounds",
            sheet.size.x,
            sheet.size.y,
            DecimalBytes(needed),
            folder.display(),
            DecimalBytes(free)
        );
    }
    Ok(())
}

pub struct Raster<T: NumericSample> {
    tiles: CogTileWriter<T, BufWriter<File>>,
    unfinished: Unfinished,
    path: PathBuf,
}

impl Raster<u8> {
    pub fn colours(path: &Path, sheet: &Sheet) -> Result<Self> {
        Self::create(path, sheet, |it| {
            let rgba = it.bands(4).photometric(PhotometricInterpretation::Rgb);
            rgba.extra_samples(vec![ExtraSample::UnassociatedAlpha])
                .predictor(Predictor::Horizontal)
        })
    }
}

impl Raster<f32> {
    pub fn heights(path: &Path, sheet: &Sheet) -> Result<Self> {
        Self::create(path, sheet, |it| {
            it.nodata(&NO_HEIGHT.to_string()).predictor(Predictor::FloatingPoint)
        })
    }
}

impl<T: NumericSample> Raster<T> {
    fn create(
        path: &Path,
        sheet: &Sheet,
        describe: impl Fn(GeoTiffBuilder) -> GeoTiffBuilder,
    ) -> Result<Self> {
        let Sheet { size, corner, pixel_size, .. } = *sheet;
        let mut tiff = GeoTiffBuilder::new(size.x, size.y)
            .tile_size(TILE, TILE)
            .compression(Compression::Deflate)
            .deflate_level(2);
        tiff = describe(tiff).pixel_scale(pixel_size, pixel_size).origin(corner.x, corner.y);
        if let Some(crs) = &sheet.placement.crs {
            tiff = in_system(tiff, crs)?;
        }
        let levels = OVERVIEWS.into_iter().take_while(|it| 2 * size.max_element() / it > TILE);
        let cog =
            CogBuilder::new(tiff).overview_levels(levels.collect()).resampling(Resampling::Average);
        let (unfinished, file) = Unfinished::beside(path).with_context(|| Error::writing(path))?;
        let tiles = cog.tile_writer(BufWriter::new(file)).with_context(|| Error::writing(path))?;
        Ok(Self { tiles, unfinished, path: path.into() })
    }

    /// Rows, columns and bands, from a pixel at which a tile starts.
    pub fn add(&mut self, first: UVec2, patch: ArrayView3<T>) -> Result<()> {
        let (side, first) = (TILE as usize, first.as_usizevec2());
        for (row, strip) in patch.axis_chunks_iter(Axis(0), side).enumerate() {
            for (column, tile) in strip.axis_chunks_iter(Axis(1), side).enumerate() {
                let written =
                    self.tiles.write_tile_3d(first.x + column * side, first.y + row * side, &tile);
                written.with_context(|| Error::writing(&self.path))?;
            }
        }
        Ok(())
    }

    pub fn finish(self) -> Result<()> {
        let Self { tiles, unfinished, path } = self;
        let finish = || -> Result<()> {
            tiles.finish()?.flush()?;
            Ok(unfinished.finish_as(&path)?)
        };
        finish().with_context(|| Error::writing(&path))
    }
}
