//! `gausplat poses`, and what `train` says while it does the same.

use std::ops::ControlFlow;
use std::path::PathBuf;

use anyhow::Result;
use indicatif::HumanCount;

use super::arguments::DeviceArg;
use super::messages::{print, print_json, tell_of_masks, warn};
use super::progress::Stages;
use super::scene::MaskArgs;
use crate::sfm::{self, Options, Progress, Report, Stage};

const EXAMPLES: &str = "\
Examples:
  gausplat poses photos/ -o scene
  gausplat poses walk.mp4 close-ups/ -o scene
  gausplat poses scene/images -o scene      add a model to a folder of photos";
/// Past this many, the photos that were left out for one reason are only counted.
const NAMED: usize = 8;

/// Find where each photo was taken, and write a COLMAP scene. `train` does this by itself
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Photos, videos, and folders or zips of them, all of one place
    #[arg(required = true, value_name = "INPUT")]
    inputs: Vec<PathBuf>,
    /// The scene's folder, which receives `images` and `sparse/0`
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,
    /// Replace a model or photos that are in the folder
    #[arg(long)]
    overwrite: bool,
    /// The same seed gives the same bytes on the same device
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    masks: MaskArgs,
    #[command(flatten)]
    device: DeviceArg,
}

pub fn run(args: Args) -> Result<()> {
    let options = Options {
        seed: args.seed,
        overwrite: args.overwrite,
        dataset: args.masks.options(),
        photo_cache: 0,
    };
    let mut stages = Stages::default();
    let show = move |progress: &Progress| {
        show(&mut stages, progress);
        ControlFlow::Continue(())
    };
    let solved = args.device.open_during(|gpu| {
        sfm::solve_while_opening(gpu, &args.inputs, &args.output, &options, show)
    })?;
    tell_of_masks(&solved.dataset);
    tell_of_trouble(&solved.report);
    if args.json {
        return print_json(&solved.report);
    }
    print(format_args!("{}\nThe scene is {}", summary(&solved.report), args.output.display()))
}

pub fn show(stages: &mut Stages, &Progress { stage, done, total, .. }: &Progress) {
    let unit = match stage {
        Stage::Reading => "picture",
        Stage::Features | Stage::Writing => "photo",
        Stage::Mapping => "round",
        _ => "pair",
    };
    stages.show(stage.name(), unit, done, total);
}

pub fn tell_of_trouble(report: &Report) {
    let mut omitted: Vec<_> = report.omitted.iter().collect();
    omitted.sort_by_key(|it| &it.reason);
    for alike in omitted.chunk_by(|a, b| a.reason == b.reason) {
        let mut names: Vec<_> = alike.iter().take(NAMED).map(|it| it.name.clone()).collect();
        names.extend((alike.len() > NAMED).then(|| format!("and {} more", alike.len() - NAMED)));
        warn(format_args!("left out ({}): {}", alike[0].reason, names.join(", ")));
    }
    report.warnings.iter().for_each(warn);
}

pub fn summary(report: &Report) -> String {
    let Report { photos, registered, reprojection_px: error, .. } = report;
    let (points, seconds) =
        (HumanCount(report.points as u64), report.seconds.last().map_or(0.0, |it| it.1));
    let mut lines = vec![format!(
        "Placed {registered} of {photos} photos in {seconds:.1} s: {points} points, {error:.2} pixels off."
    )];
    lines.extend(report.geo.map(|geo| {
        format!(
            "It is in metres east, north and up from {:.6}, {:.6}, and fits the GPS to {:.1} m.",
            geo.origin.latitude,
            geo.origin.longitude,
            geo.gps_error_m.unwrap_or_default()
        )
    }));
    lines.join("\n")
}
