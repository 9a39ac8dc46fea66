//! `gausplat view`.

use std::time::Duration;

use anyhow::Result;
use glam::Vec3;

use super::arguments::{Address, DeviceArg, parse_colour};
use super::messages::print;
use super::model::{Model, ModelArgs};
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
    /// What lies behind the splats: black, white or #rrggbb
    #[arg(long, value_name = "COLOUR", value_parser = parse_colour, default_value = "black")]
    background: Vec3,
    #[command(flatten)]
    model: ModelArgs,
    #[command(flatten)]
    address: Address,
    #[command(flatten)]
    device: DeviceArg,
}

pub fn run(args: Args) -> Result<()> {
    let listener = args.address.listen()?;
    let (Model { splats, cameras, .. }, gpu) = args.device.open_with(|| args.model.read())?;
    let orbit = splats.orbit(&cameras);
    let mut renderer = Renderer::sized(&gpu, &splats, orbit.extent(), MAX_PIXELS / 2)?;
    drop(splats);
    let setting = Setting::new(
        args.model.splats.display().to_string(),
        &renderer.unblocked(orbit)?,
        &cameras,
    );
    let viewer = Viewer::start(listener, setting, renderer.model.len, args.background)?;
    print(format_args!("Open {} (Ctrl-C stops)", viewer.url))?;
    loop {
        viewer.serve(Duration::from_secs(3600), |camera| renderer.render(camera))?;
    }
}
