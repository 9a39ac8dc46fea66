//! The photos that a model was trained on, as its run saw them.

use std::collections::BTreeMap;

use super::definition::Model;
use crate::core::raster::places;
use crate::geometry::Exposure;
use crate::scene::{Dataset, Photo, View};
use crate::train::refine::{Grid, Predictor};

#[derive(Default)]
pub struct Photos {
    /// At their full size, which the run may have reduced by `downscale`.
    pub views: Vec<View>,
    pub downscale: f64,
    pub exposures: Option<Predictor>,
    transient_masks: BTreeMap<String, Grid>,
}

impl Photos {
    /// Those of `scene` that the model's run did not hold out.
    pub fn of(model: &Model, scene: Option<&Dataset>) -> Self {
        let config = model.provenance.config.clone().unwrap_or_default();
        let views = scene.map(|it| it.split(config.training_split())).unwrap_or_default();
        Self {
            exposures: model.predictor(&views),
            views,
            downscale: config.downscale.unwrap_or(1.0),
            transient_masks: model.provenance.transient_masks.clone(),
        }
    }

    /// With its exposure undone, its transients masked, and the model's colour `white` at its top
    /// level. `view` may be a smaller copy of one of the views.
    pub fn load(&self, view: &View, white: f32) -> Option<Photo> {
        let own = self.exposures.as_ref().map_or(Exposure::NEUTRAL, |it| it.exposure(view));
        let exposure = Exposure { gain: own.gain * white, ..own };
        let (mut photo, transients) = (view.load().ok()?, self.transient_masks.get(&view.name));
        let size = photo.size;
        if exposure != Exposure::NEUTRAL || transients.is_some() {
            for (texel, pixel) in photo.texels.iter_mut().zip(places(size)) {
                let gain = exposure.at(pixel, size);
                (0..3).for_each(|it| texel[it] = (f32::from(texel[it]) / gain[it] + 0.5) as u8);
                texel[3] *= u8::from(!transients.is_some_and(|it| it.covers(pixel, size)));
            }
        }
        Some(photo)
    }
}
