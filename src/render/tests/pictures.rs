//! Whole pictures against the CPU.

use glam::{DVec3, DVec4, UVec2, Vec4};

use crate::geometry::Camera;
use crate::gpu::Gpu;
use crate::render::reference::{self, awkward_camera, random_splats};
use crate::render::{CameraUniforms, GpuSplats, Pages, Paging, Paint, Pipeline, RenderSettings};
use crate::run::selftest;
use crate::splats::Splat;

fn view(camera: &Camera) -> CameraUniforms {
    reference::SETTINGS.uniforms(camera)
}

fn render(gpu: &Gpu, splats: &[Splat], view: &CameraUniforms, paint: Paint) -> Vec<DVec4> {
    let model = Pages::upload(gpu, splats).unwrap();
    let mut pipeline =
        Pipeline::new(gpu, Paging::of(gpu, splats.len()), view.size().element_product() as usize)
            .unwrap();
    let picture = pipeline.start_render(&model, view, paint).unwrap().wait().unwrap();
    picture.pixels().map(|pixel| Vec4::from(pixel.0).as_dvec4()).collect()
}

/// A pixel may fall on the other side of the alpha threshold, but only a rare one.
fn assert_matches_the_cpu(gpu: &Gpu, splats: &[Splat], camera: &Camera, antialias: bool) {
    let view = RenderSettings { antialias, ..reference::SETTINGS }.uniforms(camera);
    let got = render(gpu, splats, &view, Paint::Colour);
    let expected = reference::render(&reference::rows(splats), camera, antialias);
    let errors: Vec<_> =
        got.iter().zip(&expected).map(|(a, b)| (a - b).abs().max_element()).collect();
    assert!(expected.iter().any(|pixel| pixel.w > 0.5));
    assert!(
        errors.iter().all(|&error| error < 0.01),
        "worst: {:?}",
        errors.iter().copied().reduce(f64::max)
    );
    assert!(errors.iter().filter(|&&error| error > 1e-4).count() <= errors.len() / 500);
}

#[test]
fn pictures_match_the_cpu() {
    let (gpu, camera) = (Gpu::for_tests(), awkward_camera());
    for (count, size, antialias) in [
        (1500, (45, 27), false),
        (200, (131, 77), true),
        (40, (1, 1), false),
        (60, (64, 32), false),
    ] {
        assert_matches_the_cpu(
            &gpu,
            &random_splats(count, 3),
            &camera.resized(size.into()),
            antialias,
        );
    }
}

#[test]
fn long_thin_splats_are_binned_exactly() {
    let mut splats = random_splats(60, 4);
    splats.iter_mut().for_each(|splat| splat.log_scale = [0.3, -7.0, -7.0]);
    assert_matches_the_cpu(
        &Gpu::for_tests(),
        &splats,
        &awkward_camera().resized(UVec2::new(203, 117)),
        false,
    );
}

#[test]
fn gradients_match_finite_differences() {
    let gpu = Gpu::for_tests();
    // Enough splats for several batches a block, and for pixels that finish early.
    selftest::check_gradients(&gpu, &random_splats(70, 5), false).unwrap();
    selftest::check_gradients(&gpu, &random_splats(15, 6), true).unwrap();
}

#[test]
fn nothing_in_sight_gives_an_empty_picture_and_no_gradient() {
    let gpu = Gpu::for_tests();
    let mut behind = random_splats(3, 7);
    behind.iter_mut().for_each(|splat| splat.position[2] -= 20.0);
    for splats in [&behind[..], &[]] {
        assert!(
            render(&gpu, splats, &view(&awkward_camera()), Paint::Colour)
                .iter()
                .all(|&it| it == DVec4::ZERO)
        );
    }
    selftest::check_gradients(&gpu, &behind, false).unwrap();
}

#[test]
fn a_broken_splat_spoils_no_pixel() {
    let (gpu, view) = (Gpu::for_tests(), view(&awkward_camera()));
    let mut splats = random_splats(20, 8);
    let clean = render(&gpu, &splats, &view, Paint::Colour);
    for (parameter, value) in
        [(0, f32::NAN), (3, f32::NAN), (4, 200.0), (8, f32::INFINITY), (30, f32::NAN)]
    {
        let mut row: [f32; 59] = bytemuck::cast(Splat { position: [0.0; 3], ..splats[0] });
        row[parameter] = value;
        splats.push(bytemuck::cast(row));
    }
    assert_eq!(render(&gpu, &splats, &view, Paint::Colour), clean);
}

