//! `gausplat convert`.

use std::path::PathBuf;

use anyhow::Result;

use super::edits::EditArgs;
use super::model::ModelArgs;
use crate::splats::Format;

const EXAMPLES: &str = "\
Examples:
  gausplat convert splats.ply web.sog --upright
  gausplat convert sideways.ply fixed.ply --up z --upright
  gausplat convert splats.ply small.spz --sh-degree 1 --min-opacity 0.05
  gausplat convert splats.ply table.ply --crop -2,-2,-2,2,2,2";

/// Convert between .ply, .compressed.ply, .spz, .sog and .splat. Needs no GPU
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    model: ModelArgs,
    #[arg(value_name = "OUT", help_heading = None)]
    output: PathBuf,
    #[command(flatten)]
    edits: EditArgs,
}

pub fn run(args: Args) -> Result<()> {
    Format::of(&args.output)?;
    let mut model = args.edits.read(&args.model)?;
    args.edits.crop(&mut model, &args.model.splats)?;
    args.edits.write(model, &args.output)
}
