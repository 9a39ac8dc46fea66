//! `gausplat ortho`.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use glam::DVec2;
use serde_json::json;

use super::arguments::{DeviceArg, ensure_distinct, parse_positive};
use super::control::ControlArgs;
use super::messages::{note, print, print_json};
use super::model::ModelArgs;
use super::progress::Meter;
use crate::Renderer;
use crate::core::io::{self, numbers};
use crate::export::map::{Ortho, Sheet, Wishes, ensure_room};

const EXAMPLES: &str = "\
Examples:
  gausplat train flight/ --surface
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
    bounds: Option<[DVec2; 2]>,
    /// Leave out what lies above this height, such as a ceiling
    #[arg(long, value_name = "HEIGHT", allow_hyphen_values = true)]
    top: Option<f64>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    model: ModelArgs,
    #[command(flatten)]
    control: ControlArgs,
    #[command(flatten)]
    device: DeviceArg,
}

fn parse_bounds(text: &str) -> Result<[DVec2; 2], &'static str> {
    let corners = numbers(text)
        .map(|[west, south, east, north]| [DVec2::new(west, south), DVec2::new(east, north)]);
    corners
        .filter(|[low, high]| low.cmplt(*high).all())
        .ok_or("expected four numbers, with west below east and south below north")
}

pub fn run(args: Args) -> Result<()> {
    let paths: Vec<&Path> =
        [&args.output].into_iter().chain(&args.heights).map(AsRef::as_ref).collect();
    for path in &paths {
        ensure!(
            ["tif", "tiff"].contains(&io::extension(path).as_str()),
            "the name {} does not end in .tif",
            path.display()
        );
    }
    args.heights.iter().try_for_each(|heights| ensure_distinct(&args.output, heights))?;
    let ((model, sheet, residuals), gpu) = args.device.open_with(|| {
        let mut model = args.model.read()?;
        let (placement, residuals) = args.control.place(&args.model, &mut model)?;
        let pixel_size = args.pixel_size.map(|it| it / placement.metres.unwrap_or(1.0));
        let wishes = Wishes { pixel_size, bounds: args.bounds, top: args.top };
        let sheet = Sheet::plan(&mut model.splats, &model.cameras, placement, &wishes)?;
        ensure_room(&paths, &sheet)?;
        Ok((model, sheet, residuals))
    })?;
    let Sheet { placement, size, corner, .. } = sheet;
    let pixel_size = sheet.pixel_size * placement.metres.unwrap_or(1.0);
    let system = match (placement.epsg, placement.metres) {
        (Some(code), _) => format!("m, in EPSG:{code}"),
        (None, Some(_)) => "m, with no geo-reference".into(),
        (None, None) => {
            "in the model's units, with no geo-reference (--gcp or --distance gives a scale)".into()
        }
    };
    note(format_args!("{}×{} pixels of {} {system}", size.x, size.y, pixel_size as f32));

    let renderer = Renderer::of_any_size(
        &gpu,
        &model.splats,
        model.splats.orbit(&model.cameras).extent(),
        Ortho::PIXELS,
    )?;
    drop(model.splats);
    let mut meter = Meter::new("tile");
    let background = model.provenance.config().map(|it| it.backdrop()).unwrap_or_default();
    let ortho = Ortho { renderer, sheet: &sheet, cameras: &model.cameras, background };
    let covered = ortho.save(&args.output, args.heights.as_deref(), move |done, total| {
        meter.show(done, total, "")
    })?;
    if args.json {
        return print_json(&json!({
            "size": size, "pixel_size": sheet.pixel_size, "corner": corner, "epsg": placement.epsg,
            "metres_a_unit": placement.metres, "covered": covered, "points": residuals,
        }));
    }
    paths.iter().try_for_each(|path| print(format_args!("Wrote {}", path.display())))
}
