//! `gausplat eval`.

use std::path::PathBuf;

use anyhow::Result;
use glam::Vec3;

use super::arguments::{DeviceArg, OverwriteArg, parse_colour, parse_downscale};
use super::interrupt::reporter;
use super::messages::{note, print, print_json};
use super::model::ModelArgs;
use crate::scene::Split;
use crate::train::eval::Lpips;
use crate::{EvalOptions, Scores};

const EXAMPLES: &str = "\
Examples:
  gausplat eval output/scene/splats.ply --lpips
  gausplat eval splats.sog --scene scene/ --save compare/";

/// Score splats against a scene's photos
#[derive(clap::Args)]
#[command(after_help = EXAMPLES, mut_arg("up", |it| it.hide(true)))]
pub struct Args {
    /// Which photos to score
    #[arg(long, default_value = "test")]
    split: Split,
    /// Divide the photos' width and height by this [default: the run's, or 1]
    #[arg(long, value_name = "K", value_parser = parse_downscale)]
    downscale: Option<f64>,
    /// What lies behind the splats and transparent photos: black, white or #rrggbb
    /// [default: the run's, or black]
    #[arg(long, value_name = "COLOUR", value_parser = parse_colour)]
    background: Option<Vec3>,
    /// Score the splats' own colours, as other programs do, and not at the exposures that their
    /// run fitted or predicts
    #[arg(long)]
    no_exposures: bool,
    /// Also report LPIPS on VGG-16, whose weights (553 MB) are fetched on first use
    #[arg(long)]
    lpips: bool,
    /// A local copy of those: model.safetensors of timm/vgg16.tv_in1k; implies --lpips
    #[arg(long, value_name = "FILE")]
    lpips_weights: Option<PathBuf>,
    /// Save each render, its photo and their difference side by side in this folder
    #[arg(long, value_name = "DIR")]
    save: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    guard: OverwriteArg,
    #[command(flatten)]
    model: ModelArgs,
    #[command(flatten)]
    device: DeviceArg,
}

pub fn run(args: Args) -> Result<()> {
    args.device.open_during(|gpu| {
        let model = args.model.load()?;
        let (scene, own) = (model.scene()?, model.eval_options());
        if args.model.scene.is_none() {
            scene.describe(&[], reporter());
        }
        if own.downscale > 1.0 && args.downscale.is_none() {
            note(format_args!("scoring at the run's --downscale {}", own.downscale));
        }
        let options = EvalOptions {
            split: args.split,
            downscale: args.downscale.unwrap_or(own.downscale),
            background: args.background.map_or(own.background, Into::into),
            save: args.save.clone(),
            exposures: !args.no_exposures,
        };
        let (gpu, weights) = (&gpu()?, args.lpips_weights.as_deref());
        let lpips = (args.lpips || weights.is_some())
            .then(|| Lpips::load(gpu, weights, reporter()))
            .transpose()?;
        let scores = model.score(gpu, &scene, &options, lpips.as_ref(), args.guard.overwrite)?;
        if args.json { print_json(&scores) } else { print_table(&scores) }
    })
}

fn print_table(scores: &Scores) -> Result<()> {
    let mean = format!("mean of {}", scores.views.len());
    let rows = scores
        .views
        .iter()
        .map(|it| (&it.name, it.psnr, it.ssim, it.lpips, it.colour_corrected_psnr));
    let rows =
        rows.chain([(&mean, scores.psnr, scores.ssim, scores.lpips, scores.colour_corrected_psnr)]);
    let width = rows.clone().map(|row| row.0.chars().count()).max().unwrap_or(0);
    let lpips = if scores.lpips.is_some() { "   LPIPS" } else { "" };
    print(format_args!("{:width$}    PSNR    SSIM{lpips}  colour-corrected PSNR", "photo"))?;
    rows.into_iter().try_for_each(|(name, psnr, ssim, lpips, corrected)| {
        let (lpips, corrected) =
            (lpips.map_or(String::new(), |it| format!("  {it:.4}")), corrected.unwrap_or(psnr));
        print(format_args!("{name:width$}  {psnr:6.2}  {ssim:.4}{lpips}  {corrected:6.2}"))
    })
}
