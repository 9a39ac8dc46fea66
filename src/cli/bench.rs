//! `gausplat bench`.

use std::path::PathBuf;

use anyhow::Result;

use super::arguments::DeviceArg;
use super::messages::{print, print_json, read_splats, tell_of};
use super::scene::SceneArgs;

/// Time training steps and renders of fixed splats
#[derive(clap::Args)]
#[command(after_help = "Example:\n  gausplat bench output/scene/splats.ply --scene scene/")]
pub struct Args {
    splats: PathBuf,
    #[arg(long)]
    scene: PathBuf,
    /// How many steps and renders to take the mean of
    #[arg(long, value_name = "N", default_value_t = 500, value_parser = clap::value_parser!(u32).range(1..=100_000))]
    steps: u32,
    /// Print JSON, which also has the time of each kernel
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    options: SceneArgs,
    #[command(flatten)]
    device: DeviceArg,
}

pub fn run(args: Args) -> Result<()> {
    let load = || Ok((read_splats(&args.splats)?, args.options.open(&args.scene)?));
    let ((splats, scene), gpu) = args.device.open_with(load)?;
    tell_of(&scene, &[]);
    let bench = crate::train::bench(&gpu, splats, &scene, args.steps as usize)?;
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
