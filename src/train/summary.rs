//! What `gausplat info` says of a dataset and of how it would be trained.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::Serialize;

use super::auto::Plan;
use super::config::Config;
use crate::dataset::{Dataset, ImageCache, Skipped, Split, View};

#[derive(Serialize)]
pub struct DatasetSummary {
    pub model: String,
    pub other_models: Vec<String>,
    pub photo_folder: String,
    pub photos: usize,
    pub held_out: usize,
    pub masks: usize,
    pub points: usize,
    pub sizes: BTreeMap<String, usize>,
    pub lenses: BTreeMap<String, usize>,
    pub skipped: Vec<Skipped>,
    pub training: Plan,
}

impl DatasetSummary {
    /// Decodes every photo, so that broken ones are found.
    pub fn of(dataset: &Dataset, config: &Config) -> Result<Self> {
        let training = Plan::choose(config, dataset);
        let (cache, broken) =
            ImageCache::decode(dataset.split_at_scale(Split::All, training.downscale), 0)?;
        dataset.ensure_usable(cache.entries.len(), &broken)?;
        let views = || cache.entries.iter().map(|entry| &entry.view);
        let tally = |kind: fn(&View) -> String| {
            let mut counts = BTreeMap::new();
            views().for_each(|view| *counts.entry(kind(view)).or_default() += 1);
            counts
        };
        Ok(Self {
            model: dataset.model.display().to_string(),
            other_models: dataset.other_models.iter().map(|it| it.display().to_string()).collect(),
            photo_folder: dataset.photo_folder.display().to_string(),
            photos: views().count(),
            held_out: views().filter(|view| view.held_out).count(),
            masks: views().filter(|view| view.mask.is_some()).count(),
            points: dataset.points.len(),
            sizes: tally(|view| format!("{}x{}", view.stored_size.x, view.stored_size.y)),
            lenses: tally(|view| view.lens_model.into()),
            skipped: [dataset.skipped.clone(), broken].concat(),
            training,
        })
    }
}
