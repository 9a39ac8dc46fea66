//! Each stage against its CPU reference. Its input comes from the reference before, so one fault
//! fails one test.

use burn::tensor::{Tensor, TensorData};
use glam::{DVec4, UVec2, Vec4};

use crate::core::Random;
use crate::geometry::Camera;
use crate::gpu::{Buffer, Gpu};
use crate::render::bin::Bins;
use crate::render::projected::TRANSMITTANCE_MIN;
use crate::render::reference::project::{Ellipse, Words, project};
use crate::render::reference::{self, SETTINGS, awkward_camera, random_splats};
use crate::render::tiling::{BLOCK_SIDE, BLOCKS, BLOCKS_ACROSS, TILE_BITS, TILE_SIDE};
use crate::render::{
    BlendGradient, CameraUniforms, DepthOrder, Dropout, Paint, Rasterizer, RenderSettings,
    SavedBlends,
};
use crate::run::selftest;
use crate::train::ops::{self, Options};

fn ellipses(count: usize, camera: &Camera) -> Vec<Ellipse> {
    let rows = reference::rows(&random_splats(count, 31));
    rows.iter().filter_map(|row| project(row, camera, false)).collect()
}

fn floats(ellipses: &[Ellipse]) -> Vec<f32> {
    ellipses.iter().flat_map(Ellipse::words).map(|word| word as f32).collect()
}

fn draw(gpu: &Gpu, ellipses: &[Ellipse], size: UVec2) -> (Buffer, Rasterizer, Bins) {
    let (projected, len) = (gpu.upload(&floats(ellipses)).unwrap(), ellipses.len());
    let mut rasterizer = Rasterizer::new(gpu, len, size.element_product() as usize).unwrap();
    let bins = rasterizer.draw_whole(&projected, len, size, DepthOrder::beyond(0.01)).unwrap();
    (projected, rasterizer, bins)
}

fn assert_close(got: &[f32], expected: &[f64], within: f64, splat: usize) {
    for (word, (&got, expected)) in got.iter().zip(expected).enumerate() {
        let is_close = (f64::from(got) - expected).abs() <= within * (1.0 + expected.abs());
        assert!(is_close, "word {word} of splat {splat} is {got}, not {expected}");
    }
}

fn assert_shows(got: &[f32], expected: &[DVec4]) {
    assert!(expected.iter().any(|pixel| pixel.w > 0.5));
    for (pixel, (got, expected)) in got.chunks(4).zip(expected).enumerate() {
        let got = Vec4::from_slice(got).as_dvec4();
        assert!(got.abs_diff_eq(*expected, 5e-3), "pixel {pixel} is {got}, not {expected}");
    }
}

#[test]
fn project_matches_its_reference() {
    let (gpu, camera, splats) = (Gpu::for_tests(), awkward_camera(), random_splats(300, 30));
    for antialias in [false, true] {
        let projected = gpu.alloc(12 * splats.len()).unwrap();
        let uniforms = RenderSettings { antialias, ..SETTINGS }.uniforms(&camera);
        crate::render::Pages::upload(&gpu, &splats).unwrap()[0].project(
            &gpu,
            &uniforms,
            Paint::Colour,
            &projected,
            None,
        );
        let got: Vec<[f32; 12]> = gpu.read(&projected).unwrap();
        for (splat, (got, row)) in got.iter().zip(reference::rows(&splats)).enumerate() {
            let expected = project(&row, &camera, antialias).unwrap();
            if got[2] > 0.0 {
                assert_close(got, &expected.words(), 1e-4, splat);
            } else {
                let shown = reference::bin::bin(&[expected], UVec2::ZERO, camera.size);
                assert!(shown.is_empty(), "splat {splat} is hidden");
            }
        }
    }
}

