//! A model's cloud: each confirmed point once, from the nearest view that has it.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::Serialize;

use super::files::{CloudFile, CloudFormat};
use crate::core::Error;
use crate::export::depths::{Depths, Point, Source, Spot};
use crate::geometry::{Placement, Region, crops_keep};
use crate::gpu::Gpu;
use crate::model::{Model, Placing};

/// Points are coloured and written about this many at a time, or as many as the memory allows.
const BATCH: u64 = 1 << 23;
const BYTES_A_POINT: u64 = 256;

/// Settings for [`Model::cloud`].
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct CloudOptions {
    /// A point stays if it is in all of them, in the splats' frame.
    pub crops: Vec<Region>,
    /// Keeps those that are in none of them instead.
    pub invert: bool,
    /// Its scale and place, which are those that a map would have.
    pub placing: Placing,
    /// Allows replacing an input or a run's file.
    pub overwrite: bool,
}

/// What was written.
#[derive(Serialize)]
#[non_exhaustive]
pub struct Cloud {
    /// How many there are.
    pub points: u64,
    /// The usual distance between them, in the cloud's units.
    pub spacing: f64,
    /// The coordinate system's code, if the cloud has a system and that has a code.
    pub epsg: Option<u16>,
}

impl Model {
    /// Writes a dense, coloured cloud as the `.laz`, `.las` or `.ply` that the extension names.
    pub fn cloud(
        &self,
        gpu: &Gpu,
        path: impl AsRef<Path>,
        options: &CloudOptions,
    ) -> Result<Cloud, Error> {
        let (path, format) = (path.as_ref(), CloudFormat::of(path.as_ref())?);
        self.guard(&[path], options.overwrite).reading(&options.placing.gcp).allow(&[path])?;
        let (placement, _) = self.place(&options.placing)?;
        let source = Source::of(&*self.framed_by(&options.crops, options.invert)?, gpu)?;
        let written =
            Depths::of(source).and_then(|it| write(it, (path, format), placement, options));
        Ok(written.with_context(|| format!("cannot make a cloud of {}", self.name()))?)
    }
}

fn write(
    mut depths: Depths,
    (path, format): (&Path, CloudFormat),
    placement: Placement,
    options: &CloudOptions,
) -> Result<Cloud> {
    let (origin, Source { horizon, gpu, .. }) = (depths.source.origin(), &depths.source);
    let most = BATCH.min(gpu.bytes_free() / BYTES_A_POINT) as usize;
    let (spacing, epsg) = (
        depths.footprint * placement.to_map.scale,
        placement.crs.as_ref().and_then(|it| it.code()),
    );
    let mut file = CloudFile::create(path, format, placement, (origin, *horizon), spacing)?;
    let mut flush = |depths: &mut Depths, points: Vec<Point>| {
        let spots: Vec<_> = points.iter().map(|it| Spot::new(it.position, it.normal)).collect();
        file.add(&points, &depths.paint(&spots, depths.footprint)?)
    };
    let pick = |it: Point| {
        let is_kept =
            || crops_keep(&options.crops, options.invert, origin + it.position.as_dvec3());
        (!it.is_repeated && !it.is_guess && is_kept()).then_some(it)
    };
    let (mut batch, mut points) = (Vec::new(), 0);
    depths.each_point(1, pick, |depths, more| {
        points += more.len() as u64;
        batch.extend(more);
        if batch.len() < most { Ok(()) } else { flush(depths, std::mem::take(&mut batch)) }
    })?;
    flush(&mut depths, batch)?;
    ensure!(points > 0, "the photos confirm no point of it, or the crop holds none");
    file.finish(points)?;
    Ok(Cloud { points, spacing, epsg })
}
