//! The cells' sums, the transient mask and the blur against CPU references, for the tests and
//! `devices --check`.

use anyhow::{Result, ensure};
use glam::{UVec2, Vec2, Vec3, Vec4};

use super::blur::{Blur, SHARPENING, TAPS, Window, first_taps};
use super::blur_fit::{BlurFit, SCRATCH_WORDS};
use super::cells::{CELL_WORDS, Cell, OPAQUE, SAMPLES, SPANS, Sampling, sum_cells};
use super::grid::{self, CELLS, Grid, SIDE};
use super::transient_mask::apply_transient_mask;
use crate::core::Random;
use crate::core::raster;
use crate::geometry::Exposure;
use crate::gpu::Gpu;

pub fn cells(gpu: &Gpu) -> Result<()> {
    let (size, rows, mut random) = (UVec2::new(75, 50), 10..40u32, Random::new(&[8]));
    let pixels = rows.len() * size.x as usize;
    let mut values = || [(); 4].map(|()| random.between(0.0, 1.0) as f32);
    let picture: Vec<_> = (0..pixels).map(|_| values()).collect();
    let texel = |it: [f32; 4]| (Vec4::from(it) * Vec3::splat(400.0).extend(2000.0)).as_u8vec4();
    let photo: Vec<_> = (0..pixels).map(|_| texel(values()).to_array()).collect();
    let (exposure, background) =
        (Exposure { gain: Vec3::new(1.1, 0.9, 1.3), vignetting: -0.3 }, Vec3::X);
    let how = Sampling {
        width: size.x,
        whole_height: size.y,
        top: rows.start,
        height: rows.len() as u32,
        reach: 2,
        gain: exposure.gain.into(),
        vignetting: exposure.vignetting,
        background: background.into(),
    };
    let (texels, sums) = (gpu.upload(&photo)?.into(), gpu.alloc(CELLS * CELL_WORDS)?);
    sum_cells(gpu, &gpu.upload(&picture)?, &texels, how, &sums);

    let index = |at: UVec2| ((at.y - rows.start) * size.x + at.x) as usize;
    let grey = |colour: Vec3| colour.element_sum() / 3.0;
    for (number, got) in gpu.read::<[f32; CELL_WORDS]>(&sums)?.into_iter().enumerate() {
        let mut cell = Cell::default();
        for sample in 0..SAMPLES * SAMPLES {
            let step =
                grid::place(number) * SAMPLES + UVec2::new(sample % SAMPLES, sample / SAMPLES);
            let at = (2 * step + 1) * size / (2 * SAMPLES * grid::SIZE);
            if !(2..73).contains(&at.x)
                || !(12..38).contains(&at.y)
                || photo[index(at)][3] < 255
                || picture[index(at)][3] < OPAQUE
            {
                continue;
            }
            let shown = |place| {
                let pixel = Vec4::from(picture[index(place)]);
                exposure.at(at, size) * pixel.truncate() + (1.0 - pixel.w) * background
            };
            let taken = Vec4::from(photo[index(at)].map(f32::from)).truncate() / 255.0;
            let error = grey(taken - shown(at));
            let slope = Vec2::from(
                UVec2::AXES.map(|it| grey(shown(at + 2 * it) - shown(at - 2 * it)) / 4.0),
            );
            let near =
                |x: i32, y: i32| grey(shown((at.as_ivec2() + 2 * glam::ivec2(x, y)).as_uvec2()));
            let twisted = near(1, 1) + near(-1, -1) - near(1, -1) - near(-1, 1);
            let [xx, yy] =
                [(1, 0), (0, 1)].map(|(x, y)| near(x, y) + near(-x, -y) - 2.0 * near(0, 0));
            let curvatures = Vec3::new(xx, yy, twisted / 4.0) / 4.0;
            cell.error_by_curvature += error * curvatures;
            cell.squared_curvatures += curvatures * curvatures;
            cell.crossed_curvatures +=
                curvatures * Vec3::new(curvatures.y, curvatures.z, curvatures.x);
            cell.picture += shown(at);
            cell.samples += 1.0;
            cell.photo += taken;
            cell.squared_error += error * error;
            let near =
                Vec2::from(UVec2::AXES.map(|it| grey(shown(at + it) - shown(at - it)) / 2.0));
            let crossed = (slope.x * near.y).midpoint(slope.y * near.x);
            cell.products += Vec3::new(slope.x * near.x, crossed, slope.y * near.y);
            let bend = |step: UVec2| {
                let texels = [at - step, at, at + step].map(|it| photo[index(it)]);
                let [a, b, c] =
                    texels.map(|it| grey(Vec4::from(it.map(f32::from)).truncate()) / 255.0);
                texels.iter().all(|it| it[3] == 255).then(|| (a - 2.0 * b + c).powi(2))
            };
            let detail = |span: u32| Some(bend(span * UVec2::X)? + bend(span * UVec2::Y)?);
            let is_inside = (6..69).contains(&at.x) && (16..34).contains(&at.y);
            if is_inside && let [Some(fine), Some(coarse)] = SPANS.map(detail) {
                cell.fine_detail += fine;
                cell.coarse_detail += coarse;
            }
            cell.error_by_slope += error * slope;
            cell.slope += slope;
            cell.squared_grey += grey(shown(at)).powi(2);
            cell.error_by_grey += error * grey(shown(at));
        }
        let expected: [f32; CELL_WORDS] = bytemuck::cast(cell);
        let is_close = got.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-3);
        ensure!(is_close, "cell {number} has {got:?}, not {expected:?}");
    }

    let (transient_mask, masked): (Grid, _) = ((0..CELLS).step_by(7).collect(), gpu.alloc(pixels)?);
    apply_transient_mask(gpu, &texels, how, &gpu.upload(&transient_mask.0)?, &masked);
    let got: Vec<[u8; 4]> = gpu.read(&masked)?;
    for at in rows.clone().flat_map(|y| (0..size.x).map(move |x| UVec2::new(x, y))) {
        let cell = at * grid::SIZE / size;
        let is_transient = transient_mask.has(cell.y as usize * SIDE + cell.x as usize);
        ensure!(
            got[index(at)] == if is_transient { [0; 4] } else { photo[index(at)] },
            "the transient mask at {at}"
        );
    }
    Ok(())
}

