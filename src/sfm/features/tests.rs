//! The feature kernels against CPU references, and the features that they give.

use std::f64::consts::TAU;

use glam::{DMat3, DVec2, DVec3, IVec3, Vec2};
use image::{GrayImage, imageops};

use super::describe::{
    ANGLE_BINS, ANGLE_GRID, ANGLE_SPACING, GRID, NO_ANGLE, SPACING, Site, describe,
};
use super::detect::{BORDER, EDGE_RATIO, detect};
use super::pyramid::{LEVELS, Octave, Pyramid, STEPS, blurs};
use super::{Descriptor, Extractor};
use crate::gpu::Gpu;
use crate::testing::in_repository;

fn photo() -> GrayImage {
    let whole = image::open(in_repository("assets/tiny/images/00.jpg")).unwrap().into_luma8();
    imageops::crop_imm(&whole, 100, 70, 101, 75).to_image()
}

#[derive(Clone)]
struct Level {
    width: i32,
    values: Vec<f64>,
}

impl Level {
    fn new(width: i32, height: i32, value: impl Fn(i32, i32) -> f64) -> Self {
        Self {
            width,
            values: (0..width * height).map(|it| value(it % width, it / width)).collect(),
        }
    }

    fn height(&self) -> i32 {
        self.values.len() as i32 / self.width
    }

    fn at(&self, x: i32, y: i32) -> f64 {
        self.values
            [(y.clamp(0, self.height() - 1) * self.width + x.clamp(0, self.width - 1)) as usize]
    }

    fn between(&self, point: DVec2) -> f64 {
        let (corner, share) = (point.floor().as_ivec2(), point - point.floor());
        let row = |y| self.at(corner.x, y) * (1.0 - share.x) + self.at(corner.x + 1, y) * share.x;
        row(corner.y) * (1.0 - share.y) + row(corner.y + 1) * share.y
    }

    fn blurred(&self, sigma: f32) -> Self {
        let bell = |offset: i32| (-0.5 * (f64::from(offset) / f64::from(sigma)).powi(2)).exp();
        let total: f64 = (-20..=20).map(bell).sum();
        [(1, 0), (0, 1)].iter().fold(self.clone(), |level, (dx, dy)| {
            Self::new(self.width, self.height(), |x, y| {
                (-20..=20).map(|it| bell(it) * level.at(x + dx * it, y + dy * it)).sum::<f64>()
                    / total
            })
        })
    }
}

/// The pyramid of the doubled photo, with its levels read back.
fn built(gpu: &Gpu) -> (Pyramid, Vec<Octave>, Vec<Vec<Level>>) {
    let pyramid = Pyramid::new(gpu, 4 * photo().len()).unwrap();
    let octaves = pyramid.build(&photo(), 2);
    let words: Vec<f32> = gpu.read(&pyramid.levels).unwrap();
    let level = |octave: &Octave, level| Level {
        width: octave.width as i32,
        values: words[octave.level(level)..][..octave.pixels()]
            .iter()
            .map(|&it| it.into())
            .collect(),
    };
    let levels =
        octaves.iter().map(|octave| (0..LEVELS).map(|it| level(octave, it)).collect()).collect();
    (pyramid, octaves, levels)
}

#[test]
fn the_pyramid_matches_its_reference() {
    let (photo, (_, _, octaves)) = (photo(), built(&Gpu::for_tests()));
    let plain = Level::new(101, 75, |x, y| f64::from(photo[(x as u32, y as u32)][0]) / 255.0);
    let doubled =
        Level::new(202, 150, |x, y| plain.between(DVec2::new(x.into(), y.into()) / 2.0 - 0.25));
    let mut expected = vec![doubled.blurred(blurs()[LEVELS])];
    assert_eq!(octaves.len(), 3);
    for levels in octaves {
        (1..LEVELS)
            .for_each(|level| expected.push(expected[level - 1].blurred(blurs()[level - 1])));
        for (got, expected) in levels.iter().zip(&expected) {
            assert!(got.values.iter().zip(&expected.values).all(|(a, b)| (a - b).abs() < 5e-4));
        }
        let above = &expected[STEPS];
        expected =
            vec![Level::new(above.width / 2, above.height() / 2, |x, y| above.at(2 * x, 2 * y))];
    }
}

