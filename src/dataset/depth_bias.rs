//! A sensor's smooth error across its picture and with range, measured against the points.
//! Left in, it pulls each photo's surfaces to another place.

use glam::DVec2;
use nalgebra::{SMatrix, SVector};
use rayon::prelude::*;

use super::depths::DepthMap;
use super::points::Point;
use crate::statistics::{quantile, sample};

/// In log depth: a point further from a map is not on its surface, and no correction is larger.
const NEAR: f64 = 0.1;
const FEWEST_READINGS: usize = 500;
/// A correction must leave less than this share of the median error.
const WORTHWHILE: f64 = 0.8;

type Terms = SVector<f64, 7>;

/// A map at a point: where in it, from −1 to 1, its log depth, and how much deeper the point is.
struct Reading {
    place: DVec2,
    log_depth: f64,
    error: f64,
}

fn place(map: &DepthMap, pixel: DVec2) -> DVec2 {
    2.0 * pixel / map.camera.size.as_dvec2() - 1.0
}

fn readings(maps: &[&mut DepthMap], points: &[Point]) -> Vec<Reading> {
    let of_map = |map: &&mut DepthMap| {
        let seen = sample(points, 5000).filter_map(|it| map.camera.sees(it.position));
        let reading = |(pixel, depth): (DVec2, f64)| {
            let log_depth = map.at(pixel)?.ln();
            Some(Reading { place: place(map, pixel), log_depth, error: depth.ln() - log_depth })
        };
        seen.filter_map(reading).filter(|it| it.error.abs() < NEAR).collect::<Vec<_>>()
    };
    sample(maps, 100).flat_map(of_map).collect()
}

/// Quadratic in the place, and linear in log depth as far as the points go.
fn terms(DVec2 { x, y }: DVec2, log_depth: f64, [low, high]: [f64; 2]) -> Terms {
    [1.0, x, y, x * x, x * y, y * y, log_depth.clamp(low, high) - low].into()
}

/// Corrects maps that are in the model's units already. Returns the median change, if it made one.
pub fn remove_bias(maps: &mut [&mut DepthMap], points: &[Point]) -> Option<f64> {
    let readings = Some(readings(maps, points)).filter(|it| it.len() >= FEWEST_READINGS)?;
    let range = [0.02, 0.98].map(|share| quantile(readings.iter().map(|it| it.log_depth), share));
    let rows = || readings.iter().map(|it| (terms(it.place, it.log_depth, range), it.error));
    // Least absolute error, by reweighting. The ridge holds terms that the points do not settle.
    let mut bias = Terms::zeros();
    for _ in 0..12 {
        let (mut normal, mut side) = (SMatrix::<f64, 7, 7>::identity(), Terms::zeros());
        for (terms, error) in rows() {
            let weight = 1.0 / ((error - bias.dot(&terms)).abs() + 0.002);
            normal += terms * terms.transpose() * weight;
            side += terms * (error * weight);
        }
        bias = normal.cholesky()?.solve(&side);
    }
    let left = |bias: Terms| quantile(rows().map(|it| (it.1 - bias.dot(&it.0)).abs()), 0.5);
    (left(bias) + 1e-3 < WORTHWHILE * left(Terms::zeros())).then_some(())?;

    maps.par_iter_mut().for_each(|map| {
        let width = map.camera.size.x as usize;
        for index in 0..map.values.len() {
            let pixel = DVec2::new((index % width) as f64, (index / width) as f64) + 0.5;
            if let Some(depth) = map.at(pixel) {
                let change = bias.dot(&terms(place(map, pixel), depth.ln(), range));
                map.values[index] = (depth * change.clamp(-NEAR, NEAR).exp()) as f32;
            }
        }
    });
    Some(quantile(rows().map(|it| bias.dot(&it.0).abs()), 0.5))
}
