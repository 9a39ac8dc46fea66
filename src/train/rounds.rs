//! The training loop. Steps are queued in rounds; after each the host looks once at the GPU, and
//! repeats any steps that overflowed. Where rounds end has no effect on the result.

use std::ops::{ControlFlow, Range};
use std::time::{Duration, Instant};

use anyhow::Result;
use burn::tensor::Tensor;

use super::loss::{Comparison, Render, Term, Texels, Totals};
use super::refine::ResidualSample;
use super::state::Exporter;
use super::step::StepInput;
use super::trainer::{MOST_STEPS_A_ROUND, Progress, Trainer};
use crate::core::{Error, Reporter};
use crate::gpu::Buffer;
use crate::render::Status;
use crate::splats::Splats;

/// The first and the latest loss are means over this many steps.
const LOSS_STEPS: usize = 50;
const BETWEEN_REPORTS: Duration = Duration::from_millis(250);
/// Positions move at the rates of a scene this many times as large as their distance from the
/// nearest camera, where that is smaller than the whole.
const LOCAL_SIZE: f64 = 0.5;
/// With no points to tell, the nearest things are taken to be this many scene sizes from a camera.
const USUAL_NEAR: f64 = 0.43;

impl Trainer {
    /// Trains to the last step, or until `report` breaks, and returns how far it came. `report` is
    /// called at least a few times a second. A later call goes on, to the same result.
    pub fn train(
        &mut self,
        mut report: impl FnMut(&Progress) -> ControlFlow<()>,
    ) -> Result<Progress, Error> {
        while !self.progress().is_finished() {
            self.advance(self.schedule.steps, BETWEEN_REPORTS)?;
            if report(&self.progress()).is_break() {
                break;
            }
        }
        Ok(self.progress())
    }

    /// Trains to the last step, and puts the result in place of the rows of `splats`.
    pub(crate) fn refit(&mut self, splats: &mut Splats, reporter: &Reporter) -> Result<()> {
        while !self.progress().is_finished() {
            self.advance(self.schedule.steps, BETWEEN_REPORTS)?;
            reporter.progress("refitting", "step", self.counters.step, self.schedule.steps)?;
        }
        splats.rows = Exporter { file_origin: splats.origin, ..self.exporter() }
            .read(&self.gpu, &self.model())?
            .rows;
        Ok(())
    }

    /// Takes at least one step, and goes on for at most about `duration` or up to step `until`.
    pub(crate) fn advance(&mut self, until: usize, duration: Duration) -> Result<()> {
        let (before, clock) = (self.counters.step, Instant::now());
        let paced = ((self.steps_a_second * duration.as_secs_f64()) as usize).max(2);
        while self.counters.step == before {
            self.round(until.min(before + paced))?;
        }
        self.steps_a_second = (self.counters.step - before) as f64 / clock.elapsed().as_secs_f64();
        Ok(())
    }

    /// One round, which ends at step `until` or sooner.
    pub(super) fn round(&mut self, until: usize) -> Result<()> {
        let start = self.counters.step;
        let (densify, pass) = (self.schedule.next_densify(start), self.schedule.end_of_pass(start));
        let has_transients = self.refiner.corrections.photos_with_transients() > 0;
        let refinement = self.schedule.refinement(start, has_transients);
        let samples_residuals = self.refiner.has_work(&refinement);
        let slots = if samples_residuals { self.refiner.slots() } else { MOST_STEPS_A_ROUND };
        let longest = start + slots.min(self.images.steps_ahead());
        // Residuals are read for every step of a round or for none.
        let is_sampled =
            |&step: &usize| self.refiner.has_work(&self.schedule.refinement(step, has_transients));
        let sampling_starts_or_ends =
            if samples_residuals { Some(pass) } else { (pass..longest).find(is_sampled) };
        let stretch = (start + 1).next_multiple_of(self.schedule.stretch());
        let stops = [densify, sampling_starts_or_ends, Some(stretch)];
        let end = stops.into_iter().flatten().fold(until.min(longest), usize::min);

        self.refiner.prepare_blurs(self.images.cache.entries.iter().map(|it| it.view.camera));
        let mut terms = std::mem::take(&mut self.terms);
        let status = self.queue_steps(start..end, &mut terms, samples_residuals);
        self.terms = terms;
        let (status, sampled) = status?;
        self.note_losses(status.completed_steps)?;
        self.refiner.read_blurs()?;
        let step = self.counters.step;
        self.make_room(&status)?;
        if samples_residuals {
            self.refiner.read_samples(&sampled[..status.completed_steps])?;
            if step == pass {
                self.refiner.correct(&refinement, &self.cameras());
            }
        }
        if Some(step) == densify {
            self.densify()?;
        }
        if step == stretch {
            self.skip_if_level();
        }
        Ok(())
    }

    /// A run that has stopped gaining goes straight to its cool-down, which always gains.
    fn skip_if_level(&mut self) {
        let (schedule, counters) = (&self.schedule, &mut self.counters);
        let least = schedule.config.schedule.least_gain.unwrap_or(0.0);
        // A loss that rises has not levelled off: something has changed, such as a correction.
        if counters.plateau.gain(schedule.stretch()).is_some_and(|it| it.abs() < least) {
            counters.skipped += schedule.start_of_cool_down().saturating_sub(counters.step);
            counters.step = counters.step.max(schedule.start_of_cool_down());
        }
    }

