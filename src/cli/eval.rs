//! `gausplat eval`.

use std::path::PathBuf;

use anyhow::Result;
use glam::Vec3;

use super::arguments::{DeviceArg, parse_colour, parse_downscale};
use super::messages::{print, print_json, read_splats, tell_of};
use super::scene::{SceneArgs, SplitArg};
use crate::{EvalOptions, evaluate};

/// Score splats against a scene's photos
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  gausplat eval output/scene/splats.ply --scene scene/ --save compare/"
)]
pub struct Args {
    splats: PathBuf,
    #[arg(long)]
    scene: PathBuf,
    /// Which photos to score
    #[arg(long, default_value = "test")]
    split: SplitArg,
    /// Divide the photos' width and height by this
    #[arg(long, value_name = "K", default_value_t = 1.0, value_parser = parse_downscale)]
    downscale: f64,
    /// What lies behind the splats and transparent photos: black, white or #rrggbb
    #[arg(long, value_name = "COLOUR", value_parser = parse_colour, default_value = "black")]
    background: Vec3,
    /// Save each render, its photo and their difference side by side in this folder
    #[arg(long, value_name = "DIR")]
    save: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    options: SceneArgs,
    #[command(flatten)]
    device: DeviceArg,
}

pub fn run(args: Args) -> Result<()> {
    let load = || Ok((read_splats(&args.splats)?, args.options.open(&args.scene)?));
    let ((splats, dataset), gpu) = args.device.open_with(load)?;
    let options = EvalOptions {
        split: args.split.into(),
        downscale: args.downscale,
        background: args.background.into(),
        save: args.save,
    };
    let scores = evaluate(&gpu, &splats, &dataset, &options)?;
    tell_of(&dataset, &scores.skipped);
    if args.json {
        return print_json(&scores);
    }
    let mean = format!("mean of {}", scores.views.len());
    let rows = scores.views.iter().map(|it| (it.name.as_str(), it.psnr, it.ssim));
    let rows = rows.chain([(mean.as_str(), scores.psnr, scores.ssim)]);
    let width = rows.clone().map(|row| row.0.chars().count()).max().unwrap_or(0);
    print(format_args!("{:width$}    PSNR    SSIM", "photo"))?;
    rows.into_iter().try_for_each(|(name, psnr, ssim)| {
        print(format_args!("{name:width$}  {psnr:6.2}  {ssim:.4}"))
    })
}
