//! A run as the terminal shows it.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use anyhow::Result;
use indicatif::{HumanCount, ProgressBar};

use super::messages::{note, tell_of, warn};
use super::progress::{Meter, Stages};
use super::viewer::Viewer;
use super::{interrupt, poses};
use crate::run::{Event, Report, Run};

/// How often the bar moves and Ctrl-C is noticed.
pub const ROUND: Duration = Duration::from_millis(250);
const WATCHED_ROUND: Duration = Duration::from_millis(20);

#[derive(Default)]
pub struct Console {
    bar: Mutex<Option<ProgressBar>>,
    stages: Mutex<Stages>,
}

impl Console {
    pub fn show(&self, event: Event) {
        let bar = self.bar.lock().unwrap().clone().unwrap_or_else(ProgressBar::hidden);
        bar.suspend(|| show(event, &mut self.stages.lock().unwrap()));
    }

    /// Trains to the end and writes the result, unless a signal comes first.
    pub fn train(&self, run: &mut Run, viewer: Option<&Viewer>) -> Result<Option<Report>> {
        let mut meter = Meter::new("step");
        *self.bar.lock().unwrap() = Some(meter.bar());
        let trained = train(run, &mut meter, viewer)
            .and_then(|()| (!interrupt::asked()).then(|| run.finish()).transpose());
        meter.bar().finish_and_clear();
        trained
    }
}

fn train(run: &mut Run, meter: &mut Meter, viewer: Option<&Viewer>) -> Result<()> {
    let mut watched: Option<Instant> = None;
    while !run.progress().is_finished() && !interrupt::asked() {
        let is_watched = watched.is_some_and(|time| time.elapsed() < 4 * ROUND);
        run.advance(if is_watched { WATCHED_ROUND } else { ROUND })?;
        let progress = run.progress();
        if let Some(viewer) = viewer {
            viewer.report(progress, run.curve.iter().map(|row| (row.step, row.loss)));
            if viewer
                .serve(Duration::ZERO, |camera, paint| run.trainer.start_render(camera, paint))?
            {
                watched = Some(Instant::now());
            }
        }
        let loss = progress.loss.map_or(String::new(), |loss| format!("loss {loss:.4}  "));
        let splats = HumanCount(progress.splats as u64);
        meter.show(progress.step, progress.steps, &format!("{loss}{splats} splats  "));
    }
    Ok(())
}

fn show(event: Event, stages: &mut Stages) {
    match event {
        Event::Solving(progress) => poses::show(stages, &progress),
        Event::Solved(report) => {
            *stages = Stages::default();
            poses::tell_of_trouble(report);
            note(poses::summary(report));
        }
        Event::Dataset(dataset, broken) => tell_of(dataset, broken),
        Event::Planned { plan, views, device } => {
            let ([width, height], splats) = (plan.resolution, HumanCount(plan.max_splats as u64));
            note(format_args!(
                "training on {device}: {views} views at {width}×{height}, {} steps, up to {splats} splats",
                plan.steps
            ));
        }
        Event::Note(message) => note(message),
        Event::Warning(message) => warn(message),
    }
}
