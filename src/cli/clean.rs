//! `gausplat clean`.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use indicatif::HumanCount;

use super::arguments::{DeviceArg, ensure_distinct};
use super::edits::EditArgs;
use super::messages::note;
use super::model::ModelArgs;
use super::output::{Output, OutputArgs};
use super::progress::Meter;
use crate::model::clean::{
    Importance, Observations, floaters_by_shape, keep_subject, remove_idle, remove_invisible,
};
use crate::{Gpu, Splats};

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
    /// Allow the output to be the input
    #[arg(long)]
    overwrite: bool,
    #[command(flatten)]
    model: ModelArgs,
    #[command(flatten)]
    edits: EditArgs,
    #[command(flatten)]
    writing: OutputArgs,
    #[command(flatten)]
    device: DeviceArg,
}

pub fn run(args: Args) -> Result<()> {
    let input = &args.model.splats;
    if !args.overwrite {
        ensure_distinct(input, &args.output)
            .map_err(|error| anyhow::anyhow!("{error}, or add --overwrite"))?;
    }
    let output = Output::new(&args.output, &args.writing, &args.edits, &args.device)?;
    let (mut model, gpu) = args.device.open_during(|gpu| -> Result<_> {
        let mut model = args.writing.read(&args.model)?;
        ensure!(!model.splats.is_empty(), "{} holds no splats", input.display());
        if model.cameras.is_empty() {
            ensure!(!args.subject, "--subject needs the run's cameras.json beside the splats, or --scene");
            note("these splats have no cameras: judging by their shapes alone (--scene gives the photos)");
            return Ok((model, None));
        }
        args.model.find_scene(&mut model);
        let observations = model.observations()?;
        Ok((model, Some((gpu()?, observations))))
    })?;
    let before = model.splats.len();
    let removed = match &gpu {
        Some((gpu, observations)) => judged(gpu, &mut model.splats, observations, args.subject),
        None => {
            model.splats.remove(floaters_by_shape(&model.splats));
            Ok([before - model.splats.len(), 0, remove_invisible(&mut model.splats)])
        }
    };
    let removed = removed.with_context(|| format!("cannot clean {}", input.display()))?;
    for (count, what) in removed.into_iter().zip([
        "floaters",
        "splats around the subject",
        "splats that add nothing",
    ]) {
        if count > 0 || !what.ends_with("subject") {
            note(format_args!(
                "removed {} {what} ({:.1}%)",
                HumanCount(count as u64),
                100.0 * count as f64 / before as f64
            ));
        }
    }
    if args.subject {
        model.scene = None;
    }
    output.write(model, input, gpu.map(|it| it.0))
}

fn judged(
    gpu: &Gpu,
    splats: &mut Splats,
    observations: &Observations,
    wants_subject: bool,
) -> Result<[usize; 3]> {
    let mut meter = Meter::titled("judging", "view");
    let mut importance =
        Importance::new(gpu, splats, observations, move |done, total| meter.show(done, total, ""))?;
    let floaters = crate::model::clean::floaters(splats, &mut importance)?;
    let idle = remove_idle(splats, &floaters, &mut importance)?;
    Ok([
        floaters.len(),
        if wants_subject { keep_subject(splats, &mut importance)? } else { 0 },
        idle,
    ])
}
