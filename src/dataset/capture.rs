//! A capture: its views and its sparse points.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use rayon::iter::Either;
use rayon::prelude::*;
use serde::Serialize;

use super::options::DatasetOptions;
use super::points::Point;
use super::view::View;
use super::{locate, masks};
use crate::camera::Extent;
use crate::error::Error;
use crate::geo::GeoReference;
use crate::statistics::{quantile, sample};

/// With `--eval`, every this many photos by sorted name are held out, from the first.
const HOLD_OUT_EVERY: usize = 8;

/// A part of a dataset's views.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Split {
    /// Those that are held out for scoring: every 8th by name, unless the model has its own split.
    Test,
    /// The others.
    Train,
    /// Both.
    All,
}

/// A photo that cannot be used.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Skipped {
    /// The photo's name.
    pub name: String,
    /// Why it cannot be used, for a user to read.
    pub reason: String,
}

/// Posed photos, and the sparse points that training starts from.
#[derive(Clone)]
pub struct Dataset {
    /// Empty, as is the photos' folder, for views from memory.
    pub(crate) model: PathBuf,
    /// Other models that were found and passed over.
    pub(crate) other_models: Vec<PathBuf>,
    pub(crate) photo_folder: PathBuf,
    /// Sorted by name.
    pub(crate) views: Vec<View>,
    pub(crate) points: Vec<Point>,
    pub(crate) skipped: Vec<Skipped>,
    pub(crate) geo: Option<GeoReference>,
}

impl Dataset {
    /// Opens a COLMAP project, a model's folder or a transforms.json. It reads the model and the
    /// photos' headers; pixels are decoded when they are needed.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        Self::open_with(path, &DatasetOptions::default())
    }

    /// As [`Self::open`], for a project whose parts are elsewhere or whose masks mean otherwise.
    pub fn open_with(path: impl AsRef<Path>, options: &DatasetOptions) -> Result<Self, Error> {
        let path = path.as_ref();
        let found = locate::find(path, options)?;
        let masks = masks::find(path, &found, options)?;
        let locate::Found { mut model, other_models, photo_folder, photos } = found;
        let mut images: Vec<_> = model.images.drain(..).zip(photos).zip(masks).collect();
        images.sort_by(|a, b| a.0.0.name.cmp(&b.0.0.name));
        // Counted before any are skipped, so that a lost photo does not move the split.
        let opened = images.into_par_iter().enumerate().map(|(index, ((image, photo), mask))| {
            let held_out = image.held_out.unwrap_or(index % HOLD_OUT_EVERY == 0);
            let name = image.name.clone();
            View::open(image, photo, mask, held_out, options)
                .map_err(|error| Skipped::new(&name, &error))
        });
        let (views, skipped) =
            opened.partition_map(|it| it.map_or_else(Either::Right, Either::Left));
        let (points, geo) = (model.read_points()?, GeoReference::beside(&model.path)?);
        let dataset =
            Self { model: model.path, other_models, photo_folder, views, points, skipped, geo };
        dataset.ensure_usable(dataset.views.len(), &[])?;
        Ok(dataset)
    }

    /// A dataset of views in memory. With no `points`, training starts where the photos agree.
    pub fn from_views(mut views: Vec<View>, mut points: Vec<Point>) -> Result<Self, Error> {
        if views.is_empty() {
            return Err(Error::Input("a dataset needs at least one view".into()));
        }
        views.sort_by(|a, b| a.name.cmp(&b.name));
        for (index, view) in views.iter_mut().enumerate() {
            view.held_out = index % HOLD_OUT_EVERY == 0;
        }
        points.retain(|point| point.position.is_finite());
        let (model, photo_folder, other_models, skipped) = Default::default();
        Ok(Self { model, other_models, photo_folder, views, points, skipped, geo: None })
    }

    /// The usable views, sorted by name.
    pub fn views(&self) -> &[View] {
        &self.views
    }

    /// The sparse points.
    pub fn points(&self) -> &[Point] {
        &self.points
    }

    /// The photos that are missing, or that do not fit their cameras.
    pub fn skipped(&self) -> &[Skipped] {
        &self.skipped
    }

    /// Fails, with the reasons for skipping photos, when none are left.
    pub(crate) fn ensure_usable(&self, photos: usize, broken: &[Skipped]) -> Result<()> {
        let reasons = self.skip_warning(broken).unwrap_or_else(|| "none is in the split".into());
        let name = Some(self.model.as_path()).filter(|path| !path.as_os_str().is_empty());
        let name = name.unwrap_or("the dataset".as_ref()).display();
        ensure!(photos > 0, "no photo of {name} can be used: {reasons}");
        Ok(())
    }

    /// One message that counts the skipped photos, with any found `broken` since, and names some.
    pub(crate) fn skip_warning(&self, broken: &[Skipped]) -> Option<String> {
        const NAMED: usize = 3;
        let named = self
            .skipped
            .iter()
            .chain(broken)
            .take(NAMED)
            .map(|it| format!("{} ({})", it.name, it.reason));
        let named = named.collect::<Vec<_>>().join(", ");
        match self.skipped.len() + broken.len() {
            0 => None,
            1 => Some(format!("skipped 1 photo: {named}")),
            count @ ..=NAMED => Some(format!("skipped {count} photos: {named}")),
            count => Some(format!("skipped {count} photos, among them {named}")),
        }
    }

    pub(crate) fn split(&self, split: Split) -> Vec<View> {
        let belongs = |view: &&View| split == Split::All || view.held_out == (split == Split::Test);
        self.views.iter().filter(belongs).cloned().collect()
    }

    /// The views of a split, to be loaded `downscale` times smaller.
    pub(crate) fn split_at_scale(&self, split: Split, downscale: f64) -> Vec<View> {
        self.split(split).into_iter().map(|view| view.downscaled(downscale)).collect()
    }

    /// How many of `views` have a usual point in their frame; all of them if there are no points.
    pub(crate) fn overlap(&self, views: &[View]) -> f64 {
        let points = sample(&self.points, 1000);
        let seen = |point: &Point| {
            views.iter().filter_map(|view| view.camera.sees(point.position)).count() as f64
        };
        if self.points.is_empty() { views.len() as f64 } else { quantile(points.map(seen), 0.5) }
    }

    /// The cameras' extent, held to within sight of how far they see: a panorama's cameras have
    /// none, and a survey's spread far wider than any photo.
    pub(crate) fn extent(&self, views: &[View]) -> Extent {
        let mut extent = Extent::of_cameras(views.iter().map(|view| &view.camera));
        let depths = sample(views, 32).filter_map(|view| {
            let points = sample(&self.points, 20_000);
            let seen = points.filter_map(|point| view.camera.sees(point.position));
            Some(quantile(seen.map(|(_, depth)| depth), 0.5)).filter(|&depth| depth > 0.0)
        });
        match quantile(depths, 0.5) {
            depth if depth > 0.0 => extent.radius = extent.radius.clamp(0.25 * depth, 2.0 * depth),
            _ if extent.radius == 0.0 => extent.radius = 1.0,
            _ => {}
        }
        extent
    }
}

impl Skipped {
    pub(crate) fn new(name: &str, error: &anyhow::Error) -> Self {
        Self { name: name.into(), reason: format!("{error:#}") }
    }
}
