//! `gausplat eval`.

use std::path::PathBuf;

use anyhow::Result;
use glam::Vec3;

use super::arguments::{DeviceArg, parse_colour, parse_downscale};
use super::messages::{note, print, print_json, read_splats, tell_of, warn};
use super::model::provenance_of;
use super::progress::Stages;
use super::scene::{SceneArgs, SplitArg};
use crate::model::Provenance;
use crate::train::eval::{Lpips, evaluate_with};
use crate::{Config, EvalOptions, Scores, Split};

const EXAMPLES: &str = "\
Examples:
  gausplat eval output/scene/splats.ply --lpips
  gausplat eval splats.sog --scene scene/ --save compare/";

/// Score splats against a scene's photos
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    splats: PathBuf,
    /// [default: that of the splats' run]
    #[arg(long)]
    scene: Option<PathBuf>,
    /// Which photos to score
    #[arg(long, default_value = "test")]
    split: SplitArg,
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
    options: SceneArgs,
    #[command(flatten)]
    device: DeviceArg,
}

pub fn run(args: Args) -> Result<()> {
    let provenance = provenance_of(&args.splats);
    let load = || {
        Ok((
            read_splats(&args.splats)?,
            provenance.open_scene(args.scene.as_deref(), &args.options.options())?,
        ))
    };
    let ((splats, dataset), gpu) = args.device.open_with(load)?;
    let config = provenance.config();
    let own_downscale = config
        .as_ref()
        .and_then(|it| it.downscale)
        .filter(|&it| it > 1.0 && args.downscale.is_none());
    own_downscale.inspect(|it| note(format_args!("scoring at the run's --downscale {it}")));
    let options = EvalOptions {
        split: args.split.into(),
        downscale: args.downscale.or(own_downscale).unwrap_or(1.0),
        background: args
            .background
            .or(config.as_ref().map(Config::backdrop))
            .unwrap_or_default()
            .into(),
        save: args.save,
    };
    let predictor = if args.no_exposures { None } else { provenance.exposures(&dataset.views)? };
    if predictor.is_some() {
        note("scoring at the run's exposures, predicted for photos that it did not train on");
    }
    let mut stages = Stages::default();
    let fetching = &mut |done, total| stages.show("fetching VGG-16", "megabyte", done, total);
    let lpips = (args.lpips || args.lpips_weights.is_some())
        .then(|| Lpips::load(&gpu, args.lpips_weights.as_deref(), fetching));
    let lpips = lpips.transpose()?;
    let report = move |done, total| stages.show("scoring", "photo", done, total);
    let scores = evaluate_with(
        &gpu,
        &splats,
        &dataset,
        &options,
        (predictor.as_ref(), lpips.as_ref()),
        report,
    )?;
    tell_of(&dataset, &scores.skipped);
    if let Some(config) = config.filter(|_| options.split == Split::Test) {
        warn_if_trained_on(&scores, &provenance, &config);
    }
    if args.json { print_json(&scores) } else { print_table(&scores) }
}

fn warn_if_trained_on(scores: &Scores, run: &Provenance, config: &Config) {
    let held_out = run.held_out();
    // A run that has not finished has not yet said which photos it holds out.
    let is_known = !config.eval || !held_out.is_empty();
    let cameras = run.cameras().unwrap_or_default();
    let is_trained = |name: &String| {
        !held_out.contains(name) && cameras.binary_search_by_key(&name, |it| &it.0).is_ok()
    };
    let (count, all) =
        (scores.views.iter().filter(|it| is_trained(&it.name)).count(), scores.views.len());
    if is_known && count > 0 {
        warn(format_args!(
            "the run trained on {count} of these {all} photos, so they are no test: train with --eval"
        ));
    }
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
