//! Finding and reading a capture: its model, and the photos that go with it.

mod colmap;
mod decode;
mod fingerprint;
mod lens;
mod locate;
mod masks;
mod model;
mod names;
mod photo;
mod points;
mod resample;
mod shot;
mod transforms;

#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

pub use fingerprint::Fingerprint;
pub use names::stem;
pub use photo::Photo;
pub use points::{Point, read_point_cloud};
pub use shot::Shot;

use crate::camera::Extent;
use crate::statistics::{quantile, sample};

/// With `--eval`, every this many photos by sorted name are held out, from the first.
const HOLD_OUT_EVERY: usize = 8;

/// What the empty parts of a mask or an alpha channel stand for.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Meaning {
    /// Those pixels count for nothing
    Ignore,
    /// Nothing is there
    Transparent,
    /// Use the photo as it is
    Off,
}

/// Where a scene's parts are, when they should not be searched for, and how to read them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, clap::Args)]
#[serde(deny_unknown_fields)]
#[command(next_help_heading = "Scene")]
pub struct SceneOptions {
    /// The model to use: a COLMAP folder or a transforms.json [default: the largest]
    #[arg(long, value_name = "PATH")]
    pub model: Option<PathBuf>,
    /// The folder of photos [default: found near the model]
    #[arg(long, value_name = "DIR")]
    pub images: Option<PathBuf>,
    /// A folder of masks, or one mask for all photos [default: `masks`, beside the photos]
    #[arg(long, value_name = "PATH")]
    pub masks: Option<PathBuf>,
    /// What black in a mask means [default: ignore]
    #[arg(long, value_name = "MEANING")]
    pub mask_means: Option<Meaning>,
    /// What a photo's alpha channel means [default: transparent]
    #[arg(long, value_name = "MEANING")]
    pub alpha_means: Option<Meaning>,
}

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Split {
    /// The photos that `train --eval` holds out
    Test,
    Train,
    All,
}

/// A photo that cannot be used.
#[derive(Clone, Debug, Serialize)]
pub struct Skipped {
    pub name: String,
    pub reason: String,
}

pub struct Scene {
    pub model: PathBuf,
    /// Other models that were found and passed over.
    pub other_models: Vec<PathBuf>,
    pub photo_folder: PathBuf,
    /// Sorted by name.
    pub shots: Vec<Shot>,
    pub points: Vec<Point>,
    pub skipped: Vec<Skipped>,
}

impl Scene {
    /// Reads the model and the photos' headers.
    pub fn open(path: &Path, options: &SceneOptions) -> Result<Self> {
        let found = locate::find(path, options)?;
        let masks = masks::find(path, &found, options)?;
        let locate::Found { mut model, other_models, photo_folder, photos } = found;
        let mut images: Vec<_> = model.images.drain(..).zip(photos).zip(masks).collect();
        images.sort_by(|a, b| a.0.0.name.cmp(&b.0.0.name));
        // Counted before any are skipped, so that a lost photo does not move the split.
        let opened = images.into_par_iter().enumerate().map(|(index, ((image, photo), mask))| {
            let held_out = image.held_out.unwrap_or(index % HOLD_OUT_EVERY == 0);
            let name = image.name.clone();
            Shot::open(image, photo, mask, held_out, options)
                .map_err(|error| Skipped::new(&name, &error))
        });
        let (mut shots, mut skipped) = (Vec::new(), Vec::new());
        for shot in opened.collect::<Vec<_>>() {
            match shot {
                Ok(shot) => shots.push(shot),
                Err(skip) => skipped.push(skip),
            }
        }
        let points = model.read_points()?;
        let scene = Self { model: model.path, other_models, photo_folder, shots, points, skipped };
        scene.ensure_usable(scene.shots.len())?;
        Ok(scene)
    }

    /// Fails, with the reasons for skipping photos, when none are left.
    pub fn ensure_usable(&self, photos: usize) -> Result<()> {
        let reasons = self.skip_warning().unwrap_or_else(|| "none is in the split".into());
        ensure!(photos > 0, "no photo of {} can be used: {reasons}", self.model.display());
        Ok(())
    }

    /// One message that counts the skipped photos and names some.
    pub fn skip_warning(&self) -> Option<String> {
        const NAMED: usize = 3;
        let named =
            self.skipped.iter().take(NAMED).map(|it| format!("{} ({})", it.name, it.reason));
        let named = named.collect::<Vec<_>>().join(", ");
        match self.skipped.len() {
            0 => None,
            1 => Some(format!("skipped 1 photo: {named}")),
            count @ ..=NAMED => Some(format!("skipped {count} photos: {named}")),
            count => Some(format!("skipped {count} photos, among them {named}")),
        }
    }

    pub fn split(&self, split: Split) -> Vec<Shot> {
        let belongs = |shot: &&Shot| split == Split::All || shot.held_out == (split == Split::Test);
        self.shots.iter().filter(belongs).cloned().collect()
    }

    /// How many of `shots` have a usual point in their frame; all of them if there are no points.
    pub fn overlap(&self, shots: &[Shot]) -> f64 {
        let points = sample(&self.points, 1000);
        let seen = |point: &Point| {
            shots.iter().filter_map(|shot| shot.camera.sees(point.position)).count() as f64
        };
        if self.points.is_empty() { shots.len() as f64 } else { quantile(points.map(seen), 0.5) }
    }

    /// The cameras' extent, held to within sight of how far they see: a panorama's cameras have
    /// none, and a survey's spread far wider than any photo.
    pub fn extent(&self, shots: &[Shot]) -> Extent {
        let mut extent = Extent::of_cameras(shots.iter().map(|shot| &shot.camera));
        let depths = sample(shots, 32).filter_map(|shot| {
            let points = sample(&self.points, 20_000);
            let seen = points.filter_map(|point| shot.camera.sees(point.position));
            Some(quantile(seen.map(|(_, depth)| depth), 0.5)).filter(|&depth| depth > 0.0)
        });
        match quantile(depths, 0.5) {
            depth if depth > 0.0 => extent.radius = extent.radius.clamp(0.25 * depth, 2.0 * depth),
            _ if extent.radius == 0.0 => extent.radius = 1.0,
            _ => {}
        }
        extent
    }
}

impl Skipped {
    pub fn new(name: &str, error: &anyhow::Error) -> Self {
        Self { name: name.into(), reason: format!("{error:#}") }
    }
}
