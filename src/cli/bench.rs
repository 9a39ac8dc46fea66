//! `gausplat bench`.

use anyhow::Result;

use super::arguments::DeviceArg;
use super::messages::{print, print_json};
use super::model::ModelArgs;

/// Time training steps and renders of fixed splats
#[derive(clap::Args)]
#[command(after_help = "Example:\n  gausplat bench output/scene/splats.ply --scene scene/", mut_arg("up", |it| it.hide(true)))]
pub struct Args {
    /// How many steps and renders to take the mean of
    #[arg(long, value_name = "N", default_value_t = 500, value_parser = clap::value_parser!(u32).range(1..=100_000))]
    steps: u32,
    /// Print JSON, which also has the time of each kernel
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    model: ModelArgs,
    #[command(flatten)]
    device: DeviceArg,
}

pub fn run(args: Args) -> Result<()> {
    let (model, gpu) = args.device.open_with(|| args.model.load())?;
    let scene = model.scene()?.into_owned();
    let bench = crate::train::bench(&gpu, model.splats, &scene, args.steps as usize)?;
    if args.json {
        return print_json(&bench);
    }
    let megabytes = bench.gpu_bytes as f64 / 1e6;
    print(format_args!(
        "{} splats on {}, {megabytes:.0} MB without the photos",
        bench.splats, bench.device
    ))?;
    print(format_args!(
        "{:28}{:9.3} ms\n{:28}{:9.3} ms",
        "render", bench.render_ms, "step", bench.step_ms
    ))?;
    bench.stages.iter().try_for_each(|(name, time)| print(format_args!("  {name:26}{time:9.3} ms")))
}
