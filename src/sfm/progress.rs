//! Reporting progress from any thread, timing the stages, and stopping.

use std::ops::ControlFlow;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use anyhow::{Result, ensure};

use crate::core::{Error, Reporter};

/// A part of solving for poses. Some are skipped, and some come more than once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stage {
    /// Listing photos, unpacking archives and choosing a video's frames.
    Reading,
    /// Finding each photo's features.
    Features,
    /// Choosing which photos to compare.
    Pairs,
    /// Matching their features.
    Matching,
    /// Following points through a video, where its chosen frames match poorly.
    Following,
    /// Estimating each lens.
    Calibration,
    /// Finding how each pair of photos stands.
    Verification,
    /// Placing all cameras and points.
    Mapping,
    /// Masking the subject of a turntable.
    Masking,
    /// Fitting the model to GPS and control points.
    Placing,
    /// Writing the scene.
    Writing,
}

impl Stage {
    /// Its name in lower case.
    pub fn name(self) -> &'static str {
        match self {
            Self::Reading => "reading",
            Self::Features => "features",
            Self::Pairs => "pairs",
            Self::Matching => "matching",
            Self::Following => "following",
            Self::Calibration => "calibration",
            Self::Verification => "verification",
            Self::Mapping => "mapping",
            Self::Masking => "masking",
            Self::Placing => "placing",
            Self::Writing => "writing",
        }
    }
}

/// How far a stage has come.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Progress {
    /// The stage.
    pub stage: Stage,
    /// Its photos, pairs or rounds that are done.
    pub done: usize,
    /// How many there are.
    pub total: usize,
}

impl Progress {
    pub(crate) fn tell(&self, reporter: &Reporter) -> ControlFlow<()> {
        let unit = match self.stage {
            Stage::Reading | Stage::Following => "picture",
            Stage::Features | Stage::Masking | Stage::Writing => "photo",
            Stage::Mapping => "round",
            Stage::Placing => "part",
            _ => "pair",
        };
        reporter
            .progress(self.stage.name(), unit, self.done, self.total)
            .map_or(ControlFlow::Break(()), ControlFlow::Continue)
    }
}

type Report<'a> = Box<dyn FnMut(&Progress) -> ControlFlow<()> + Send + 'a>;

pub struct Watch<'a>(Mutex<Watching<'a>>);

struct Watching<'a> {
    report: Report<'a>,
    progress: Progress,
    is_stopped: bool,
    since: Instant,
    seconds: Vec<(&'static str, f64)>,
}

impl<'a> Watch<'a> {
    pub fn new(report: impl FnMut(&Progress) -> ControlFlow<()> + Send + 'a) -> Self {
        Self(Mutex::new(Watching {
            report: Box::new(report),
            progress: Progress { stage: Stage::Reading, done: 0, total: 0 },
            is_stopped: false,
            since: Instant::now(),
            seconds: Vec::new(),
        }))
    }

    pub fn silent() -> Self {
        Self::new(|_| ControlFlow::Continue(()))
    }

    pub fn begin(&self, stage: Stage, total: usize) -> Result<()> {
        self.seconds();
        self.0.lock().unwrap().progress = Progress { stage, done: 0, total };
        self.check()
    }

    pub fn advance(&self, count: usize) -> Result<()> {
        let it = &mut *self.0.lock().unwrap();
        it.progress.done = (it.progress.done + count).min(it.progress.total);
        it.is_stopped = it.is_stopped || (it.report)(&it.progress).is_break();
        ensure!(!it.is_stopped, Error::Cancelled("stopped before the poses were found".into()));
        Ok(())
    }

    /// Runs two jobs at once. The progress is the `foreground`'s, and then that of what is left of
    /// the `background`.
    pub fn beside<A: Send, B>(
        &self,
        background: impl FnOnce(&Watch) -> Result<A> + Send,
        foreground: impl FnOnce() -> Result<B>,
    ) -> Result<(A, B)> {
        let is_alone = AtomicBool::new(false);
        let own = Watch::new(|progress| {
            if is_alone.load(Ordering::Relaxed) {
                self.seconds();
                self.0.lock().unwrap().progress = *progress;
            }
            self.check().map_or(ControlFlow::Break(()), ControlFlow::Continue)
        });
        std::thread::scope(|scope| {
            let thread = scope.spawn(|| background(&own));
            let second = foreground();
            is_alone.store(true, Ordering::Relaxed);
            let first = thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            Ok((first?, second?))
        })
    }

    /// Fails once the caller has asked to stop.
    pub fn check(&self) -> Result<()> {
        self.advance(0)
    }

    /// The time in each stage so far.
    pub fn seconds(&self) -> Vec<(&'static str, f64)> {
        let it = &mut *self.0.lock().unwrap();
        let name = it.progress.stage.name();
        let spent = std::mem::replace(&mut it.since, Instant::now()).elapsed().as_secs_f64();
        match it.seconds.iter_mut().find(|stage| stage.0 == name) {
            Some(stage) => stage.1 += spent,
            None => it.seconds.push((name, spent)),
        }
        it.seconds.clone()
    }
}

#[test]
fn a_background_job_reports_once_it_is_alone_and_can_be_stopped() {
    let watch = Watch::new(|it| match it.stage {
        Stage::Matching => ControlFlow::Break(()),
        _ => ControlFlow::Continue(()),
    });
    let (begun, has_begun) = std::sync::mpsc::channel();
    let background = |own: &Watch| {
        own.begin(Stage::Matching, 2)?;
        begun.send(())?;
        std::iter::repeat(()).try_for_each(|()| own.advance(1))
    };
    let outcome = watch.beside(background, || {
        has_begun.recv()?;
        watch.begin(Stage::Verification, 1).inspect_err(|it| panic!("{it}"))
    });
    assert!(crate::testing::message(outcome).contains("stopped"));
}
