//! Checks a driver against the CPU.

use anyhow::{Context, Result, anyhow, ensure};
use burn::tensor::{Tensor, TensorData};
use glam::{DVec2, DVec3, DVec4};

use crate::core::Random;
use crate::geometry::Shutter;
use crate::gpu::{self, Gpu};
use crate::model::clean;
use crate::render::CameraUniforms;
use crate::render::reference::{self, Row};
use crate::sfm;
use crate::splats::Splat;
use crate::train::ops::{self, Options, SplatTensors};
use crate::train::{self, loss};

type Check = fn(&Gpu) -> Result<()>;

/// Between them, they launch every kernel.
pub const CHECKS: [(&str, Check); 21] = [
    ("long loops", gpu::checks::long_loop),
    ("scan", gpu::checks::scan),
    ("sort", gpu::checks::sort),
    ("render and gradients", |gpu| check_gradients(gpu, &reference::random_splats(12, 1), false)),
    ("depths and normals", |gpu| check_surface(gpu, &reference::random_splats(12, 1), false)),
    ("surface losses", loss::checks::surface_terms),
    ("confirmed depths", crate::export::depths::checks::confirmed_depths),
    ("fusion", crate::export::mesh::checks::fusion),
    ("influence", clean::checks::influence),
    ("loss", train::checks::loss),
    ("Adam", train::checks::adam),
    ("comparing cells", crate::train::refine::checks::cells),
    ("coarse depths", crate::render::check_block_depths),
    ("blur", crate::train::refine::checks::blur),
    ("rolling shutter", check_shutter),
    ("densification", train::checks::densification),
    ("free space", train::checks::free_space),
    ("undistortion", crate::scene::checks::undistortion),
    ("photos", train::checks::photos),
    ("16-bit photos", train::checks::deep_photos),
    ("features and matching", sfm::checks::features_and_matching),
];

pub fn values<const D: usize>(tensor: Tensor<D>) -> Result<Vec<f32>> {
    tensor.try_into_data()?.try_to_vec().map_err(|error| anyhow!("{error:?}"))
}

/// The splats as one tracked table, and its columns.
pub fn as_tensors(gpu: &Gpu, splats: &[Splat]) -> (Tensor<2>, SplatTensors) {
    let (device, len) = (gpu.device(), splats.len());
    let table = TensorData::new(
        bytemuck::cast_slice::<_, f32>(splats).to_vec(),
        [len, size_of::<Splat>() / 4],
    );
    let table = Tensor::<2>::from_data(table, &device).require_grad();
    let columns = |first, count| table.clone().narrow(1, first, count);
    let tensors = SplatTensors {
        positions: columns(0, 3),
        opacities: columns(3, 1).reshape([len]),
        log_scales: columns(4, 3),
        rotations: columns(7, 4),
        harmonics: columns(11, 48).reshape([len, 3, 16]),
    };
    (table, tensors)
}

/// Compares a render with the CPU's, and the gradient of every parameter with finite differences.
pub fn check_gradients(gpu: &Gpu, splats: &[Splat], antialias: bool) -> Result<()> {
    let (camera, device) = (reference::awkward_camera(), gpu.device());
    let mut random = Random::new(&[2]);
    let weights: Vec<_> =
        (0..camera.pixels()).map(|_| [(); 4].map(|()| random.between(-1.0, 2.0) as f32)).collect();
    let shape = [camera.size.y as usize, camera.size.x as usize, 4];

    let (table, tensors) = as_tensors(gpu, splats);
    let options = Options { antialias, ..Options::default() };
    let picture =
        ops::rasterize(gpu, ops::project(gpu, &tensors, &camera, options)?, &camera, options)?;
    let weighted =
        picture.clone() * Tensor::from_data(TensorData::new(weights.concat(), shape), &device);
    let gradients = values(table.grad(&weighted.backward()).context("no gradient arrived")?)?;

    let rows = reference::rows(splats);
    let expected = reference::render(&rows, &camera, antialias);
    for (pixel, (got, expected)) in values(picture)?.chunks(4).zip(expected).enumerate() {
        let got = glam::Vec4::from_slice(got).as_dvec4();
        ensure!(got.abs_diff_eq(expected, 1e-3), "pixel {pixel} is {got}, not {expected}");
    }
    let objective = |rows: &[Row]| -> f64 {
        let pixels = reference::render(rows, &camera, antialias);
        pixels
            .iter()
            .zip(&weights)
            .map(|(pixel, weight)| pixel.dot(DVec4::from(weight.map(f64::from))))
            .sum()
    };
    check_slopes(&gradients, &rows, objective)
}

