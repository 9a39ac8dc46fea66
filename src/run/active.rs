//! A run under way: training, and saving whatever falls due.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use indicatif::HumanCount;

use super::curve::{self, Row};
use super::page::{Page, SceneFacts};
use super::report::{Report, Seconds};
use super::writer::{Previewed, Writer};
use crate::core::{Reporter, io};
use crate::geometry::{Camera, NamedCameras};
use crate::model::Provenance;
use crate::model::run_files::{CAMERAS, CURVE, EXPOSURES, PAGE, RECORD, REPORT, RESULT, Record};
use crate::render::Paint;
use crate::scene::View;
use crate::train::eval::Scores;
use crate::train::identity::Identity;
use crate::train::{Counters, Plan, Progress, Trainer};

const PREVIEW_TIMES: usize = 4;
/// The curve has about this many rows at most, besides those with scores.
const CURVE_ROWS: usize = 500;
/// On a slow adapter the steps between checkpoints could take hours.
const LONGEST_UNSAVED: Duration = Duration::from_secs(300);

/// How often progress is reported, and a request to stop is noticed.
pub const ROUND: Duration = Duration::from_millis(250);

pub enum Outcome {
    Trained(Box<Report>),
    /// It had taken its last step before it was resumed.
    WasFinished,
    /// It saved a checkpoint first.
    Stopped,
}

pub struct ActiveRun {
    pub trainer: Trainer,
    pub(super) writer: Writer,
    pub(super) record: Record,
    /// For the page, until that is written.
    pub(super) facts: Option<std::thread::JoinHandle<Result<SceneFacts>>>,
    /// Whether it had taken its last step when it was resumed, and had written its result.
    pub(super) was_finished: bool,
    pub(super) has_result: bool,
    pub(super) identity: Identity,
    pub plan: Plan,
    pub(super) held_out: Vec<View>,
    pub(super) previewed: Vec<Arc<Previewed>>,
    pub(super) reporter: Reporter,
    pub(super) started: Instant,
    pub(super) has_prepared_reads: bool,
    pub(super) saved: Instant,
    pub(super) seconds: Seconds,
    pub curve: Vec<Row>,
    /// The curve's clock.
    pub(super) trained: Duration,
}

impl ActiveRun {
    /// Trains to the end and writes the result. `between_rounds` gives the length of the next
    /// round, or stops the run, as the reporter can too.
    pub fn train(
        &mut self,
        mut between_rounds: impl FnMut(&mut Self) -> Result<ControlFlow<(), Duration>>,
    ) -> Result<Outcome> {
        let mut round = ROUND;
        while !self.progress().is_finished() {
            self.advance(round)?;
            let Progress { step, steps, splats, loss, .. } = self.progress();
            let detail =
                format!("loss {:.4}  {} splats", loss.unwrap_or(0.0), HumanCount(splats as u64));
            match (
                self.reporter.progress_with(["training", "step", &detail], step, steps),
                between_rounds(self)?,
            ) {
                (Ok(()), ControlFlow::Continue(next)) => round = next,
                _ if step < steps => return self.suspend().map(|()| Outcome::Stopped),
                _ => {}
            }
        }
        let report = (!self.has_result).then(|| self.finish()).transpose()?;
        Ok(report
            .filter(|_| !self.was_finished)
            .map_or(Outcome::WasFinished, |it| Outcome::Trained(it.into())))
    }

    /// Whether `--resume` would go on with this run, and not with one that it is to replace.
    pub fn is_resumable(&self) -> bool {
        !self.writer.folder.is_staged()
    }
    /// Says so if memory now allows less than it did.
    pub(super) fn tell_of_limits(&self, budget: usize, resident: usize) {
        let (allowed, images) = (self.progress().max_splats, &self.trainer.images);
        if allowed < budget {
            let message = format!(
                "the GPU's memory and limits allow {allowed} splats, not {budget}: going on with fewer"
            );
            self.reporter.warn(message);
        }
        if images.resident_count() < resident {
            let (all, resident) = (images.frames.len(), images.resident_count());
            let message = format!("{} of {all} views are streamed to the GPU", all - resident);
            self.reporter.note(message);
        }
    }

    /// Says what the capture has turned out to need, besides `known`.
    fn tell_of_faults(&self, known: [bool; 5]) {
        let corrections = &self.trainer.refiner.corrections;
        let messages = [
            "the photos' exposures differ: fitting them (--no-fit-exposure does not)".into(),
            "many poses are off: refining them (--no-refine-poses does not)".into(),
            format!(
                "things pass through {} of the photos: leaving those regions out",
                corrections.photos_with_transients()
            ),
            "the photos are blurred: keeping that out of the splats (--set detect.blur=false does not)".into(),
            "the photos are skewed by a rolling shutter: correcting that (--set detect.rolling_shutter=false does not)".into(),
        ];
        for ((message, has), had) in messages.into_iter().zip(corrections.faults()).zip(known) {
            if has && !had {
                self.reporter.note(message);
            }
        }
    }

