//! The training kernels against CPU references, for the tests and `devices --check`.

use anyhow::{Result, ensure};
use burn::tensor::{Tensor, TensorData};
use glam::{DQuat, DVec3, DVec4, UVec2, Vec3, Vec4};

use super::densify::split::Pruning;
use super::free_space::{Decay, GpuFreeSpace, RANGE};
use super::halve::halve_into;
use super::loss::{Comparison, PhotometricLoss, Texels, Totals, to_texels, unpacked};
use super::optimiser::Update;
use super::step::{StepInput, Stepper};
use crate::core::Random;
use crate::core::raster::cell_at;
use crate::geometry::{Camera, Exposure};
use crate::gpu::{Gpu, Graph};
use crate::render::reference::{self, Row, awkward_camera, random_splats, slope};
use crate::render::{GpuSplats, Paging, Precision};
use crate::scene::octree::Cursor;
use crate::scene::{FreeSpace, Visibility};
use crate::splats::{SH_DC, Splat, harmonics};

const WEIGHTS: [f32; 3] = [0.7, 3.0, 0.4];
const HARMONICS: [f32; 3] = [0.007, 0.005, 0.003];
const BACKGROUND: Vec3 = Vec3::new(0.2, 0.9, 0.5);
const EXPOSURE: Exposure = Exposure { gain: Vec3::new(1.1, 0.9, 1.3), vignetting: -0.3 };

/// With some pixels masked and some half transparent.
fn random_photo(size: UVec2) -> Vec<[u8; 4]> {
    let mut random = Random::new(&[5]);
    let texel = |_| {
        [
            random.below(128),
            random.below(128),
            random.below(128),
            [0, 128, 255, 255][random.below(4)],
        ]
    };
    (0..size.element_product()).map(texel).map(|it| it.map(|byte| byte as u8)).collect()
}

fn plain_loss(how: &Comparison, image: &[DVec4], photo: &[[u8; 4]]) -> f64 {
    let size = UVec2::new(how.width, how.height);
    let bell: Vec<_> =
        (-5..=5).map(|offset: i32| (-f64::from(offset * offset) / 4.5).exp()).collect();
    let norm = bell.iter().sum::<f64>().powi(2);
    let sample = |x: i32, y: i32| {
        let at = UVec2::try_from(glam::IVec2::new(x, y)).ok().filter(|at| at.cmplt(size).all())?;
        let index = cell_at(at, size);
        let (pixel, texel) = (image[index], DVec4::from(photo[index].map(f64::from)));
        let gain = EXPOSURE.at(at, size).as_dvec3();
        let rendered = gain * pixel.truncate() + (1.0 - pixel.w) * BACKGROUND.as_dvec3();
        (texel.w > 0.0).then(|| {
            (rendered, texel.truncate() / 255.0 + (255.0 - texel.w) / 254.0 * BACKGROUND.as_dvec3())
        })
    };
    let pixel_loss = |index: i32| {
        let (x, y) = (index % size.x as i32, index / size.x as i32);
        let error = sample(x, y).map(|(a, b)| a - b)?;
        let mut means = [DVec3::ZERO; 4];
        for (row, column) in (0..121).map(|tap| (tap / 11, tap % 11)) {
            let (a, b) = sample(x + column as i32 - 5, y + row as i32 - 5).unwrap_or_default();
            means
                .iter_mut()
                .zip([a, b, a * a + b * b, a * b])
                .for_each(|(mean, it)| *mean += it * bell[row] * bell[column] / norm);
        }
        let [a, b, squares, product] = means;
        let ssim = (2.0 * a * b + 1e-4) / (a * a + b * b + 1e-4) * (2.0 * (product - a * b) + 9e-4)
            / (squares - a * a - b * b + 9e-4);
        let [l1, l2, weight] = WEIGHTS.map(f64::from);
        let has_window =
            (UVec2::new(x as u32 + how.left, y as u32 + how.above) % how.stride) == UVec2::ZERO;
        let dissimilarity = if has_window { weight * f64::from(how.stride.pow(2)) } else { 0.0 };
        Some((l1 * error.abs() + l2 * error * error + dissimilarity * (1.0 - ssim)).element_sum())
    };
    (0..image.len() as i32).filter_map(pixel_loss).sum::<f64>() / (3 * image.len()) as f64
}

