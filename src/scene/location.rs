//! Where a scene was found, so that it can be opened again in the same way.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::dataset::{Dataset, Source};
use super::folders::given;
use super::options::DatasetOptions;

/// Its paths are absolute, but for the model's.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct SceneLocation {
    /// Empty for views from memory.
    pub scene: PathBuf,
    /// The sparse model that was chosen, from the scene's folder if it lies within that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub model: Option<PathBuf>,
    /// These two, if they were given.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub images: Option<PathBuf>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub masks: Option<PathBuf>,
    /// The photos, masks or video that gausplat solved the scene from.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sources: Vec<PathBuf>,
}

/// With no links, and in Unicode, as JSON needs it.
pub fn real_path(path: &Path) -> PathBuf {
    dunce::canonicalize(path).unwrap_or(path.into()).to_string_lossy().as_ref().into()
}

impl SceneLocation {
    pub fn of(dataset: &Dataset) -> Self {
        let Source { scene, model, options, .. } = &dataset.source;
        let inside = model.strip_prefix(scene).ok().filter(|it| !it.starts_with(".."));
        let model =
            inside.map_or_else(|| real_path(model), |it| it.to_string_lossy().as_ref().into());
        Self { scene: real_path(scene), model: Some(model), ..Self::default() }
            .completed_by(options)
    }

    /// With the paths of `options` where it has none, if they can be found from here.
    pub fn completed_by(self, options: &DatasetOptions) -> Self {
        let found =
            |path: &Option<PathBuf>| Some(real_path(&given(&self.scene, path.as_ref()?).ok()?));
        let [model, images, masks] = [&options.model, &options.images, &options.masks].map(found);
        Self {
            model: self.model.or(model),
            images: self.images.or(images),
            masks: self.masks.or(masks),
            ..self
        }
    }

    /// With each absolute path changed or dropped. None if the scene's own is dropped.
    pub fn mapped(&self, change: impl Fn(&Path) -> Option<PathBuf>) -> Option<Self> {
        let each = |path: &Option<PathBuf>| change(path.as_ref()?);
        Some(Self {
            scene: change(&self.scene)?,
            model: self.model.clone().filter(|it| it.is_relative()),
            images: each(&self.images),
            masks: each(&self.masks),
            sources: self.sources.iter().filter_map(|it| change(it)).collect(),
        })
    }
}
