//! `gausplat poses`.

use std::path::PathBuf;

use anyhow::Result;

use super::arguments::DeviceArg;
use super::interrupt::reporter;
use super::messages::{print, print_json};
use super::scene::MaskArgs;
use super::survey::SurveyArgs;
use crate::sfm::{self, Options, Progress};

const EXAMPLES: &str = "\
Examples:
  gausplat poses photos/ -o scene
  gausplat poses walk.mp4 close-ups/ -o scene
  gausplat poses scene/images -o scene      add a model to a folder of photos";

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
    /// Replace a model that is in the folder. Photos never are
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
    survey: SurveyArgs,
    #[command(flatten)]
    device: DeviceArg,
}

pub fn run(args: Args) -> Result<()> {
    let options = Options {
        seed: args.seed,
        overwrite: args.overwrite,
        dataset: crate::DatasetOptions { survey: args.survey.options(), ..args.masks.options() },
        photo_cache: 0,
        ..Options::default()
    };
    let show = |progress: &Progress| progress.tell(reporter());
    let solved = args.device.open_during(|gpu| {
        sfm::solve_while_opening(gpu, (&args.inputs, None), &args.output, &options, show)
    })?;
    solved.dataset.describe(&[], reporter());
    solved.report.all_warnings().iter().for_each(|it| reporter().warn(it));
    if args.json {
        return print_json(&solved.report);
    }
    print(format_args!("{}\nThe scene is {}", solved.report.summary(), args.output.display()))
}
