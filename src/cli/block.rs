//! `gausplat block`.

use std::ops::ControlFlow;
use std::path::PathBuf;

use anyhow::{Result, bail};

use super::arguments::DeviceArg;
use super::interrupt::{self, reporter};
use super::messages::print;
use crate::core::Error;
use crate::run::blocks::{Job, Site};
use crate::run::{ActiveRun, Outcome, ROUND};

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
    /// Stop at a line on stdin, and exit at once when that closes
    #[arg(long, hide = true)]
    worker: bool,
    #[command(flatten)]
    device: DeviceArg,
}

fn parse_job(text: &str) -> Result<Job, &'static str> {
    match text {
        "coarse" => Ok(Job::Coarse),
        number => number.parse().map(Job::Block).or(Err("expected `coarse` or a number")),
    }
}

pub fn run(Args { folder, job, worker, device }: Args) -> Result<()> {
    if worker {
        interrupt::follow_stdin();
    }
    let site = Site::open(&folder)?;
    if !site.is_done(job) {
        let device = device.or_memory(site.order.memory);
        let mut run =
            device.open_during(|gpu| ActiveRun::start(site.request_for(job)?, gpu, reporter()))?;
        interrupt::defer("saving and stopping");
        if let Outcome::Stopped = run.train(|_| Ok(ControlFlow::Continue(ROUND)))? {
            bail!(Error::Cancelled(format!("saved at step {}", run.progress().step)));
        }
        if job == Job::Coarse {
            site.cut_by(&mut run, reporter())?;
        }
    }
    print(format_args!("{} is done", job.name()))
}
