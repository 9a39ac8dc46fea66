//! Merging neighbours that look alike, keeping their mass, mean and spread (Kerbl et al. 2024, A
//! Hierarchical 3D Gaussian Representation).

use glam::{Mat3, Quat, Vec3};
use nalgebra::Matrix3;
use rayon::prelude::*;

use super::model::{Splat, Splats};
use crate::core::kd_tree::nearest;

/// Each round merges at most this share of the splats, so that only good pairs are taken.
const SHARE: usize = 6;
/// What it costs to be a standard deviation apart, in squared colour.
const APART: f32 = 0.02;

fn covariance(splat: &Splat) -> Mat3 {
    splat.axes() * splat.axes().transpose()
}

fn area(scales: Vec3) -> f32 {
    scales.dot(Vec3::new(scales.y, scales.z, scales.x))
}

fn mass(splat: &Splat) -> f32 {
    (splat.alpha() * area(Vec3::from(splat.log_scale).exp())).max(f32::MIN_POSITIVE)
}

fn merged(a: &Splat, b: &Splat) -> Splat {
    let (share, gap) =
        (mass(b) / (mass(a) + mass(b)), Vec3::from(b.position) - Vec3::from(a.position));
    let between = Mat3::from_cols(gap * gap.x, gap * gap.y, gap * gap.z) * (share * (1.0 - share));
    let spread = (covariance(a) * (1.0 - share) + covariance(b) * share + between).as_dmat3();
    let Some(eigen) =
        Matrix3::from_column_slice(&spread.to_cols_array()).try_symmetric_eigen(1e-12, 100)
    else {
        return *a;
    };
    let axes = glam::DMat3::from_cols_slice(eigen.eigenvectors.as_slice()).as_mat3();
    let variances = glam::DVec3::from_slice(eigen.eigenvalues.as_slice()).as_vec3();
    let scales = variances
        .max(Vec3::splat(1e-8 * variances.max_element()).max(Vec3::splat(1e-36)))
        .map(f32::sqrt);
    let [x, y, z, w] = Quat::from_mat3(&(axes * axes.determinant().signum())).to_array();
    let mut splat = Splat {
        position: (Vec3::from(a.position) + share * gap).into(),
        log_scale: scales.map(f32::ln).into(),
        rotation: [w, x, y, z],
        ..*a
    };
    splat
        .sh
        .as_flattened_mut()
        .iter_mut()
        .zip(b.sh.as_flattened())
        .for_each(|(a, b)| *a += share * (b - *a));
    let both = 1.0 - (1.0 - a.alpha()) * (1.0 - b.alpha());
    splat.set_alpha(((mass(a) + mass(b)) / area(scales)).min(both));
    splat
}

/// How unlike two splats look, for each pixel that they cover.
fn unlikeness(a: &Splat, b: &Splat) -> f32 {
    let (gap, sum) =
        (Vec3::from(b.position) - Vec3::from(a.position), covariance(a) + covariance(b));
    let size = sum.x_axis.x + sum.y_axis.y + sum.z_axis.z;
    let apart = gap.dot((sum * (1.0 / size) + Mat3::IDENTITY * 0.02).inverse() * gap) / size;
    let reshaped = ((covariance(a) - covariance(b)) * (1.0 / size))
        .to_cols_array()
        .iter()
        .map(|it| it * it)
        .sum::<f32>();
    Vec3::from(a.base_colour()).distance_squared(b.base_colour().into())
        + APART * (apart + reshaped)
}

/// Down to `most` splats. `weights` say how much each is seen; by default, its size does.
pub fn merge(splats: &mut Splats, most: usize, weights: Option<Vec<f32>>) {
    let mut weights = weights.unwrap_or_else(|| splats.rows.iter().map(mass).collect());
    while splats.len() > most.max(1) {
        let rows = &splats.rows;
        let best_pair = |(a, near): (usize, [(f32, u32); 6])| {
            let cost = |b: usize| {
                unlikeness(&rows[a], &rows[b]) / (weights[a].recip() + weights[b].recip())
            };
            let others =
                near.into_iter().map(|it| it.1 as usize).filter(|&b| b != a && b < rows.len());
            others.map(|b| (cost(b), a, b)).min_by(|x, y| x.0.total_cmp(&y.0))
        };
        let positions: Vec<_> = rows.iter().map(|it| it.position.into()).collect();
        let mut pairs: Vec<_> =
            nearest(&positions).into_par_iter().enumerate().filter_map(best_pair).collect();
        pairs.par_sort_by(|x, y| x.0.total_cmp(&y.0));
        pairs.truncate(rows.len().div_ceil(2));
        let mut is_taken = vec![false; rows.len()];
        let is_free = |&(_, a, b): &(f32, usize, usize)| {
            let is_free = !is_taken[a] && !is_taken[b];
            (is_taken[a], is_taken[b]) = (is_taken[a] || is_free, is_taken[b] || is_free);
            is_free
        };
        let pairs: Vec<_> = pairs
            .into_iter()
            .filter(is_free)
            .take((rows.len() - most).min(rows.len().div_ceil(SHARE)))
            .collect();
        let made: Vec<_> = pairs.par_iter().map(|&(_, a, b)| merged(&rows[a], &rows[b])).collect();
        if made.is_empty() {
            return splats.rows.truncate(most);
        }
        for (&(_, a, b), splat) in pairs.iter().zip(made) {
            (splats.rows[a], weights[a], weights[b]) = (splat, weights[a] + weights[b], -1.0);
        }
        splats.remove(pairs.iter().map(|it| it.2));
        weights.retain(|&it| it != -1.0);
    }
}

#[test]
fn two_splats_side_by_side_become_one_longer_one() {
    let at = |x: f32, red| {
        Splat::new([x, x, 0.0], [0.0, 0.0, -3.0], [1.0, 0.0, 0.0, 0.0], [red, 0.5, 0.5], 0.3)
    };
    let mut splats = Splats::from(vec![at(-1.0, 0.2), at(1.0, 0.4), at(90.0, 0.9)]);
    merge(&mut splats, 2, None);
    let (both, expected) = (
        splats.rows[0],
        Mat3::from_cols_array(&[2.0, 1.0, 0.0, 1.0, 2.0, 0.0, 0.0, 0.0, (-6f32).exp()]),
    );
    assert!(
        covariance(&both).abs_diff_eq(expected, 1e-4) && (both.base_colour()[0] - 0.3).abs() < 1e-5
    );
    assert!(
        (mass(&both) - 2.0 * mass(&at(0.0, 0.0))).abs() < 1e-4 && splats.rows[1] == at(90.0, 0.9)
    );
}
