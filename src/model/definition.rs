//! Splats, with all that later work needs to know of them.

use std::path::PathBuf;
use std::sync::Arc;

use glam::Vec3;

use super::provenance::Provenance;
use crate::core::Reporter;
use crate::geometry::{Camera, GeoReference, Similarity};
use crate::scene::{Dataset, DatasetOptions};
use crate::splats::Splats;
use crate::train::Config;

/// Splats with their cameras, frame, exposures, geo-reference and the edits made so far. All of
/// that is saved with them, and outlives their run.
#[derive(Clone, Default)]
pub struct Model {
    pub(crate) splats: Splats,
    pub(crate) provenance: Provenance,
    /// The scene that was given with it, in the splats' frame.
    pub(crate) given_scene: Option<Dataset>,
    /// How to read any scene, where that differs from how its run did.
    pub(crate) scene_options: DatasetOptions,
    /// Whether up was given, and so outranks the geo-reference.
    pub(crate) is_up_given: bool,
    /// The files that it was read from.
    pub(crate) inputs: Vec<PathBuf>,
    pub(crate) reporter: Reporter,
}

impl From<Splats> for Model {
    fn from(splats: Splats) -> Self {
        let mut provenance =
            splats.mark.map(|it| Provenance::default().marked(it)).unwrap_or_default();
        provenance.exposures = splats.exposures.as_deref().cloned();
        Self::new(splats, provenance, Reporter::default())
    }
}

impl Model {
    pub(crate) fn new(mut splats: Splats, provenance: Provenance, reporter: Reporter) -> Self {
        (splats.mark, splats.exposures) =
            (provenance.mark(&splats), provenance.exposures.clone().map(Arc::new));
        Self { splats, provenance, reporter, ..Self::default() }
    }

    /// The same model, whose long work from now on tells `reporter` of its progress.
    pub fn reporting_to(self, reporter: Reporter) -> Self {
        Self { reporter, ..self }
    }

    /// The splats.
    pub fn splats(&self) -> &Splats {
        &self.splats
    }

    /// The cameras, in the splats' frame and in the order of their photos' names. They are those of
    /// a scene that was given, or else of the run.
    pub fn cameras(&self) -> Vec<Camera> {
        self.named_cameras().into_iter().map(|it| it.1).collect()
    }

    pub(crate) fn named_cameras(&self) -> Vec<(&str, Camera)> {
        match &self.given_scene {
            Some(scene) => scene.views.iter().map(|view| (view.name(), view.camera)).collect(),
            None => self.provenance.cameras.0.iter().map(|it| (it.0.as_str(), it.1)).collect(),
        }
    }

    /// Where the model's scene lies on the Earth, if that is known.
    pub fn geo_reference(&self) -> Option<GeoReference> {
        self.given_scene.as_ref().and_then(|it| it.geo).or(self.provenance.geo)
    }

    pub(crate) fn orbit(&self) -> crate::geometry::orbit::Orbit {
        self.splats.orbit(&self.cameras())
    }

    /// What was chosen for it, or else what it was trained over.
    pub(crate) fn backdrop(&self) -> Vec3 {
        self.provenance
            .backdrop
            .or(self.provenance.config.as_ref().map(Config::backdrop))
            .unwrap_or_default()
    }

    /// For messages.
    pub(crate) fn name(&self) -> std::path::Display<'_> {
        self.inputs.first().map_or("the model".as_ref(), PathBuf::as_path).display()
    }

    /// Moves the splats and all that goes with them.
    pub(crate) fn transform(&mut self, by: &Similarity) {
        self.splats.transform(by);
        self.provenance.transform(by);
        self.given_scene.iter_mut().for_each(|scene| scene.transform(by));
        self.splats.mark = self.provenance.mark(&self.splats);
    }
}
