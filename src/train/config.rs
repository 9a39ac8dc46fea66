//! Training settings: the defaults, a preset, a file and flags, each laid over the last.

use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use glam::Vec3;
use serde::{Deserialize, Serialize};
use toml::{Table, Value};

use super::background::Background;
use super::or_auto;
use super::regularisation::Regularisation;
use crate::core::{Error, io};
use crate::scene::{DatasetOptions, Downscale, Split};

/// Training settings. `None` is chosen from the dataset.
///
/// The recipe's rates and schedules are set through [`Self::with_toml`], under the keys that
/// `configs/defaults.toml` lists.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Config {
    /// Optimiser steps, each on one photo.
    #[serde(with = "or_auto")]
    pub steps: Option<usize>,
    /// The number of splats that densification leads to.
    #[serde(with = "or_auto")]
    pub max_splats: Option<usize>,
    /// Divides the photos' width and height.
    #[serde(with = "or_auto")]
    pub downscale: Option<f64>,
    /// The degree of view-dependent colour, from 0 to 3.
    pub sh_degree: usize,
    /// The same seed gives the same bytes on the same device.
    pub seed: u64,
    /// Whether to leave the held-out views out of training.
    pub eval: bool,
    #[serde(with = "or_auto")]
    pub(crate) checkpoint_every: Option<usize>,
    /// Whether to train with Mip-Splatting's filters.
    pub antialias: bool,
    /// Whether to fit each photo's exposure and white balance, even if the capture shows no need.
    pub fit_exposure: bool,
    /// Whether to correct any pose that is off, even if most are good.
    pub refine_poses: bool,
    /// Whether to make the splats lie on surfaces, for meshes, maps and depth passes.
    #[serde(default)]
    pub surface: bool,
    /// A folder of depth maps, named as the photos are.
    pub depths: Option<PathBuf>,
    /// Steps between scores of the held-out views, for the run's curve. Zero for none.
    #[serde(default)]
    pub(crate) eval_every: usize,
    /// What lies behind the splats.
    #[serde(with = "or_auto")]
    pub background: Option<Background>,
    /// A point cloud or splats to start from, in place of the dataset's points.
    pub init: Option<PathBuf>,
    #[serde(rename = "scene")]
    pub(crate) dataset: DatasetOptions,
    #[serde(default)]
    pub(crate) detect: Detect,
    pub(crate) auto: AutoRule,
    pub(crate) loss: LossWeights,
    #[serde(default = "usual_geometry")]
    pub(crate) geometry: Geometry,
    pub(crate) schedule: Shares,
    pub(crate) rates: LearningRates,
    pub(crate) floaters: Floaters,
    #[serde(default, rename = "restraint")]
    pub(crate) regularisation: Regularisation,
    #[serde(rename = "seeds")]
    pub(crate) initial: InitialSplats,
    #[serde(rename = "growth")]
    pub(crate) densify: Densify,
}

/// The faults that a capture is examined for, and that are corrected if it has them.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Detect {
    pub exposure: bool,
    pub exposure_tolerance: f64,
    pub poses: bool,
    #[serde(rename = "passers_by")]
    pub transients: bool,
    #[serde(default = "on")]
    pub blur: bool,
    #[serde(default = "on")]
    pub rolling_shutter: bool,
}

/// A stored run that lacks a key has today's default, as its config.toml then does.
fn on() -> bool {
    true
}

/// Nothing is looked for.
impl Default for Detect {
    fn default() -> Self {
        Self {
            exposure: false,
            exposure_tolerance: 1.0,
            poses: false,
            transients: false,
            blur: false,
            rolling_shutter: false,
        }
    }
}

