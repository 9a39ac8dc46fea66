//! `gausplat view`.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use glam::Vec3;

use super::arguments::{DeviceArg, UpArg, parse_colour};
use super::messages::{print, read_splats, tell_of};
use super::stage::{Stage, orbit, run_cameras};
use super::viewer::{Address, MAX_PIXELS, Setting, Viewer};
use crate::render::Paint;
use crate::scene::{Scene, SceneOptions};

const EXAMPLES: &str = "\
Examples:
  gausplat view output/scene/splats.ply
  ssh -L 8421:localhost:8421 server gausplat view splats.ply";

/// Look at splats in a browser, drawn by this machine's GPU
#[derive(clap::Args)]
#[command(after_help = EXAMPLES, mut_group("SceneOptions", |flags| flags.requires("scene")))]
pub struct Args {
    splats: PathBuf,
    /// Take the cameras from this scene [default: those of the splats' run]
    #[arg(long)]
    scene: Option<PathBuf>,
    /// What lies behind the splats: black, white or #rrggbb
    #[arg(long, value_name = "COLOUR", value_parser = parse_colour, default_value = "black")]
    background: Vec3,
    #[command(flatten)]
    up: UpArg,
    #[command(flatten)]
    address: Address,
    #[command(flatten)]
    options: SceneOptions,
    #[command(flatten)]
    device: DeviceArg,
}

pub fn run(args: Args) -> Result<()> {
    let listener = args.address.listen()?;
    let scene = args.scene.as_ref().map(|path| Scene::open(path, &args.options)).transpose()?;
    let cameras = match scene.inspect(tell_of) {
        Some(scene) => scene.shots.iter().map(|shot| shot.camera).collect(),
        None => run_cameras(&args.splats),
    };
    let (splats, gpu) = args.device.open_with(|| read_splats(&args.splats))?;
    let splats = args.up.applied_to(splats);
    let orbit = orbit(&splats, &cameras);
    let mut stage = Stage::new(&gpu, splats, orbit.extent(), MAX_PIXELS / 2)?;
    let setting = Setting::new(args.splats.display().to_string(), &stage.clear(orbit)?, &cameras);
    let viewer = Viewer::start(listener, setting, stage.model.len, args.background)?;
    print(format_args!("Open {} (Ctrl-C stops)", viewer.url))?;
    loop {
        viewer.serve(Duration::from_secs(3600), |camera| stage.render(camera, Paint::Colour))?;
    }
}
