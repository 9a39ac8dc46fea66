//! A capture: its views and its sparse points.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use anyhow::{Result, ensure};

use super::discover::choose::read_models;
use super::folders::entries;
use super::names::{is_photo, key, unmarked};
use super::options::DatasetOptions;
use super::photos::view::{Skipped, View};
use super::points::Point;
use crate::core::{Error, Reporter};
use crate::geometry::{GeoReference, SceneFrame};

/// With `--eval`, every this many photos by sorted name are held out, from the first.
pub const HOLD_OUT_EVERY: usize = 8;

/// A part of a dataset's views.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
#[non_exhaustive]
pub enum Split {
    /// Those that are held out for scoring: every 8th by name, unless the model has its own split.
    Test,
    /// The others.
    Train,
    /// Both.
    All,
}

/// Where a dataset was read from. It is empty for views from memory.
#[derive(Clone, Default)]
pub struct Source {
    /// As they were given.
    pub scene: PathBuf,
    pub options: DatasetOptions,
    pub model: PathBuf,
    pub format: &'static str,
    /// Why the model was taken, and the others passed over.
    pub reason: &'static str,
    pub other_models: Vec<PathBuf>,
    /// The photos that those have.
    pub listed_elsewhere: Vec<PathBuf>,
    pub photo_folder: PathBuf,
    pub points: Option<PathBuf>,
    /// Whether the model says which photos are for testing.
    pub has_own_split: bool,
}

/// Posed photos, and the sparse points that training starts from.
#[derive(Clone)]
pub struct Dataset {
    pub(crate) source: Source,
    /// Sorted by their photos' names.
    pub(crate) views: Vec<View>,
    pub(crate) points: Vec<Point>,
    pub(crate) skipped: Vec<Skipped>,
    pub(crate) warnings: Vec<String>,
    pub(crate) geo: Option<GeoReference>,
    pub(crate) frame: SceneFrame,
    /// How far away the ground is, if this is a survey with no points. It is found when first
    /// needed.
    pub(super) swept_depth: OnceLock<Option<f64>>,
}

impl Dataset {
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
        let (source, skipped, warnings) = Default::default();
        let frame = SceneFrame::of(views.iter().map(View::camera), None, false);
        Ok(Self {
            source,
            views,
            points,
            skipped,
            warnings,
            geo: None,
            frame,
            swept_depth: OnceLock::new(),
        })
    }

    /// The usable views, sorted by their photos' names. A panorama or a wide fisheye gives several.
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

    /// What a user should know of how the model, its points and its masks were read.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// A view of each photo.
    pub(crate) fn photos(&self) -> impl Iterator<Item = &View> {
        self.views.chunk_by(View::shares_photo).map(|views| &views[0])
    }

    /// The pictures beside the photos that no model lists.
    pub(crate) fn unlisted(&self) -> Vec<PathBuf> {
        let skipped = self.skipped.iter().map(|it| Path::new(&it.name));
        let known: HashSet<_> = self
            .pictures()
            .chain(skipped)
            .chain(self.source.listed_elsewhere.iter().map(PathBuf::as_path))
            .map(key)
            .collect();
        let homes: BTreeSet<_> =
            self.views.iter().filter_map(|view| view.path()?.parent()).collect();
        let pictures = homes.into_iter().flat_map(entries).filter(|it| is_photo(it));
        let mut unlisted: Vec<_> =
            pictures.filter(|it| unmarked(it).is_none() && !known.contains(&key(it))).collect();
        // Where a model was named, the scene's others have not been read.
        if !unlisted.is_empty() && self.source.options.model.is_some() {
            let models = read_models(&self.source.scene).into_iter().flat_map(|it| it.read);
            let known: HashSet<_> =
                models.flat_map(|it| it.images).map(|it| key(it.name.as_ref())).collect();
            unlisted.retain(|it| !known.contains(&key(it)));
        }
        unlisted
    }

    /// Fails, with the reasons for skipping photos, when none are left.
    pub(crate) fn ensure_usable(&self, photos: usize, broken: &[Skipped]) -> Result<()> {
        let reasons = self.skip_warning(broken).unwrap_or_else(|| "none is in the split".into());
        ensure!(photos > 0, "no photo of {} can be used: {reasons}", self.name().display());
        Ok(())
    }

    /// For messages.
    pub(crate) fn name(&self) -> &Path {
        Some(self.source.model.as_path())
            .filter(|path| !path.as_os_str().is_empty())
            .unwrap_or("the dataset".as_ref())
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

    pub(crate) fn transform(&mut self, by: &crate::geometry::Similarity) {
        for camera in self.views.iter_mut().flat_map(|it| [&mut it.camera, &mut it.source]) {
            *camera = by.apply_to_camera(camera);
        }
        self.views.iter_mut().flat_map(|it| &mut it.shutter).for_each(|it| it.velocity *= by.scale);
        self.points.iter_mut().for_each(|it| it.position = by.apply(it.position));
        self.swept_depth.take();
    }

    /// The views of a split, to be loaded `downscale` times smaller.
    pub(crate) fn split_at_scale(&self, split: Split, downscale: f64) -> Vec<View> {
        self.split(split).into_iter().map(|view| view.downscaled(downscale)).collect()
    }

    /// Says which model was taken if there was a choice, how many photos have masks, and what is
    /// amiss.
    pub(crate) fn describe(&self, broken: &[Skipped], reporter: &Reporter) {
        let Source { model, other_models, reason, .. } = &self.source;
        if !other_models.is_empty() {
            let (models, model) = (other_models.len() + 1, model.display());
            reporter.note(format_args!(
                "of {models} models, using {model}, {reason} (--model picks another)"
            ));
        }
        let masked = self.photos().filter(|view| view.mask.is_some()).count();
        reporter.note(format_args!("{masked} of {} photos have masks", self.photos().count()));
        self.warnings.iter().chain(&self.skip_warning(broken)).for_each(|it| reporter.warn(it));
    }

    /// The files of its photos and masks.
    pub(crate) fn pictures(&self) -> impl Iterator<Item = &Path> {
        self.views.iter().flat_map(|view| [view.path(), view.mask.as_deref()]).flatten()
    }
}
