//! `gausplat mesh`.

use std::path::PathBuf;

use anyhow::Result;
use indicatif::HumanCount;

use super::arguments::{DeviceArg, OverwriteArg, parse_positive};
use super::edits::CropArgs;
use super::messages::print;
use super::model::ModelArgs;
use super::placing::PlacingArgs;
use crate::export::mesh::{MeshFormat, MeshOptions};

const EXAMPLES: &str = "\
Examples:
  gausplat mesh output/photos/splats.ply -o mesh.glb --upright
  gausplat mesh splats.ply -o statue.stl --crop-sphere 0,0,0,1.5 --watertight
  gausplat mesh splats.ply -o collider.obj --faces 50000
  gausplat mesh splats.ply -o site.ply --gcp gcp_list.txt";

/// Make a textured mesh
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A .glb or .obj file with a texture, a .ply with a colour at each vertex, or an .stl
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// Simplify to at most this many triangles [default: 500,000, or 2,000,000 with no texture]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(20..))]
    faces: Option<u32>,
    /// Close every hole, for printing or collision
    #[arg(long)]
    watertight: bool,
    /// The texture's side in pixels, or 0 for a colour at each vertex [default: as the photos
    /// allow, up to 8192]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(..=16_384))]
    texture_size: Option<u32>,
    /// The size of the finest detail, in the splats' units [default: chosen from the photos]
    #[arg(long, value_name = "SIZE", value_parser = parse_positive)]
    voxel: Option<f64>,
    /// Turn the mesh so that y is up, as glTF viewers expect [default: the splats' own frame]
    #[arg(long)]
    upright: bool,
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
    let format = MeshFormat::of(&args.output)?;
    let texture_size = if format.has_texture() { args.texture_size } else { Some(0) };
    let (overwrite, outputs) =
        (args.guard.overwrite, format.files(&args.output, texture_size != Some(0)));
    let (model, gpu) = args.device.open_with(|| args.model.load())?;
    model.guard(&outputs, overwrite).reading(&args.placing.gcp).allow(&outputs)?;
    let faces = args.faces.map(|it| it as usize);
    let mesh = model.mesh(
        &gpu,
        MeshOptions {
            faces,
            voxel: args.voxel,
            upright: args.upright,
            watertight: args.watertight,
            texture_size,
            crops: args.crop.regions(),
            invert: args.crop.invert,
            placing: args.placing.into(),
            overwrite,
        },
    )?;
    mesh.save(&args.output)?;
    print(format_args!(
        "Wrote {} faces to {}",
        HumanCount(mesh.faces().len() as u64),
        args.output.display()
    ))
}
