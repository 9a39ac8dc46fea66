//! `gausplat devices`.

use anyhow::Result;

use super::arguments::DeviceArg;
use super::messages::print;

/// List the graphics adapters, the default first
#[derive(clap::Args)]
#[command(after_help = "Example:\n  gausplat devices --check --device 1")]
pub struct Args {
    /// Test an adapter's driver on a small render and its gradients
    #[arg(long)]
    check: bool,
    #[command(flatten)]
    device: DeviceArg,
}

pub fn run(args: Args) -> Result<()> {
    if args.check {
        let ((), gpu) = args.device.open_with(|| Ok(()))?;
        crate::selftest::run(&gpu)?;
        return print(format_args!("{} is sound", gpu.adapter()));
    }
    let adapters = crate::gpu::adapters()?;
    adapters
        .iter()
        .enumerate()
        .try_for_each(|(index, adapter)| print(format_args!("{index}: {adapter}")))
}
