//! `gausplat view`.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::Result;
use glam::Vec3;

use super::arguments::{Address, DeviceArg, parse_colour};
use super::messages::{note, print};
use super::model::ModelArgs;
use super::viewer::{MAX_PIXELS, Setting, Shown, Viewer, ViewerCamera};
use crate::Renderer;
use crate::model::Model;

const EXAMPLES: &str = "\
Examples:
  gausplat view output/scene/splats.ply
  ssh -L 8421:localhost:8421 server gausplat view splats.ply";

/// Look at splats in a browser, drawn by this machine's GPU
#[derive(clap::Args)]
#[command(after_help = EXAMPLES, mut_group("SceneArgs", |flags| flags.requires("scene")))]
pub struct Args {
    /// What lies behind the splats: black, white or #rrggbb [default: what they were trained on]
    #[arg(long, value_name = "COLOUR", value_parser = parse_colour)]
    background: Option<Vec3>,
    #[command(flatten)]
    model: ModelArgs,
    #[command(flatten)]
    address: Address,
    #[command(flatten)]
    device: DeviceArg,
}

pub fn run(args: Args) -> Result<()> {
    let listener = args.address.listen()?;
    let ((viewer_cameras, model), gpu) = args.device.open_with(|| {
        let model = args.model.load()?;
        Ok((viewer_cameras(&model), model))
    })?;
    let cameras = model.cameras();
    let (orbit, horizon) = (model.splats.framed_orbit(&cameras), model.splats.horizon(&cameras));
    let shown = Shown {
        title: &args.model.splats,
        splats: &args.model.splats,
        flags: args.model.flags(),
        background: args.background.unwrap_or(model.backdrop()),
        is_background_given: args.background.is_some(),
        points: model
            .splats
            .sample_positions()
            .into_iter()
            .filter(|&it| !horizon.is_beyond(it))
            .collect(),
    };
    let mut renderer = Renderer::of_any_size(&gpu, &model.splats, orbit.extent(), MAX_PIXELS / 2)?;
    let splats = model.splats.len();
    drop(model);
    if renderer.streams() {
        note("the splats do not fit on the GPU: views of much of them will be slow");
    }
    let (setting, viewer) = (
        Setting::new(shown, &renderer.unblocked(orbit)?, viewer_cameras),
        Viewer::start(listener)?,
    );
    viewer.show(setting, splats);
    print(format_args!("Open {} (Ctrl-C stops)", viewer.url))?;
    loop {
        viewer.serve(Duration::from_secs(3600), |camera, paint| {
            renderer.start_render(camera, paint)
        })?;
    }
}

fn viewer_cameras(model: &Model) -> Vec<ViewerCamera> {
    let scene = model.scene_if_at_hand();
    let photos: HashMap<_, _> =
        scene.iter().flat_map(|it| &it.views).map(|view| (view.name(), view)).collect();
    let is_held_out =
        |name: &str| model.provenance.held_out.as_ref().is_some_and(|it| it.contains(name));
    let viewer_camera = |(name, camera)| {
        ViewerCamera::new(name, camera, is_held_out(name), photos.get(name).copied())
    };
    model.named_cameras().into_iter().map(viewer_camera).collect()
}
