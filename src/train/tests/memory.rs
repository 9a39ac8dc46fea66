//! Training when memory is short.

use std::time::Duration;

use crate::core::is_out_of_memory;
use crate::gpu::Gpu;
use crate::scene::{Dataset, ImageCache};
use crate::testing::in_repository;
use crate::train::images::{Frame, GpuImages};
use crate::train::{Config, Prepared, Start, Trainer};

fn tiny() -> Dataset {
    Dataset::open(in_repository("assets/tiny")).unwrap()
}

fn config(text: &str) -> Config {
    Config::default().with_toml(text).unwrap()
}

#[test]
fn photos_are_not_evicted_unless_there_is_room_to_stream_them() {
    let images = |gpu: &Gpu, count: usize| {
        let (cache, _) =
            ImageCache::decode(tiny().views[..count].to_vec(), 0, &Default::default()).unwrap();
        let frames = Frame::of_cache(&cache, usize::MAX);
        GpuImages::new(gpu, cache, frames, u64::MAX).unwrap()
    };
    let gpu = Gpu::for_tests();
    let mut one = images(&gpu, 1);
    gpu.set_budget(gpu.peak_bytes());
    assert!(!one.evict().unwrap());
    assert_eq!(one.get(7, 0).words.words(), 320 * 240);

    let gpu = Gpu::for_tests();
    let mut many = images(&gpu, 5);
    gpu.set_budget(0);
    assert!(is_out_of_memory(&many.evict().unwrap_err()));
}

#[test]
fn the_initial_splats_follow_the_memory_and_not_a_huge_max_splats() {
    let start = |max_splats: usize| {
        let gpu = Gpu::for_tests();
        gpu.limit_memory(12_000_000);
        let config = config(&format!("downscale = 8\nmax_splats = {max_splats}"));
        Trainer::new(&gpu, &tiny(), config).unwrap()
    };
    let huge = start(4_000_000_000);
    let possible = start(huge.progress().max_splats);
    assert!(huge.splats().unwrap() == possible.splats().unwrap());
}

#[test]
fn a_run_that_sheds_splats_grows_again_and_resumes_to_the_same_bytes() {
    let settings = "steps = 40\ndownscale = 2\nmax_splats = 6000\nschedule.coarse = 0\n\
                    growth = { every = 6, until = 0.9 }\nrates.scale = 0.1";
    // At first there is room for few pairs, beside two photos.
    let squeeze = |trainer: &Trainer| {
        if trainer.counters.step >= 26 {
            return trainer.gpu.set_budget(1 << 30);
        }
        let spare = trainer.images.spare_bytes() as u64;
        trainer.gpu.set_budget(trainer.gpu.peak_bytes() - spare + 45_000);
    };
    let run = |stops: &[usize]| {
        let mut trainer = Trainer::new(&Gpu::for_tests(), &tiny(), config(settings)).unwrap();
        squeeze(&trainer);
        let mut budgets = Vec::new();
        while !trainer.progress().is_finished() {
            let until = stops.iter().chain(&[26]).find(|&&stop| stop > trainer.counters.step);
            trainer.advance(*until.unwrap_or(&40), Duration::from_secs(60)).unwrap();
            budgets.push(trainer.counters.budget);
            if trainer.counters.step == 26 {
                squeeze(&trainer);
            }
            if stops.contains(&trainer.counters.step) {
                let prepared =
                    Prepared::new(&tiny(), config(settings), (None, 0), &Default::default())
                        .unwrap();
                let state = Start::Resumed(trainer.state().wait().unwrap().into());
                trainer = prepared.start(&Gpu::for_tests(), state).unwrap();
                squeeze(&trainer);
            }
        }
        (trainer.splats().unwrap(), budgets)
    };
    let (unbroken, budgets) = run(&[]);
    assert!(budgets.iter().any(|&it| it < 3500) && unbroken.len() > 4000, "{budgets:?}");
    assert!(run(&[1, 9, 13, 26]).0 == unbroken);
}
