//! Keeping the number of splats to what the schedule asks and the memory allows.
//!
//! The list of tile-splat pairs grows as the scene needs. When it cannot, splats are shed. That
//! depends only on the model, the step and the memory, so that a resumed run does the same.

use std::time::Instant;

use anyhow::{Result, ensure};

use super::split::{Focus, Pruning};
use crate::core::{Error, is_out_of_memory, sample};
use crate::gpu::Sorter;
use crate::render::Status;
use crate::train::trainer::{Counters, FEWEST_SPLATS, Trainer};

const SHED: f32 = 0.2;
/// After shedding, densification aims to fill this share of the room for pairs.
const SAFE_SHARE: f64 = 0.8;
const PROBED_FRAMES: usize = 64;

impl Trainer {
    /// Grows the pair buffer, if need be at the cost of resident photos, and lastly of splats.
    pub(crate) fn make_room(&mut self, status: &Status) -> Result<()> {
        let capacity = self.stepper.pipeline.rasterizer.binner.pair_capacity();
        let is_nearly_full = status.most_pairs > capacity / 20 * 19;
        if !is_nearly_full
            || self.grow_pairs(status.most_pairs)?
            || !status.overflowed
            || self.grow_pairs(status.refused_pairs)?
        {
            return Ok(());
        }
        let len = self.model().splats();
        let message = format!(
            "out of GPU memory: there is no room to draw {len} splats: raise --memory or --downscale"
        );
        ensure!(len > FEWEST_SPLATS, Error::OutOfMemory(message));
        self.prune_and_split(SHED, 0)?;
        self.counters.budget = self.model().splats();
        Ok(())
    }

    fn grow_pairs(&mut self, pairs: usize) -> Result<bool> {
        loop {
            match self.stepper.pipeline.rasterizer.make_room(pairs) {
                Err(error) if !is_out_of_memory(&error) => return Err(error),
                Err(_) if self.images.evict()? => {}
                outcome => return Ok(outcome.is_ok()),
            }
        }
    }

    pub(crate) fn densify(&mut self) -> Result<()> {
        let capacity = self.capacity;
        if self.counters.budget < capacity {
            self.counters.budget = self.affordable_splats()?.clamp(self.counters.budget, capacity);
        }
        let Counters { step, initial_splats, budget, .. } = self.counters;
        self.prune_and_split(0.0, self.schedule.densify_target(step, initial_splats, budget))
    }

    /// Splats shrink as they train, so a model that was shed can later be larger again.
    fn affordable_splats(&self) -> Result<usize> {
        let pipeline = &self.stepper.pipeline;
        for frame in sample(&self.images.frames, PROBED_FRAMES) {
            let camera = self.settings().uniforms(&self.camera(frame.entry));
            pipeline.draw(&self.model(), &camera.band(&frame.rows));
        }
        let binner = &pipeline.rasterizer.binner;
        let needed = binner.take_status()?.most_pairs.max(1);
        let bytes = (self.gpu.bytes_free() + binner.pair_bytes())
            .saturating_add_signed(self.images.spare_bytes());
        let room = (bytes / Sorter::BYTES_A_PAIR).min(self.gpu.max_words() as u64);
        Ok((self.model().splats() as f64 * SAFE_SHARE * room as f64 / needed as f64) as usize)
    }

    fn prune_and_split(&mut self, shed: f32, target: usize) -> Result<()> {
        let (step, settings) = (self.counters.step, self.config().densify);
        let pruning = Pruning {
            fade: (settings.fade * (1.0 - self.schedule.share(step))) as f32,
            min_opacity: settings.min_opacity.max(1e-6) as f32,
            horizon: self.horizon,
            wakes: self.schedule.next_densify(step).is_none().into(),
            shed,
            focus: self.focus.map_or_else(Focus::default, |it| Focus::on(&it, self.extent.centre)),
        };
        let clock = Instant::now();
        self.counters.non_finite +=
            self.stepper.densify(&self.gpu, pruning, target.min(self.capacity))?;
        self.gpu.finish()?;
        self.densifying += clock.elapsed();
        ensure!(
            self.model().splats() > 0,
            Error::Diverged(format!(
                "every splat was lost by step {step}: the photos may be blank or may not match the \
                 poses, or the driver may be faulty (try `gausplat devices --check`)"
            ))
        );
        Ok(())
    }
}