/// The extremum at a pixel, if there is one that needs no move to another.
fn plain_extremum(levels: &[Level], at: IVec3, threshold: f64) -> Option<DVec3> {
    let value = |step: IVec3| {
        let IVec3 { x, y, z } = at + step;
        levels[z as usize + 1].at(x, y) - levels[z as usize].at(x, y)
    };
    let (middle, axes) = (value(IVec3::ZERO), IVec3::AXES);
    let around =
        (0..27).filter(|&it| it != 13).map(|it| IVec3::new(it % 3, it / 3 % 3, it / 9) - 1);
    around.map(value).all(|other| (middle - other) * middle > 0.0).then_some(())?;
    let gradient = DVec3::from(axes.map(|axis| (value(axis) - value(-axis)) / 2.0));
    let second = |a: IVec3, b: IVec3| match a == b {
        true => value(a) + value(-a) - 2.0 * middle,
        false => (value(a + b) + value(-a - b) - value(a - b) - value(b - a)) / 4.0,
    };
    let hessian = DMat3::from_cols_array_2d(&axes.map(|a| axes.map(|b| second(a, b))));
    let (offset, flat) = (-(hessian.inverse() * gradient), glam::DMat2::from_mat3(hessian));
    let ratio = f64::from(EDGE_RATIO);
    let is_blob = (flat.x_axis.x + flat.y_axis.y).powi(2) * ratio
        < (ratio + 1.0).powi(2) * flat.determinant();
    let is_clear =
        middle.abs() > 0.8 * threshold && (middle + gradient.dot(offset) / 2.0).abs() > threshold;
    (is_blob && is_clear && offset.abs().cmplt(DVec3::new(0.6, 0.6, 1.0)).all())
        .then(|| at.as_dvec3() + offset)
}

#[test]
fn extrema_match_their_reference() {
    let gpu = Gpu::for_tests();
    let (pyramid, octaves, levels) = built(&gpu);
    let (found, count) = (gpu.alloc(4000).unwrap(), gpu.alloc(4).unwrap());
    detect(&gpu, &pyramid.levels, &octaves[..1], 0.003, &found, &count);
    let count = gpu.read::<u32>(&count).unwrap()[0] as usize;
    let got = &gpu.read::<glam::Vec4>(&found).unwrap()[..count];
    let inner = |side: i32| BORDER as i32..side - BORDER as i32;
    let pixels = inner(150)
        .flat_map(|y| inner(202).flat_map(move |x| (1..4).map(move |z| IVec3::new(x, y, z))));
    let expected: Vec<_> = pixels.filter_map(|at| plain_extremum(&levels[0], at, 0.003)).collect();
    assert!(expected.len() > 15 && count < expected.len() * 4 / 3, "{count}, {}", expected.len());
    for place in expected {
        assert!(got.iter().any(|it| it.truncate().as_dvec3().distance(place) < 0.01), "{place}");
    }
}

/// Each gradient's place on the grid, its windowed length, and its direction in turns.
fn plain_gradients(
    level: &Level,
    site: &Site,
    angle: f64,
    (side, spacing): (usize, f32),
    window: f64,
) -> Vec<(DVec2, f64, f64)> {
    let [x, y, scale, _] = site.place.map(f64::from);
    let step = DVec2::from_angle(angle) * scale * f64::from(spacing);
    let gradient = |index: usize| {
        let place =
            DVec2::new((index % side) as f64, (index / side) as f64) - (side - 1) as f64 / 2.0;
        let corners = [(1.0, 1.0), (1.0, -1.0), (-1.0, 1.0), (-1.0, -1.0)].map(DVec2::from);
        let sample =
            |corner: DVec2| level.between(DVec2::new(x, y) + step.rotate(place + corner / 2.0));
        let slope: DVec2 = corners.iter().map(|&corner| corner * sample(corner)).sum();
        (
            place,
            slope.length() * (-0.5 * place.length_squared() / (window * window)).exp(),
            slope.to_angle() / TAU,
        )
    };
    (0..side * side).map(gradient).collect()
}

fn share(turns: f64, bin: usize, bins: usize) -> f64 {
    let away = (turns * bins as f64 - bin as f64).rem_euclid(bins as f64);
    (1.0 - away.min(bins as f64 - away)).max(0.0)
}

