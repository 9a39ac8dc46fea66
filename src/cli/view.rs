//! `gausplat view`.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use glam::Vec3;

use super::arguments::{Address, DeviceArg, UpArg, parse_colour};
use super::messages::{print, read_splats, run_cameras, tell_of};
use super::scene::SceneArgs;
use crate::Renderer;
use crate::viewer::{MAX_PIXELS, Setting, Viewer};

const EXAMPLES: &str = "\
Examples:
  gausplat view output/scene/splats.ply
  ssh -L 8421:localhost:8421 server gausplat view splats.ply";

/// Look at splats in a browser, drawn by this machine's GPU
#[derive(clap::Args)]
#[command(after_help = EXAMPLES, mut_group("SceneArgs", |flags| flags.requires("scene")))]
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
    options: SceneArgs,
    #[command(flatten)]
    device: DeviceArg,
}

pub fn run(args: Args) -> Result<()> {
    let listener = args.address.listen()?;
    let scene = args.scene.as_ref().map(|path| args.options.open(path)).transpose()?;
    let cameras = match scene.inspect(|scene| tell_of(scene, &[])) {
        Some(scene) => scene.views.iter().map(|view| view.camera).collect(),
        None => run_cameras(&args.splats),
    };
    let (splats, gpu) = args.device.open_with(|| read_splats(&args.splats))?;
    let splats = args.up.applied_to(splats);
    let orbit = splats.orbit(&cameras);
    let mut renderer = Renderer::sized(&gpu, &splats, orbit.extent(), MAX_PIXELS / 2)?;
    drop(splats);
    let setting =
        Setting::new(args.splats.display().to_string(), &renderer.unblocked(orbit)?, &cameras);
    let viewer = Viewer::start(listener, setting, renderer.model.len, args.background)?;
    print(format_args!("Open {} (Ctrl-C stops)", viewer.url))?;
    loop {
        viewer.serve(Duration::from_secs(3600), |camera| renderer.render(camera))?;
    }
}
