//! The cells' sums and the transient mask against CPU references, for the tests and `devices
//! --check`.

use anyhow::{Result, ensure};
use glam::{UVec2, Vec2, Vec3, Vec4};

use super::cells::{CELL_WORDS, Cell, OPAQUE, SAMPLES, Sampling, sum_cells};
use super::grid::{self, CELLS, Grid, SIDE};
use super::transient_mask::apply_transient_mask;
use crate::core::Random;
use crate::geometry::Exposure;
use crate::gpu::Gpu;

pub fn cells(gpu: &Gpu) -> Result<()> {
    let (size, rows, mut random) = (UVec2::new(75, 50), 10..40u32, Random::new(&[8]));
    let pixels = rows.len() * size.x as usize;
    let mut values = || [(); 4].map(|()| random.between(0.0, 1.0) as f32);
    let picture: Vec<_> = (0..pixels).map(|_| values()).collect();
    let photo: Vec<_> = (0..pixels).map(|_| values().map(|it| (400.0 * it) as u8)).collect();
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
            cell.picture += shown(at);
            cell.samples += 1.0;
            cell.photo += taken;
            cell.squared_error += error * error;
            cell.products += Vec3::new(slope.x * slope.x, slope.x * slope.y, slope.y * slope.y);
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

#[test]
fn the_cells_and_the_transient_mask_match_the_cpu() {
    cells(&Gpu::for_tests()).unwrap();
}