fn comparison(size: UVec2) -> Comparison {
    Comparison::of(size, BACKGROUND, WEIGHTS).exposed(EXPOSURE, size, 0)
}

pub fn ensure_close(got: f32, expected: f64, scale: f64, what: impl std::fmt::Debug) -> Result<()> {
    ensure!(
        (f64::from(got) - expected).abs() <= 3e-3 * (scale + expected.abs()),
        "{what:?}: {got}, not {expected}"
    );
    Ok(())
}

pub fn loss(gpu: &Gpu) -> Result<()> {
    let whole = comparison(UVec2::new(251, 19));
    [whole, whole.sparse(1), whole.sparse(2)].into_iter().try_for_each(|how| loss_of(gpu, how))
}

fn loss_of(gpu: &Gpu, how: Comparison) -> Result<()> {
    let (size, mut random) = (UVec2::new(how.width, how.height), Random::new(&[6]));
    let photo = random_photo(size);
    let values: Vec<f32> = (0..4 * photo.len()).map(|_| random.between(0.0, 1.0) as f32).collect();
    let pixels: Vec<_> = values.chunks(4).map(|it| Vec4::from_slice(it).as_dvec4()).collect();
    let values = TensorData::new(values, [size.y as usize, size.x as usize, 4]);
    let (image, totals) =
        (Tensor::<3>::from_data(values, &gpu.device()).require_grad(), gpu.alloc(4)?);
    let loss = PhotometricLoss::new(gpu, photo.len())?.record(
        &Graph::Open,
        image.clone(),
        &gpu.upload(&photo)?.into(),
        how,
        &totals,
    );
    let gradients = (loss? * 2.0).backward();

    let totals: Totals = gpu.read(&totals)?[0];
    ensure!((f64::from(totals.loss) - plain_loss(&how, &pixels, &photo)).abs() < 1e-5);
    let counted = photo.iter().filter(|texel| texel[3] > 0).count();
    ensure!(how.is_sparse() || totals.samples as usize == 3 * counted);
    let grad_image: Vec<f32> = gpu.read(&gpu.gradient_buffer(image.grad(&gradients))?)?;
    // The picture's corners, and both sides of each seam between patches.
    let [columns, rows] = [[0, 116, 117, 118, 242, 243, 244, 250], [0, 3, 4, 7, 8, 15, 16, 18]];
    let corners = [(250, 0), (0, 18)].into_iter();
    let chosen = corners.chain(columns.into_iter().zip(rows)).map(|it| cell_at(it.into(), size));
    for (pixel, channel) in chosen.flat_map(|pixel| (0..4).map(move |channel| (pixel, channel))) {
        let expected = slope(|step| {
            let mut moved = pixels.clone();
            moved[pixel][channel] += step;
            2.0 * plain_loss(&how, &moved, &photo)
        });
        ensure_close(grad_image[4 * pixel + channel], expected, 1e-4, (pixel, channel))?;
    }
    Ok(())
}

pub fn stepper(gpu: &Gpu, splats: &[Splat], capacity: usize) -> Result<Stepper> {
    let precision = Precision::to_hold(splats);
    let mut stepper =
        Stepper::new(gpu, Paging::of(gpu, capacity), awkward_camera().pixels(), precision)?;
    stepper.fill(splats);
    Ok(stepper)
}

pub fn download(gpu: &Gpu, stepper: &Stepper) -> Result<Vec<Splat>> {
    let model = &stepper.pages[0].model;
    let bytes = gpu.read_bytes(&model.tables().map(|table| &table.buffer))?;
    Ok(GpuSplats::decode([0, 1, 2, 3].map(|table| &bytes[table][..]), model.len, model.precision))
}

pub fn input(gpu: &Gpu, step: usize) -> Result<StepInput> {
    let camera = awkward_camera();
    let rates = Update {
        position: 0.03,
        opacity: 0.05,
        scale: 0.02,
        rotation: 0.03,
        colour: 0.04,
        harmonics: Vec3::from(HARMONICS).into(),
        ..Update::at_step(step)
    };
    Ok(StepInput {
        blur: None,
        camera: reference::SETTINGS.uniforms(&camera),
        photo: gpu.upload(&random_photo(camera.size))?.into(),
        how: comparison(camera.size),
        transmittance_cutoff: 0.0,
        surface: Default::default(),
        update: Update { near_range: 1.0, scores: 1, ..rates },
        totals: gpu.alloc(4)?,
    })
}

