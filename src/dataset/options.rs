//! Where a dataset's parts are, and how to read them.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// What the empty parts of a mask or an alpha channel stand for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Meaning {
    /// Those pixels count for nothing.
    Ignore,
    /// Nothing is there.
    Transparent,
    /// The photo is used as it is.
    Off,
}

/// A run that the first release began goes on with the scene as that release read it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Rules {
    First,
    #[default]
    Current,
}

/// Where a dataset's parts are, when they should not be searched for, and how to read them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct DatasetOptions {
    /// A model's folder or file. By default, the largest that is found.
    pub model: Option<PathBuf>,
    /// The folder of photos. By default it is found near the model.
    pub images: Option<PathBuf>,
    /// A folder of masks, or one mask for all photos. By default, `masks` beside the photos.
    pub masks: Option<PathBuf>,
    /// What black in a mask means. By default, [`Meaning::Ignore`].
    pub mask_means: Option<Meaning>,
    /// What a photo's alpha channel means. By default, [`Meaning::Transparent`].
    pub alpha_means: Option<Meaning>,
    #[serde(skip)]
    pub(crate) rules: Rules,
}
