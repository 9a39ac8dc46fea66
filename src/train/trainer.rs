//! The training loop. Steps are queued in rounds; after each the host looks once at the GPU, and
//! repeats any steps that overflowed. Where rounds end has no effect on the result.

use std::ops::Range;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::Config;
use super::album::Album;
use super::allocate::allocate;
use super::corrections::Corrections;
use super::growth::Pruning;
use super::loss::{Loss, Totals};
use super::photos::{Frame, Photos};
use super::schedule::Schedule;
use super::step::{Lesson, Stepper};
use crate::camera::{Camera, Extent};
use crate::gpu::{Buffer, Gpu, OutOfMemory};
use crate::render::{Framing, Model, Status};
use crate::splats::Splat;

const MOST_STEPS_A_ROUND: usize = 128;
const FEWEST_SPLATS: usize = 1000;
const SHED: f32 = 0.2;
/// The first and the latest loss are means over this many steps.
const LOSS_STEPS: usize = 50;

/// What a checkpoint keeps of the loop.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Progress {
    pub step: usize,
    pub seeds: usize,
    /// The most splats that the settings and the memory allow.
    pub budget: usize,
    pub non_finite: usize,
    pub first_loss: f64,
    pub loss: f64,
}

pub struct Trainer {
    pub gpu: Gpu,
    pub schedule: Schedule,
    pub extent: Extent,
    pub stepper: Stepper,
    pub photos: Photos,
    pub corrections: Corrections,
    pub progress: Progress,
    /// Time spent on growth, for the caller to collect.
    pub growing: Duration,
    losses: Buffer,
}

impl Trainer {
    /// A trainer with no splats yet, and room for between `least` and `budget` of them.
    pub fn new(
        gpu: &Gpu,
        album: Album,
        config: &Config,
        extent: Extent,
        steps: usize,
        budget: usize,
        least: usize,
    ) -> Result<Self> {
        let frames = Frame::of_album(&album, Loss::max_pixels(gpu));
        let pixels = frames.iter().map(Frame::pixels).max().unwrap_or(0);
        let stepper =
            allocate(gpu, budget, least.max(FEWEST_SPLATS.min(budget)), pixels, frames.len())?;
        let capacity = stepper.parameters.capacity;
        let corrections = Corrections::new(gpu, album.entries.len(), frames.len())?;
        let losses = gpu.alloc(MOST_STEPS_A_ROUND * Buffer::ALIGNMENT)?;
        let schedule = Schedule {
            config: config.clone(),
            steps,
            frames: frames.len(),
            scene_size: extent.radius,
        };
        let for_pairs = (2 * capacity + pixels) as u64 * crate::gpu::Sorter::BYTES_A_PAIR;
        let photos = Photos::new(
            gpu,
            album,
            frames,
            gpu.bytes_free().saturating_sub(for_pairs + pixels as u64),
        )?;
        let progress = Progress { budget: capacity, ..Progress::default() };
        Ok(Self {
            gpu: gpu.clone(),
            schedule,
            extent,
            stepper,
            photos,
            corrections,
            progress,
            growing: Duration::ZERO,
            losses,
        })
    }

    /// Starts from `seeds`, or from an even share of them if there is not room for all.
    pub fn sow(&mut self, mut seeds: Vec<Splat>) -> Result<()> {
        if seeds.len() > self.progress.budget {
            let stride = (2 * seeds.len()).div_ceil(self.progress.budget);
            seeds = seeds.into_iter().step_by(stride).collect();
        }
        self.progress.seeds = seeds.len();
        self.stepper.parameters.model.fill(&self.gpu, &seeds)
    }

    pub fn model(&self) -> &Model {
        &self.stepper.parameters.model
    }

    /// The training cameras, with their corrections.
    pub fn cameras(&self) -> Vec<Camera> {
        (0..self.photos.album.entries.len()).map(|entry| self.camera(entry)).collect()
    }

    fn camera(&self, entry: usize) -> Camera {
        self.corrections.corrected(entry, &self.photos.album.entries[entry].shot.camera)
    }

    pub fn framing(&self) -> Framing {
        let (extent, antialias) = (self.extent, self.schedule.config.antialias);
        Framing { origin: extent.centre, near: extent.near_plane(), antialias }
    }

    fn lesson(&self, step: usize, index: usize, totals: Buffer) -> Lesson {
        let (config, frame) = (&self.schedule.config, &self.photos.frames[index]);
        let camera = self.camera(frame.entry);
        let photo = self.photos.get(step, index);
        let can_halve = frame.pixels() == camera.pixels() && camera.size.min_element() >= 200;
        let (mut view, photo) = match self.schedule.is_coarse(step) && can_halve {
            true => {
                (self.framing().view(&camera.reduced(2)), self.photos.halve(&photo, camera.size))
            }
            false => (self.framing().view(&camera).band(&frame.rows), photo),
        };
        view.sh_degree = self.schedule.sh_degree(step);
        let mut update = self.schedule.update(step);
        update.scores = self.schedule.next_growth(step).is_some().into();
        Lesson {
            view,
            photo,
            background: self.schedule.background(step),
            weights: config.loss_weights(),
            update,
            gain: self.corrections.gain(frame.entry),
            totals,
            by_gain: config.fit_exposure.then(|| self.corrections.by_gain(index)),
            by_pose: config.refine_poses.then(|| self.corrections.by_pose(index)),
        }
    }

