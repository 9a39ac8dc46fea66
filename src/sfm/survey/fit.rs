//! The similarity from a model to measured places, with the errors of those places found from their
//! residuals, by iteratively reweighted least squares.
//!
//! Heights have an error of their own, and an offset for each flight. Where they say little, as
//! along one line or from a poor receiver, hints of which way is up decide the level.

use glam::{DMat3, DQuat, DVec2, DVec3};
use nalgebra::{DMatrix, DVector};

use crate::core::{Random, median_point, quantile};
use crate::geometry::{Similarity, rotation_from};

const ROUNDS: usize = 30;
/// Beyond this many standard deviations a residual counts less and less (Cauchy's loss).
const SCALE: f64 = 3.0;
/// The median length of a standard normal vector, in two dimensions and in one.
const MEDIANS: DVec2 = DVec2::new(1.177, 0.674);
/// The unknowns before the flights' offsets: a rotation, the log scale and a translation.
const SIMILARITY: usize = 7;

#[derive(Clone, Copy)]
pub struct Tie {
    pub model: DVec3,
    /// In metres east, north and up. Its height is not a number if it is unknown.
    pub world: DVec3,
    /// The least that its standard deviations can be.
    pub deviation: DVec3,
    /// The heights of flight 0 are taken as they are.
    pub flight: usize,
}

/// A direction of the model that is thought to be up.
#[derive(Clone, Copy)]
pub struct Hint {
    pub up: DVec3,
    pub degrees: f64,
    /// A guess may be wholly wrong, and gives way to measurements that say so.
    pub is_guess: bool,
}

#[derive(Clone)]
pub struct Fit {
    pub similarity: Similarity,
    /// What each flight's heights are too high by.
    pub offsets: Vec<f64>,
    /// What the ties' least deviations must be multiplied by, across and up.
    pub factors: DVec2,
    /// Twice the negative log likelihood, but for a constant.
    pub cost: f64,
    /// Standard deviations: of the log scale, and of the level in degrees.
    pub scale_error: f64,
    pub tilt_error: f64,
}

struct Problem<'a> {
    ties: &'a [Tie],
    hints: &'a [Hint],
    /// The weight of each tie, which is under 1 if their errors go together.
    share: f64,
    centre: DVec3,
}

impl Hint {
    /// The degrees of freedom of its Student's t distribution.
    fn freedom(&self) -> f64 {
        if self.is_guess { 1.0 } else { 50.0 }
    }

    /// The rotation that would make it true, in standard deviations.
    fn misfit(&self, fit: &Fit) -> DVec3 {
        DQuat::from_rotation_arc(fit.similarity.rotation * self.up, DVec3::Z).to_scaled_axis()
            / self.degrees.to_radians()
    }
}

/// `independent` is how many of the ties at most have errors that are independent of each other.
pub fn fit(ties: &[Tie], hints: &[Hint], independent: f64) -> Option<Fit> {
    let filled: Vec<_> = ties
        .iter()
        .map(|it| DVec3::select(it.world.is_nan_mask(), DVec3::ZERO, it.world))
        .collect();
    let centre = median_point(&filled);
    let problem =
        Problem { ties, hints, share: (independent / ties.len() as f64).min(1.0), centre };
    let tolerance = 0.5 * quantile(filled.iter().map(|it| (it - centre).truncate().length()), 0.7);
    let start = |pairs: Vec<[DVec3; 2]>, keeps_up: bool| {
        let robust =
            Similarity::fit(&pairs, tolerance, keeps_up, &mut Random::new(&[0])).map(|it| it.0);
        robust.unwrap_or_else(|| Similarity::between(pairs.into_iter(), keeps_up))
    };
    let levelled = hints.iter().map(|hint| {
        let level = Similarity::from_rotation(DQuat::from_rotation_arc(hint.up, DVec3::Z));
        level.then(&start(
            ties.iter().zip(&filled).map(|(it, world)| [level.apply(it.model), *world]).collect(),
            true,
        ))
    });
    let free = start(
        ties.iter().filter(|it| it.world.is_finite()).map(|it| [it.model, it.world]).collect(),
        false,
    );
    let fits =
        levelled.chain([free]).filter(Similarity::is_sound).filter_map(|it| problem.refine(it));
    fits.min_by(|a, b| a.cost.total_cmp(&b.cost))
}

impl Fit {
    /// Where the model puts a tie, less where it was measured.
    pub fn residual(&self, tie: &Tie) -> DVec3 {
        self.similarity.apply(tie.model) + DVec3::Z * self.offsets.get(tie.flight).unwrap_or(&0.0)
            - tie.world
    }

    pub fn deviation(&self, tie: &Tie) -> DVec3 {
        tie.deviation * DVec2::splat(self.factors.x).extend(self.factors.y)
    }

