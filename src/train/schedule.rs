//! Everything that changes from step to step, as a function of the step alone.

use std::ops::Range;

use glam::Vec3;

use super::background::Background;
use super::config::Config;
use super::free_space::Decay;
use super::optimiser::Update;
use super::refine::{BlurTest, RefinementSchedule};
use crate::core::Random;
use crate::gpu::kernel::Triple;
use crate::render::Dropout;

const USUAL_EPOCHS: f64 = 35.0;
/// Each densification fades every splat, so a long run must not have more of them.
const MOST_INTERVALS: usize = 80;
/// With more photos than this, densifications are spaced in proportion. Otherwise a splat that few
/// of them see would be split and faded again before it is trained.
const MANY_PHOTOS: usize = 240;

/// Exposures, poses and transients are tested once this many epochs and steps are over. Earlier the
/// model is too rough to compare with, and later it has absorbed the photos' faults.
const TEST_AFTER: [usize; 2] = [3, 250];
/// A long run's model is rough for longer: until this share.
const TEST_AFTER_SHARE: f64 = 0.04;
/// Transient masks are updated until this share of the run, if any were found.
const TRANSIENTS_UNTIL: f64 = 0.6;
/// The last test for blur comes this many passes after the photos reach their full size.
const PASSES_AT_FULL_SIZE: usize = 3;

/// The loss is compared between stretches of about this share of the run.
const STRETCH: f64 = 0.1;

/// Free space is applied at every this many steps, and that many times as strongly.
const FREE_SPACE_EVERY: usize = 4;
/// Its decay of a log scale, as a share of its decay of the opacity logit.
const FREE_SPACE_SHRINK: f64 = 0.25;

/// Keeps each use of the seed apart from the others.
#[derive(Clone, Copy)]
pub enum Draw {
    Order,
    Background,
    Rounding,
    Init,
    Depths,
    Neighbours,
    Dropout,
    FreeSpace,
}

#[derive(Clone)]
pub struct Schedule {
    pub config: Config,
    pub steps: usize,
    /// Views in one pass over the photos.
    pub frames: usize,
    pub scene_size: f64,
}

impl Config {
    pub(crate) fn random(&self, draw: Draw, index: usize) -> Random {
        Random::new(&[self.seed, draw as u64, index as u64])
    }
}

impl Schedule {
    pub fn share(&self, step: usize) -> f64 {
        step as f64 / self.steps as f64
    }

    /// The frame of each step: every frame once an epoch, in a shuffled order.
    pub fn frames(&self, steps: Range<usize>) -> Vec<usize> {
        let epochs = steps.start / self.frames..steps.end.div_ceil(self.frames);
        let shuffled = epochs.flat_map(|epoch| {
            let mut order: Vec<_> = (0..self.frames).collect();
            self.config.random(Draw::Order, epoch).shuffle(&mut order);
            order
        });
        shuffled.skip(steps.start % self.frames).take(steps.len()).collect()
    }

    pub fn sh_degree(&self, step: usize) -> u32 {
        let reached =
            |degree: &usize| self.share(step) >= *degree as f64 * self.config.schedule.sh_every;
        (1..=self.config.sh_degree).filter(reached).count() as u32
    }

    pub fn is_coarse(&self, step: usize) -> bool {
        self.share(step) < self.config.schedule.coarse
    }

    pub fn background(&self, step: usize) -> Vec3 {
        let mut random = self.config.random(Draw::Background, step);
        let noise = Vec3::from([(); 3].map(|()| random.between(0.0, 1.0) as f32));
        // Surfaces are made opaque while they form, and then settle over the true colour.
        let grows = self.share(step) < self.config.densify.until;
        let share = self.config.regularisation.background.filter(|_| grows).unwrap_or(0.0);
        match self.config.background.unwrap_or(Background::BLACK) {
            Background::Random => noise,
            colour => colour.fixed().lerp(noise, share as f32),
        }
    }

    pub fn dropout(&self, step: usize) -> Dropout {
        let share = self.config.regularisation.dropout.unwrap_or(0.0) as f32;
        Dropout { share, salt: self.config.random(Draw::Dropout, step).bits() as u32 }
    }

    /// Divides the learning rates, so that a long run travels as far as a default one.
    fn rate_divisor(&self) -> f64 {
        self.config.regularisation.rate_divisor.unwrap_or(1.0)
    }

    fn densify_interval(&self) -> usize {
        let every = self.config.densify.every;
        ((every as f64 * self.rate_divisor()) as usize)
            .max(self.steps / MOST_INTERVALS)
            .max(every * self.frames / MANY_PHOTOS)
    }

    /// The first step after `step` at which the model is densified.
    pub fn next_densify(&self, step: usize) -> Option<usize> {
        let next = (step + 1).next_multiple_of(self.densify_interval());
        (self.share(next) <= self.config.densify.until && next < self.steps).then_some(next)
    }

    /// How many splats there should be after densifying at `step`.
    pub fn densify_target(&self, step: usize, initial: usize, budget: usize) -> usize {
        let progress = match self.next_densify(step) {
            Some(_) => (self.share(step) / self.config.densify.until).sqrt(),
            None => 1.0,
        };
        budget.min(initial + (budget.saturating_sub(initial) as f64 * progress) as usize)
    }

