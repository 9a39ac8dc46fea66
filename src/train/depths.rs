//! The depth maps of the training photos, and the points that they seed.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use glam::DVec2;
use rayon::prelude::*;

use super::config::Config;
use super::schedule::Draw;
use crate::core::io;
use crate::core::raster::cell_at;
use crate::scene::{DepthKind, DepthMap, ImageCache, Point, find_depths, fit_depths};

/// All maps share a buffer that any adapter can bind.
pub const ATLAS_WORDS: usize = 32 << 20;

pub struct Depths {
    /// For each photo, in the model's units.
    pub maps: Vec<Option<DepthMap>>,
    /// What was found and how it was fitted, for a user to read.
    pub summary: String,
}

impl Depths {
    pub fn load(folder: &Path, cache: &ImageCache, points: &[Point]) -> Result<Self> {
        let views: Vec<_> = cache.entries.iter().map(|it| &it.view).collect();
        let files = views.par_iter().zip(find_depths(folder, &views)?);
        let maps = files.map(|(view, file)| {
            file.map(|it| view.load_depths(&it, ATLAS_WORDS / views.len())).transpose()
        });
        let mut maps: Vec<_> = cache.decoders.install(|| maps.collect::<Result<_>>())?;
        let fit = fit_depths(maps.iter_mut().flatten().collect(), points)
            .with_context(|| format!("cannot use the depth maps in {}", folder.display()))?;
        maps.iter_mut()
            .for_each(|map| drop(map.take_if(|it| it.values.iter().all(|&it| it == 0.0))));
        let kind = match fit.kind {
            DepthKind::Metric(scale) => format!("a sensor's, at {scale:.3e} units a step"),
            DepthKind::Relative => "relative depths, each fitted to the points".into(),
            DepthKind::Disparity => "inverse depths, each fitted to the points".into(),
        };
        let agreement = match fit.error {
            Some(error) => format!("they miss the points by a median of {:.1}%", 100.0 * error),
            None => "with no points to check that, the model must be in metres".into(),
        };
        let (used, all) = (maps.iter().flatten().count(), maps.len());
        ensure!(used > 0, "the depth maps in {} hold nothing but holes", folder.display());
        Ok(Self {
            summary: format!("{used} of {all} views have depth maps, taken as {kind}; {agreement}"),
            maps,
        })
    }

    /// A checksum of the number of holes in each map, which another system's rounding does not
    /// change.
    pub fn checksum(&self) -> u32 {
        let maps = self.maps.iter().flatten();
        let holes = maps.map(|map| map.values.iter().filter(|&&it| it == 0.0).count() as u32);
        io::checksum(bytemuck::cast_slice(&holes.collect::<Vec<_>>()))
    }

    /// Up to `count` points on the maps, coloured as their photos.
    pub fn points(&self, cache: &ImageCache, count: usize, config: &Config) -> Vec<Point> {
        let quota = count / self.maps.iter().flatten().count().max(1);
        let of_view = |(index, map): (usize, &Option<DepthMap>)| {
            let (mut random, thumbnail) =
                (config.random(Draw::Depths, index), &cache.entries[index].thumbnail.photo);
            let point = |_| {
                let (map, share) =
                    (map.as_ref()?, DVec2::from([(); 2].map(|()| random.between(0.0, 1.0))));
                let (pixel, cell) = (
                    share * map.camera.size.as_dvec2(),
                    (share * thumbnail.size.as_dvec2()).as_uvec2(),
                );
                let [colour @ .., cover] = thumbnail.texels[cell_at(cell, thumbnail.size)];
                let position = map.camera.unproject(pixel, map.at(pixel).filter(|_| cover >= 128)?);
                Some(Point::at(position, colour))
            };
            (0..quota).filter_map(point).collect::<Vec<_>>()
        };
        self.maps.par_iter().enumerate().flat_map_iter(of_view).collect()
    }
}