/// The blur against the CPU's, its gradient against finite differences, and its fit against a
/// streak that is known.
pub fn blur(gpu: &Gpu) -> Result<()> {
    let (size, mut random) = (UVec2::new(60, 44), Random::new(&[9]));
    let places: Vec<_> = raster::places(size).map(|it| it.as_vec2()).collect();
    let wave = |at: Vec2| {
        0.5 + 0.2 * (0.9 * at.x + (0.5 * at.y).sin()).sin()
            + 0.2 * (0.8 * at.y + (0.3 * at.x).cos()).sin()
    };
    let picture: Vec<_> = places.iter().map(|&it| Vec3::splat(wave(it)).extend(1.0)).collect();
    let disparity = |at: Vec2| (at.x + 0.5) / size.x as f32 - 0.5;
    let inverse_depths =
        (0..8 * 6).map(|block| 1.0 + disparity(Vec2::splat(8.0 * (block % 8) as f32 + 3.5)));
    let reference = |picture: &[Vec4], taps: &[f32], at: Vec2| {
        let offset = (2.0 * (at + 0.5) - size.as_vec2()) / size.x as f32;
        let basis = Vec4::new(1.0, offset.x, offset.y, disparity(at.max(Vec2::splat(3.5))));
        let tap = |factors: &[f32]| {
            let offset = Vec2::from([0, 4].map(|it| Vec4::from_slice(&factors[it..]).dot(basis)));
            let place = (at + offset).clamp(Vec2::ZERO, (size - 1).as_vec2() - 1e-4);
            let (first, share) =
                ((place.y as u32 * size.x + place.x as u32) as usize, place.fract());
            let [upper, lower] = [first, first + size.x as usize]
                .map(|it| picture[it].lerp(picture[it + 1], share.x));
            upper.lerp(lower, share.y)
        };
        taps.chunks(8).map(tap).sum::<Vec4>() / TAPS as f32
    };
    let streak = |tap: usize| {
        let time = tap as f32 / (TAPS - 1) as f32 - 0.5;
        [4.0, 0.0, 0.3, 0.5, 2.0, -0.3, 0.0, 0.0].map(|it| it * time)
    };
    let taps: Vec<_> = (0..TAPS).flat_map(streak).collect();
    let window = Window {
        width: size.x,
        height: size.y,
        top: 0,
        whole_height: size.y,
        scale: 1.0,
        usual_depth: 1.0,
    };
    let blur = Blur {
        taps: gpu.upload(&taps)?,
        inverse_depths: gpu.upload(&Vec::from_iter(inverse_depths))?,
        window,
    };
    let (sharp, result) = (gpu.upload(&picture)?, gpu.alloc(4 * places.len())?);
    let expected: Vec<_> = places.iter().map(|&it| reference(&picture, &taps, it)).collect();
    let error = || -> Result<f32> {
        blur.apply(gpu, &sharp, &result, 1.0);
        let errors = gpu
            .read::<[f32; 4]>(&result)?
            .into_iter()
            .zip(&expected)
            .map(|(a, b)| (a[0] - b.x).abs());
        Ok(errors.sum::<f32>() / places.len() as f32)
    };
    ensure!(error()? < 1e-4, "the blur is {} off", error()?);

    let weights: Vec<_> =
        places.iter().map(|_| Vec4::X * random.between(0.5, 1.5) as f32).collect();
    blur.apply(gpu, &gpu.upload(&weights)?, &result, -1.0);
    let gradient: Vec<[f32; 4]> = gpu.read(&result)?;
    for pixel in [10 * 60 + 9, 20 * 60 + 31, 35 * 60 + 50] {
        let mut moved = picture.clone();
        moved[pixel].x += 1.0;
        let change = |(index, &at): (usize, &Vec2)| {
            (reference(&moved, &taps, at) - expected[index]).dot(weights[index])
        };
        let (got, slope) = (gradient[pixel][0], places.iter().enumerate().map(change).sum::<f32>());
        ensure!((got - slope).abs() < 0.02, "the blur's gradient is {got}, not {slope}");
    }

    blur.sharpen(gpu, &sharp, &result);
    let laplacian =
        [609, 611, 550, 670].map(|it| picture[it].x - picture[610].x).iter().sum::<f32>();
    let got = gpu.read::<[f32; 4]>(&result)?[610][0];
    ensure!((got - picture[610].x + SHARPENING * laplacian).abs() < 1e-5, "sharpening gives {got}");

    gpu.write(&blur.taps, &first_taps());
    let photo =
        Vec::from_iter(expected.iter().map(|it| (255.0 * it).round().as_u8vec4().to_array()));
    let how = Sampling {
        width: size.x,
        whole_height: size.y,
        height: size.y,
        gain: Vec3::ONE.into(),
        ..Sampling::default()
    };
    let (photo, scratch, status) =
        (&gpu.upload(&photo)?.into(), &gpu.alloc(SCRATCH_WORDS)?, &gpu.alloc(16)?);
    let before = error()?;
    for seed in 0..16 {
        let pace = (2.0 - seed as f32 / 8.0).min(1.0);
        BlurFit { blur: blur.clone(), how, scratch: scratch.clone(), pace, seed }
            .run(gpu, &sharp, photo, status);
    }
    ensure!(error()? < 0.15 * before, "fitting a blur leaves {} of {before}", error()?);
    Ok(())
}

#[test]
fn the_blur_matches_the_cpu_and_is_found_again() {
    blur(&Gpu::for_tests()).unwrap();
}

#[test]
fn the_cells_and_the_transient_mask_match_the_cpu() {
    cells(&Gpu::for_tests()).unwrap();
}
