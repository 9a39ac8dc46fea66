//! All that a training holds, and what can be asked of it between steps.

use std::time::Duration;

use anyhow::Result;
use burn::tensor::Tensor;
use glam::DVec3;
use serde::{Deserialize, Serialize};

use super::config::Config;
use super::eval::{Scorer, Scores};
use super::free_space::GpuFreeSpace;
use super::guides::Guides;
use super::images::{Frame, GpuImages};
use super::loss::{PhotometricLoss, Render, Term};
use super::memory::{Room, allocate};
use super::optimiser::VARIANCE_FLOOR;
use super::plateau::Plateau;
use super::refine::{Corrections, Refiner};
use super::schedule::Schedule;
use super::step::Stepper;
use crate::core::{Error, Picture};
use crate::geometry::{Camera, Exposures, Extent, FrameMark, Plot};
use crate::gpu::{Buffer, Gpu, Sorter};
use crate::render::{Pages, Paint, PendingPicture, Precision, RenderSettings};
use crate::scene::{ImageCache, Skipped, View};
use crate::splats::Splat;

pub const MOST_STEPS_A_ROUND: usize = 128;
pub const FEWEST_SPLATS: usize = 1000;

/// What a checkpoint keeps of the loop.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Counters {
    pub step: usize,
    #[serde(rename = "seeds")]
    pub initial_splats: usize,
    /// The most splats that the settings and the memory allow.
    pub budget: usize,
    pub non_finite: usize,
    /// Whether the splats began with a far background, so that the air before the sky may be
    /// cleared.
    #[serde(default)]
    pub has_sky: bool,
    pub first_loss: f64,
    pub loss: f64,
    #[serde(default)]
    pub plateau: Plateau,
    /// Steps that were passed over, as the loss had levelled off. `step` counts them too.
    #[serde(default)]
    pub skipped: usize,
}

/// How far training has come.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Progress {
    /// The steps taken.
    pub step: usize,
    /// The steps of the whole training.
    pub steps: usize,
    /// The number of splats.
    pub splats: usize,
    /// The most splats that the settings and the GPU's memory allow.
    pub max_splats: usize,
    /// A running mean of the photometric loss, without added terms. None before the first step.
    pub loss: Option<f64>,
}

impl Progress {
    /// Whether every step has been taken.
    pub fn is_finished(&self) -> bool {
        self.step >= self.steps
    }
}

/// Fits splats to a dataset's photos. It writes no files.
pub struct Trainer {
    pub(crate) gpu: Gpu,
    pub(super) schedule: Schedule,
    pub(super) extent: Extent,
    pub(super) stepper: Stepper,
    /// The splats that it has room for.
    pub(super) capacity: usize,
    /// Where splats may be split, if not everywhere.
    pub(crate) focus: Option<Plot>,
    pub(crate) images: GpuImages,
    pub(super) guides: Guides,
    pub(super) free_space: Option<GpuFreeSpace>,
    /// Each photo's distance from the nearest things that it sees, unless those are unknown.
    pub(super) near: Vec<f64>,
    /// How far the photos usually see, or 0 if that is unknown.
    pub(super) depth: f64,
    /// Splats further than this from the centre are far background.
    pub(super) horizon: f32,
    pub(crate) refiner: Refiner,
    pub(crate) counters: Counters,
    pub(super) terms: Vec<Term>,
    pub(super) skipped: Vec<Skipped>,
    pub(crate) up: DVec3,
    pub(super) mark: Option<FrameMark>,
    /// The colour that the photos' top level stands for.
    pub(super) white: f32,
    /// The least variance of an antialiased splat, in squared pixels of the nearest photo.
    pub(super) variance_floor: f32,
    /// Time spent densifying, for the caller to collect.
    pub(crate) densifying: Duration,
    pub(super) steps_a_second: f64,
    /// A slot for the loss of each step of a round.
    pub(super) losses: Buffer,
}