    /// The lengths of its residual across and up, in standard deviations.
    pub fn misfit(&self, tie: &Tie) -> DVec2 {
        let misfit = self.residual(tie) / self.deviation(tie);
        DVec2::new(misfit.truncate().length(), misfit.z.abs())
    }
}

impl Problem<'_> {
    fn refine(&self, similarity: Similarity) -> Option<Fit> {
        let flights = self.ties.iter().map(|it| it.flight + 1).max()?;
        let mut fit = Fit {
            similarity,
            offsets: vec![0.0; flights],
            factors: DVec2::ONE,
            cost: 0.0,
            scale_error: 0.0,
            tilt_error: 0.0,
        };
        for _ in 0..ROUNDS {
            fit.factors = self.factors(&fit);
            let (normal, gradient) = self.linearise(&mut fit);
            let covariance = normal.cholesky()?.inverse();
            let step = -&covariance * gradient;
            let [rotation, translation] =
                [0, 4].map(|at| DVec3::from_slice(&step.as_slice()[at..]));
            let (rotation, scale): (DMat3, _) =
                (rotation_from(rotation.clamp_length_max(0.5)), step[3].clamp(-0.5, 0.5).exp());
            let translation = self.centre + translation - scale * (rotation * self.centre);
            fit.similarity = fit.similarity.then(&Similarity { rotation, scale, translation });
            fit.offsets[1..]
                .iter_mut()
                .zip(&step.as_slice()[SIMILARITY..])
                .for_each(|(it, step)| *it += step);
            fit.scale_error = covariance[(3, 3)].sqrt();
            fit.tilt_error = (covariance[(0, 0)] + covariance[(1, 1)]).sqrt().to_degrees();
        }
        (fit.similarity.is_sound() && fit.cost.is_finite()).then_some(fit)
    }

    /// From the median residuals, which fitting so many unknowns has made too small.
    fn factors(&self, fit: &Fit) -> DVec2 {
        let unknowns = [2, 2 + fit.offsets.len()];
        let factor = |axis: usize| {
            let misfits: Vec<_> =
                self.ties.iter().map(|it| fit.misfit(it)[axis]).filter(|it| !it.is_nan()).collect();
            let shrinking =
                misfits.len() as f64 / misfits.len().saturating_sub(unknowns[axis]).max(1) as f64;
            fit.factors[axis] * quantile(misfits, 0.5) / MEDIANS[axis] * shrinking.sqrt()
        };
        DVec2::new(factor(0), factor(1)).max(DVec2::ONE)
    }

    /// JᵀJ and Jᵀr. It also gives `fit` its cost.
    fn linearise(&self, fit: &mut Fit) -> (DMatrix<f64>, DVector<f64>) {
        let count = SIMILARITY + fit.offsets.len() - 1;
        // What nothing measures stays as it is.
        let (mut normal, mut gradient) =
            (DMatrix::identity(count, count) * 1e-9, DVector::zeros(count));
        let mut add = |slopes: &[(usize, f64)], residual: f64, weight: f64| {
            for &(row, slope) in slopes {
                gradient[row] += weight * slope * residual;
                slopes
                    .iter()
                    .for_each(|&(column, other)| normal[(row, column)] += weight * slope * other);
            }
        };
        let mut cost = 0.0;
        for tie in self.ties {
            let (arm, residual) =
                (fit.similarity.apply(tie.model) - self.centre, fit.residual(tie));
            let (misfit, deviation) = (fit.misfit(tie) / SCALE, fit.deviation(tie));
            for axis in (0..3).filter(|&it| !residual[it].is_nan()) {
                let (turn, squared) = (arm.cross(DVec3::AXES[axis]), misfit[axis / 2].powi(2));
                let slopes = [
                    (0, turn.x),
                    (1, turn.y),
                    (2, turn.z),
                    (3, arm[axis]),
                    (4 + axis, 1.0),
                    (SIMILARITY + tie.flight - 1, 1.0),
                ];
                let used = if axis == 2 && tie.flight > 0 { 6 } else { 5 };
                add(
                    &slopes[..used],
                    residual[axis],
                    self.share / (1.0 + squared) / deviation[axis].powi(2),
                );
                let loss = if axis == 1 { 0.0 } else { SCALE * SCALE * squared.ln_1p() };
                cost += self.share * (loss + 2.0 * deviation[axis].ln());
            }
        }
        for hint in self.hints {
            let (misfit, freedom) = (hint.misfit(fit), hint.freedom());
            let weight = (freedom + 2.0) / (freedom + misfit.length_squared());
            (0..2).for_each(|axis| {
                add(&[(axis, hint.degrees.to_radians().recip())], -misfit[axis], weight)
            });
            cost += (freedom + 2.0) * (misfit.length_squared() / freedom).ln_1p();
        }
        fit.cost = cost;
        (normal, gradient)
    }
}
