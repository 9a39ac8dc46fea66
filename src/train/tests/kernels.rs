//! The training kernels: the checks of `devices --check`, and a few more.

use glam::DQuat;

use crate::gpu::Gpu;
use crate::render::reference::{awkward_camera, random_splats};
use crate::splats::Splat;
use crate::train::checks::{self, download, ensure_close, input, stepper};
use crate::train::densify::split::{DORMANT, FAR_OPACITY, Pruning};

#[test]
fn the_loss_and_its_gradients_match_the_cpu() {
    checks::loss(&Gpu::for_tests()).unwrap();
}

#[test]
fn sixteen_bits_reach_the_loss() {
    checks::deep_photos(&Gpu::for_tests()).unwrap();
}

#[test]
fn two_fused_steps_match_plain_adam_on_finite_differences() {
    checks::adam(&Gpu::for_tests()).unwrap();
}

#[test]
fn free_space_decays_the_splats_that_the_host_finds_in_it() {
    checks::free_space(&Gpu::for_tests()).unwrap();
}

#[test]
fn densifying_prunes_and_splits_the_best_in_place() {
    checks::densification(&Gpu::for_tests()).unwrap();
}

#[test]
fn the_densification_score_rises_with_a_splats_size_until_that_is_ample() {
    let (gpu, camera) = (Gpu::for_tests(), awkward_camera());
    let [x, y, z, w] = DQuat::from_mat3(&camera.rotation).inverse().as_quat().to_array();
    let position = (camera.position + 3.0 * camera.forward()).as_vec3().into();
    // A splat on the camera's axis looks the same however long it is along that axis.
    let score = |length: f64| {
        let log_scale =
            [1.5, 1.5, length].map(|pixels| (3.0 * pixels / camera.focal.x).ln() as f32);
        let stepper =
            stepper(&gpu, &[Splat::new(position, log_scale, [w, x, y, z], [0.9; 3], 0.7)], 100)
                .unwrap();
        stepper.step(&input(&gpu, 0).unwrap(), None).unwrap();
        gpu.read::<f32>(&stepper.pages[0].absolute_gradients.buffer).unwrap()[0]
    };
    for (length, counted) in [(4.0, 4.0f64), (8.0, 8.0), (20.0, 8.0)] {
        ensure_close(score(length) / score(2.0), (counted / 2.0).powf(0.4), 1e-3, length).unwrap();
    }
}

#[test]
fn a_step_that_overflows_changes_nothing() {
    let (gpu, mut splats) = (Gpu::for_tests(), random_splats(40, 23));
    splats.iter_mut().for_each(|splat| splat.log_scale = [0.0; 3]);
    let mut stepper = stepper(&gpu, &splats, 40).unwrap();
    let splats = download(&gpu, &stepper).unwrap();
    for fits in [false, true] {
        stepper.step(&input(&gpu, 0).unwrap(), None).unwrap();
        let status = stepper.pipeline.rasterizer.binner.take_status().unwrap();
        assert_eq!((status.overflowed, status.completed_steps), (!fits, usize::from(fits)));
        assert_eq!(download(&gpu, &stepper).unwrap() == splats, !fits);
        stepper.pipeline.rasterizer.make_room(status.most_pairs).unwrap();
    }
}

#[test]
fn a_far_dormant_splat_outlasts_pruning_and_then_wakes() {
    let (gpu, mut splats) = (Gpu::for_tests(), random_splats(2, 1));
    splats.iter_mut().for_each(|it| it.opacity = DORMANT);
    splats[1].position = [0.0, 0.0, 200.0];
    let mut stepper = stepper(&gpu, &splats, 2).unwrap();
    let mut densify = |wakes| {
        let pruning = Pruning { horizon: 100.0, min_opacity: 0.02, wakes, ..Pruning::default() };
        stepper.densify(&gpu, pruning, 0).unwrap();
        let [far] = download(&gpu, &stepper).unwrap()[..] else { panic!("not one is left") };
        far
    };
    assert_eq!(densify(0).opacity, DORMANT);
    assert!((densify(1).alpha() - FAR_OPACITY).abs() < 1e-4);
}
