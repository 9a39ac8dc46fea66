//! `gausplat eval`.

use std::path::PathBuf;

use anyhow::{Context, Result};
use glam::Vec3;

use super::arguments::{DeviceArg, parse_colour, parse_downscale};
use super::messages::{print, print_json, read_splats, tell_of};
use super::pictures::{ensure_apart, picture_paths};
use super::stage::Stage;
use crate::render::Paint;
use crate::scene::{Scene, SceneOptions, Shot, Split};
use crate::train::{Evaluator, Loss};
use crate::{io, picture};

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
    split: Split,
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
    options: SceneOptions,
    #[command(flatten)]
    device: DeviceArg,
}

pub fn run(args: Args) -> Result<()> {
    let load = || Ok((read_splats(&args.splats)?, Scene::open(&args.scene, &args.options)?));
    let ((splats, mut scene), gpu) = args.device.open_with(load)?;
    let shots: Vec<_> =
        scene.split(args.split).into_iter().map(|it| it.downscaled(args.downscale)).collect();
    let names = shots.iter().map(|shot| shot.name.as_str());
    let pictures = args.save.map_or(Vec::new(), |folder| picture_paths(&folder, names, "png"));
    ensure_apart(&scene, &pictures)?;
    let largest = shots.iter().map(|shot| shot.camera.pixels()).max().unwrap_or(0);
    let mut stage = Stage::new(&gpu, splats, scene.extent(&scene.shots), largest)?;
    let loss = Loss::new(&gpu, largest.min(Loss::max_pixels(&gpu)).min(stage.renderer.pixels()))?;
    let mut evaluator = Evaluator {
        gpu: &gpu,
        framing: stage.framing,
        model: &stage.model,
        renderer: &mut stage.renderer,
        loss: &loss,
        background: args.background,
    };
    let (scores, skipped) = evaluator.score_all(&shots)?;
    scene.skipped.extend(skipped);
    scene.ensure_usable(scores.views.len())?;
    tell_of(&scene);

    let is_scored = |shot: &Shot| scores.views.iter().any(|view| view.name == shot.name);
    for (shot, path) in shots.iter().zip(pictures).filter(|(shot, _)| is_scored(shot)) {
        let render = picture::over(&stage.render(&shot.camera, Paint::Colour)?, args.background);
        let photo = shot.load().with_context(|| shot.name.clone())?.to_rgb(args.background);
        let difference = picture::difference(&render, &photo);
        io::write_image(&path, picture::side_by_side(&[&render, &photo, &difference]))?;
    }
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
