//! `gausplat blocks`.

use std::io::IsTerminal;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use indicatif::{HumanCount, MultiProgress, ProgressBar};

use super::arguments::{DeviceArg, parse_bytes};
use super::interrupt::{self, reporter};
use super::messages::{note, print};
use super::output::tell_of;
use super::settings::Settings;
use crate::core::Error;
use crate::core::io::{shell_line, shell_word};
use crate::export::SaveOptions;
use crate::gpu::equal_adapters;
use crate::model::run_files::{CONFIG, RESULT};
use crate::run::blocks::{Job, News, Site, Wish, run_here, submit};
use crate::run::{Existing, Request};

const EXAMPLES: &str = "\
--max-splats is for the whole site, and --steps for each block.

Examples:
  gausplat blocks site/ -o runs/site
  gausplat blocks site/ -o runs/site --memory 20GB --slurm -- --gpus=1 --time=2:00:00
  gausplat blocks site/ -o runs/site --count 16 --commands
  gausplat convert runs/site/splats.ply web/lod-meta.json --page";

/// Train a site that is too large for one GPU, in blocks. Run again, it does what is missing
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Anything that `train` takes
    scene: PathBuf,
    /// The folder for the blocks and the merged splats.ply
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,
    /// The number of blocks [default: as few as fit the memory]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=1000))]
    count: Option<u32>,
    /// Submit the work to Slurm, in place of doing it on this machine's GPUs
    #[arg(long)]
    slurm: bool,
    /// Only print the commands, for another engine: the first, then the blocks in any order, then
    /// the last
    #[arg(long, conflicts_with = "slurm")]
    commands: bool,
    /// Options for sbatch
    #[arg(last = true, requires = "slurm")]
    sbatch: Vec<String>,
    #[command(flatten)]
    settings: Settings,
    #[command(flatten)]
    device: DeviceArg,
    /// Each job's RAM for photos that do not fit on the GPU
    #[arg(long, value_name = "SIZE", value_parser = parse_bytes, default_value = "4GB", help_heading = "GPU")]
    photo_cache: u64,
}

pub fn run(args: Args) -> Result<()> {
    let is_here = !args.slurm && !args.commands;
    let gpus = if is_here { equal_adapters(args.device.name())? } else { Vec::new() };
    let (is_new, memory) = (!Site::is_at(&args.output), args.device.memory());
    ensure!(
        is_here || !is_new || args.count.is_some() || memory.is_some(),
        "the GPUs are elsewhere: give --memory, what a job may take of one, or --count"
    );
    let config = args.settings.resolve((!is_new).then_some(&args.output.join(CONFIG)))?;
    let request = Request::new(
        args.scene.clone(),
        args.output.clone(),
        Existing::Resume,
        config,
        args.photo_cache,
    );
    let default_memory = gpus.iter().map(|it| it.1.default_memory()).min();
    let wish = Wish { request, blocks: args.count.map(|it| it as usize), memory, default_memory };
    let gpu = || {
        ensure!(
            !args.slurm,
            "the photos have no poses: run `gausplat poses` on a node with a GPU first"
        );
        args.device.open_during(|gpu| gpu())
    };
    let site = Site::plan(wish, gpu, reporter())?;
    let (budget, missing) = (site.order.budget, site.missing_blocks());
    note(format_args!(
        "{} blocks, {} to train, for about {} splats",
        budget.blocks,
        missing.len(),
        HumanCount(budget.splats as u64)
    ));
    if site.is_merged() {
        return print(format_args!("The result is {}", args.output.join(RESULT).display()));
    }
    let coarse = Vec::from_iter((!site.is_done(Job::Coarse)).then_some(Job::Coarse));
    let flags = |device: Option<String>| -> Vec<String> {
        let memory = memory
            .filter(|_| memory != site.order.memory)
            .map(|it| format!("--memory={}KB", it / 1000));
        device.map(|it| format!("--device={it}")).into_iter().chain(memory).collect()
    };
    let named = flags(args.device.name().map(Into::into));
    if args.slurm {
        return on_slurm(&site, &named, &args.sbatch);
    }
    if args.commands {
        for job in coarse.iter().chain(&missing) {
            print(shell_line(&site.command("block", &[&[job.to_string()], &named[..]].concat())?))?;
        }
        return print(shell_line(&site.command("merge", &[])?));
    }
    let gpus: Vec<_> = gpus.iter().map(|it| flags(Some(it.0.to_string()))).collect();
    interrupt::defer("saving and stopping");
    [coarse, missing].iter().try_for_each(|jobs| here(&site, jobs, &gpus))?;
    let (path, options) =
        (args.output.join(RESULT), SaveOptions { overwrite: true, ..Default::default() });
    tell_of(site.merged(reporter())?.save_with(&path, &options)?, &path)
}

fn here(site: &Site, jobs: &[Job], gpus: &[Vec<String>]) -> Result<()> {
    let (bars, is_watched) = (MultiProgress::new(), std::io::stderr().is_terminal());
    let lines: Vec<_> = gpus.iter().map(|_| bars.add(ProgressBar::new_spinner())).collect();
    let tell = |news: News| match news {
        News::Line(gpu, job, line) if is_watched && line.starts_with("training: ") => {
            lines[gpu].set_message(format!("{}: {line}", job.name()));
        }
        News::Line(_, job, line) => bars.suspend(|| note(format_args!("{}: {line}", job.name()))),
        News::Done(job) => bars.suspend(|| note(format_args!("{} is done", job.name()))),
    };
    let failed = run_here(site, jobs, gpus, &interrupt::asked, &tell);
    lines.iter().for_each(ProgressBar::finish_and_clear);
    if interrupt::asked() {
        bail!(Error::Cancelled("stopped. The same command goes on".into()));
    }
    let failed: Vec<_> = failed?.into_iter().map(Job::name).collect();
    ensure!(failed.is_empty(), "{} failed. The same command goes on", failed.join(" and "));
    Ok(())
}

fn on_slurm(site: &Site, flags: &[String], options: &[String]) -> Result<()> {
    let asks_for_gpu = |it: &String| it.contains("gpu") || it.starts_with("-G");
    if !options.iter().any(asks_for_gpu) {
        reporter().warn("no option asks Slurm for a GPU: most clusters need `-- --gpus=1`");
    }
    let jobs = submit(site, flags, options).context("cannot submit the jobs")?.join(",");
    let folder = shell_word(&site.path.to_string_lossy());
    print(format_args!(
        "Submitted jobs {jobs}. To watch them:\n  squeue --jobs {jobs}\n  gausplat info {folder}\n  \
         tail -f {folder}/slurm/*.log\nThe result will be {}",
        site.path.join(RESULT).display()
    ))
}
