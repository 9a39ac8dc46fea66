//! `gausplat merge`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::interrupt::reporter;
use super::output::OutputArgs;
use crate::export::Saver;
use crate::model::run_files::RESULT;
use crate::model::{LoadOptions, Merge, Model};
use crate::run::blocks::Site;
use crate::scene::real_path;

const EXAMPLES: &str = "\
Examples:
  gausplat merge runs/site                            writes runs/site/splats.ply
  gausplat merge runs/site -o web/lod-meta.json --page
  gausplat merge north/splats.ply south/splats.ply -o site.ply";

/// Join a folder of blocks, or files of splats. Those with a geo-reference go to their true places
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The result is in the frame of the first
    #[arg(required = true, value_name = "BLOCKS|SPLATS")]
    inputs: Vec<PathBuf>,
    /// In any format that `convert` writes [default: splats.ply in a folder of blocks]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Take the files to share a frame, once they have been lined up by hand
    #[arg(long)]
    as_placed: bool,
    #[command(flatten)]
    writing: OutputArgs,
}

pub fn run(args: Args) -> Result<()> {
    let (first, others) = args.inputs.split_first().expect("one is required");
    let own = (others.is_empty() && Site::is_at(first)).then(|| first.join(RESULT));
    let path = args.output.as_ref().or(own.as_ref()).context("give -o, the file to write")?;
    let mut options = args.writing.options();
    // Writing a site's result is what merging it is for.
    options.overwrite |= own.as_ref().is_some_and(|own| real_path(own) == real_path(path));
    let saver = Saver::new(path, &options)?;
    let load = |input: &Path| match Site::is_at(input) {
        true => Site::open(input)?.merged(reporter()),
        false => Ok(Model::load_with(
            input,
            &LoadOptions { reporter: reporter().clone(), ..Default::default() },
        )?),
    };
    let mut model = load(first)?;
    for input in others {
        model = model.merge(load(input)?, Merge { as_placed: args.as_placed })?;
    }
    saver.check(&model)?;
    args.writing.save(&saver, model, None)
}