impl Trainer {
    /// `initial` is told how many splats there is room for, and makes the first ones while the
    /// photos are uploaded.
    pub(super) fn allocate(
        gpu: &Gpu,
        cache: ImageCache,
        config: Config,
        extent: Extent,
        (steps, mut room): (usize, Room),
        precision: Precision,
        initial: impl FnOnce(usize, &Schedule) -> Vec<Splat> + Send,
    ) -> Result<Self> {
        gpu.ensure_memory_limit();
        let frames = Frame::of_cache(&cache, PhotometricLoss::max_pixels(gpu));
        let pixels = frames.iter().map(Frame::pixels).max().unwrap_or(0);
        room.least = room.least.max(FEWEST_SPLATS.min(room.budget));
        let (mut stepper, capacity) =
            allocate(gpu, room, &frames, precision, config.draws_surface())?;
        let words = frames.iter().map(Frame::words).max().unwrap_or(0);
        let faces = cache.entries.chunk_by(|a, b| a.view.shares_photo(&b.view)).map(<[_]>::len);
        let mut refiner = Refiner::new(gpu, faces.collect(), words, extent.radius)?;
        refiner.set_crisp(cache.entries.iter().map(|it| it.is_crisp).collect());
        let losses = gpu.alloc(MOST_STEPS_A_ROUND * Buffer::ALIGNMENT)?;
        let schedule = Schedule { config, steps, frames: frames.len(), scene_size: extent.radius };

        stepper.warm_up(gpu, &schedule, frames.iter().any(|it| it.is_deep), &losses)?;
        let for_pairs = (2 * capacity + pixels) as u64 * Sorter::BYTES_A_PAIR;
        let room = gpu.bytes_free().saturating_sub(for_pairs + pixels as u64);
        let (splats, images) = std::thread::scope(|scope| {
            let splats = scope.spawn(|| initial(capacity, &schedule));
            let images = GpuImages::new(gpu, cache, frames, room);
            (splats.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)), images)
        });
        stepper.fill(&splats);
        Ok(Self {
            gpu: gpu.clone(),
            schedule,
            extent,
            stepper,
            capacity,
            focus: None,
            images: images?,
            guides: Guides::default(),
            free_space: None,
            near: Vec::new(),
            depth: 0.0,
            horizon: f32::MAX,
            refiner,
            counters: Counters {
                initial_splats: splats.len(),
                budget: capacity,
                ..Default::default()
            },
            terms: Vec::new(),
            skipped: Vec::new(),
            up: DVec3::NEG_Y,
            mark: None,
            white: 1.0,
            variance_floor: VARIANCE_FLOOR,
            densifying: Duration::ZERO,
            steps_a_second: 0.0,
            losses,
        })
    }

    /// Adds a term to the loss. It returns a tensor of one element, made from the [`Render`]'s by
    /// any Burn operations. Steps are queued ahead of the GPU, so reading a value back slows
    /// training; and a step that ran short of memory is asked for again.
    pub fn add_loss(&mut self, term: impl FnMut(&Render, &View) -> Tensor<1> + Send + 'static) {
        self.terms.push(Box::new(term));
    }

    /// How far training has come.
    pub fn progress(&self) -> Progress {
        let Counters { step, budget, loss, .. } = self.counters;
        Progress {
            step,
            steps: self.schedule.steps,
            splats: self.model().splats(),
            max_splats: budget,
            loss: (step > 0).then_some(loss),
        }
    }

    /// The settings, with all that was left open now chosen.
    pub fn config(&self) -> &Config {
        &self.schedule.config
    }

    /// The photos that turned out to be broken when they were decoded.
    pub fn skipped(&self) -> &[Skipped] {
        &self.skipped
    }

    /// The training cameras in name order, at the size trained on and with their poses refined.
    pub fn cameras(&self) -> Vec<Camera> {
        (0..self.images.cache.entries.len()).map(|entry| self.camera(entry)).collect()
    }

    /// A picture of the splats as they now are. It has no effect on training.
    pub fn render(&mut self, camera: &Camera) -> Result<Picture, Error> {
        Ok(Picture(self.start_render(camera, Paint::Colour)?.wait()?))
    }

    pub(crate) fn start_render(&mut self, camera: &Camera, paint: Paint) -> Result<PendingPicture> {
        camera.ensure_sound()?;
        let camera = self.settings().uniforms(camera);
        let model = self.model();
        self.stepper.pipeline.start_render(&model, &camera, paint)
    }

    pub(crate) fn score(&mut self, views: &[View]) -> Result<Scores> {
        let (settings, background) = (self.settings(), self.config().backdrop());
        let predictor =
            self.exposures().map(|it| it.predictor(&self.views().collect::<Vec<_>>(), &[]));
        let (gpu, model) = (&self.gpu, &self.model());
        let Stepper { pipeline, loss, .. } = &mut self.stepper;
        let (totals, predictor) = (self.losses.part(0, 4), predictor.as_ref());
        Scorer { gpu, model, pipeline, loss, totals, settings, background, predictor }
            .score_all(views)
    }

    /// None if nothing was fitted.
    pub(crate) fn exposures(&self) -> Option<Exposures> {
        let Corrections { photos, vignetting, .. } = &self.refiner.corrections;
        photos.iter().find(|it| it.log_gain != DVec3::ZERO)?;
        let gains =
            self.views().zip(photos).map(|(view, it)| (view.name.clone(), it.log_gain.exp()));
        Some(Exposures::new(*vignetting, gains))
    }

    pub(crate) fn views(&self) -> impl Iterator<Item = &View> {
        self.images.cache.entries.iter().map(|entry| &entry.view)
    }

    pub(super) fn model(&self) -> Pages {
        self.stepper.model()
    }

    pub(super) fn camera(&self, entry: usize) -> Camera {
        self.refiner.corrections.photos[entry].posed(&self.images.cache.entries[entry].view.camera)
    }

    pub(super) fn settings(&self) -> RenderSettings {
        let (extent, antialias) = (self.extent, self.config().antialias);
        RenderSettings { origin: extent.centre, near: extent.near_plane(), antialias }
    }
}
