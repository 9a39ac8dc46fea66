//! Choosing the settings left on "auto", by one rule for all scenes.

use std::collections::HashSet;

use serde::Serialize;

use super::config::{AutoRule, Config};
use super::regularisation::Risk;
use crate::scene::{Dataset, Skipped, View};

const USUAL_PHOTOS: f64 = 160.0;
const USUAL_PIXELS: f64 = 1e6;
/// More passes over a few photos only fit their noise, but any scene needs some steps.
const MOST_EPOCHS: f64 = 150.0;
const FEWEST_STEPS: f64 = 2000.0;
/// However few the photos, there is a splat for this many pixels of one.
const PIXELS_OF_ONE_A_SPLAT: f64 = 2.0;
/// From the overlap of a thin capture to that of a dense one.
const THIN: std::ops::Range<f64> = 25.0..50.0;
/// For a thin capture and for a dense one. Where few photos see a surface, guessed points become
/// floaters, and what is half hidden in one photo may show in no other.
const FILL: [f64; 2] = [0.0, 0.12];
const TRANSMITTANCE_CUTOFF: [f64; 2] = [0.02, 0.2];
/// Photos in which fewer of the pixels have detail get fewer splats. The rest would make fog.
const AMPLE_DETAIL: f64 = 0.15;
const FEWEST_SPLATS: usize = 10_000;
/// About 0.02 dB. Real captures gain five times as much, unless noise is most of their loss.
const LEAST_GAIN: f64 = 0.005;
const MOST_STEPS_UNSAVED: usize = 5000;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Plan {
    pub steps: usize,
    pub max_splats: usize,
    /// The splats that it would take but for the preset's limit.
    #[serde(skip)]
    pub wanted_splats: usize,
    pub downscale: f64,
    pub checkpoint_every: usize,
    /// The weight of squared error in the loss.
    pub l2: f64,
    /// `seeds.fill` and `loss.transmittance_cutoff`.
    pub fill: f64,
    #[serde(rename = "faintest")]
    pub transmittance_cutoff: f64,
    #[serde(skip)]
    pub risk: Risk,
    /// The most common size of the photos as they are trained on.
    pub resolution: [u32; 2],
}

impl Plan {
    pub fn choose(config: &Config, dataset: &Dataset) -> Self {
        Self::choose_for(config, dataset, &[], 1.0)
    }

    /// Once the photos have been decoded. The headers of `broken` ones count for nothing, and
    /// `detail` is the share of the others' pixels that have any.
    pub fn choose_for(config: &Config, dataset: &Dataset, broken: &[Skipped], detail: f64) -> Self {
        let broken: HashSet<_> = broken.iter().map(|it| it.name.as_str()).collect();
        let mut views = dataset.split(config.training_split());
        views.retain(|view| !broken.contains(view.photo_name()));
        let support = ((dataset.profile(&views).overlap - THIN.start) / (THIN.end - THIN.start))
            .clamp(0.0, 1.0);
        let held = |[thin, dense]: [f64; 2]| thin + (dense - thin) * support;
        let rule = supported(config.auto, held);
        let downscale = config.downscaling().factor(views.iter().map(View::longer_side));
        views = views.into_iter().map(|view| view.downscaled(downscale)).collect();

        let photos = views.len().max(1) as f64;
        let pixels = views.iter().map(|view| view.camera.pixels() as f64).sum::<f64>() / photos;
        let by_photos =
            (photos / USUAL_PHOTOS).powf(if photos > USUAL_PHOTOS { 0.75 } else { 0.25 });
        // Large photos have more detail to fit, and small ones make steps cheap.
        let by_size = (pixels / USUAL_PIXELS)
            .powf(0.25)
            .max((USUAL_PIXELS / pixels).powf(rule.small_photos))
            .min(2.0);
        let steps_by = |usual: usize| {
            let steps = usual as f64 * by_photos * by_size;
            steps.min(MOST_EPOCHS * photos).max(FEWEST_STEPS.min(usual as f64))
        };
        let steps = steps_by(rule.steps);
        let steps = config.steps.unwrap_or((steps / 100.0).round().max(1.0) as usize * 100);
        let splats = (pixels * photos / rule.pixels_a_splat).max(pixels / PIXELS_OF_ONE_A_SPLAT);
        let splats = (splats * (detail / AMPLE_DETAIL).min(1.0)) as usize;
        let splats = splats.max(FEWEST_SPLATS).next_multiple_of(1000);
        let max_splats = config.max_splats.unwrap_or(splats.min(rule.most_splats));
        let length = steps as f64 / steps_by(rule.thin_steps);
        Self {
            steps,
            max_splats,
            risk: Risk { thinness: 1.0 - support, length, room: max_splats as f64 / splats as f64 },
            wanted_splats: config.max_splats.unwrap_or(splats),
            downscale,
            checkpoint_every: config
                .checkpoint_every
                .unwrap_or(steps.div_ceil(2).min(MOST_STEPS_UNSAVED)),
            l2: config.loss.l2.unwrap_or(rule.l2),
            fill: config.initial.fill.unwrap_or(held(FILL)),
            transmittance_cutoff: config
                .loss
                .transmittance_cutoff
                .unwrap_or(held(TRANSMITTANCE_CUTOFF)),
            resolution: usual_size(&mut views),
        }
    }

    /// Writes the choices into `config`, so that it repeats the run.
    pub fn fix(&self, config: &mut Config) {
        config.schedule.least_gain.get_or_insert(config.steps.map_or(LEAST_GAIN, |_| 0.0));
        config.steps = Some(self.steps);
        config.max_splats = Some(self.max_splats);
        config.downscale = Some(self.downscale);
        config.checkpoint_every = Some(self.checkpoint_every);
        config.loss.l2 = Some(self.l2);
        config.initial.fill = Some(self.fill);
        config.loss.transmittance_cutoff = Some(self.transmittance_cutoff);
    }
}

/// Interpolates between a rule's limits for thin captures and its values for dense ones.
fn supported(rule: AutoRule, held: impl Fn([f64; 2]) -> f64) -> AutoRule {
    AutoRule {
        steps: held([rule.steps.min(rule.thin_steps), rule.steps].map(|it| it as f64)) as usize,
        pixels_a_splat: held([
            rule.pixels_a_splat.max(rule.thin_pixels_a_splat),
            rule.pixels_a_splat,
        ]),
        l2: held([rule.l2.min(rule.thin_l2), rule.l2]),
        ..rule
    }
}

fn usual_size(views: &mut [View]) -> [u32; 2] {
    views.sort_by_key(|view| view.camera.size.to_array());
    let alike = views.chunk_by(|a, b| a.camera.size == b.camera.size);
    alike.max_by_key(|group| group.len()).map_or([0; 2], |group| group[0].camera.size.into())
}
