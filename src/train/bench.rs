//! Timing whole steps and renders on a fixed model.

use std::time::Instant;

use anyhow::{Result, ensure};
use serde::Serialize;

use super::auto::Plan;
use super::config::Config;
use super::memory::Room;
use super::prepare::CACHE_BYTES;
use super::trainer::Trainer;
use crate::gpu::Gpu;
use crate::render::Precision;
use crate::scene::{Dataset, ImageCache, Split};
use crate::splats::Splats;

/// The step of a run this long at which the model is taken to be: densification is over, every
/// harmonic is on, and the rates are so low that the model stays as it is.
const LATE: usize = 999_000_000;
const PROFILED_STEPS: usize = 50;

#[derive(Serialize)]
pub struct Bench {
    pub device: String,
    pub splats: usize,
    pub step_ms: f64,
    pub render_ms: f64,
    /// Peak memory, less the photos'.
    pub gpu_bytes: u64,
    /// The device's own time for each stage of a step, in milliseconds.
    #[serde(serialize_with = "crate::core::io::as_map")]
    pub stages: Vec<(&'static str, f64)>,
    /// The same time, by kernel.
    #[serde(serialize_with = "crate::core::io::as_map")]
    pub kernels: Vec<(&'static str, f64)>,
}

/// Means over `count` steps and `count` renders, cycling through the training views.
pub fn bench(gpu: &Gpu, mut splats: Splats, dataset: &Dataset, count: usize) -> Result<Bench> {
    ensure!(!splats.rows.is_empty(), "there are no splats to time");
    let views = dataset.split(Split::Train);
    let extent = dataset.profile(&views).extent;
    let (cache, broken) = ImageCache::decode(views, CACHE_BYTES, &Default::default())?;
    dataset.ensure_usable(cache.entries.len(), &broken)?;
    let mut config =
        Config { antialias: splats.antialiased, detect: Default::default(), ..Config::default() };
    config.loss.transmittance_cutoff = Some(Plan::choose(&config, dataset).transmittance_cutoff);
    let len = splats.rows.len();
    splats.move_origin(extent.centre);
    let sizes = (LATE + 1_000_000, Room { budget: len, least: len, saved: Vec::new() });
    let precision = Precision::to_hold(&splats.rows);
    let mut trainer =
        Trainer::allocate(gpu, cache, config, extent, sizes, precision, |_, _| splats.rows)?;
    trainer.counters.step = LATE;
    let train = |trainer: &mut Trainer, steps: usize| {
        let until = trainer.counters.step + steps;
        while trainer.counters.step < until {
            trainer.round(until)?;
        }
        anyhow::Ok(())
    };

    let warm_up = trainer.images.frames.len().min(count);
    train(&mut trainer, warm_up)?;
    let clock = Instant::now();
    train(&mut trainer, count)?;
    let step_ms = clock.elapsed().as_secs_f64() * 1e3 / count as f64;

    let cameras = trainer.cameras();
    let views: Vec<_> = trainer
        .images
        .frames
        .iter()
        .map(|it| trainer.settings().uniforms(&cameras[it.entry]).band(&it.rows))
        .collect();
    let render_ms = loop {
        let pipeline = &trainer.stepper.pipeline;
        let clock = Instant::now();
        views
            .iter()
            .cycle()
            .take(count)
            .for_each(|view| drop(pipeline.draw(&trainer.model(), view)));
        let status = pipeline.rasterizer.binner.take_status()?;
        if !status.overflowed {
            break clock.elapsed().as_secs_f64() * 1e3 / count as f64;
        }
        trainer.stepper.pipeline.rasterizer.make_room(status.most_pairs)?;
    };

    let profiled = PROFILED_STEPS.min(count);
    let [mut stages, mut kernels] = gpu.profile(|| train(&mut trainer, profiled))?;
    stages.iter_mut().chain(&mut kernels).for_each(|(_, time)| *time *= 1e3 / profiled as f64);
    let gpu_bytes = gpu.peak_bytes() - trainer.images.resident_bytes();
    Ok(Bench {
        device: gpu.name().into(),
        splats: len,
        step_ms,
        render_ms,
        gpu_bytes,
        stages,
        kernels,
    })
}