macro_rules! sections {
    ($($name:ident { $($(#[$how:meta])* $field:ident: $ty:ty),* $(,)? })*) => {$(
        #[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
        #[serde(deny_unknown_fields)]
        pub struct $name {
            $($(#[$how])* pub $field: $ty,)*
        }
    )*};
}

sections! {
    AutoRule {
        steps: usize, pixels_a_splat: f64, l2: f64,
        thin_steps: usize, thin_pixels_a_splat: f64, thin_l2: f64,
        #[serde(default = "usual_small_photos")] small_photos: f64,
        most_splats: usize, longest_side: u32,
    }
    LossWeights {
        l1: f64, #[serde(with = "or_auto")] l2: Option<f64>, ssim: f64,
        #[serde(default, with = "or_auto", rename = "faintest")] transmittance_cutoff: Option<f64>,
    }
    Geometry { start: f64, normals: f64, multi_view: f64, depth: f64, depth_seeds: f64 }
    Shares {
        sh_every: f64, coarse: f64, cool_down: f64, final_rate: f64,
        #[serde(default, with = "or_auto")] least_gain: Option<f64>,
    }
    LearningRates {
        position: f64, final_position: f64, scale: f64, rotation: f64, opacity: f64,
        colour: f64, harmonics: f64, exposure: f64, pose: f64,
    }
    Floaters {
        #[serde(rename = "clearing")] near_decay: f64,
        #[serde(rename = "clearance")] near_range: f64,
        #[serde(rename = "caution")] visibility_power: f64,
        #[serde(default = "usual_reach")] reach: f64,
        #[serde(default = "usual_free_space")] free_space: f64,
    }
    InitialSplats { opacity: f64, #[serde(with = "or_auto")] fill: Option<f64> }
    Densify { every: usize, until: f64, fade: f64, min_opacity: f64 }
}

/// State files of earlier releases lack these settings.
fn usual_reach() -> f64 {
    Config::default().floaters.reach
}

fn usual_free_space() -> f64 {
    Config::default().floaters.free_space
}
fn usual_small_photos() -> f64 {
    Config::default().auto.small_photos
}

fn usual_geometry() -> Geometry {
    Config::default().geometry
}

/// A trade of time for quality.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
#[non_exhaustive]
pub enum Preset {
    /// A good result almost at once.
    Fast,
    /// Better than the original 3DGS, in seconds.
    #[default]
    Balanced,
    /// The best result.
    Quality,
}

impl Default for Config {
    fn default() -> Self {
        let defaults = toml::from_str(include_str!("../../configs/defaults.toml"));
        defaults.expect("a test reads the built-in settings")
    }
}

impl Config {
    pub(crate) fn downscaling(&self) -> Downscale {
        self.downscale.map_or(Downscale::ToSide(self.auto.longest_side), Downscale::By)
    }

    /// The defaults with a preset laid over them.
    pub fn preset(preset: Preset) -> Self {
        let text = match preset {
            Preset::Fast => include_str!("../../configs/fast.toml"),
            Preset::Balanced => include_str!("../../configs/balanced.toml"),
            Preset::Quality => include_str!("../../configs/quality.toml"),
        };
        Self::default().with_toml(text).expect("a test reads the built-in settings")
    }

    /// These settings with those in `text` laid over them, such as `"rates.scale = 0.005"`.
    pub fn with_toml(&self, text: &str) -> Result<Self, Error> {
        let layer = toml::from_str(text).map_err(|error| Error::Config(error.to_string()))?;
        Ok(self.with(layer)?)
    }

    /// As [`Self::with_toml`], from a file such as a run's `config.toml`.
    pub fn with_file(&self, path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        let layered = self.with_toml(&io::read_text(path)?);
        Ok(layered.with_context(|| format!("cannot use {}", path.display()))?)
    }

    pub(crate) fn with(&self, layer: Table) -> Result<Self> {
        let mut table = self.table()?;
        merge(&mut table, layer);
        let config: Self = table
            .try_into()
            .map_err(|error| Error::Config(error.to_string().trim().replace('\n', " ")))?;
        config.validate()?;
        Ok(config)
    }

    fn table(&self) -> Result<Table, Error> {
        Table::try_from(self).map_err(|error| Error::Config(format!("a setting is wrong: {error}")))
    }

    pub(crate) fn validate(&self) -> Result<()> {
        self.table()?;
        for (key, value) in self.settings() {
            let number = value.as_float().or(value.as_integer().map(|it| it as f64));
            let range = allowed(&key);
            let is_allowed = number.is_none_or(|number| range.contains(&number));
            ensure!(
                is_allowed,
                Error::Config(format!(
                    "{key} is {value}, and must be from {} to {}",
                    range.start(),
                    range.end()
                ))
            );
        }
        Ok(())
    }

    /// Presets are told apart by their limits, which stay the same from release to release.
    pub(crate) fn shares_preset(&self, other: &Self) -> bool {
        let limits = |it: &Self| (it.auto.most_splats, it.auto.longest_side);
        limits(self) == limits(other)
    }

    pub(crate) fn without_paths(&self) -> Self {
        Self { init: None, depths: None, dataset: self.dataset.without_paths(), ..self.clone() }
    }

    pub(crate) fn training_split(&self) -> Split {
        if self.eval { Split::Train } else { Split::All }
    }

    /// Whether steps draw depths and normals too.
    pub(crate) fn draws_surface(&self) -> bool {
        self.surface || self.depths.is_some()
    }

    /// Of L1, L2 and SSIM.
    pub(crate) fn loss_weights(&self) -> [f32; 3] {
        [self.loss.l1, self.loss.l2.unwrap_or(self.auto.l2), self.loss.ssim].map(|it| it as f32)
    }

    /// The colour behind scores and previews.
    pub(crate) fn backdrop(&self) -> Vec3 {
        self.background.map_or(Vec3::ZERO, Background::fixed)
    }

    /// Every setting by its dotted name.
    pub(crate) fn settings(&self) -> Vec<(String, Value)> {
        let flatten = |(key, value): (String, Value)| match value {
            Value::Table(section) => {
                section.into_iter().map(|(name, it)| (format!("{key}.{name}"), it)).collect()
            }
            value => vec![(key, value)],
        };
        self.table().into_iter().flatten().flat_map(flatten).collect()
    }
}

fn allowed(key: &str) -> RangeInclusive<f64> {
    match key {
        "seed" => 0.0..=i64::MAX as f64,
        "sh_degree" => 0.0..=3.0,
        "steps" | "checkpoint_every" | "auto.steps" | "auto.thin_steps" | "growth.every" => {
            1.0..=1e9
        }
        "max_splats" | "auto.most_splats" | "auto.pixels_a_splat" | "auto.thin_pixels_a_splat" => {
            1.0..=1e10
        }
        "downscale" | "auto.longest_side" => 1.0..=32_768.0,
        "seeds.opacity" => 0.01..=0.99,
        "rates.position" | "rates.final_position" | "floaters.clearance" => 1e-30..=1.0,
        "loss.l1" | "loss.l2" | "loss.ssim" | "auto.l2" | "auto.thin_l2" | "rates.pose" => {
            0.0..=1000.0
        }
        "geometry.normals" | "geometry.multi_view" | "geometry.depth" => 0.0..=1000.0,
        "detect.exposure_tolerance" => 0.0..=1000.0,
        "restraint.dropout" => 0.0..=0.9,
        "restraint.slowing" => 1.0..=1e9,
        "eval_every" | "restraint.largest" => 0.0..=1e9,
        _ => 0.0..=1.0,
    }
}

fn merge(base: &mut Table, layer: Table) {
    for (key, value) in layer {
        match (base.get_mut(&key), value) {
            (Some(Value::Table(section)), Value::Table(layer)) => merge(section, layer),
            (_, value) => drop(base.insert(key, value)),
        }
    }
}
