//! Bringing a model down to a number of splats, with as little loss as can be.

use anyhow::{Context, Result};
use glam::DVec3;
use indicatif::HumanCount;

use super::importance::Importance;
use super::observations::Observations;
use crate::core::Error;
use crate::gpu::Gpu;
use crate::model::definition::Model;
use crate::model::provenance::Edit;
use crate::scene::{Dataset, View};
use crate::splats::merge;
use crate::train::refine::{Correction, Corrections};
use crate::train::{CACHE_BYTES, Initial, Prepared, Start, Trainer};

/// This share of the surplus is dropped, as the least missed, and the rest is merged.
const DROPPED: f64 = 0.5;
/// Passes over the cameras, for distillation.
const DISTILLING_PASSES: usize = 4;
/// Passes over the photos, within these numbers of steps.
const PASSES: usize = 6;
const STEPS: [usize; 2] = [200, 2000];
/// The end of a training: no growth, all detail from the start, low rates, and no new corrections.
const REFIT: &str = "
    fit_exposure = false
    refine_poses = false
    detect = { exposure = false, poses = false, passers_by = false, blur = false }
    growth.until = 0.0
    schedule = { sh_every = 0.0, coarse = 0.0, cool_down = 0.6 }
    rates = { position = 6e-4, final_position = 1e-4, scale = 0.007, rotation = 2e-3 }
    floaters = { clearing = 0.0, free_space = 0.0 }
    geometry.start = 0.0
    restraint = { dropout = 0.0, slowing = 1.0, largest = 'auto' }
";

impl Model {
    /// Drops and merges splats until `most` are left. With a `gpu` and cameras the rest are then
    /// refitted: to the photos if the model is known to show all that they do, and else to its own
    /// pictures.
    pub fn thin(mut self, gpu: Option<&Gpu>, most: usize) -> Result<Self, Error> {
        if most < self.splats.len() {
            let [before, after] = [self.splats.len(), most].map(|it| HumanCount(it as u64));
            self.reporter.note(format_args!("merging {before} splats into {after}"));
            match gpu.filter(|_| !self.cameras().is_empty()) {
                Some(gpu) => self
                    .reduce(gpu, most)
                    .with_context(|| format!("cannot refit {}", self.name()))?,
                None => merge(&mut self.splats, most, None, &self.reporter)?,
            }
            self.provenance.edits.push(Edit::Thinned);
        }
        Ok(self)
    }

    fn reduce(&mut self, gpu: &Gpu, most: usize) -> Result<()> {
        let (observations, reporter) = (Observations::of(self, None)?, self.reporter.clone());
        let mut importance = Importance::new(gpu, &self.splats, &observations, &reporter)?;
        let mut dropped = importance.least_missed()?;
        let mut kept = dropped.split_off((DROPPED * (self.splats.len() - most) as f64) as usize);
        kept.sort_unstable();
        importance.hide(&dropped)?;
        let influence = importance.influence()?;
        importance.hide(&[])?;
        self.splats.remove(dropped);
        let mean = influence.iter().map(|it| it.blend_weight).sum::<f32>() / kept.len() as f32;
        let weight = |it: usize| {
            influence[it].blend_weight.max(if importance.is_far[it] { mean } else { 0.0 })
        };
        merge(&mut self.splats, most, Some(kept.into_iter().map(weight).collect()), &reporter)?;
        // The photos would have the splats grow back over whatever was cut away, or blur them
        // again.
        let suits_photos = self.provenance.is_whole() && !self.provenance.is_steadied;
        let Some(scene) = suits_photos.then(|| self.scene_if_at_hand()).flatten() else {
            return importance.distil(&mut self.splats, DISTILLING_PASSES);
        };
        drop(importance);
        let mut trainer = self.trainer(gpu, &scene)?;
        trainer.refit(&mut self.splats, &reporter)
    }

    /// With the settings, exposures and transient masks of the model's run. `scene` has its poses.
    fn trainer(&self, gpu: &Gpu, scene: &Dataset) -> Result<Trainer> {
        let (splats, provenance) = (&self.splats, &self.provenance);
        let mut config = provenance.config.clone().unwrap_or_default().with_toml(REFIT)?;
        config.steps = Some((PASSES * scene.views.len()).clamp(STEPS[0], STEPS[1]));
        (config.max_splats, config.sh_degree, config.antialias) =
            (Some(splats.len()), splats.sh_degree, splats.antialiased);
        let mut trainer = Prepared::new(scene, config, (Some(gpu), CACHE_BYTES), &self.reporter)?
            .start(gpu, Start::Fresh(Initial::Splats(splats.clone().into())))?;
        let predictor = self.predictor(&scene.views);
        let correction = |view: &View| Correction {
            log_gain: predictor.as_ref().map_or(DVec3::ZERO, |it| it.gain(view).ln()),
            transient_mask: provenance.transient_masks.get(&view.name).copied(),
            ..Correction::default()
        };
        let vignetting = provenance.exposures.as_ref().map_or(0.0, |it| it.vignetting);
        trainer.refiner.set(Corrections {
            photos: trainer.views().map(correction).collect(),
            vignetting,
            ..Default::default()
        });
        Ok(trainer)
    }
}
