//! The flags that say where a scene's parts are, and which of its photos are meant.

use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::{Dataset, DatasetOptions, HoldOut, Meaning, Split};

#[derive(clap::Args)]
// A group is not made of flattened flags by itself.
#[group(args = ["model", "images", "masks", "mask_means", "alpha_means", "hold_out"])]
#[command(next_help_heading = "Scene")]
pub struct SceneArgs {
    /// The model to use: a COLMAP folder, or another program's file [default: the largest]
    #[arg(long, value_name = "PATH")]
    model: Option<PathBuf>,
    /// The folder of photos [default: found near the model]
    #[arg(long, value_name = "DIR")]
    images: Option<PathBuf>,
    #[command(flatten)]
    masks: MaskArgs,
    /// Which photos are held out for scoring; in `train` it implies --eval [default: eighth]
    #[arg(long, value_name = "WHICH")]
    hold_out: Option<HoldOutArg>,
}

#[derive(clap::Args)]
pub struct MaskArgs {
    /// A folder of masks, or one mask for all photos [default: `masks`, beside the photos]
    #[arg(long, value_name = "PATH")]
    masks: Option<PathBuf>,
    /// What black in a mask means [default: ignore]
    #[arg(long, value_name = "MEANING")]
    mask_means: Option<MeaningArg>,
    /// What a photo's alpha channel means [default: transparent]
    #[arg(long, value_name = "MEANING")]
    alpha_means: Option<MeaningArg>,
}

impl MaskArgs {
    pub fn options(&self) -> DatasetOptions {
        DatasetOptions {
            masks: self.masks.clone(),
            mask_means: self.mask_means.map(Into::into),
            alpha_means: self.alpha_means.map(Into::into),
            ..DatasetOptions::default()
        }
    }
}

impl SceneArgs {
    pub fn options(&self) -> DatasetOptions {
        DatasetOptions {
            model: self.model.clone(),
            images: self.images.clone(),
            hold_out: self.hold_out.map(|it| match it {
                HoldOutArg::Eighth => HoldOut::Eighth,
                HoldOutArg::Sector => HoldOut::Sector,
            }),
            ..self.masks.options()
        }
    }

    pub fn open(&self, scene: &Path) -> Result<Dataset> {
        Ok(Dataset::open_with(scene, &self.options())?)
    }
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum HoldOutArg {
    /// Every 8th by name, or the scene's own test split
    Eighth,
    /// An eighth that stand together, which tests views away from the photos
    Sector,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum MeaningArg {
    /// Those pixels count for nothing
    Ignore,
    /// Nothing is there
    Transparent,
    /// Use the photo as it is
    Off,
}

impl From<MeaningArg> for Meaning {
    fn from(arg: MeaningArg) -> Self {
        match arg {
            MeaningArg::Ignore => Self::Ignore,
            MeaningArg::Transparent => Self::Transparent,
            MeaningArg::Off => Self::Off,
        }
    }
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum SplitArg {
    /// The photos that `train --eval` holds out
    Test,
    Train,
    All,
}

impl From<SplitArg> for Split {
    fn from(arg: SplitArg) -> Self {
        match arg {
            SplitArg::Test => Self::Test,
            SplitArg::Train => Self::Train,
            SplitArg::All => Self::All,
        }
    }
}
