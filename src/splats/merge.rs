//! Merging neighbours that look alike, keeping their mass, mean and spread (Kerbl et al. 2024, A
//! Hierarchical 3D Gaussian Representation).

use anyhow::Result;
use glam::{Mat3, Quat, Vec3};
use nalgebra::Matrix3;
use rayon::prelude::*;

use super::model::{Splat, Splats};
use crate::core::Reporter;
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

/// The parts of a splat that its cost of merging depends on, kept small since each round reads them.
struct Candidate {
    row: usize,
    position: Vec3,
    covariance: Mat3,
    colour: Vec3,
    /// How much it is seen.
    weight: f32,
}

impl Candidate {
    fn of(splat: &Splat, row: usize, weight: f32) -> Self {
        let (position, colour) = (splat.position.into(), splat.base_colour().into());
        Self { row, position, covariance: covariance(splat), colour, weight }
    }

    /// How much the two differ for each pixel that they cover, times about the pixels that change.
    fn merging_cost(&self, other: &Self) -> f32 {
        let (gap, sum) = (other.position - self.position, self.covariance + other.covariance);
        let size = sum.x_axis.x + sum.y_axis.y + sum.z_axis.z;
        let apart = gap.dot((sum * (1.0 / size) + Mat3::IDENTITY * 0.02).inverse() * gap) / size;
        let change = ((self.covariance - other.covariance) * (1.0 / size)).to_cols_array();
        let reshaped = change.iter().map(|it| it * it).sum::<f32>();
        (self.colour.distance_squared(other.colour) + APART * (apart + reshaped))
            / (self.weight.recip() + other.weight.recip())
    }
}

/// Up to `most` pairs of neighbours with no member in common, the cheapest first.
fn cheapest_pairs(candidates: &[Candidate], most: usize) -> Vec<[usize; 2]> {
    let best_pair = |(a, near): (usize, [(f32, u32); 6])| {
        let others = near.into_iter().map(|it| it.1).filter(|&b| b != a as u32 && b != u32::MAX);
        let offers =
            others.map(|b| (candidates[a].merging_cost(&candidates[b as usize]), [a as u32, b]));
        offers.min_by(|x, y| x.0.total_cmp(&y.0))
    };
    let positions: Vec<_> = candidates.par_iter().map(|it| it.position).collect();
    let mut offers: Vec<_> =
        nearest(&positions).into_par_iter().enumerate().filter_map(best_pair).collect();
    offers.par_sort_by(|x, y| x.0.total_cmp(&y.0));
    offers.truncate(candidates.len().div_ceil(2));
    let mut is_taken = vec![false; candidates.len()];
    let is_free = |pair: &[usize; 2]| {
        let is_free = pair.iter().all(|&it| !is_taken[it]);
        pair.iter().for_each(|&it| is_taken[it] |= is_free);
        is_free
    };
    offers.into_iter().map(|it| it.1.map(|it| it as usize)).filter(is_free).take(most).collect()
}

/// Down to `most` splats. `weights` say how much each is seen; by default, its size does.
pub fn merge(
    splats: &mut Splats,
    most: usize,
    weights: Option<Vec<f32>>,
    reporter: &Reporter,
) -> Result<()> {
    if splats.len() <= most.max(1) {
        return Ok(());
    }
    let candidate = |(row, splat)| {
        Candidate::of(splat, row, weights.as_ref().map_or_else(|| mass(splat), |it| it[row]))
    };
    let mut candidates: Vec<_> = splats.rows.par_iter().enumerate().map(candidate).collect();
    let (rows, mut gone) = (&mut splats.rows, vec![false; candidates.len()]);
    while candidates.len() > most.max(1) {
        let pairs = cheapest_pairs(
            &candidates,
            (candidates.len() - most).min(candidates.len().div_ceil(SHARE)),
        );
        if pairs.is_empty() {
            candidates.drain(most..).for_each(|it| gone[it.row] = true);
        }
        let join = |pair: &[usize; 2]| {
            let [a, b] = pair.map(|it| &candidates[it]);
            let splat = merged(&rows[a.row], &rows[b.row]);
            (Candidate::of(&splat, a.row, a.weight + b.weight), splat)
        };
        let made: Vec<_> = pairs.par_iter().map(join).collect();
        for ([a, b], (candidate, splat)) in pairs.into_iter().zip(made) {
            (rows[candidate.row], gone[candidates[b].row]) = (splat, true);
            candidates[a] = candidate;
        }
        candidates.retain(|it| !gone[it.row]);
        reporter.progress(
            "merging",
            "splat",
            gone.len() - candidates.len(),
            gone.len() - most.max(1),
        )?;
    }
    splats.remove((0..gone.len()).filter(|&it| gone[it]));
    Ok(())
}

#[test]
fn two_splats_side_by_side_become_one_longer_one() {
    let at = |x: f32, red| {
        Splat::new([x, x, 0.0], [0.0, 0.0, -3.0], [1.0, 0.0, 0.0, 0.0], [red, 0.5, 0.5], 0.3)
    };
    let mut splats = Splats::from(vec![at(-1.0, 0.2), at(1.0, 0.4), at(90.0, 0.9)]);
    merge(&mut splats, 2, None, &Reporter::default()).unwrap();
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
