//! Fitting a model in spite of outliers: RANSAC with a truncated cost, refining each new best
//! (Chum et al. 2003, Locally Optimized RANSAC).

use nalgebra::{Matrix6, Vector6};

use super::polynomial::LANES;
use crate::core::Random;

const CONFIDENCE: f64 = 0.999;
/// A sample of inliers may still be a poor one.
const FEWEST_TRIALS: usize = 16;
/// Models are drawn from and scored on this many of the items, evenly spread.
const MOST_SEARCHED: usize = 500;

/// The items of the trials that are solved together.
pub type Samples<const SAMPLE: usize> = [[usize; SAMPLE]; LANES];

/// Data from which `SAMPLE` items give a model. The likeliest inliers should come first.
pub trait Problem<const SAMPLE: usize> {
    type Model: Copy;

    fn len(&self) -> usize;
    /// Adds the models that each sample gives.
    fn solve(&self, samples: &Samples<SAMPLE>, models: &mut Vec<Self::Model>);
    /// The squared error, which is under 1 for an inlier and only for one.
    fn error(&self, model: &Self::Model, item: usize) -> f64;
    fn refine(&self, model: Self::Model, inliers: &[usize]) -> Self::Model;

    fn inliers(&self, model: &Self::Model, stride: usize) -> Vec<usize> {
        (0..self.len()).step_by(stride).filter(|&item| self.error(model, item) < 1.0).collect()
    }

    /// The best model with at least `fewest` inliers, and those.
    fn ransac(
        &self,
        fewest: usize,
        most_trials: usize,
        random: &mut Random,
    ) -> Option<(Self::Model, Vec<usize>)> {
        if self.len() < fewest.max(SAMPLE) {
            return None;
        }
        let stride = self.len().div_ceil(MOST_SEARCHED);
        let (len, enough) = (self.len().div_ceil(stride), fewest / stride);
        let trials_for = |inliers: usize| {
            let clean = (inliers as f64 / len as f64).powi(SAMPLE as i32).min(0.999);
            (((1.0 - CONFIDENCE).ln() / (-clean).ln_1p()) as usize)
                .clamp(FEWEST_TRIALS, most_trials)
        };
        let cost_under = |model: &Self::Model, bound: f64| {
            (0..len).try_fold(0.0, |sum, item| {
                Some(sum + self.error(model, stride * item).min(1.0)).filter(|&sum| sum < bound)
            })
        };
        let (mut best, mut best_cost, mut best_unrefined) = (None, f64::MAX, len as f64);
        let (mut trial, mut trials, mut models) = (0, trials_for(enough), Vec::new());
        let pools = [(len / 3).max(3 * SAMPLE).min(len), len];
        while trial < trials {
            trial += LANES;
            let samples = std::array::from_fn(|it| draw(pools[it % 2], stride, random));
            self.solve(&samples, &mut models);
            for model in models.drain(..) {
                let Some(cost) = cost_under(&model, best_unrefined) else { continue };
                best_unrefined = cost;
                let (mut model, mut cost, mut inliers) =
                    (model, cost, self.inliers(&model, stride));
                for _ in 0..if 2 * inliers.len() > enough { 4 } else { 0 } {
                    let refined = self.refine(model, &inliers);
                    let Some(lower) = cost_under(&refined, cost) else { break };
                    let has_settled = cost - lower < 0.002 * len as f64;
                    (model, cost, inliers) = (refined, lower, self.inliers(&refined, stride));
                    if has_settled {
                        break;
                    }
                }
                if cost < best_cost {
                    trials = trials_for(inliers.len().max(enough));
                    (best, best_cost) = (Some(model), cost);
                }
            }
        }
        best.map(|model| (model, self.inliers(&model, 1)))
            .filter(|(_, inliers)| inliers.len() >= fewest)
    }
}

fn draw<const N: usize>(pool: usize, stride: usize, random: &mut Random) -> [usize; N] {
    let mut sample = [usize::MAX; N];
    for slot in 0..N {
        let mut draws = std::iter::repeat_with(|| stride * random.below(pool));
        sample[slot] = draws.find(|item| !sample.contains(item)).expect("the draws never end");
    }
    sample
}

/// One Gauss-Newton step on residuals and their Jacobians, with Cauchy's weights at this `scale`.
pub fn gauss_newton(rows: impl Iterator<Item = (f64, [f64; 6])>, scale: f64) -> [f64; 6] {
    let (mut normal, mut gradient, squared) = ([[0.0; 6]; 6], [0.0; 6], scale * scale);
    rows.for_each(|(residual, slopes)| {
        let weight = squared / (squared + residual * residual);
        for ((column, sum), slope) in normal.iter_mut().zip(&mut gradient).zip(&slopes) {
            column.iter_mut().zip(&slopes).for_each(|(it, other)| *it += weight * slope * other);
            *sum += weight * slope * residual;
        }
    });
    let (mut normal, gradient) = (Matrix6::from(normal), Vector6::from(gradient));
    normal.set_diagonal(&normal.diagonal().map(|it| it * (1.0 + 1e-7) + 1e-14));
    normal.cholesky().map_or([0.0; 6], |factor| (-factor.solve(&gradient)).into())
}
