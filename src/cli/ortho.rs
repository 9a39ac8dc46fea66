//! `gausplat ortho`.

use std::path::PathBuf;

use anyhow::Result;

use super::arguments::{DeviceArg, OverwriteArg, parse_positive};
use super::messages::{print, print_json};
use super::model::ModelArgs;
use super::placing::PlacingArgs;
use crate::core::io::numbers;
use crate::export::map::MapOptions;

const EXAMPLES: &str = "\
Examples:
  gausplat train flight/
  gausplat ortho output/flight/splats.ply -o map.tif --heights dsm.tif
  gausplat ortho splats.ply -o map.tif --gcp gcp_list.txt --check gate,well
  gausplat ortho room.ply -o plan.tif --top 1.2";

/// Draw an orthophoto and a height map, as GeoTIFFs
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The orthophoto, a .tif file
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// Also write the height of the surface at each pixel, to this .tif file
    #[arg(long, value_name = "FILE")]
    heights: Option<PathBuf>,
    /// In the model's units if it has no scale [default: that of the photos on the ground]
    #[arg(long, value_name = "METRES", value_parser = parse_positive)]
    pixel_size: Option<f64>,
    /// What to cover, in the map's coordinates [default: what the photos saw well]
    #[arg(long, value_name = "WEST,SOUTH,EAST,NORTH", value_parser = parse_bounds, allow_hyphen_values = true)]
    bounds: Option<[f64; 4]>,
    /// Leave out what lies above this height, such as a ceiling
    #[arg(long, value_name = "HEIGHT", allow_hyphen_values = true)]
    top: Option<f64>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    guard: OverwriteArg,
    #[command(flatten)]
    model: ModelArgs,
    #[command(flatten)]
    placing: PlacingArgs,
    #[command(flatten)]
    device: DeviceArg,
}

fn parse_bounds(text: &str) -> Result<[f64; 4], &'static str> {
    numbers(text)
        .filter(|[west, south, east, north]| west < east && south < north)
        .ok_or("expected four numbers, with west below east and south below north")
}

pub fn run(args: Args) -> Result<()> {
    let Args { output, heights, pixel_size, bounds, top, .. } = args;
    let options = MapOptions {
        heights,
        pixel_size,
        bounds,
        top,
        placing: args.placing.into(),
        overwrite: args.guard.overwrite,
    };
    let map = args.device.open_during(|gpu| args.model.load()?.into_map(gpu, &output, &options))?;
    if args.json {
        return print_json(&map);
    }
    [&output]
        .into_iter()
        .chain(&options.heights)
        .try_for_each(|path| print(format_args!("Wrote {}", path.display())))
}
