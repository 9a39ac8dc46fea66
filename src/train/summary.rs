//! What `gausplat info` says of a dataset and of how it would be trained.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::Serialize;

use super::auto::Plan;
use super::config::Config;
use crate::core::Reporter;
use crate::geometry::GeoReference;
use crate::scene::{Dataset, ImageCache, Skipped, Split, View};

#[derive(Serialize)]
pub struct DatasetSummary {
    pub model: String,
    pub format: &'static str,
    /// Why the model was taken, if there was a choice.
    pub chosen_as: Option<&'static str>,
    pub other_models: Vec<String>,
    pub photo_folder: String,
    pub photos: usize,
    /// A panorama or a wide fisheye gives several.
    pub views: usize,
    pub held_out: usize,
    pub masks: usize,
    pub points: usize,
    pub points_file: Option<String>,
    pub geo: Option<GeoReference>,
    pub sizes: BTreeMap<String, usize>,
    pub lenses: BTreeMap<String, usize>,
    pub skipped: Vec<Skipped>,
    /// The names of the pictures beside the photos that the model does not list.
    pub unlisted: Vec<String>,
    pub warnings: Vec<String>,
    pub training: Plan,
}

impl DatasetSummary {
    /// Decodes every photo, so that broken ones are found.
    pub fn of(dataset: &Dataset, config: &Config, reporter: &Reporter) -> Result<Self> {
        let downscale = Plan::choose(config, dataset).downscale;
        let (cache, broken) =
            ImageCache::decode(dataset.split_at_scale(Split::All, downscale), 0, reporter)?;
        let config = Config { downscale: Some(downscale), ..config.clone() };
        let detail = cache.detail(|view| !(config.eval && view.held_out));
        let (training, source) =
            (Plan::choose_for(&config, dataset, &broken, detail), &dataset.source);
        dataset.ensure_usable(cache.entries.len(), &broken)?;
        let photos = cache.entries.chunk_by(|a, b| a.view.shares_photo(&b.view));
        let views = || photos.clone().map(|entries| &entries[0].view);
        let tally = |kind: fn(&View) -> String| {
            let mut counts = BTreeMap::new();
            views().for_each(|view| *counts.entry(kind(view)).or_default() += 1);
            counts
        };
        Ok(Self {
            model: source.model.display().to_string(),
            format: source.format,
            chosen_as: (!source.other_models.is_empty()).then_some(source.reason),
            other_models: source.other_models.iter().map(|it| it.display().to_string()).collect(),
            photo_folder: source.photo_folder.display().to_string(),
            photos: views().count(),
            views: cache.entries.len(),
            held_out: views().filter(|view| view.held_out).count(),
            masks: views().filter(|view| view.mask.is_some()).count(),
            points: dataset.points.len(),
            points_file: source.points.as_ref().map(|it| it.display().to_string()),
            geo: dataset.geo,
            sizes: tally(|view| format!("{}x{}", view.stored_size.x, view.stored_size.y)),
            lenses: tally(|view| view.lens_model.into()),
            skipped: [dataset.skipped.clone(), broken].concat(),
            unlisted: dataset
                .unlisted()
                .iter()
                .filter_map(|it| Some(it.file_name()?.display().to_string()))
                .collect(),
            warnings: dataset.warnings.clone(),
            training,
        })
    }
}
