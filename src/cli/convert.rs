//! `gausplat convert`.

use std::path::PathBuf;

use anyhow::Result;
use glam::DVec3;
use indicatif::{DecimalBytes, HumanCount};

use super::arguments::UpArg;
use super::messages::{note, print, read_whole, run_cameras, tell_of_axes, warn};
use crate::edit::Conversion;
use crate::io::numbers;
use crate::splats::{Format, WriteOptions};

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
    #[arg(value_name = "IN")]
    input: PathBuf,
    #[arg(value_name = "OUT")]
    output: PathBuf,
    /// Keep the splats in this box, in the input's coordinates (`gausplat info` shows them)
    #[arg(long, value_name = "X0,Y0,Z0,X1,Y1,Z1", value_parser = parse_box, allow_hyphen_values = true)]
    crop: Option<[DVec3; 2]>,
    /// Drop splats that are fainter than this, from 0 to 1
    #[arg(long, value_name = "ALPHA", value_parser = parse_share)]
    min_opacity: Option<f32>,
    /// Drop view-dependent colour above this degree
    #[arg(long, value_name = "D", value_parser = clap::value_parser!(u8).range(0..=3))]
    sh_degree: Option<u8>,
    /// Move the middle of the model to zero
    #[arg(long)]
    recentre: bool,
    /// Turn the model so that -y is up, as viewers expect
    #[arg(long)]
    upright: bool,
    #[command(flatten)]
    up: UpArg,
    /// The SPZ version to write; older viewers need 3
    #[arg(long, value_name = "N", default_value_t = 4, value_parser = clap::value_parser!(u32).range(3..=4))]
    spz_version: u32,
    /// Write SPZ with y up and z backward, not the axes of a PLY; and read it so, if it names none
    #[arg(long)]
    spz_y_up: bool,
}

fn parse_box(text: &str) -> Result<[DVec3; 2], &'static str> {
    let numbers: [f64; 6] = numbers(text).ok_or("expected six numbers with commas between")?;
    let (a, b) = (DVec3::from_slice(&numbers), DVec3::from_slice(&numbers[3..]));
    Ok([a.min(b), a.max(b)])
}

fn parse_share(text: &str) -> Result<f32, &'static str> {
    text.parse()
        .ok()
        .filter(|share| (0.0..=1.0).contains(share))
        .ok_or("expected a number from 0 to 1")
}

pub fn run(args: Args) -> Result<()> {
    Format::of(&args.output)?;
    let conversion = Conversion {
        input: &args.input,
        output: &args.output,
        crop: args.crop,
        min_opacity: args.min_opacity,
        sh_degree: args.sh_degree.map(Into::into),
        recentre: args.recentre,
        upright: args.upright,
        spz_y_up: args.spz_y_up,
    };
    let mut splats = args.up.applied_to(read_whole(&args.input)?);
    tell_of_axes(&splats, &args.input, args.spz_y_up);
    if let Some(middle) = conversion.apply(&mut splats, || run_cameras(&args.input))? {
        note(format_args!("moving {middle} to zero"));
    }
    splats
        .write(
            &args.output,
            WriteOptions { spz_version: args.spz_version, spz_y_up: args.spz_y_up },
        )?
        .iter()
        .for_each(warn);
    // Most formats cannot say that they have left the frame of the run's cameras.
    if conversion.leaves_the_frame() && !run_cameras(&args.output).is_empty() {
        warn(format_args!(
            "{} no longer fits the run's cameras.json: move the model to another folder before you view or render it",
            args.output.display()
        ));
    }
    let (count, size) =
        (HumanCount(splats.rows.len() as u64), DecimalBytes(args.output.metadata()?.len()));
    print(format_args!("Wrote {count} splats to {} ({size})", args.output.display()))
}