    fn queue_steps(
        &self,
        steps: Range<usize>,
        terms: &mut [Term],
        samples_residuals: bool,
    ) -> Result<(Status, Vec<ResidualSample>)> {
        let (frames, images) = (self.schedule.frames(steps.clone()), &self.images);
        images.fetch(steps.start, &frames)?;
        let ahead = images.steps_ahead().min(MOST_STEPS_A_ROUND);
        let horizon = self.schedule.steps.clamp(steps.end, steps.end + ahead);
        let upcoming = self.schedule.frames(steps.end..horizon);
        let rasterizer = &self.stepper.pipeline.rasterizer;
        std::thread::scope(|scope| {
            // A photo that fails here fails again, and is reported, when its round comes.
            scope.spawn(|| images.fetch(steps.end, &upcoming).ok());
            let mut sampled = Vec::new();
            for (index, (step, frame)) in steps.clone().zip(frames).enumerate() {
                let totals = self.losses.part(index * Buffer::ALIGNMENT, 4);
                let (residuals, photo) = self.residuals(step, frame);
                let input = self.input(step, &residuals, &photo, totals);
                let view = &images.cache.entries[images.frames[frame].entry].view;
                let has_terms = !terms.is_empty();
                let mut further = |image: &Tensor<3>| {
                    let render = Render {
                        gpu: self.gpu.clone(),
                        step,
                        camera: residuals.camera.band(&residuals.rows),
                        image: image.clone(),
                        background: residuals.background,
                        texels: input.photo.clone(),
                        unpacked: Default::default(),
                    };
                    terms.iter_mut().map(|term| term(&render, view)).collect()
                };
                self.stepper.step(&input, has_terms.then_some(&mut further))?;
                let decay = self.schedule.free_space_decay(step, input.camera.position);
                if let Some((space, decay)) = self.free_space.as_ref().zip(decay) {
                    for page in &self.stepper.pages {
                        space.decay(&self.gpu, &page.model, &rasterizer.binner.status, decay);
                    }
                }
                if samples_residuals {
                    let picture = if input.blur.is_some() {
                        &self.stepper.blurred
                    } else {
                        &rasterizer.image
                    };
                    self.refiner.residuals(index, &residuals, picture, &photo);
                    sampled.push(residuals);
                }
            }
            Ok((rasterizer.binner.take_status()?, sampled))
        })
    }

    fn residuals(&self, step: usize, index: usize) -> (ResidualSample, Texels) {
        let frame = &self.images.frames[index];
        let (mut camera, mut rows) = (self.camera(frame.entry), frame.rows.clone());
        let mut photo = self.images.get(step, index);
        let can_halve = frame.pixels() == camera.pixels() && camera.size.min_element() >= 200;
        if self.schedule.is_coarse(step) && can_halve {
            photo = self.images.halve(&photo, camera.size);
            camera = camera.reduced(2);
            rows = 0..camera.size.y;
        }
        let background = self.schedule.background(step);
        let shrink = f64::from(frame.width) / f64::from(camera.size.x);
        (ResidualSample { photo: frame.entry, camera, shrink, rows, background }, photo)
    }

    fn input(
        &self,
        step: usize,
        residuals: &ResidualSample,
        photo: &Texels,
        totals: Buffer,
    ) -> StepInput {
        let (config, ResidualSample { camera, rows, .. }) = (self.config(), residuals);
        let mut uniforms = self.settings().uniforms(camera).band(rows);
        uniforms.sh_degree = self.schedule.sh_degree(step);
        uniforms.dropout = self.schedule.dropout(step);
        uniforms.shutter =
            self.refiner.corrections.photos[residuals.photo].shutter.unwrap_or_default().into();
        let near =
            self.near.get(residuals.photo).copied().unwrap_or(USUAL_NEAR * self.extent.radius);
        let mut update = self.schedule.update(step, near);
        // A splat's scale floor is proportional to its distance from the nearest camera that saw
        // it.
        let floor_to_distance =
            (self.camera(residuals.photo).focal.x / f64::from(self.variance_floor).sqrt()).ln();
        update.log_local_size = (floor_to_distance + (LOCAL_SIZE / self.extent.radius).ln()) as f32;
        update.horizon = self.horizon;
        if self.depth > 0.0 {
            update.floor_to_depths = (floor_to_distance - self.depth.ln()) as f32;
        }
        update.scores = self.schedule.next_densify(step).is_some().into();
        update.variance_floor = self.variance_floor;
        let how = Comparison::of(uniforms.size(), residuals.background, config.loss_weights());
        StepInput {
            camera: uniforms,
            photo: self.refiner.masked(residuals, photo),
            blur: self.refiner.blur(residuals, step, self.schedule.steps),
            how: how
                .exposed(
                    self.refiner.corrections.exposure(residuals.photo),
                    camera.size,
                    rows.start,
                )
                .up_to(self.white)
                .sparse(step),
            transmittance_cutoff: config.loss.transmittance_cutoff.unwrap_or(0.0) as f32,
            surface: self.guides.terms(
                &self.schedule,
                (step, residuals.photo),
                &camera.band(rows),
                |it| self.camera(it),
            ),
            update,
            totals,
        }
    }

    fn note_losses(&mut self, completed: usize) -> Result<()> {
        let totals: Vec<[Totals; Buffer::ALIGNMENT / 4]> = self.gpu.read(&self.losses)?;
        let counters = &mut self.counters;
        for [totals, ..] in &totals[..completed] {
            if totals.loss.is_finite() && !self.schedule.is_coarse(counters.step) {
                counters.plateau.add(totals.loss.into());
            }
            counters.step += 1;
            if totals.loss.is_finite() {
                counters.loss +=
                    (f64::from(totals.loss) - counters.loss) / counters.step.min(LOSS_STEPS) as f64;
            }
            if counters.step <= LOSS_STEPS {
                counters.first_loss = counters.loss;
            }
        }
        Ok(())
    }
}
