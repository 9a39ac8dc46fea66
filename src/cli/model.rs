//! A file of splats, with the cameras and the scene that go with it.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::arguments::UpArg;
use super::messages::{read_splats, tell_of, warn};
use super::scene::SceneArgs;
use crate::model::Provenance;
use crate::model::clean::Observations;
use crate::{Background, Camera, Dataset, Splats};

#[derive(clap::Args)]
pub struct ModelArgs {
    pub splats: PathBuf,
    /// Take the cameras from this scene [default: those of the splats' run]
    #[arg(long)]
    scene: Option<PathBuf>,
    #[command(flatten)]
    up: UpArg,
    #[command(flatten)]
    options: SceneArgs,
}

pub struct Model {
    pub splats: Splats,
    pub provenance: Provenance,
    /// In the splats' frame.
    pub cameras: Vec<Camera>,
    /// Of the cameras' photos.
    pub names: Vec<String>,
    /// Only if it was named.
    pub scene: Option<Dataset>,
}

/// A broken file beside the splats is only a warning.
fn or_warn<T: Default>(outcome: Result<T>) -> T {
    outcome.inspect_err(|error| warn(format_args!("{error:#}"))).unwrap_or_default()
}

pub fn provenance_of(splats: &Path) -> Provenance {
    or_warn(Provenance::of(splats))
}

impl Model {
    pub fn new(splats: Splats, provenance: Provenance, scene: Option<Dataset>) -> Self {
        let (names, cameras) = match &scene {
            Some(scene) => scene.views.iter().map(|it| (it.name.clone(), it.camera)).unzip(),
            None => or_warn(provenance.cameras()).into_iter().unzip(),
        };
        Self { splats, provenance, cameras, names, scene }
    }

    /// The cameras, and any photos that the run trained on, at the size at which it did.
    pub fn observations(&self) -> Result<Observations> {
        let config = self.provenance.config().unwrap_or_default();
        let views = self
            .scene
            .as_ref()
            .map(|it| it.split_at_scale(config.training_split(), config.downscale.unwrap_or(1.0)));
        let views = views.unwrap_or_default();
        let size = views.first().map(|it| f64::from(it.camera.size.max_element()));
        let shrunk = |it: &Camera| {
            it.shrunk(size.map_or(1.0, |size| f64::from(it.size.max_element()) / size))
        };
        let background = (config.background != Some(Background::Random)).then(|| config.backdrop());
        let predictor = or_warn(self.provenance.exposures(&views));
        Observations::new(
            &self.cameras.iter().map(shrunk).collect::<Vec<_>>(),
            &views,
            background,
            predictor.as_ref(),
        )
    }
}

impl ModelArgs {
    pub fn read(&self) -> Result<Model> {
        self.with(read_splats(&self.splats)?)
    }

    pub fn with(&self, splats: Splats) -> Result<Model> {
        let provenance = provenance_of(&self.splats);
        let open = |scene| provenance.open_scene(Some(scene), &self.options.options());
        let scene = self.scene.as_deref().map(open).transpose()?.inspect(|it| tell_of(it, &[]));
        Ok(Model::new(self.up.applied_to(splats), provenance, scene))
    }

    /// The scene that was named, or else the run's, with the poses that the run ended with.
    pub fn scene_of(&self, model: &mut Model) -> Result<Dataset> {
        if let Some(scene) = model.scene.take() {
            return Ok(scene);
        }
        let mut scene = model.provenance.open_scene(None, &self.options.options())?;
        for view in &mut scene.views {
            if let Ok(index) = model.names.binary_search(&view.name) {
                let Camera { rotation, position, .. } = model.cameras[index];
                view.camera = Camera { rotation, position, ..view.camera };
            }
        }
        Ok(scene)
    }

    /// Gives the model its run's scene, if it has none and that is still there.
    pub fn find_scene(&self, model: &mut Model) {
        if model.scene.is_some() || model.provenance.scene().is_ok_and(|it| it.is_some()) {
            model.scene = self
                .scene_of(model)
                .inspect_err(|error| warn(format_args!("going on with no photos: {error:#}")))
                .ok();
        }
    }

    pub fn says_up(&self) -> bool {
        self.up.is_given()
    }
}
