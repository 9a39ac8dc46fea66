//! `gausplat convert`.

use std::path::PathBuf;

use anyhow::Result;

use super::model::ModelArgs;
use super::output::OutputArgs;
use crate::export::Saver;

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
    writing: OutputArgs,
}

pub fn run(args: Args) -> Result<()> {
    let options = &args.writing.options();
    let (saver, model) =
        (Saver::new(&args.output, options)?, args.model.load_with(args.writing.spz_y_up)?);
    saver.check(&model)?;
    args.writing.save(&saver, model, None)
}