#[test]
fn a_full_pair_buffer_is_reported_and_stays_so() {
    let (gpu, camera) = (Gpu::for_tests(), awkward_camera().resized(UVec2::new(200, 120)));
    let model = Pages::upload(&gpu, &random_splats(50, 9)).unwrap();
    let pipeline = Pipeline::new(&gpu, Paging::of(&gpu, 50), camera.pixels()).unwrap();
    pipeline.draw(&model, &view(&camera));
    pipeline.draw(&[GpuSplats { len: 0, ..model[0].clone() }], &view(&camera));
    let binner = &pipeline.rasterizer.binner;
    let status = binner.take_status().unwrap();
    assert!(status.overflowed && status.most_pairs > binner.pair_capacity());
    assert!(!binner.take_status().unwrap().overflowed);
}

#[test]
fn pictures_past_the_binding_limit_are_drawn_in_bands() {
    let gpu = Gpu::for_tests().with_binding_limit(300_000);
    assert_matches_the_cpu(
        &gpu,
        &random_splats(80, 10),
        &awkward_camera().resized(UVec2::new(301, 203)),
        false,
    );
}

#[test]
fn a_model_past_the_binding_limit_is_drawn_from_pages() {
    let (gpu, mut splats) =
        (Gpu::for_tests().with_binding_limit(300_000), random_splats(10_000, 11));
    splats.iter_mut().for_each(|splat| splat.log_scale = splat.log_scale.map(|it| it - 2.0));
    assert_eq!(Paging::of(&gpu, splats.len()).count, 3);
    assert_matches_the_cpu(&gpu, &splats, &awkward_camera(), false);
}

#[test]
fn a_model_past_the_memory_is_drawn_a_band_at_a_time() {
    let (mut splats, camera) =
        (random_splats(30_000, 12), awkward_camera().resized(UVec2::new(200, 150)));
    splats.iter_mut().for_each(|splat| splat.log_scale = splat.log_scale.map(|it| it - 3.0));
    let (splats, tight) = (crate::splats::Splats::from(splats), Gpu::for_tests());
    tight.set_budget(4_000_000);
    let [whole, streamed] = [Gpu::for_tests(), tight].map(|gpu| {
        let mut renderer = crate::render::Renderer::new(&gpu, &splats).unwrap();
        (renderer.streams(), renderer.render(&camera).unwrap().to_rgb8([0.0; 3]))
    });
    assert!(!whole.0 && streamed.0 && whole.1.iter().any(|it| it[0] > 100));
    let gaps =
        whole.1.as_flattened().iter().zip(streamed.1.as_flattened()).map(|(a, b)| a.abs_diff(*b));
    assert!(gaps.max() <= Some(2));
}

#[test]
fn depth_is_measured_along_the_axis() {
    let camera =
        Camera::look_at(DVec3::NEG_Z * 3.0, DVec3::ZERO, DVec3::NEG_Y, UVec2::splat(9), 1.0);
    let splat = Splat::new([0.5, 0.0, 1.0], [0.0; 3], [1.0, 0.0, 0.0, 0.0], [0.5; 3], 0.9);
    let middle = render(&Gpu::for_tests(), &[splat], &view(&camera), Paint::Depth)[40];
    assert!((middle.x / middle.w - 4.0).abs() < 1e-5);
}

#[test]
fn turning_the_model_and_the_camera_alike_changes_nothing() {
    let rotation = glam::DQuat::from_scaled_axis(DVec3::new(0.4, -1.1, 0.7));
    let mut splats =
        crate::splats::Splats { rows: random_splats(30, 12), sh_degree: 3, ..Default::default() };
    let mut camera = awkward_camera();
    let before = reference::render(&reference::rows(&splats.rows), &camera, false);
    splats.rotate(rotation);
    (camera.position, camera.rotation) =
        (rotation * camera.position, camera.rotation * glam::DMat3::from_quat(rotation.inverse()));
    let after = reference::render(&reference::rows(&splats.rows), &camera, false);
    assert!(before.iter().zip(after).all(|(a, b)| a.abs_diff_eq(b, 1e-4)));
}

#[test]
fn a_lost_device_is_an_error() {
    let gpu = Gpu::open(None).unwrap();
    let buffer = gpu.upload(&[1u32; 4]).unwrap();
    gpu.lose_device();
    assert!(gpu.read::<u32>(&buffer).unwrap_err().to_string().contains("the GPU failed"));
}