    /// In name order: each view, its camera as it now is, and whether it is held out.
    pub fn posed_views(&self) -> Vec<(&View, Camera, bool)> {
        let trained =
            self.trainer.views().zip(self.trainer.cameras()).map(|(view, it)| (view, it, false));
        let mut all: Vec<_> =
            trained.chain(self.held_out.iter().map(|it| (it, it.camera, true))).collect();
        all.sort_by_key(|it| it.0.name());
        all
    }

    pub(super) fn write_cameras(&self) -> Result<()> {
        let cameras = self.posed_views().into_iter().map(|(view, camera, _)| (view.name(), camera));
        io::write_json(&self.writer.folder.enter(CAMERAS)?, &NamedCameras::from_iter(cameras))
    }

    pub(super) fn write_record(&mut self) -> Result<()> {
        let (record, trainer) = (&mut self.record, &self.trainer);
        record.is_steadied = trainer.refiner.corrections.is_steadied();
        record.transient_masks =
            trainer.refiner.corrections.transient_masks(trainer.views().map(View::name));
        let new: Vec<_> = self
            .reporter
            .warnings()
            .into_iter()
            .filter(|it| !record.warnings.contains(it))
            .collect();
        record.warnings.extend(new);
        io::write_json(&self.writer.folder.enter(RECORD)?, record)
    }

    pub fn progress(&self) -> Progress {
        self.trainer.progress()
    }

    /// Trains for about `duration` at most, and saves whatever is then due.
    fn advance(&mut self, duration: Duration) -> Result<()> {
        let Progress { step: before, max_splats, .. } = self.progress();
        let resident = self.trainer.images.resident_count();
        let next = |every: usize| (before + 1).next_multiple_of(every);
        let (checkpoint, preview) =
            (next(self.plan.checkpoint_every), next(self.plan.steps.div_ceil(PREVIEW_TIMES)));

        // This holds up the driver for a while, which a long round of steps has time for.
        if !self.has_prepared_reads && before >= self.plan.steps / (2 * PREVIEW_TIMES) {
            let cameras: Vec<_> = self.previewed.iter().map(|it| it.view.camera).collect();
            let prepare = self.trainer.prepare_reads(&cameras);
            self.writer.spawn(|_| {
                prepare();
                Ok(())
            });
            self.has_prepared_reads = true;
        }

        let scoring =
            Some(self.identity.config.eval_every).filter(|&it| it > 0).map_or(usize::MAX, next);
        let (clock, until) =
            (Instant::now(), checkpoint.min(preview).min(scoring).min(self.plan.steps));
        // The solver's shutters are there from the start, and are news except to a block.
        let is_known = self.progress().step > 0 || self.trainer.focus.is_some();
        let faults = self.trainer.refiner.corrections.faults().map(|it| it && is_known);
        self.trainer.advance(until, duration)?;
        self.tell_of_faults(faults);
        self.extend_curve(clock.elapsed(), until);
        let (step, seconds) = (self.progress().step, clock.elapsed().as_secs_f64());
        let densify = std::mem::take(&mut self.trainer.densifying).as_secs_f64();
        let Seconds { compiling, steps, .. } = &mut self.seconds;
        *(if *compiling == 0.0 { compiling } else { steps }) += seconds - densify;
        self.seconds.densify += densify;
        self.tell_of_limits(max_splats, resident);

        if step < self.plan.steps {
            if step == scoring {
                self.score()?;
            }
            if step == checkpoint || self.saved.elapsed() > LONGEST_UNSAVED {
                self.checkpoint()?;
            }
            if step == preview {
                self.preview()?;
            }
        }
        self.warn_of(self.writer.take_failures());
        self.writer.commit_if_saved()
    }

    fn extend_curve(&mut self, took: Duration, landmark: usize) {
        self.trained += took;
        let (Progress { step, splats, loss, .. }, last) = (self.progress(), self.curve.last());
        if step > last.map_or(0, |row| row.step) + self.plan.steps / CURVE_ROWS || step == landmark
        {
            let (seconds, loss) = (self.trained.as_secs_f32(), loss.unwrap_or(0.0) as f32);
            self.curve.push(Row { step, seconds, loss, splats, psnr: None, ssim: None });
        }
    }

    fn save_curve(&mut self) {
        let rows = self.curve.clone();
        self.writer.spawn(move |folder| curve::write(&folder.enter(CURVE)?, &rows));
    }

    /// A checkpoint or preview that cannot be written is no reason to stop training.
    fn warn_of(&self, failures: Vec<anyhow::Error>) {
        failures.iter().for_each(|error| self.reporter.warn(format_args!("{error:#}")));
    }

