//! A value for each photo from differences between pairs, some of which are false.
//!
//! False pairs between places that look alike agree with one another, and can outnumber the true
//! ones that they contradict. But each is weaker, as only part of its photos repeats. So the strong
//! edges are fitted first, and a weak one counts only if drift can explain its misfit.

use glam::DVec3;

use super::laplacian::Laplacian;
use crate::core::Sets;

/// An edge is strong if it has this share of the strength of the best route's weakest link.
const STRONG: f64 = 0.7;
/// What errors can add up to, as a share of the differences along a route.
const DRIFT: f64 = 0.25;
const ROUNDS: [usize; 2] = [8, 20];

/// What a pair says of the second photo's value, given the first's.
pub trait Difference {
    type Value: Copy;
    const START: Self::Value;
    /// No route drifts by more.
    const MOST_DRIFT: f64;
    /// A misfit of this many usual errors shows a false edge.
    const MOST_ERRORS: f64;

    fn length(&self) -> f64;
    fn usual_error(&self) -> f64;
    /// The value at the other end.
    fn cross(&self, from: Self::Value, is_forward: bool) -> Self::Value;
    /// The step that the second value lacks.
    fn misfit(&self, values: [Self::Value; 2]) -> DVec3;
    fn moved(value: Self::Value, step: DVec3) -> Self::Value;
}

pub struct Averaging<'a> {
    ends: &'a [[usize; 2]],
    strengths: &'a [f64],
    laplacian: Laplacian,
    is_strong: Vec<bool>,
    /// The strongest edges that span each part: a photo, its parent and their edge, parents first.
    tree: Vec<[usize; 3]>,
    /// Each photo's place in `tree`, unless it is a root.
    places: Vec<Option<usize>>,
}

impl<'a> Averaging<'a> {
    /// Each edge names its lower photo first, and none comes twice.
    pub fn new(photos: usize, ends: &'a [[usize; 2]], strengths: &'a [f64]) -> Self {
        let mut order: Vec<_> = (0..ends.len()).collect();
        order.sort_by(|&a, &b| strengths[b].total_cmp(&strengths[a]));
        let (mut spanned, mut links) = (Sets::new(photos), vec![Vec::new(); photos]);
        let (mut outdone, mut stronger) = (Sets::new(photos), order.iter().peekable());
        let mut is_strong = vec![false; ends.len()];
        for &edge in &order {
            while let Some(&it) = stronger.next_if(|&&it| STRONG * strengths[it] > strengths[edge])
            {
                outdone.join(ends[it][0], ends[it][1]);
            }
            let [a, b] = ends[edge];
            is_strong[edge] = outdone.find(a) != outdone.find(b);
            if spanned.join(a, b) {
                links[a].push([b, a, edge]);
                links[b].push([a, b, edge]);
            }
        }
        let roots = (0..photos).filter(|&photo| spanned.find(photo) == photo);
        let mut front: Vec<_> = roots.flat_map(|root| links[root].clone()).collect();
        let (mut tree, mut places) = (Vec::new(), vec![None; photos]);
        while let Some(branch @ [photo, parent, _]) = front.pop() {
            places[photo] = Some(tree.len());
            tree.push(branch);
            front.extend(links[photo].iter().filter(|link| link[0] != parent));
        }
        let laplacian = Laplacian::new(photos, ends.to_vec());
        Self { ends, strengths, laplacian, is_strong, tree, places }
    }

    /// Also returns whether each edge agrees with the values.
    pub fn fit<D: Difference>(&self, differences: &[D]) -> (Vec<D::Value>, Vec<bool>) {
        let mut values = vec![D::START; self.places.len()];
        for &[photo, parent, edge] in &self.tree {
            values[photo] = differences[edge].cross(values[parent], parent < photo);
        }
        let misfit = |values: &[D::Value], edge: usize| {
            differences[edge].misfit(self.ends[edge].map(|photo| values[photo]))
        };
        let excess = |values: &[D::Value], edge: usize| {
            misfit(values, edge).length() - D::MOST_ERRORS * differences[edge].usual_error()
        };
        let mut counts = self.is_strong.clone();
        for rounds in ROUNDS {
            for round in 0..rounds {
                let terms = differences.iter().enumerate().map(|(edge, difference)| {
                    let (misfit, usual) = (misfit(&values, edge), difference.usual_error());
                    let weight = reweighted(2 * round < rounds, misfit.length() / usual);
                    (
                        f64::from(counts[edge]) * self.strengths[edge] * weight / usual.powi(2),
                        misfit,
                    )
                });
                for (photo, step) in self.laplacian.solve(terms).into_iter().enumerate() {
                    values[photo] = D::moved(values[photo], step);
                }
            }
            for (edge, counts) in counts.iter_mut().enumerate() {
                let excess = excess(&values, edge);
                let drift =
                    || DRIFT * self.route(edge).map(|it| differences[it].length()).sum::<f64>();
                *counts |= excess < 0.0 || (excess < D::MOST_DRIFT && excess < drift());
            }
        }
        let agrees = (0..differences.len()).map(|edge| excess(&values, edge) < 0.0).collect();
        (values, agrees)
    }

    /// The tree's edges between the ends of `edge`.
    fn route(&self, edge: usize) -> impl Iterator<Item = usize> {
        let mut ends = self.ends[edge];
        std::iter::from_fn(move || {
            let later = usize::from(self.places[ends[1]] > self.places[ends[0]]);
            let [_, parent, edge] =
                self.tree[self.places[ends[later]].filter(|_| ends[0] != ends[1])?];
            ends[later] = parent;
            Some(edge)
        })
    }
}

/// The weight of a misfit of so many usual errors. The early rounds sum lengths, which spreads a
/// loop's drift; later ones down-weight outliers (Geman-McClure).
fn reweighted(is_early: bool, misfit: f64) -> f64 {
    if is_early { 1.0 / misfit.max(0.1) } else { (1.0 + misfit * misfit).powi(-2) }
}
