//! `gausplat block`.

use std::path::PathBuf;

use anyhow::{Result, bail};

use super::arguments::DeviceArg;
use super::console::Console;
use super::interrupt::{self, Interrupted};
use super::messages::print;
use super::progress::Meter;
use crate::run::Run;
use crate::run::blocks::{Job, Site};

/// Do one job in a folder of `blocks`, or go on with it
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  gausplat block runs/site coarse\n  gausplat block runs/site 3"
)]
pub struct Args {
    folder: PathBuf,
    /// `coarse`, which comes first, or a block's number from 0
    #[arg(value_parser = parse_job)]
    job: Job,
    #[command(flatten)]
    device: DeviceArg,
}

fn parse_job(text: &str) -> Result<Job, &'static str> {
    match text {
        "coarse" => Ok(Job::Coarse),
        number => number.parse().map(Job::Block).or(Err("expected `coarse` or a number")),
    }
}

pub fn run(Args { folder, job, device }: Args) -> Result<()> {
    let site = Site::open(&folder)?;
    if !site.is_done(job) {
        let (console, device) = (Console::default(), device.or_memory(site.order.memory));
        let notify = |event: crate::run::Event| console.show(event);
        let mut run = device.open_during(|gpu| Run::start(site.request_for(job)?, gpu, &notify))?;
        interrupt::defer("saving and stopping");
        if console.train(&mut run, None)?.is_none() {
            run.suspend()?;
            bail!(Interrupted(format!("saved at step {}", run.progress().step)));
        }
        if job == Job::Coarse {
            let mut meter = Meter::titled("cutting", "photo");
            site.cut_by(&mut run, |done, total| meter.show(done, total, ""))?;
        }
    }
    print(format_args!("{} is done", job.name()))
}