    fn preview(&mut self) -> Result<()> {
        let clock = Instant::now();
        for (index, previewed) in self.previewed.clone().into_iter().enumerate() {
            let picture = self.trainer.start_render(&previewed.view.camera, Paint::Colour)?;
            self.writer.save_preview(
                (self.progress().step, self.progress().is_finished()),
                index,
                picture,
                previewed,
            );
        }
        self.seconds.previews += clock.elapsed().as_secs_f64();
        Ok(())
    }

    fn checkpoint(&mut self) -> Result<()> {
        let clock = Instant::now();
        self.writer.wait();
        self.writer.commit_if_saved()?;
        let recorded = self.write_record();
        self.warn_of(Vec::from_iter(recorded.err()));
        self.writer.save_checkpoint(self.identity.clone(), self.trainer.state());
        self.save_curve();
        self.saved = Instant::now();
        self.seconds.checkpoints += clock.elapsed().as_secs_f64();
        Ok(())
    }

    /// Saves the run as it stands, for `--resume`.
    fn suspend(&mut self) -> Result<()> {
        self.writer.wait();
        self.warn_of(self.writer.take_failures());
        self.checkpoint()?;
        self.writer.wait();
        self.writer.take_failures().pop().map_or_else(|| self.writer.folder.commit(), Err)
    }

    fn finish(&mut self) -> Result<Report> {
        self.preview()?;
        let clock = Instant::now();
        let writing = self.writer.save_result(self.identity.clone(), self.trainer.state());
        let held_out = self.score();
        if !self.held_out.is_empty() && self.trainer.refiner.corrections.is_steadied() {
            self.reporter.note(
                "sharper splats score lower on held-out photos that are blurred: `gausplat eval` counts those",
            );
        }
        let (splats, dropped) = writing.join().expect("the writer does not panic")?;
        self.write_cameras()?;
        if let Some(exposures) = self.trainer.exposures() {
            io::write_json(&self.writer.folder.enter(EXPOSURES)?, &exposures)?;
        }
        self.writer.wait();
        self.save_curve();
        self.writer.wait();
        self.warn_of(self.writer.take_failures());

        let Counters { first_loss, loss, non_finite, step, skipped, .. } = self.trainer.counters;
        if non_finite + dropped > 0 {
            self.reporter
                .warn(format_args!("dropped {} splats that were not finite", non_finite + dropped));
        }
        if skipped > 0 {
            self.reporter
                .note(format_args!("the loss levelled off, so {skipped} steps were left out"));
        }
        if step >= 200
            && loss >= first_loss
            && self.identity.config.init.is_none()
            && self.trainer.focus.is_none()
        {
            self.reporter.warn(format_args!(
                "the loss never fell (from {first_loss:.4} to {loss:.4}): the poses may be wrong, \
                 or the driver faulty (try `gausplat devices --check`)"
            ));
        }
        self.write_record()?;
        self.seconds.finish = clock.elapsed().as_secs_f64();
        self.seconds.total = self.started.elapsed().as_secs_f64();
        let report = Report {
            device: self.trainer.gpu.name().into(),
            splats,
            steps: step - skipped,
            loss,
            non_finite_splats: non_finite + dropped,
            seconds: std::mem::take(&mut self.seconds),
            peak_gpu_bytes: self.trainer.gpu.peak_bytes(),
            held_out: held_out?,
            warnings: self.record.warnings.clone(),
        };
        let folder = &self.writer.folder;
        if let Some(facts) = self.facts.take() {
            let name = crate::scene::real_path(&folder.path)
                .file_name()
                .unwrap_or_default()
                .to_string_lossy()
                .into_owned();
            let previews =
                std::mem::take(&mut *self.writer.previews.lock().unwrap()).into_values().collect();
            let scene = facts.join().expect("drawing does not panic")?;
            let page =
                Page { name: &name, scene, report: &report, curve: &self.curve, previews }.html();
            io::writing(&folder.enter(PAGE)?, |out| {
                Ok(std::io::Write::write_all(out, page.as_bytes())?)
            })?;
        }
        io::write_json(&folder.enter(REPORT)?, &report)?;
        folder.commit()?;
        let result = folder.path.join(RESULT);
        Provenance::of_run(&folder.path, Some((&result, splats)))?.remember(&result)?;
        Ok(report)
    }

    fn score(&mut self) -> Result<Option<Scores>> {
        let scores = self.trainer.score(&self.held_out)?;
        for skip in &scores.skipped {
            self.reporter.warn(format_args!("could not score {}: {}", skip.name, skip.reason));
        }
        if let Some(row) = self.curve.last_mut().filter(|_| !scores.views.is_empty()) {
            (row.psnr, row.ssim) = (Some(scores.psnr as f32), Some(scores.ssim as f32));
        }
        Ok(Some(scores).filter(|scores| !scores.views.is_empty()))
    }
}
