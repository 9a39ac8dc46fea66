//! Running jobs on this machine, a process for each GPU.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};
use std::sync::Mutex;
use std::time::Duration;

use anyhow::{Context, Result};

use super::site::{Job, Site};

const LOOK_EVERY: Duration = Duration::from_millis(50);

pub enum News<'a> {
    /// What a job said, with the number of its GPU among those given.
    Line(usize, Job, &'a str),
    Done(Job),
}

/// `gpus` holds the flags that choose each. Once `must_stop`, the jobs under way save and no more
/// begin. A GPU on which a job fails takes no other. Returns the jobs that failed.
pub fn run_here(
    site: &Site,
    jobs: &[Job],
    gpus: &[Vec<String>],
    must_stop: &(dyn Fn() -> bool + Sync),
    tell: &(dyn Fn(News) + Sync),
) -> Result<Vec<Job>> {
    let waiting = Mutex::new(jobs.iter().copied());
    let next = || waiting.lock().unwrap().next().filter(|_| !must_stop());
    let work = |gpu: usize| {
        while let Some(job) = next() {
            let words = site.command(
                "block",
                &[&[job.to_string(), "--worker".into()], &gpus[gpu][..]].concat(),
            )?;
            if !run(&words, must_stop, |line| tell(News::Line(gpu, job, line)))? {
                return Ok(Some(job));
            }
            tell(News::Done(job));
        }
        Ok(None)
    };
    std::thread::scope(|scope| {
        let workers: Vec<_> = (0..gpus.len()).map(|gpu| scope.spawn(move || work(gpu))).collect();
        workers
            .into_iter()
            .filter_map(|it| it.join().expect("workers do not panic").transpose())
            .collect()
    })
}

/// Whether it succeeded.
fn run(words: &[String], must_stop: &dyn Fn() -> bool, tell: impl Fn(&str) + Sync) -> Result<bool> {
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped());
    // It would take the terminal's Ctrl-C and ours for two, and not save.
    #[cfg(unix)]
    std::os::unix::process::CommandExt::process_group(&mut command, 0);
    let mut child = command.spawn().with_context(|| format!("cannot start {}", words[0]))?;
    // The worker saves and stops at a line on this pipe, and exits at once if the pipe closes, as
    // it does however this process ends.
    let mut orders = child.stdin.take().expect("it is piped");
    let said = BufReader::new(child.stderr.take().expect("it is piped"));
    std::thread::scope(|scope| {
        scope.spawn(|| {
            said.split(b'\n')
                .map_while(Result::ok)
                .for_each(|it| tell(&String::from_utf8_lossy(&it)))
        });
        while !must_stop() {
            match child.try_wait()? {
                Some(status) => return Ok(status.success()),
                None => std::thread::sleep(LOOK_EVERY),
            }
        }
        // It may have ended meanwhile.
        orders.write_all(b"\n").ok();
        Ok(child.wait()?.success())
    })
}