fn objective(rows: &[Row], camera: &Camera) -> f64 {
    let image = reference::render(rows, camera, false);
    plain_loss(&comparison(camera.size), &image, &random_photo(camera.size))
}

pub fn adam(gpu: &Gpu) -> Result<()> {
    let mut splats = random_splats(6, 21);
    adam_on(gpu, &splats)?;
    // Too large for compact colours.
    splats[2].sh[1][9] = 4.5;
    adam_on(gpu, &splats)?;
    size_limit(gpu)
}

fn adam_on(gpu: &Gpu, splats: &[Splat]) -> Result<()> {
    let (camera, stepper) = (awkward_camera(), stepper(gpu, splats, 100)?);
    let mut splats = download(gpu, &stepper)?;
    let last_bit = if stepper.pages[0].model.precision.is_compact() { 5e-4 } else { 0.0 };
    let mut moments = vec![[(0.0, 0.0); 14]; splats.len()];
    for step in 0..2 {
        let (rows, input) = (reference::rows(&splats), input(gpu, step)?);
        stepper.step(&input, None)?;
        splats = download(gpu, &stepper)?;
        for (splat, mut after) in reference::rows(&splats).into_iter().enumerate() {
            let before = rows[splat];
            let position = DVec3::from_slice(&before);
            let basis = harmonics::basis((position - camera.position).normalize());
            let frame = DQuat::from_xyzw(before[8], before[9], before[10], before[7]).normalize();
            // The first three parameters are distances along the splat's own axes.
            (position + frame.inverse() * (DVec3::from_slice(&after) - position))
                .write_to_slice(&mut after);
            let [x, y, z] = [4, 5, 6].map(|axis| 0.03 * before[axis].exp().sqrt());
            for (slot, parameter) in (0..11).chain([11, 27, 43]).enumerate() {
                let gradient = slope(|step| {
                    let mut moved = rows.clone();
                    match DVec3::AXES.get(parameter) {
                        Some(&axis) => {
                            (position + frame * axis * step).write_to_slice(&mut moved[splat])
                        }
                        None => moved[splat][parameter] += step,
                    }
                    objective(&moved, &camera)
                });
                let (first, second) = &mut moments[splat][slot];
                (*first, *second) =
                    (0.9 * *first + 0.1 * gradient, 0.999 * *second + 0.001 * gradient * gradient);
                let spread = (*second / (1.0 - 0.999f64.powi(step as i32 + 1))).sqrt() + 1e-15;
                let momentum = *first / (1.0 - 0.9f64.powi(step as i32 + 1));
                let rates = [x, y, z, 0.05, 0.02, 0.02, 0.02, 0.03, 0.03, 0.03, 0.03];
                let rate = rates.get(slot);
                let mut expected = vec![rate.map_or(0.04 * gradient, |rate| rate * momentum)];
                let harmonic = |term: usize| {
                    f64::from(HARMONICS[term.isqrt() - 1] / SH_DC) * gradient * basis[term]
                };
                expected.extend((1..16).filter(|_| rate.is_none()).map(harmonic));
                for (index, expected) in (parameter..).zip(expected) {
                    let moved = before[index] - after[index];
                    let rounding =
                        if index == parameter && rate.is_none() { last_bit } else { 0.0 };
                    let is_noise = spread < 1e-6 && spread > 2e-15;
                    ensure!(
                        is_noise || (moved - expected / spread).abs() < 4e-4 + rounding,
                        "{splat}, {index}: {moved}, not {}",
                        expected / spread
                    );
                }
            }
        }
    }
    Ok(())
}

fn size_limit(gpu: &Gpu) -> Result<()> {
    let splats = random_splats(50, 22);
    let (stepper, mut input) = (stepper(gpu, &splats, 100)?, input(gpu, 0)?);
    (input.update.scale, input.update.largest_log_scale) = (0.0, splats[0].log_scale[0]);
    stepper.step(&input, None)?;
    let limited = |it: &Splat| it.log_scale.map(|it| it.min(splats[0].log_scale[0]));
    let sizes = download(gpu, &stepper)?.into_iter().map(|it| it.log_scale);
    ensure!(sizes.eq(splats.iter().map(limited)), "the sizes are not held to their limit");
    Ok(())
}

