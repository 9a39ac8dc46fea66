//! The flags that say where a scene's parts are, and which of its photos are meant.

use std::path::PathBuf;

use crate::{DatasetOptions, HoldOut, Meaning};

#[derive(clap::Args)]
// A group is not made of flattened flags by itself.
#[group(args = ["model", "images", "masks", "mask_means", "alpha_means", "keep_background", "hold_out"])]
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
    hold_out: Option<HoldOut>,
}

#[derive(clap::Args)]
pub struct MaskArgs {
    /// A folder of masks, or one mask for all photos [default: `masks`, beside the photos]
    #[arg(long, value_name = "PATH")]
    masks: Option<PathBuf>,
    /// What black in a mask means [default: ignore]
    #[arg(long, value_name = "MEANING")]
    mask_means: Option<Meaning>,
    /// What a photo's alpha channel means [default: transparent]
    #[arg(long, value_name = "MEANING")]
    alpha_means: Option<Meaning>,
    /// On a turntable, keep the backdrop [default: mask it, and train the subject alone]
    #[arg(long)]
    keep_background: bool,
}

impl MaskArgs {
    pub fn options(&self) -> DatasetOptions {
        DatasetOptions {
            masks: self.masks.clone(),
            mask_means: self.mask_means,
            alpha_means: self.alpha_means,
            keep_background: self.keep_background,
            ..DatasetOptions::default()
        }
    }
}

impl SceneArgs {
    pub fn options(&self) -> DatasetOptions {
        DatasetOptions {
            model: self.model.clone(),
            images: self.images.clone(),
            hold_out: self.hold_out,
            ..self.masks.options()
        }
    }
}
