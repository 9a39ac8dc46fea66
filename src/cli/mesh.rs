//! `gausplat mesh`.

use std::path::PathBuf;

use anyhow::Result;
use indicatif::HumanCount;

use super::arguments::{DeviceArg, OverwriteArg, parse_positive};
use super::messages::print;
use super::model::ModelArgs;
use super::placing::PlacingArgs;
use crate::export::mesh::{MeshFormat, MeshOptions};

const EXAMPLES: &str = "\
Examples:
  gausplat train photos/ --surface
  gausplat mesh output/photos/splats.ply -o mesh.glb --upright
  gausplat mesh splats.ply -o collider.obj --faces 50000
  gausplat mesh splats.ply -o site.ply --gcp gcp_list.txt";

/// Make a coloured mesh, best from splats that were trained with --surface
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A .glb, .ply or .obj file
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// Simplify to at most this many triangles
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(20..))]
    faces: Option<u32>,
    /// The size of the finest detail, in the splats' units [default: chosen from the photos]
    #[arg(long, value_name = "SIZE", value_parser = parse_positive)]
    voxel: Option<f64>,
    /// Turn the mesh so that y is up, as glTF viewers expect [default: the splats' own frame]
    #[arg(long)]
    upright: bool,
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
    MeshFormat::of(&args.output)?;
    let (Args { voxel, upright, .. }, overwrite, outputs) =
        (&args, args.guard.overwrite, [&args.output]);
    let (model, gpu) = args.device.open_with(|| args.model.load())?;
    model.guard(&outputs, overwrite).reading(&args.placing.gcp).allow(&outputs)?;
    let faces = args.faces.map(|it| it as usize);
    let mesh = model.mesh(
        &gpu,
        MeshOptions {
            faces,
            voxel: *voxel,
            upright: *upright,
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
