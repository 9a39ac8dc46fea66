//! `gausplat cloud`.

use std::path::PathBuf;

use anyhow::Result;
use indicatif::HumanCount;

use super::arguments::{DeviceArg, OverwriteArg};
use super::edits::CropArgs;
use super::messages::{print, print_json};
use super::model::ModelArgs;
use super::placing::PlacingArgs;
use crate::export::cloud::{CloudFormat, CloudOptions};

const EXAMPLES: &str = "\
Examples:
  gausplat cloud output/flight/splats.ply -o site.laz
  gausplat cloud splats.ply -o site.las --gcp gcp_list.txt --crs EPSG:25832
  gausplat cloud splats.ply -o statue.ply --crop-sphere 0,0,0,1.5";

/// Write a dense, coloured point cloud, in the coordinates that a map would have
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A .laz, .las or .ply file
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    crop: CropArgs,
    #[command(flatten)]
    guard: OverwriteArg,
    #[command(flatten)]
    model: ModelArgs,
    #[command(flatten)]
    placing: PlacingArgs,
    #[command(flatten)]
    device: DeviceArg,
}

pub fn run(args: Args) -> Result<()> {
    CloudFormat::of(&args.output)?;
    let (model, gpu) = args.device.open_with(|| args.model.load())?;
    let options = CloudOptions {
        crops: args.crop.regions(),
        invert: args.crop.invert,
        placing: args.placing.into(),
        overwrite: args.guard.overwrite,
    };
    let cloud = model.cloud(&gpu, &args.output, &options)?;
    match args.json {
        true => print_json(&cloud),
        false => print(format_args!(
            "Wrote {} points to {}",
            HumanCount(cloud.points),
            args.output.display()
        )),
    }
}
