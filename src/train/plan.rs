//! Choosing the settings left on "auto", by one rule for all scenes.

use serde::Serialize;

use super::config::Config;
use crate::camera::quantile;
use crate::scene::{Scene, Shot, Split};

const USUAL_PHOTOS: f64 = 160.0;
const USUAL_PIXELS: f64 = 1e6;
/// More passes over a few photos only fit their noise, but any scene needs some steps.
const MOST_EPOCHS: f64 = 150.0;
const FEWEST_STEPS: f64 = 2000.0;
/// Few photos overlap little, so each adds more detail: they get the splats of this many.
const FEWEST_PHOTOS: f64 = 48.0;
const FEWEST_SPLATS: usize = 10_000;
const MOST_STEPS_UNSAVED: usize = 5000;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Plan {
    pub steps: usize,
    pub max_splats: usize,
    pub downscale: f64,
    pub checkpoint_every: usize,
    /// The most common size of the photos as they are trained on.
    pub resolution: [u32; 2],
}

impl Plan {
    pub fn choose(config: &Config, scene: &Scene) -> Self {
        let rule = config.auto;
        let mut shots = scene.split(config.training_split());
        let longest = quantile(shots.iter().map(|shot| shot.camera.size.max_element().into()), 0.5);
        let downscale =
            config.downscale.unwrap_or((longest / f64::from(rule.longest_side)).max(1.0));
        shots = shots.into_iter().map(|shot| shot.downscaled(downscale)).collect();

        let photos = shots.len().max(1) as f64;
        let pixels = shots.iter().map(|shot| shot.camera.pixels() as f64).sum::<f64>() / photos;
        let by_photos =
            (photos / USUAL_PHOTOS).powf(if photos > USUAL_PHOTOS { 0.75 } else { 0.25 });
        let steps = rule.steps as f64 * by_photos * (pixels / USUAL_PIXELS).powf(0.2);
        let steps = steps.min(MOST_EPOCHS * photos).max(FEWEST_STEPS.min(rule.steps as f64));
        let steps = config.steps.unwrap_or((steps / 100.0).round().max(1.0) as usize * 100);
        let splats = (pixels * photos.max(FEWEST_PHOTOS) / rule.pixels_a_splat) as usize;
        let splats = splats.max(FEWEST_SPLATS).next_multiple_of(1000);
        Self {
            steps,
            max_splats: config.max_splats.unwrap_or(splats.min(rule.most_splats)),
            downscale,
            checkpoint_every: config
                .checkpoint_every
                .unwrap_or(steps.div_ceil(2).min(MOST_STEPS_UNSAVED)),
            resolution: usual_size(&mut shots),
        }
    }

    /// Writes the choices into `config`, so that it repeats the run.
    pub fn fix(&self, config: &mut Config) {
        config.steps = Some(self.steps);
        config.max_splats = Some(self.max_splats);
        config.downscale = Some(self.downscale);
        config.checkpoint_every = Some(self.checkpoint_every);
    }
}

impl Config {
    pub fn training_split(&self) -> Split {
        if self.eval { Split::Train } else { Split::All }
    }
}

fn usual_size(shots: &mut [Shot]) -> [u32; 2] {
    shots.sort_by_key(|shot| shot.camera.size.to_array());
    let alike = shots.chunk_by(|a, b| a.camera.size == b.camera.size);
    alike.max_by_key(|group| group.len()).map_or([0; 2], |group| group[0].camera.size.into())
}
