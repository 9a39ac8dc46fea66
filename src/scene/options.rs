//! Where a dataset's parts are, and how to read them.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// What the empty parts of a mask or an alpha channel stand for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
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

/// Which photos are held out for scoring.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum HoldOut {
    /// Every 8th by name, unless the model has its own split.
    Eighth,
    /// The eighth that are nearest to the middle photo, so that none has a training photo next
    /// door.
    Sector,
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
    /// By default, [`HoldOut::Eighth`].
    pub hold_out: Option<HoldOut>,
    /// Whether to train a turntable's backdrop too, in place of its subject alone.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub keep_background: bool,
    /// What places photos that have no poses yet.
    #[serde(default, skip_serializing_if = "SurveyOptions::is_usual")]
    pub survey: SurveyOptions,
}

/// What gives a model its place on the Earth while its poses are solved.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct SurveyOptions {
    /// Ground control points, in OpenDroneMap's `gcp_list.txt` format.
    pub gcp: Option<PathBuf>,
    /// The names of points that are kept out of the fit, to measure it by.
    pub check: Vec<String>,
    /// The GPS's standard deviation across, in metres. By default, what the photos state or show.
    pub gps_accuracy: Option<f64>,
    /// Whether to ignore the photos' GPS.
    pub no_gps: bool,
}

impl SurveyOptions {
    pub(crate) fn is_usual(&self) -> bool {
        *self == Self::default()
    }
}

impl DatasetOptions {
    /// With `other`'s choice wherever this has none.
    pub(crate) fn or(self, other: Self) -> Self {
        Self {
            model: self.model.or(other.model),
            images: self.images.or(other.images),
            masks: self.masks.or(other.masks),
            mask_means: self.mask_means.or(other.mask_means),
            alpha_means: self.alpha_means.or(other.alpha_means),
            hold_out: self.hold_out.or(other.hold_out),
            keep_background: self.keep_background || other.keep_background,
            survey: if self.survey.is_usual() { other.survey } else { self.survey },
        }
    }

    pub(crate) fn without_paths(&self) -> Self {
        Self { model: None, images: None, masks: None, survey: SurveyOptions::default(), ..*self }
    }
}
