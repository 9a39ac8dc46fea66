//! Training on from an earlier run, with more photos.

use std::collections::HashSet;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use crate::core::Reporter;
use crate::model::run_files::RESULT;
use crate::model::{LoadOptions, Model};
use crate::scene::{Dataset, Point};
use crate::sfm::Base;
use crate::train::{Config, Initial};

pub struct Addition {
    model: Model,
    /// It may be a zip, whose photos last only as long as it does.
    scene: Dataset,
    pub base: Base,
}

impl Addition {
    /// Also gives `config` the run's settings that its splats depend on.
    pub fn to(run: &Path, config: &mut Config, reporter: &Reporter) -> Result<Self> {
        let result = run.join(RESULT);
        ensure!(result.is_file(), "{} is no finished run: it has no {RESULT}", run.display());
        let options = LoadOptions { reporter: reporter.clone(), ..LoadOptions::default() };
        let model = Model::load_with(result, &options)?;
        let scene =
            model.scene().with_context(|| format!("cannot add to {}", run.display()))?.into_owned();
        if let Some(own) = &model.provenance.config {
            config.antialias |= own.antialias;
            config.surface |= own.surface;
            config.dataset.keep_background |= own.dataset.keep_background;
        }
        Ok(Self { base: Base::of(&scene), model, scene })
    }

    /// The run's splats, and the points of `all` that none of its photos sees.
    pub fn into_initial(self, all: &mut Dataset) -> Initial {
        all.frame = self.model.provenance.frame.unwrap_or(all.frame);
        let names: HashSet<_> = self.scene.views.iter().map(|it| it.photo_name()).collect();
        let old = all.views.iter().filter(|it| names.contains(it.photo_name()));
        let old: HashSet<_> = old.filter_map(|it| it.id).collect();
        let is_new = |point: &&Point| point.track.photos().iter().all(|it| !old.contains(it));
        Initial::Extended(
            self.model.splats.into(),
            all.points.iter().filter(is_new).copied().collect(),
        )
    }
}
