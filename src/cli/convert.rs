//! `gausplat convert`.

use std::path::PathBuf;

use anyhow::Result;

use super::arguments::DeviceArg;
use super::edits::EditArgs;
use super::model::ModelArgs;
use super::output::{Output, OutputArgs};

const EXAMPLES: &str = "\
Examples:
  gausplat convert splats.ply web.sog --upright
  gausplat convert splats.ply page.html --max-size 20MB
  gausplat convert splats.ply web/lod-meta.json --page
  gausplat convert sideways.ply fixed.ply --up z --upright
  gausplat convert splats.ply small.spz --sh-degree 1 --min-opacity 0.05
  gausplat convert splats.ply table.ply --crop -2,-2,-2,2,2,2";

/// Convert between .ply, .compressed.ply, .spz, .sog, .splat, .glb and streamed SOG
/// (lod-meta.json), or to a web page. Needs no GPU
#[derive(clap::Args)]
#[command(after_help = EXAMPLES, mut_arg("splats", |it| it.value_name("IN").index(1)))]
pub struct Args {
    #[command(flatten)]
    model: ModelArgs,
    #[arg(value_name = "OUT", index = 2, help_heading = None)]
    output: PathBuf,
    #[command(flatten)]
    edits: EditArgs,
    #[command(flatten)]
    writing: OutputArgs,
    #[command(flatten)]
    device: DeviceArg,
}

pub fn run(args: Args) -> Result<()> {
    let output = Output::new(&args.output, &args.writing, &args.edits, &args.device)?;
    let mut model = args.writing.read(&args.model)?;
    if args.writing.has_limit() {
        args.model.find_scene(&mut model);
    }
    output.write(model, &args.model.splats, None)
}
