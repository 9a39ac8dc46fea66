//! A whole run: from a scene to a folder of results.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use image::Rgba32FImage;
use serde::Serialize;

use super::album::Album;
use super::checkpoint::{Checkpoint, Identity, checksum};
use super::config::{Background, Config};
use super::evaluate::{Evaluator, Scores};
use super::folder::{self, Existing, Folder};
use super::output::Output;
use super::plan::Plan;
use super::seeds::Start;
use super::trainer::{Progress, Trainer};
use crate::camera::Camera;
use crate::gpu::Gpu;
use crate::io;
use crate::render::Paint;
use crate::scene::{Scene, Shot, Split};

const PREVIEW_VIEWS: usize = 3;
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

pub struct Request {
    pub scene: PathBuf,
    pub output: PathBuf,
    pub existing: Existing,
    pub config: Config,
    pub memory: Option<u64>,
    pub photo_cache: u64,
}

#[derive(Default, Serialize)]
pub struct Seconds {
    /// Until the first step: opening the device, reading, decoding, seeding and uploading.
    pub start: f64,
    /// Steps and growth, and compiling their kernels.
    pub training: f64,
    /// What checkpoints and previews took from the training thread.
    pub checkpoints: f64,
    pub previews: f64,
    /// Reading the result back, scoring it and writing it.
    pub finish: f64,
    pub total: f64,
}

#[derive(Serialize)]
pub struct Report {
    pub device: String,
    pub splats: usize,
    pub steps: usize,
    pub loss: f64,
    pub non_finite_splats: usize,
    pub seconds: Seconds,
    pub peak_gpu_bytes: u64,
    pub held_out: Option<Scores>,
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

impl<'a> Run<'a> {
    /// Gets as far as the first step. `gpu` is called late, so that it can open meanwhile.
    pub fn start(
        request: Request,
        gpu: impl FnOnce() -> Result<Gpu>,
        notify: &'a dyn Fn(Event),
    ) -> Result<Self> {
        let started = Instant::now();
        let mut config = request.config;
        let mut scene = Scene::open(&request.scene, &config.scene)?;
        let start = config.init.as_deref().map(Start::read).transpose()?;
        let folder = Folder::claim(&request.output, request.existing)?;
        let checkpoint = match request.existing {
            Existing::Resume => last_checkpoint(&folder, notify)?,
            _ => None,
        };
        let plan = Plan::choose(&config, &scene);
        plan.fix(&mut config);
        let at_size = |split| -> Vec<_> {
            scene.split(split).into_iter().map(|it| it.downscaled(plan.downscale)).collect()
        };
        let held_out = if config.eval { at_size(Split::Test) } else { Vec::new() };
        let (album, broken) = Album::decode(at_size(config.training_split()), request.photo_cache)?;
        scene.skipped.extend(broken);
        scene.ensure_usable(album.entries.len())?;
        notify(Event::Scene(&scene));

        let has_alpha = album.entries.iter().any(|entry| entry.has_transparency);
        config.background.get_or_insert(if has_alpha {
            Background::Random
        } else {
            Background::BLACK
        });
        let positions: Vec<_> = scene.points.iter().map(|point| point.position).collect();
        let identity = Identity {
            config: config.clone(),
            photos: album.entries.iter().map(|it| (it.shot.name.clone(), it.digest)).collect(),
            points: checksum(bytemuck::cast_slice(&positions)),
        };
        if let Some(checkpoint) = &checkpoint {
            ensure_resumable(&identity, checkpoint, &folder.path)?;
        }
        let shots: Vec<_> = album.entries.iter().map(|entry| entry.shot.clone()).collect();
        let extent = scene.extent(&shots);
        let mut seeds = Vec::new();
        if checkpoint.is_none() {
            let views: Vec<_> =
                album.entries.iter().map(|it| (it.shot.camera, &it.thumbnail)).collect();
            seeds = start.unwrap_or(Start::Points(scene.points)).seeds(
                &views,
                extent,
                plan.max_splats,
                &config,
            );
            ensure!(
                !seeds.is_empty(),
                "there is nothing to start from: no points, and every photo is masked"
            );
        }

        let gpu = gpu()?;
        gpu.set_budget(request.memory.unwrap_or(gpu.adapter().default_memory()));
        notify(Event::Planned { plan, photos: shots.len(), device: gpu.name() });
        let least = checkpoint.as_ref().map_or(0, |it| it.header.splats);
        let mut trainer =
            Trainer::new(&gpu, album, &config, extent, plan.steps, plan.max_splats, least)?;
        match checkpoint {
            Some(checkpoint) => trainer.restore(checkpoint)?,
            None => trainer.sow(seeds)?,
        }
        if request.existing == Existing::Overwrite {
            folder.clear()?;
        }
        let settings = toml::to_string(&config)?;
        io::writing(&folder.enter(folder::CONFIG)?, |out| Ok(out.write_all(settings.as_bytes())?))?;

        let candidates = if held_out.is_empty() { &shots } else { &held_out };
        let previewed =
            candidates.iter().step_by(candidates.len().div_ceil(PREVIEW_VIEWS)).cloned().collect();
        let run = Self {
            output: Output::new(Arc::new(folder), &trainer),
            trainer,
            identity,
            plan,
            held_out,
            previewed,
            notify,
            started,
            saved: Instant::now(),
            seconds: Seconds { start: started.elapsed().as_secs_f64(), ..Seconds::default() },
            steps_a_second: 0.0,
        };
        run.output.write_cameras(&run.trainer, &run.held_out)?;
        run.tell_of_limits(plan.max_splats, run.trainer.photos.frames.len());
        Ok(run)
    }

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
        self.seconds.training += seconds;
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
        let view = self.trainer.view(camera);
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
        let Trainer { gpu, stepper, extent, .. } = &mut self.trainer;
        let config = &self.identity.config;
        let view = |camera: &Camera| {
            crate::render::View::of(camera, extent.centre, extent.near_plane())
                .antialiased(config.antialias)
        };
        let mut evaluator = Evaluator {
            gpu,
            model: &stepper.parameters.model,
            renderer: &mut stepper.renderer,
            loss: &stepper.loss,
            view: &view,
            background: config.background.map_or(glam::Vec3::ZERO, Background::fixed),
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

fn last_checkpoint(folder: &Folder, notify: &dyn Fn(Event)) -> Result<Option<Checkpoint>> {
    let (checkpoint, damaged) = folder.newest_checkpoint()?;
    damaged
        .iter()
        .for_each(|error| notify(Event::Warning(format!("passing over a checkpoint: {error:#}"))));
    ensure!(
        checkpoint.is_some() || !folder.path.join(folder::RESULT).exists(),
        "{} has a result but no checkpoint to resume from: start a new run from it with --init",
        folder.path.display()
    );
    notify(Event::Note(match &checkpoint {
        Some(checkpoint) => format!("resuming from step {}", checkpoint.header.progress.step),
        None => "there is no checkpoint yet: starting from the beginning".into(),
    }));
    Ok(checkpoint)
}

fn ensure_resumable(identity: &Identity, checkpoint: &Checkpoint, folder: &Path) -> Result<()> {
    let mut saved = checkpoint.header.identity.clone();
    let is_finished = saved.config.steps == Some(checkpoint.header.progress.step);
    if is_finished {
        saved.config.steps = saved.config.steps.max(identity.config.steps);
    }
    match identity.difference(&saved) {
        Some(difference) => bail!("cannot resume {}: {difference}", folder.display()),
        None => Ok(()),
    }
}
