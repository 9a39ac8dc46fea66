//! Fitting a similarity to pairs of points, of which some are wrong.

use glam::DVec3;

use super::ransac::{Problem, Samples};
use crate::core::Random;
use crate::geometry::Similarity;

impl Similarity {
    /// Takes the first of most pairs to within `tolerance` of the second. With `keeps_up` it may
    /// rotate only about z. Also returns those pairs.
    pub fn fit(
        pairs: &[[DVec3; 2]],
        tolerance: f64,
        keeps_up: bool,
        random: &mut Random,
    ) -> Option<(Self, Vec<usize>)> {
        Alignment { pairs, tolerance, keeps_up }.ransac((pairs.len() / 2).max(3), 500, random)
    }
}

struct Alignment<'a> {
    pairs: &'a [[DVec3; 2]],
    tolerance: f64,
    keeps_up: bool,
}

impl Alignment<'_> {
    /// Heights count for nothing when the up is kept.
    fn counted(&self, vector: DVec3) -> DVec3 {
        if self.keeps_up { vector.with_z(0.0) } else { vector }
    }

    fn least_squares(&self, items: &[usize]) -> Similarity {
        Similarity::between(items.iter().map(|&item| self.pairs[item]), self.keeps_up)
    }
}

impl Problem<3> for Alignment<'_> {
    type Model = Similarity;

    fn len(&self) -> usize {
        self.pairs.len()
    }

    fn solve(&self, samples: &Samples<3>, models: &mut Vec<Similarity>) {
        models.extend(samples.iter().map(|it| self.least_squares(it)).filter(|it| it.scale > 0.0));
    }

    fn error(&self, model: &Similarity, item: usize) -> f64 {
        let [from, to] = self.pairs[item];
        self.counted(model.apply(from) - to).length_squared() / (self.tolerance * self.tolerance)
    }

    fn refine(&self, _: Similarity, inliers: &[usize]) -> Similarity {
        self.least_squares(inliers)
    }
}