    /// Trains for one round, which ends at step `until` or sooner.
    pub fn advance(&mut self, until: usize) -> Result<()> {
        let (start, config) = (self.progress.step, &self.schedule.config);
        let growth = self.schedule.next_growth(start);
        let has_corrections = config.fit_exposure || config.refine_poses;
        let epoch = has_corrections.then(|| (start + 1).next_multiple_of(self.schedule.frames));
        let longest = start + MOST_STEPS_A_ROUND.min(self.photos.steps_ahead());
        let end = [growth, epoch].into_iter().flatten().fold(until.min(longest), usize::min);

        let status = self.run_round(start..end)?;
        self.note_losses(status.completed_steps)?;
        let step = self.progress.step;
        self.make_room(&status)?;
        if Some(step) == epoch {
            let cameras = self.cameras();
            self.corrections.update(&self.schedule, step, &self.photos.frames, &cameras)?;
        }
        if Some(step) == growth {
            self.grow(0.0)?;
        }
        Ok(())
    }

    fn run_round(&self, steps: Range<usize>) -> Result<Status> {
        let frames = self.schedule.frames(steps.clone());
        self.photos.fetch(steps.start, &frames)?;
        let ahead = self.photos.steps_ahead().min(MOST_STEPS_A_ROUND);
        let upcoming = self
            .schedule
            .frames(steps.end..self.schedule.steps.clamp(steps.end, steps.end + ahead));
        let photos = &self.photos;
        std::thread::scope(|scope| {
            // A photo that fails here fails again, and is reported, when its round comes.
            scope.spawn(|| photos.fetch(steps.end, &upcoming).ok());
            for (index, (step, frame)) in steps.clone().zip(frames).enumerate() {
                let totals = self.losses.part(index * Buffer::ALIGNMENT, 4);
                self.stepper.step(&self.lesson(step, frame, totals))?;
            }
            self.stepper.renderer.rasterizer.binner.take_status()
        })
    }

    fn note_losses(&mut self, completed: usize) -> Result<()> {
        let totals: Vec<[Totals; Buffer::ALIGNMENT / 4]> = self.gpu.read(&self.losses)?;
        let progress = &mut self.progress;
        for [totals, ..] in &totals[..completed] {
            progress.step += 1;
            if totals.loss.is_finite() {
                progress.loss +=
                    (f64::from(totals.loss) - progress.loss) / progress.step.min(LOSS_STEPS) as f64;
            }
            if progress.step <= LOSS_STEPS {
                progress.first_loss = progress.loss;
            }
        }
        Ok(())
    }

    /// Grows the pair buffer, if need be at the cost of resident photos, and lastly of splats.
    fn make_room(&mut self, status: &Status) -> Result<()> {
        let rasterizer = &mut self.stepper.renderer.rasterizer;
        let is_nearly_full = status.most_pairs > rasterizer.binner.pair_capacity() / 20 * 19;
        if !is_nearly_full {
            return Ok(());
        }
        loop {
            match rasterizer.make_room(status.most_pairs) {
                Err(error) if error.is::<OutOfMemory>() && self.photos.evict()? => {}
                Err(error)
                    if error.is::<OutOfMemory>()
                        && self.stepper.parameters.model.len > FEWEST_SPLATS =>
                {
                    self.progress.budget = 0;
                    self.grow(SHED)?;
                    self.progress.budget = self.model().len;
                    return Ok(());
                }
                outcome => return outcome,
            }
        }
    }

    fn grow(&mut self, shed: f32) -> Result<()> {
        let Progress { step, seeds, budget, .. } = self.progress;
        let growth = self.schedule.config.growth;
        let pruning = Pruning {
            fade: (growth.fade * (1.0 - self.schedule.share(step))) as f32,
            min_opacity: growth.min_opacity.max(1e-6) as f32,
            shed,
        };
        let target = self.schedule.growth_target(step, seeds, budget);
        let clock = Instant::now();
        self.progress.non_finite += self.stepper.grow(&self.gpu, pruning, target)?;
        self.gpu.finish()?;
        self.growing += clock.elapsed();
        ensure!(
            self.model().len > 0,
            "every splat was lost by step {step}: the photos may be blank or may not match the poses, \
             or the driver may be faulty (try `gausplat devices --check`)"
        );
        Ok(())
    }
}
