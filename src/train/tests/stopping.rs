//! A run that has stopped gaining.

use std::ops::ControlFlow;

use glam::UVec2;

use crate::core::Random;
use crate::gpu::Gpu;
use crate::scene::{Dataset, View};
use crate::testing::in_repository;
use crate::train::{Config, Trainer};

#[test]
fn steps_are_left_out_only_if_they_were_not_given_and_the_loss_is_level() {
    let skipped = |scene: &Dataset, steps: &str| {
        let settings = format!("{steps}\nmax_splats = 300\nsh_degree = 0\ndetect.blur = false");
        let config = Config::default().with_toml(&settings).unwrap();
        let mut trainer = Trainer::new(&Gpu::for_tests(), scene, config).unwrap();
        assert!(trainer.train(|_| ControlFlow::Continue(())).unwrap().is_finished());
        trainer.counters.skipped
    };
    let mut scene = Dataset::open(in_repository("assets/tiny")).unwrap();
    scene.views = scene.views.iter().take(4).map(|it| it.clone().downscaled(3.0)).collect();
    assert_eq!(skipped(&scene, "auto.steps = 100"), 0);

    // Photos of one place that differ only by their noise.
    let (camera, mut random) = (scene.views[0].camera.resized(UVec2::splat(48)), Random::new(&[1]));
    let noise = |index: usize| {
        let pixels = Vec::from_iter((0..48 * 48).map(|_| [random.bits() as u8; 3]));
        View::from_rgb(&index.to_string(), camera, &pixels).unwrap()
    };
    scene.views = (0..4).map(noise).collect();
    let quick = "rates.colour = 0.05\nrestraint = { background = 0, dropout = 0 }";
    assert!(skipped(&scene, &format!("auto.steps = 200\n{quick}")) >= 16);
    assert_eq!(skipped(&scene, &format!("steps = 200\n{quick}")), 0);
}