pub fn densification(gpu: &Gpu) -> Result<()> {
    let mut splats = random_splats(700, 24);
    splats.iter_mut().for_each(|splat| splat.set_alpha(0.51));
    splats[3].set_alpha(0.025);
    splats[9].sh[1][7] = f32::NAN;
    let mut stepper = stepper(gpu, &splats, 800)?;
    // The score is the absolute gradient over the root of the views, so 650 loses to 5 and 400.
    let mut absolute_gradients = vec![[1.0, 1.0, 0.0, 0.0f32]; 700];
    for (splat, absolute_gradient, views) in
        [(3, 99.0, 1.0), (5, 8.0, 4.0), (400, 5.0, 1.0), (650, 15.0, 25.0)]
    {
        absolute_gradients[splat] = [absolute_gradient, views, 0.0, 0.0];
    }
    gpu.write(&stepper.pages[0].absolute_gradients.buffer, &absolute_gradients);
    ensure!(
        stepper.densify(
            gpu,
            Pruning { horizon: f32::MAX, fade: 0.01, min_opacity: 0.02, ..Pruning::default() },
            700
        )? == 1
    );

    let children = |(index, mut splat): (usize, Splat)| {
        let (longest, [w, x, y, z]) = (Vec3::from(splat.log_scale).max_position(), splat.rotation);
        let axis = glam::Quat::from_xyzw(x, y, z, w).normalize()
            * Vec3::AXES[longest]
            * splat.log_scale[longest].exp();
        splat.set_alpha(if index == 5 || index == 400 { 0.3 } else { 0.5 });
        let child = |side: f32| Splat {
            position: (Vec3::from(splat.position) + side * axis).into(),
            log_scale: [0, 1, 2]
                .map(|it| splat.log_scale[it] + if it == longest { 0.55f32 } else { 0.893 }.ln()),
            ..splat
        };
        match index {
            3 | 9 => vec![],
            5 | 400 => vec![child(1.35), child(-1.35)],
            _ => vec![splat],
        }
    };
    let expected: Vec<_> = splats.into_iter().enumerate().flat_map(children).collect();
    let (got, expected) = (reference::rows(&download(gpu, &stepper)?), reference::rows(&expected));
    ensure!(got.len() == expected.len());
    ensure!(
        got.as_flattened().iter().zip(expected.as_flattened()).all(|(a, b)| (a - b).abs() < 1e-4)
    );
    Ok(())
}

/// Halving a photo, turning it into floats, and making one of a picture.
pub fn photos(gpu: &Gpu) -> Result<()> {
    let square = [[10, 0, 200, 255], [20, 0, 100, 255], [30, 1, 0, 255], [40, 3, 100, 255u8]];
    let texels = [&square[..2], &[[9, 9, 9, 0]; 2], &square[2..], &[[9; 4]; 2]].concat();
    let halved = gpu.alloc(2)?;
    halve_into(gpu, &gpu.upload(&texels)?.into(), UVec2::new(4, 2), &halved);
    ensure!(gpu.read::<[u8; 4]>(&halved)?[..2] == [[25, 1, 100, 255], [0; 4]]);
    let [photo, mask] = unpacked(gpu, &halved.into(), 2, BACKGROUND)?;
    for (&got, expected) in gpu.read::<f32>(&photo)?.iter().zip([25, 1, 100, 0, 0, 0]) {
        ensure_close(got, f64::from(expected) / 255.0, 0.0, "a colour")?;
    }
    ensure!(gpu.read::<f32>(&mask)?[..2] == [1.0, 0.0]);
    let picture = gpu.upload(&[[0.202f32, -0.2, 2.6, 1.0], [0.0, 0.4, 0.8, 0.5], [0.0; 4]])?;
    let texels = gpu.alloc(3)?;
    to_texels(gpu, &picture, 3, 2.0, &texels);
    let expected = [[26, 0, 255, 255], [0, 51, 102, 128], [0, 0, 0, 1]];
    ensure!(gpu.read::<[u8; 4]>(&texels)?[..3] == expected);
    Ok(())
}

