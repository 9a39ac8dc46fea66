//! A model's map, from the options to the files.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use glam::DVec2;
use serde::Serialize;

use super::drawn::Drawn;
use super::geotiff::ensure_room;
use super::measured::Measured;
use super::ortho::{self, Surface};
use super::sheet::{Sheet, Wishes};
use crate::core::{Error, io};
use crate::export::depths::{Depths, Source};
use crate::geometry::Placement;
use crate::gpu::Gpu;
use crate::model::{Model, Placing};
use crate::scene::real_path;
use crate::sfm::Residual;

/// Settings for [`Model::map`].
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct MapOptions {
    /// A GeoTIFF to write the height of the surface to.
    pub heights: Option<PathBuf>,
    /// In metres, or in the model's units if it has no scale. By default, that of the photos on the
    /// ground.
    pub pixel_size: Option<f64>,
    /// West, south, east and north in the map's coordinates. By default, what the photos saw well.
    pub bounds: Option<[f64; 4]>,
    /// Leaves out what lies above this height, such as a ceiling.
    pub top: Option<f64>,
    /// Its scale and place.
    pub placing: Placing,
    /// Allows replacing an input or a run's file.
    pub overwrite: bool,
}

/// What was drawn.
#[derive(Serialize)]
#[non_exhaustive]
pub struct Map {
    /// The width and height in pixels.
    pub size: [u32; 2],
    /// In the map's units.
    pub pixel_size: f64,
    /// The north-west corner.
    pub corner: [f64; 2],
    /// The coordinate system's code, if the map has a system and that has a code.
    pub epsg: Option<u16>,
    /// The length of the map's unit, if that is known.
    pub metres_a_unit: Option<f64>,
    /// The same for its heights.
    pub metres_a_height_unit: Option<f64>,
    /// The share of the pixels that show something.
    pub covered: f64,
    pub(crate) points: Vec<Residual>,
}

impl Model {
    /// Draws an orthophoto into the GeoTIFF at `path`.
    pub fn map(
        &self,
        gpu: &Gpu,
        path: impl AsRef<Path>,
        options: &MapOptions,
    ) -> Result<Map, Error> {
        Ok(self.clone().into_map(|| Ok(gpu.clone()), path.as_ref(), options)?)
    }

    fn into_surface(
        self,
        gpu: &Gpu,
        placement: Placement,
        wishes: &Wishes,
    ) -> Result<(Box<dyn Surface>, Sheet)> {
        if self.cameras().is_empty() {
            return Drawn::new(self, gpu, placement, wishes).map(|it| (Box::new(it.0) as _, it.1));
        }
        let source = Source::of(&self, gpu)?;
        drop(self);
        Measured::new(Depths::of(source)?, placement, wishes).map(|it| (Box::new(it.0) as _, it.1))
    }

    /// `gpu` is called late, so that it can open meanwhile.
    pub(crate) fn into_map(
        self,
        gpu: impl FnOnce() -> Result<Gpu>,
        path: &Path,
        options: &MapOptions,
    ) -> Result<Map> {
        let paths: Vec<_> = [path].into_iter().chain(options.heights.as_deref()).collect();
        for path in &paths {
            ensure!(
                ["tif", "tiff"].contains(&io::extension(path).as_str()),
                "the name {} does not end in .tif",
                path.display()
            );
        }
        let real = |path: &Path| {
            Some(real_path(&std::path::absolute(io::folder_of(path)).ok()?).join(path.file_name()?))
        };
        ensure!(
            options.heights.as_deref().is_none_or(|it| real(it) != real(path)),
            "{} is named for both the map and its heights",
            path.display()
        );
        self.guard(&paths, options.overwrite).reading(&options.placing.gcp).allow(&paths)?;

        let (placement, points) = self.place(&options.placing)?;
        let (crs, metres) = (placement.crs.clone(), placement.metres);
        let (epsg, height_factor) =
            (crs.as_ref().and_then(|it| it.code()), placement.height_factor());
        let wishes = Wishes {
            pixel_size: options.pixel_size.map(|it| it / metres.unwrap_or(1.0)),
            bounds: options.bounds.map(|[west, south, east, north]| {
                [DVec2::new(west, south), DVec2::new(east, north)]
            }),
            top: options.top.map(|it| it / height_factor),
        };
        let (reporter, failure) = (self.reporter.clone(), format!("cannot map {}", self.name()));
        let (mut surface, sheet) =
            self.into_surface(&gpu()?, placement, &wishes).context(failure)?;
        let sheet = &sheet;
        ensure_room(&paths, sheet)?;
        let system = match (&crs, metres) {
            (Some(crs), _) => {
                format!("m, in {}", epsg.map_or_else(|| crs.name(), |it| format!("EPSG:{it}")))
            }
            (None, Some(_)) => "m, with no geo-reference".into(),
            (None, None) => {
                "in the model's units, with no geo-reference (--gcp or --distance gives a scale)"
                    .into()
            }
        };
        let Sheet { size, corner, pixel_size, .. } = *sheet;
        reporter.note(format_args!(
            "{}×{} pixels of {} {system}",
            size.x,
            size.y,
            (pixel_size * metres.unwrap_or(1.0)) as f32
        ));

        let covered =
            ortho::save(&mut *surface, sheet, path, options.heights.as_deref(), &reporter)?;
        Ok(Map {
            size: size.into(),
            pixel_size,
            corner: corner.into(),
            epsg,
            metres_a_unit: metres,
            metres_a_height_unit: metres.map(|it| it / height_factor),
            covered,
            points,
        })
    }
}
