//! Handing a site's jobs to Slurm: the coarse model, an array of blocks, and the merge.

use std::io::Write;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use super::site::{Job, Site};
use crate::core::io;

const FOLDER: &str = "slurm";
/// The user's options come later, and so win.
const DEFAULTS: [&str; 4] =
    ["--requeue", "--signal=B:USR1@90", "--open-mode=append", "--kill-on-invalid-dep=yes"];

/// Submits what is missing, each job to wait for the one before. Returns their numbers.
pub fn submit(site: &Site, flags: &[String], options: &[String]) -> Result<Vec<String>> {
    let block = |first: &[String]| site.command("block", &[flags, first].concat());
    let mut stages = Vec::new();
    if !site.is_done(Job::Coarse) {
        stages.push(("coarse", script(&block(&[Job::Coarse.to_string()])?, "")?, None));
    }
    let missing: Vec<_> = site.missing_blocks().iter().map(Job::to_string).collect();
    if !missing.is_empty() {
        stages.push((
            "block",
            script(&block(&[])?, r#" "$SLURM_ARRAY_TASK_ID""#)?,
            Some(missing.join(",")),
        ));
    }
    stages.push(("merge", script(&site.command("merge", &[])?, "")?, None));

    let mut jobs: Vec<String> = Vec::new();
    for (name, script, array) in stages {
        let path = site.path.join(FOLDER).join(format!("{name}.sh"));
        io::writing(&path, |out| Ok(out.write_all(script.as_bytes())?))?;
        let log =
            format!("--output={FOLDER}/{name}{}.log", if array.is_some() { "-%a" } else { "" });
        let mut sbatch = Command::new("sbatch");
        sbatch.args(DEFAULTS).arg(format!("--job-name=gausplat-{name}")).arg(log).args(options);
        sbatch.args(array.map(|it| format!("--array={it}")));
        sbatch.args(jobs.last().map(|it| format!("--dependency=afterok:{it}")));
        match number_from(sbatch.arg("--parsable").arg(path).current_dir(&site.path)) {
            Ok(job) => jobs.push(job),
            Err(error) if jobs.is_empty() => return Err(error),
            Err(error) => {
                Command::new("scancel").args(&jobs).status().context("cannot run scancel")?;
                return Err(error.context(format!("cancelled job {}", jobs.join(", "))));
            }
        }
    }
    Ok(jobs)
}

/// The command goes last, since Slurm reads options from the comments that a script starts with.
pub(super) fn script(words: &[String], more: &str) -> Result<String> {
    let (watcher, line) =
        (include_str!("job.sh"), shlex::try_join(words.iter().map(String::as_str))?);
    Ok(format!("#!/bin/sh\nwatch() {{\n{watcher}}}\nwatch {line}{more}\n"))
}

fn number_from(sbatch: &mut Command) -> Result<String> {
    let output = sbatch
        .stderr(Stdio::inherit())
        .output()
        .context("cannot run sbatch, which --slurm needs")?;
    ensure!(output.status.success(), "sbatch refused the job");
    let said = String::from_utf8_lossy(&output.stdout);
    let number =
        said.lines().last().and_then(|it| it.split(';').next()?.trim().parse::<u64>().ok());
    Ok(number.context("sbatch gave no job number")?.to_string())
}