    /// The step at which the pass that holds `step` ends.
    pub fn end_of_pass(&self, step: usize) -> usize {
        (step + 1).next_multiple_of(self.frames)
    }

    /// The steps in a stretch over which the loss is averaged. They are whole passes, since photos
    /// differ more in their loss than stretches do.
    pub fn stretch(&self) -> usize {
        ((STRETCH * self.steps as f64) as usize).max(1).next_multiple_of(self.frames)
    }

    /// The step at which the rates begin to cool, at the end of a pass.
    pub fn start_of_cool_down(&self) -> usize {
        ((1.0 - self.config.schedule.cool_down) * self.steps as f64) as usize / self.frames
            * self.frames
    }

    /// What may be corrected after the pass that holds `step`.
    pub fn refinement(&self, step: usize, has_transients: bool) -> RefinementSchedule {
        let (config, end) = (&self.config, self.end_of_pass(step));
        let (pass, passes) = (end / self.frames, self.steps / self.frames);
        let earliest = TEST_AFTER[1].max((TEST_AFTER_SHARE * self.steps as f64) as usize);
        let test_pass = TEST_AFTER[0].max(earliest.div_ceil(self.frames)).min(passes / 2).max(2);
        let tests = pass == test_pass && end >= TEST_AFTER[1];
        // Slight blur shows only once the model has the photos' full size.
        let full_size = (config.schedule.coarse * passes as f64) as usize + PASSES_AT_FULL_SIZE;
        let is_last = pass == full_size.min(passes / 2).max(test_pass) && end >= TEST_AFTER[1];
        let test = if is_last { Some(BlurTest::Last) } else { tests.then_some(BlurTest::First) };
        if end >= self.steps {
            return RefinementSchedule::default();
        }
        let keeps_masking = has_transients && self.share(end) < TRANSIENTS_UNTIL;
        // Reading residuals slows an epoch, so it is done ever more rarely: 0, 1, 2, 3, 4, 6, 8,
        // 12, 16, 24 … epochs after the test.
        let since = pass.saturating_sub(test_pass).max(1);
        RefinementSchedule {
            is_due: since >> since.trailing_zeros() <= 3,
            // Exposures are fitted from the start, before the harmonics can absorb them. Poses
            // wait, since a rough model would mislead them.
            exposure: config.fit_exposure,
            poses: config.refine_poses && pass >= test_pass.min(passes / 3).max(2),
            tests_exposure: config.detect.exposure && tests,
            exposure_tolerance: config.detect.exposure_tolerance,
            tests_poses: config.detect.poses && tests,
            blur_test: test.filter(|_| config.detect.blur),
            tests_shutter: config.detect.poses && config.detect.rolling_shutter && test.is_some(),
            transients: config.detect.transients && (tests || keeps_masking),
            left: 1.0 - self.share(end),
            strides: [config.rates.exposure, config.rates.pose],
        }
    }

    fn cooling(&self, step: usize) -> f64 {
        let shares = self.config.schedule;
        let warmth = ((1.0 - self.share(step)) / shares.cool_down).min(1.0);
        shares.final_rate + (1.0 - shares.final_rate) * warmth
    }

    /// What this step takes from splats in free space, if anything.
    pub fn free_space_decay(&self, step: usize, eye: Triple) -> Option<Decay> {
        let opacity =
            FREE_SPACE_EVERY as f64 * self.config.floaters.free_space * self.cooling(step)
                / self.rate_divisor();
        (opacity > 0.0 && step.is_multiple_of(FREE_SPACE_EVERY)).then(|| Decay {
            opacity: opacity as f32,
            eye,
            scale: (FREE_SPACE_SHRINK * opacity) as f32,
            salt: self.config.random(Draw::FreeSpace, step).bits() as u32,
        })
    }

    /// `near` is the distance at which the things that the step's photo sees begin.
    pub fn update(&self, step: usize, near: f64) -> Update {
        let (rates, floaters) = (self.config.rates, self.config.floaters);
        // The longer a run goes over the same photos, the more that fast rates fit their noise.
        let epochs = self.steps as f64 / self.frames as f64 / self.rate_divisor();
        let brevity = (USUAL_EPOCHS / epochs).min(1.0);
        let fall = brevity * rates.final_position / rates.position;
        let position = rates.position * fall.powf(self.share(step)) / self.rate_divisor();
        let patience = brevity.powf(0.4) / self.rate_divisor();
        let cooled = |rate: f64| (rate * patience * self.cooling(step)) as f32;
        let largest = self.config.regularisation.largest.filter(|&it| it > 0.0);
        Update {
            position: (position * self.scene_size.sqrt()) as f32,
            opacity: cooled(rates.opacity),
            scale: cooled(rates.scale),
            rotation: cooled(rates.rotation),
            colour: cooled(rates.colour),
            harmonics: self.config.regularisation.harmonics(cooled(rates.harmonics)).into(),
            near_decay: cooled(floaters.near_decay),
            near_range: (floaters.near_range * self.scene_size)
                .min(floaters.reach * near)
                .max(1e-30) as f32,
            largest_log_scale: largest.map_or(f32::MAX, |it| it.ln() as f32),
            visibility_power: floaters.visibility_power as f32,
            salt: self.config.random(Draw::Rounding, step).bits() as u32,
            ..Update::at_step(step)
        }
    }
}
