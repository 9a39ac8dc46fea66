//! `gausplat mesh`.

use std::f64::consts::PI;
use std::path::PathBuf;

use anyhow::{Context, Result};
use glam::{DQuat, DVec3};
use indicatif::HumanCount;

use super::arguments::{DeviceArg, ensure_distinct, parse_positive};
use super::control::ControlArgs;
use super::messages::{note, print};
use super::model::ModelArgs;
use super::progress::Stages;
use crate::Renderer;
use crate::export::mesh::{MeshFormat, Meshing, all_around};
use crate::geometry::Similarity;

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
    model: ModelArgs,
    #[command(flatten)]
    control: ControlArgs,
    #[command(flatten)]
    device: DeviceArg,
}

pub fn run(args: Args) -> Result<()> {
    MeshFormat::of(&args.output)?;
    ensure_distinct(&args.model.splats, &args.output)?;
    let (mut model, gpu) = args.device.open_with(|| args.model.read())?;
    let (placement, _) = args.control.place(&args.model, &mut model)?;
    let to_output = match (args.upright, &args.control.gcp, placement.epsg) {
        (true, ..) => {
            // As `convert --upright` turns the splats, and then as a .glb of them is turned.
            let rotation = DQuat::from_rotation_z(PI)
                * DQuat::from_rotation_arc(placement.to_map.rotation.row(2), DVec3::NEG_Y);
            let scale = if args.control.is_given() { placement.to_map.scale } else { 1.0 };
            Similarity { scale, ..Similarity::from_rotation(rotation) }
        }
        (_, Some(_), Some(_)) => placement.to_map,
        _ if args.control.is_given() => Similarity::from_scale(placement.to_map.scale),
        _ => Similarity::IDENTITY,
    };

    let orbit = model.splats.orbit(&model.cameras);
    let renderer =
        &mut Renderer::sized(&gpu, &model.splats, orbit.extent(), 2 * Meshing::MOST_PIXELS)?;
    drop(model.splats);
    let mut cameras = model.cameras;
    if cameras.is_empty() {
        note(
            "these splats have no cameras: looking from all around them (--scene gives the photos' own)",
        );
        cameras = all_around(&renderer.unblocked(orbit)?);
    }
    let mut stages = Stages::default();
    let report = &mut |stage, done, total| stages.show(stage, "view", done, total);
    let meshing =
        Meshing { gpu: &gpu, renderer, cameras, voxel: args.voxel.map(|it| it as f32), report };
    let meshed =
        meshing.run().with_context(|| format!("cannot mesh {}", args.model.splats.display()))?;
    drop(stages);
    note(format_args!(
        "voxels of {:.2e} units; removed {} stray pieces",
        meshed.voxels.size, meshed.strays
    ));

    let mut mesh = meshed.mesh;
    if let Some(most) = args.faces.map(|it| it as usize).filter(|&most| most < mesh.faces.len()) {
        note(format_args!("simplifying {} faces", HumanCount(mesh.faces.len() as u64)));
        mesh.simplify(most, &meshed.voxels);
    }
    mesh.transform(&to_output);
    mesh.save(&args.output)?;
    print(format_args!(
        "Wrote {} faces to {}",
        HumanCount(mesh.faces.len() as u64),
        args.output.display()
    ))
}