/// A photo of more than 8 bits is halved, unpacked and compared with all of them.
pub fn deep_photos(gpu: &Gpu) -> Result<()> {
    let square = [(10, 0), (10, 64), (11, 255), (10, 129)];
    let words = square.map(|(level, remainder)| [[level, 0, 255, 255], [remainder, 128, 100, 0u8]]);
    let expected =
        [10.25 + (112.0 - 128.0) / 256.0, 0.0, 255.0 - 28.0 / 256.0].map(|it| it / 255.0);
    let halved = Texels { words: gpu.alloc(2)?, is_deep: true };
    halve_into(
        gpu,
        &Texels { words: gpu.upload(&words)?, is_deep: true },
        UVec2::splat(2),
        &halved.words,
    );
    let [photo, _] = unpacked(gpu, &halved, 1, BACKGROUND)?;
    ensure!(Vec3::from_slice(&gpu.read::<f32>(&photo)?).abs_diff_eq(expected.into(), 1e-6));

    // Squared error alone, of a picture that is off by the same amount in each channel.
    let values = (Vec3::from(expected) + 0.01).extend(1.0).to_array();
    let image = Tensor::<3>::from_data([[values]], &gpu.device()).require_grad();
    let (how, totals) = (Comparison::of(UVec2::ONE, BACKGROUND, [0.0, 3.0, 0.0]), gpu.alloc(4)?);
    let gradients = PhotometricLoss::new(gpu, 1)?
        .record(&Graph::Open, image.clone(), &halved, how, &totals)?
        .backward();
    ensure_close(gpu.read::<Totals>(&totals)?[0].loss, 3e-4, 0.0, "the loss")?;
    let grad_image: Vec<f32> = gpu.read(&gpu.gradient_buffer(image.grad(&gradients))?)?;
    grad_image[..3].iter().try_for_each(|&slope| ensure_close(slope, 0.02, 0.0, "its gradient"))
}

/// Specks lose opacity exactly where the host finds free space, and shrink by the mean of u², which
/// is 1.
pub fn free_space(gpu: &Gpu) -> Result<()> {
    let space = FreeSpace::carve(&Visibility::of_a_street(20, 1.0), None).expect("it has points");
    let (origin, mut random) = (DVec3::new(3.0, 1.0, 0.0), Random::new(&[7]));
    let mut splats = random_splats(3000, 25);
    for splat in &mut splats {
        let place = [20.0, 5.0, 1.0].map(|most| random.between(0.0, most) as f32);
        (splat.position, splat.log_scale) = (place, [-15.0; 3]);
    }
    let stepper = stepper(gpu, &splats, splats.len())?;
    let decay = Decay { opacity: 0.5, scale: 0.1, eye: Vec3::ZERO.into(), salt: 3 };
    let status = &stepper.pipeline.rasterizer.binner.status;
    GpuFreeSpace::upload(gpu, &space, origin)?.decay(gpu, &stepper.pages[0].model, status, decay);

    let (mut differing, mut weights, mut shrunk) = (0, 0.0, 0.0);
    for (before, after) in splats.iter().zip(download(gpu, &stepper)?) {
        let (point, mut cursor) = (before.place(origin), Cursor::NOWHERE);
        space.octree.locate(((point - space.corner) * space.scale).as_vec3(), &mut cursor);
        let range = RANGE * cursor.cell_size() / space.scale as f32;
        let nearness = (range / Vec3::from(before.position).length()).min(1.0);
        let weight = if space.holds(point) { nearness * nearness } else { 0.0 };
        differing += usize::from((before.opacity - after.opacity - 0.5 * weight).abs() > 1e-4);
        weights += f64::from(weight);
        shrunk += (Vec3::from(before.log_scale) - Vec3::from(after.log_scale)).element_sum() / 3.0;
    }
    // A speck on the face of a cell may be rounded to either side.
    ensure!(differing <= 3 && weights > 300.0, "{differing} splats decay wrongly");
    let mean = f64::from(shrunk) / (0.1 * weights);
    ensure!((mean - 1.0).abs() < 0.1, "splats shrink {mean} times as much as they should");
    Ok(())
}