/// As [`check_gradients`], for depths and normals.
pub fn check_surface(gpu: &Gpu, splats: &[Splat], antialias: bool) -> Result<()> {
    let (camera, mut random) = (reference::awkward_camera(), Random::new(&[3]));
    let weights: Vec<_> =
        (0..6 * camera.pixels()).map(|_| random.between(-1.0, 2.0) as f32).collect();
    let shape = [camera.size.y as usize, camera.size.x as usize, 6];

    let (table, tensors) = as_tensors(gpu, splats);
    let it = ops::surface(gpu, &tensors, &camera, Options { antialias, ..Options::default() })?;
    let picture = Tensor::cat(vec![it.normals, it.alpha, it.depth, it.median_depth], 2);
    let weighted =
        picture.clone() * Tensor::from_data(TensorData::new(weights.clone(), shape), &gpu.device());
    let gradients = values(table.grad(&weighted.backward()).context("no gradient arrived")?)?;

    let (rows, render) = (reference::rows(splats), |rows: &[Row]| {
        reference::render_surface(rows, &camera, antialias).concat()
    });
    for (word, (got, expected)) in values(picture)?.into_iter().zip(render(&rows)).enumerate() {
        let is_close = (f64::from(got) - expected).abs() < 2e-3;
        ensure!(is_close, "word {} of pixel {} is {got}, not {expected}", word % 6, word / 6);
    }
    check_slopes(&gradients, &rows, |rows| {
        render(rows).iter().zip(&weights).map(|(it, &weight)| it * f64::from(weight)).sum()
    })
}

/// Compares where splats land through a rolling shutter with the CPU, and the gradients of that
/// with finite differences.
fn check_shutter(gpu: &Gpu) -> Result<()> {
    let (camera, splats) = (reference::awkward_camera(), reference::random_splats(12, 1));
    let shutter = Shutter {
        sweep: DVec2::Y,
        spin: DVec3::new(0.1, -0.2, 0.15),
        velocity: DVec3::new(0.3, 0.1, -0.2),
    };
    let view = CameraUniforms { shutter: shutter.into(), ..reference::SETTINGS.uniforms(&camera) };
    let (table, tensors) = as_tensors(gpu, &splats);
    let centres = ops::project_through(gpu, &tensors, view)?.narrow(1, 0, 2);
    let gradients =
        values(table.grad(&centres.clone().backward()).context("no gradient arrived")?)?;
    let (centres, rows) = (values(centres)?, reference::rows(&splats));
    let centre = |row: &Row| {
        let local = shutter.apply(camera.pose().local(DVec3::from_slice(row)));
        (local.truncate() / local.z * camera.focal + camera.centre).element_sum()
    };
    let shown: Vec<_> = (0..rows.len()).filter(|it| centres[2 * it] != 0.0).collect();
    let is_right = |&it: &usize| {
        (f64::from(centres[2 * it] + centres[2 * it + 1]) - centre(&rows[it])).abs() < 1e-3
    };
    ensure!(shown.len() > 6 && shown.iter().all(is_right), "the splats land at {centres:?}");
    check_slopes(&gradients, &rows, |rows| shown.iter().map(|&it| centre(&rows[it])).sum())
}

fn check_slopes(gradients: &[f32], rows: &[Row], objective: impl Fn(&[Row]) -> f64) -> Result<()> {
    for (index, &got) in gradients.iter().enumerate() {
        let (splat, parameter) = (index / rows[0].len(), index % rows[0].len());
        let expected = reference::slope(|step| {
            let mut moved = rows.to_vec();
            moved[splat][parameter] += step;
            objective(&moved)
        });
        let is_close = (f64::from(got) - expected).abs() <= 2e-3 * (1.0 + expected.abs());
        ensure!(
            is_close,
            "the gradient of parameter {parameter} of splat {splat} is {got}, not {expected}"
        );
    }
    Ok(())
}

#[test]
fn this_driver_is_sound() {
    for (name, check) in CHECKS {
        check(&Gpu::for_tests()).expect(name);
    }
}

#[test]
fn depths_and_normals_have_their_gradients_when_antialiased_and_crowded() {
    check_surface(&Gpu::for_tests(), &reference::random_splats(45, 4), true).unwrap();
}