#[test]
fn dropout_hides_its_share_anew_for_each_salt_and_boosts_the_rest() {
    let (gpu, splats) = (Gpu::for_tests(), random_splats(2000, 30));
    let model = crate::render::Pages::upload(&gpu, &splats).unwrap();
    let opacities = |dropout| {
        let projected = gpu.alloc(12 * splats.len()).unwrap();
        let camera = CameraUniforms { dropout, ..SETTINGS.uniforms(&awkward_camera()) };
        model[0].project(&gpu, &camera, Paint::Colour, &projected, None);
        gpu.read::<[f32; 12]>(&projected).unwrap().iter().map(|it| it[2]).collect::<Vec<_>>()
    };
    let whole = opacities(Dropout::default());
    let [a, b] = [0x1234_5678, 0x9abc_def0].map(|salt| opacities(Dropout { share: 0.25, salt }));
    let seen = || (0..splats.len()).filter(|&it| whole[it] > 0.0);
    let share = |hides: &dyn Fn(usize) -> bool| {
        seen().filter(|&it| hides(it)).count() as f64 / seen().count() as f64
    };
    assert!((share(&|it| a[it] == 0.0) - 0.25).abs() < 0.04);
    assert!((share(&|it| a[it] + b[it] == 0.0) - 0.0625).abs() < 0.03);
    assert!(seen().all(|it| a[it] == 0.0 || (a[it] - (whole[it] / 0.75).min(1.0)).abs() < 1e-6));
}

#[test]
fn bin_matches_its_reference() {
    let (gpu, size) = (Gpu::for_tests(), UVec2::new(131, 77));
    let ellipses = ellipses(200, &awkward_camera().resized(size));
    let (_, _, bins) = draw(&gpu, &ellipses, size);
    let [keys, splats, starts] =
        [&bins.pairs.keys, &bins.pairs.values, &bins.starts].map(|it| gpu.read::<u32>(it).unwrap());
    let (mut listed, mut needed) = (0, 0);
    for (tile, block) in (0..bins.tiling.tiles * BLOCKS).map(|it| (it / BLOCKS, it % BLOCKS)) {
        let (columns, extent) = (bins.tiling.columns, UVec2::splat(BLOCK_SIDE));
        let low = UVec2::new(tile % columns * TILE_SIDE, tile / columns * TILE_SIDE)
            + UVec2::new(block % BLOCKS_ACROSS, block / BLOCKS_ACROSS) * extent;
        let expected = reference::bin::bin(&ellipses, low, low + extent);
        let pairs = starts[tile as usize] as usize..starts[tile as usize + 1] as usize;
        let hits = pairs.filter(|&pair| keys[pair] >> (TILE_BITS + block) & 1 == 1);
        let mut got: Vec<_> = hits.map(|pair| splats[pair] as usize).collect();
        if (low + extent).cmple(size).all() {
            (listed, needed) = (listed + got.len(), needed + expected.len());
            // An ellipse may pass between two rows of pixels.
            got.retain(|splat| expected.contains(splat));
            assert_eq!(got, expected, "block {block} of tile {tile}");
        }
    }
    assert!(needed > 1000 && listed < needed * 21 / 20, "{listed} listed for {needed}");
}

#[test]
fn blend_matches_its_reference() {
    let (gpu, camera) = (Gpu::for_tests(), awkward_camera());
    let ellipses = ellipses(600, &camera);
    let (_, rasterizer, _) = draw(&gpu, &ellipses, camera.size);
    let expected = reference::blend::blend(ellipses, camera.size);
    assert_shows(&gpu.read(&rasterizer.image).unwrap(), &expected);
}

fn check_blend_backward(ellipses: &[Ellipse], upstream: &[Vec4], within: f64) {
    let (gpu, size) = (Gpu::for_tests(), awkward_camera().size);
    let (projected, rasterizer, mut bins) = draw(&gpu, ellipses, size);
    let weights = gpu.upload(upstream).unwrap();
    let words: Vec<_> = ellipses.iter().map(Ellipse::words).collect();
    let upstream: Vec<_> = upstream.iter().map(|it| it.as_dvec4()).collect();
    let expected = reference::blend_backward::blend_backward(&words, size, &upstream);
    // Whole, and then in segments of as little as one pair.
    let saved = SavedBlends::new(&gpu, size.element_product() as usize).unwrap();
    for saved in [None, Some(SavedBlends { shortest: 1, ..saved })] {
        bins.saved = saved;
        bins.blend(&gpu, Paint::Colour, &projected, &rasterizer.image, TRANSMITTANCE_MIN);
        let gradient = BlendGradient::new(&gpu, ellipses.len()).unwrap();
        gradient.compute(&gpu, &bins, (&projected, ellipses.len()), &rasterizer.image, &weights);
        for (splat, got) in gpu.read::<[f32; 12]>(&gradient.sums).unwrap().iter().enumerate() {
            assert_close(got, &expected[splat], within, splat);
        }
    }
}