#[test]
fn orientations_and_descriptors_match_their_references() {
    let gpu = Gpu::for_tests();
    let (pyramid, octaves, levels) = built(&gpu);
    let (level, start) = (&levels[0][2], octaves[0].level(2) as u32);
    let site = |index: u8| Site {
        place: [8.3 + 9.1 * f32::from(index), 140.2 - 6.7 * f32::from(index), 2.4, 0.0],
        level: [start, 202, 150, 0],
    };
    let sites: Vec<_> = (0..20).map(site).collect();
    let (angles, descriptors) = (gpu.alloc(40).unwrap(), gpu.alloc(40 * 32).unwrap());
    describe(&gpu, &pyramid.levels, (&gpu.upload(&sites).unwrap(), 20), &angles, &descriptors);
    let (angles, descriptors) =
        (gpu.read::<f32>(&angles).unwrap(), gpu.read::<Descriptor>(&descriptors).unwrap());
    for (slot, &angle) in angles.iter().enumerate().filter(|it| *it.1 != NO_ANGLE) {
        let (site, angle) = (&sites[slot / 2], f64::from(angle));
        let upright = plain_gradients(
            level,
            site,
            0.0,
            (ANGLE_GRID, ANGLE_SPACING),
            1.5 / f64::from(ANGLE_SPACING),
        );
        let raw = |bin: i32| -> f64 {
            upright
                .iter()
                .map(|it| it.1 * share(it.2, bin.rem_euclid(36) as usize, ANGLE_BINS))
                .sum()
        };
        let height = |bin: i32| {
            (-4..=4).map(|it| raw(bin + it) * (-f64::from(it * it) / 8.0).exp()).sum::<f64>()
        };
        let highest = (0..36).map(height).fold(0.0, f64::max);
        assert!(
            height((angle / TAU * 36.0).round() as i32) > highest * [0.999, 0.79][slot % 2],
            "{slot}"
        );

        let turned = plain_gradients(level, site, angle, (GRID, SPACING), 8.0);
        let sums: [f64; 128] = std::array::from_fn(|bin| {
            let middle = 4.0 * DVec2::new((bin / 8 % 4) as f64, (bin / 32) as f64) - 6.0;
            let tent =
                |place: DVec2| (4.0 - (place - middle).abs()).max(DVec2::ZERO).element_product();
            turned.iter().map(|it| tent(it.0) * it.1 * share(it.2, bin % 8, 8)).sum()
        });
        let length = sums.iter().map(|it| it * it).sum::<f64>().sqrt();
        let clipped = sums.map(|it| (it / length).min(0.2));
        for (got, value) in descriptors[slot].into_iter().zip(clipped) {
            let expected = 512.0 * (value / clipped.iter().sum::<f64>()).sqrt();
            assert!((f64::from(got) - expected).abs() < 1.5, "{slot}: {got}, not {expected}");
        }
    }
}

#[test]
fn a_blob_is_found_where_it_is_unless_it_is_masked() {
    let mut extractor = Extractor::new(&Gpu::for_tests(), 4 * 128 * 96).unwrap();
    for (centre, sigma) in [(Vec2::new(40.3, 51.8), 1.7), (Vec2::new(70.9, 44.25), 7.0)] {
        let blob = GrayImage::from_fn(128, 96, |x, y| {
            let distance = (Vec2::new(x as f32, y as f32) + 0.5).distance(centre) / sigma;
            [(30.0 + 200.0 * (-0.5 * distance * distance).exp()).round() as u8].into()
        });
        let is_it = |position: Vec2| position.distance(centre) < 0.03 * sigma;
        let found = extractor.extract(&blob, |_| true).unwrap().keypoints;
        assert!(
            found.iter().any(|it| is_it(it.position) && (it.scale / sigma - 0.9).abs() < 0.1),
            "{found:?}"
        );
        let masked = extractor.extract(&blob, |position| position.x < 30.0).unwrap().keypoints;
        assert!(masked.iter().all(|it| it.position.x < 30.0));
    }
    assert!(extractor.extract(&GrayImage::new(5, 3), |_| true).unwrap().keypoints.is_empty());
}
