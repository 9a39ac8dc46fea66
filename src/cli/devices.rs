//! `gausplat devices`.

use std::env::consts::{ARCH, OS};

use anyhow::{Result, ensure};

use super::arguments::DeviceArg;
use super::messages::print;
use crate::gpu::Gpu;
use crate::run::selftest::CHECKS;

/// List the graphics adapters, the default first
#[derive(clap::Args)]
#[command(after_help = "Example:\n  gausplat devices --check --device 1")]
pub struct Args {
    /// Test every kernel on an adapter, and print a report to paste into a bug
    #[arg(long)]
    check: bool,
    #[command(flatten)]
    device: DeviceArg,
}

pub fn run(args: Args) -> Result<()> {
    if args.check {
        return check(&args.device.open_with(|| Ok(()))?.1);
    }
    let adapters = crate::gpu::adapters()?;
    adapters
        .iter()
        .enumerate()
        .try_for_each(|(index, adapter)| print(format_args!("{index}: {adapter}")))
}

fn check(gpu: &Gpu) -> Result<()> {
    let system = sysinfo::System::long_os_version().unwrap_or(OS.into());
    print(format_args!("gausplat {} on {system}, {ARCH}", env!("CARGO_PKG_VERSION")))?;
    print(format_args!("{}\n{}", gpu.adapter(), gpu.capabilities()))?;
    let mut is_sound = true;
    for (name, check) in CHECKS {
        let failure = check(gpu).err();
        is_sound &= failure.is_none();
        let verdict = failure.map_or("ok".into(), |error| format!("FAILED: {error:#}"));
        print(format_args!("  {name:<22} {verdict}"))?;
    }
    ensure!(
        is_sound,
        "{} is not sound. Update its driver, or see whether setting GAUSPLAT_MINIMAL_GPU=1 helps",
        gpu.adapter()
    );
    print(format_args!("{} is sound", gpu.adapter()))
}
