//! A whole run: from a scene to a folder of results.

mod report;
mod start;

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use image::Rgba32FImage;

pub use report::{Report, Seconds};
pub use start::Request;

use super::evaluate::{Evaluator, Scores};
use super::folder;
use super::identity::Identity;
use super::output::Output;
use super::plan::Plan;
use super::trainer::{Progress, Trainer};
use crate::camera::Camera;
use crate::io;
use crate::render::Paint;
use crate::scene::{Scene, Shot};

const PREVIEW_TIMES: usize = 4;
/// On a slow adapter the steps between checkpoints could take hours.
const LONGEST_UNSAVED: Duration = Duration::from_secs(300);

/// What a run has to say, for the command line to show.
pub enum Event<'a> {
    Scene(&'a Scene),
    Planned { plan: Plan, photos: usize, device: &'a str },
    Note(String),
    Warning(String),
}

pub struct Run<'a> {
    trainer: Trainer,
    output: Output,
    identity: Identity,
    plan: Plan,
    held_out: Vec<Shot>,
    previewed: Vec<Shot>,
    notify: &'a dyn Fn(Event),
    started: Instant,
    saved: Instant,
    seconds: Seconds,
    steps_a_second: f64,
}

impl Run<'_> {
    /// Says so if memory now allows less than it did.
    fn tell_of_limits(&self, budget: usize, resident: usize) {
        let (allowed, photos) = (self.progress().budget, &self.trainer.photos);
        if allowed < budget {
            let message = format!(
                "the GPU's memory and limits allow {allowed} splats, not {budget}: going on with fewer"
            );
            (self.notify)(Event::Warning(message));
        }
        if photos.resident_count() < resident {
            let streamed = photos.frames.len() - photos.resident_count();
            (self.notify)(Event::Note(format!(
                "{streamed} of {} views are streamed to the GPU",
                photos.frames.len()
            )));
        }
    }

    pub fn progress(&self) -> Progress {
        self.trainer.progress
    }

    pub fn steps(&self) -> usize {
        self.plan.steps
    }

    pub fn splats(&self) -> usize {
        self.trainer.model().len
    }

    pub fn cameras(&self) -> Vec<Camera> {
        self.trainer.cameras()
    }

    /// Trains for about `duration` at most, and saves whatever is then due.
    pub fn advance(&mut self, duration: Duration) -> Result<()> {
        let Progress { step: before, budget, .. } = self.progress();
        let resident = self.trainer.photos.resident_count();
        let next = |every: usize| (before + 1).next_multiple_of(every);
        let (checkpoint, preview) =
            (next(self.plan.checkpoint_every), next(self.plan.steps.div_ceil(PREVIEW_TIMES)));
        let paced = before + ((self.steps_a_second * duration.as_secs_f64()) as usize).max(2);

        let clock = Instant::now();
        self.trainer.advance(paced.min(checkpoint).min(preview).min(self.plan.steps))?;
        let (step, seconds) = (self.progress().step, clock.elapsed().as_secs_f64());
        let growth = std::mem::take(&mut self.trainer.growing).as_secs_f64();
        let Seconds { compiling, steps, .. } = &mut self.seconds;
        *(if *compiling == 0.0 { compiling } else { steps }) += seconds - growth;
        self.seconds.growth += growth;
        self.steps_a_second = (step - before) as f64 / seconds;
        self.tell_of_limits(budget, resident);

        if step < self.plan.steps {
            if step == preview {
                self.preview()?;
            }
            if step == checkpoint || self.saved.elapsed() > LONGEST_UNSAVED {
                self.checkpoint()?;
            }
        }
        self.warn_of(self.output.take_failures());
        Ok(())
    }

    /// A checkpoint or preview that cannot be written is no reason to stop training.
    fn warn_of(&self, failures: Vec<anyhow::Error>) {
        failures.iter().for_each(|error| (self.notify)(Event::Warning(format!("{error:#}"))));
    }

    /// A picture of the model as it now is. Training does not notice.
    pub fn render(&mut self, camera: &Camera) -> Result<Rgba32FImage> {
        let view = self.trainer.framing().view(camera);
        let stepper = &mut self.trainer.stepper;
        stepper.renderer.render(&stepper.parameters.model, &view, Paint::Colour)
    }

    fn preview(&mut self) -> Result<()> {
        let clock = Instant::now();
        for (index, shot) in self.previewed.clone().into_iter().enumerate() {
            let picture = self.render(&shot.camera)?;
            self.output.save_preview(self.progress().step, index, picture, shot);
        }
        self.seconds.previews += clock.elapsed().as_secs_f64();
        Ok(())
    }

    fn checkpoint(&mut self) -> Result<()> {
        let clock = Instant::now();
        self.output.wait();
        self.output.save_checkpoint(self.trainer.checkpoint(&self.identity)?);
        self.saved = Instant::now();
        self.seconds.checkpoints += clock.elapsed().as_secs_f64();
        Ok(())
    }

    /// Saves the run as it stands, for `--resume`.
    pub fn suspend(&mut self) -> Result<()> {
        self.output.wait();
        self.warn_of(self.output.take_failures());
        self.checkpoint()?;
        self.output.wait();
        self.output.take_failures().pop().map_or(Ok(()), Err)
    }

    pub fn finish(&mut self) -> Result<Report> {
        self.preview()?;
        let clock = Instant::now();
        let checkpoint = Arc::new(self.trainer.checkpoint(&self.identity)?);
        let writing = self.output.save_result(checkpoint);
        let held_out = self.score();
        let (splats, dropped) = writing.join().expect("the writer does not panic")?;
        self.output.write_cameras(&self.trainer, &self.held_out)?;
        self.output.wait();
        self.warn_of(self.output.take_failures());

        let Progress { first_loss, loss, non_finite, step, .. } = self.progress();
        if non_finite + dropped > 0 {
            (self.notify)(Event::Warning(format!(
                "dropped {} splats that were not finite",
                non_finite + dropped
            )));
        }
        if step >= 200 && loss >= first_loss && self.identity.config.init.is_none() {
            (self.notify)(Event::Warning(format!(
                "the loss never fell (from {first_loss:.4} to {loss:.4}): the poses may be wrong, \
                 or the driver faulty (try `gausplat devices --check`)"
            )));
        }
        self.seconds.finish = clock.elapsed().as_secs_f64();
        self.seconds.total = self.started.elapsed().as_secs_f64();
        let report = Report {
            device: self.trainer.gpu.name().into(),
            splats,
            steps: step,
            loss,
            non_finite_splats: non_finite + dropped,
            seconds: std::mem::take(&mut self.seconds),
            peak_gpu_bytes: self.trainer.gpu.peak_bytes(),
            held_out: held_out?,
        };
        io::write_json(&self.output.folder.enter(folder::REPORT)?, &report)?;
        Ok(report)
    }

    fn score(&mut self) -> Result<Option<Scores>> {
        let (framing, background) = (self.trainer.framing(), self.identity.config.backdrop());
        let Trainer { gpu, stepper, .. } = &mut self.trainer;
        let mut evaluator = Evaluator {
            gpu,
            model: &stepper.parameters.model,
            renderer: &mut stepper.renderer,
            loss: &stepper.loss,
            framing,
            background,
        };
        let (scores, skipped) = evaluator.score_all(&self.held_out)?;
        for skip in skipped {
            (self.notify)(Event::Warning(format!(
                "could not score {}: {}",
                skip.name, skip.reason
            )));
        }
        Ok(Some(scores).filter(|scores| !scores.views.is_empty()))
    }
}
