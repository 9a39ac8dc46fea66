//! `gausplat clean`.

use std::path::PathBuf;

use anyhow::Result;

use super::model::ModelArgs;
use super::output::OutputArgs;
use crate::export::Saver;
use crate::model::Clean;

const EXAMPLES: &str = "\
Examples:
  gausplat clean output/scene/splats.ply -o clean.ply
  gausplat clean splats.ply -o statue.sog --subject --upright --recentre
  gausplat clean splats.ply -o page.html --max-size 10MB";

/// Remove floaters and splats that add nothing, or cut out the subject
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// In any format that `convert` writes
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// Keep only what the masks show, or else what the cameras circle
    #[arg(long)]
    subject: bool,
    #[command(flatten)]
    model: ModelArgs,
    #[command(flatten)]
    writing: OutputArgs,
}

pub fn run(args: Args) -> Result<()> {
    let (options, mut opened) = (&args.writing.options(), None);
    let saver = Saver::new(&args.output, options)?;
    let model = args.writing.device.open_during(|gpu| {
        let model = args.model.load_with(args.writing.spz_y_up)?;
        saver.check(&model)?;
        model.clean_while_opening(
            || Ok(opened.insert(gpu()?).clone()),
            Clean { subject: args.subject },
        )
    })?;
    args.writing.save(&saver, model, opened)
}