#[test]
fn blend_backward_matches_its_reference() {
    let (camera, mut random) = (awkward_camera(), Random::new(&[32]));
    let weight = |_| Vec4::from([(); 4].map(|()| random.between(-1.0, 2.0) as f32));
    let upstream: Vec<_> = (0..camera.pixels()).map(weight).collect();
    check_blend_backward(&ellipses(50, &camera), &upstream, 3e-3);
}

#[test]
fn blend_backward_does_not_wrap_on_bright_colours() {
    let splat = |depth, colour| {
        let words = [20.3, 13.1, 0.6, depth, 0.2, 0.05, 0.2, 0.0, colour, colour, colour, 0.0];
        Ellipse::from_words(words)
    };
    let upstream = vec![Vec4::new(1.0, 1.0, 1.0, 0.0); awkward_camera().pixels()];
    // A dim splat's sums hold the colours behind it, too.
    check_blend_backward(&[splat(1.0, 0.5), splat(2.0, 300.0)], &upstream, 2e-2);
}

#[test]
fn leaving_out_hidden_splats_changes_no_other_gradient() {
    let (gpu, size) = (Gpu::for_tests(), awkward_camera().size);
    let transient_mask = |depth: usize| {
        let words = [20.0, 13.0, 0.3, 1.0 + depth as f64, 0.01, 0.0, 0.01, 0.0, 0.2, 0.5, 0.9, 0.0];
        Ellipse::from_words(words)
    };
    let ellipses: Vec<_> = (0..20).map(transient_mask).collect();
    let (projected, rasterizer, bins) = draw(&gpu, &ellipses, size);
    let upstream = gpu.upload(&vec![Vec4::ONE; awkward_camera().pixels()]).unwrap();
    let [all, front] = [1e-4, 0.15].map(|transmittance_cutoff| {
        let gradient =
            BlendGradient { transmittance_cutoff, ..BlendGradient::new(&gpu, 20).unwrap() };
        gradient.compute(&gpu, &bins, (&projected, 20), &rasterizer.image, &upstream);
        gpu.read::<[f32; 12]>(&gradient.sums).unwrap()
    });
    // Four veils let over 0.24 through, and eight under 0.08.
    assert_eq!(front[..8], all[..8]);
    assert!(all.iter().all(|it| it[8] > 0.0) && front[8..] == [[0.0; 12]; 12]);
}

#[test]
fn project_backward_matches_its_reference() {
    let (gpu, camera, splats) = (Gpu::for_tests(), awkward_camera(), random_splats(60, 33));
    let mut random = Random::new(&[34]);
    let upstream: Words = std::array::from_fn(|_| random.between(-1.0, 1.0));
    for antialias in [false, true] {
        let (table, tensors) = selftest::as_tensors(&gpu, &splats);
        let options = Options { antialias, ..Options::default() };
        let projected = ops::project(&gpu, &tensors, &camera, options).unwrap();
        let weights = Tensor::<2>::from_data([upstream.map(|it| it as f32)], &gpu.device());
        let gradients = (projected.clone() * weights).backward();
        let got = selftest::values(table.grad(&gradients).unwrap()).unwrap();
        let projected = selftest::values(projected).unwrap();
        let seen = (0..splats.len()).filter(|splat| projected[12 * splat + 2] > 0.0);
        assert!(seen.clone().count() > 30);
        for splat in seen {
            let row = reference::rows(&splats)[splat];
            let expected =
                reference::project_backward::project_backward(&row, &camera, antialias, &upstream);
            assert_close(&got[59 * splat..], &expected, 2e-3, splat);
        }
    }
}

#[test]
fn ops_sort_by_depth_whatever_the_near_plane() {
    let (gpu, camera) = (Gpu::for_tests(), awkward_camera());
    let ellipses = ellipses(100, &camera);
    for near in [0.0, -1.0, 1e-20] {
        let data = TensorData::new(floats(&ellipses), [ellipses.len(), 12]);
        let options = Options { near, ..Options::default() };
        let picture =
            ops::rasterize(&gpu, Tensor::from_data(data, &gpu.device()), &camera, options);
        let expected = reference::blend::blend(ellipses.clone(), camera.size);
        assert_shows(&selftest::values(picture.unwrap()).unwrap(), &expected);
    }
}
