//! `gausplat merge`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use indicatif::HumanCount;

use super::arguments::{DeviceArg, ensure_distinct};
use super::edits::EditArgs;
use super::messages::{note, print, read_splats, warn};
use super::model::{Model, provenance_of};
use super::output::{Output, OutputArgs};
use super::progress::Meter;
use crate::Splats;
use crate::model::Provenance;
use crate::run::RESULT;
use crate::run::blocks::Site;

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
    #[command(flatten)]
    edits: EditArgs,
    #[command(flatten)]
    writing: OutputArgs,
    #[command(flatten)]
    device: DeviceArg,
}

pub fn run(args: Args) -> Result<()> {
    let (first, others) = args.inputs.split_first().expect("one is required");
    let own = (others.is_empty() && Site::is_at(first)).then(|| first.join(RESULT));
    let path = args.output.clone().or(own).context("give -o, the file to write")?;
    args.inputs.iter().try_for_each(|input| ensure_distinct(input, &path))?;
    let output = Output::new(&path, &args.writing, &args.edits, &args.device)?;
    let (mut splats, mut provenance) = read(first)?;
    for input in others {
        let (mut more, mut other) = read(input)?;
        let (name, first) = (input.display(), first.display());
        if let Some(placing) = provenance.placing(&other)? {
            note(format_args!("placing {name} by its geo-reference"));
            more.transform(&placing);
            other = other.moved_by(&placing);
        } else if provenance.geo()?.is_some() != other.geo()?.is_some() {
            warn(format_args!(
                "only one of {first} and {name} has a geo-reference: taking them to share a frame"
            ));
        }
        if more.antialiased != splats.antialiased {
            warn(format_args!(
                "only one of {first} and {name} was trained with --antialias: drawing both as the first"
            ));
        }
        splats.append(more);
        provenance.join(other);
    }
    output.write(Model::new(splats, provenance, None), first, None)
}

fn read(input: &Path) -> Result<(Splats, Provenance)> {
    if !Site::is_at(input) {
        return Ok((read_splats(input)?, provenance_of(input)));
    }
    Ok((
        merged(&Site::open(input)?)?,
        Provenance { run: Some(input.into()), ..Provenance::default() },
    ))
}

fn merged(site: &Site) -> Result<Splats> {
    let mut meter = Meter::titled("merging", "block");
    site.merged(|done, total| meter.show(done, total, ""))
}

pub fn site(site: &Site, path: &Path) -> Result<()> {
    let splats = merged(site)?;
    splats.save(path)?;
    Provenance::detach(path)?;
    print(format_args!("Wrote {} splats to {}", HumanCount(splats.len() as u64), path.display()))
}
