//! Cholesky's method on a skyline matrix, whose rows are kept from their first entry to the
//! diagonal. It works in square tiles, so nearly all of it is dense products, on all cores. A task
//! owns a row of tiles, so no sum depends on the threads.

use nalgebra::DMatrix;
use ndarray::linalg::general_mat_mul;
use ndarray::{Array2, ArrayView2, Axis, aview_mut1, aview1, s};
use rayon::prelude::*;

pub const TILE: usize = 48;

/// [`TILE`] rows of a lower triangle.
pub struct Band {
    /// The column that it starts at, which is a tile's first.
    pub first: usize,
    pub values: Array2<f64>,
}

/// L of L·Lᵀ, with the inverses of its diagonal tiles in their place.
pub struct Factor(Vec<Band>);

impl Band {
    /// The band with this `index`, as in an identity matrix.
    pub fn new(index: usize, first: usize) -> Self {
        let mut values = Array2::zeros((TILE, (index + 1) * TILE - first));
        values.slice_mut(s![.., -(TILE as isize)..]).diag_mut().fill(1.0);
        Self { first, values }
    }

    /// What lies before its diagonal tile, and that tile.
    fn parts(&self) -> (ArrayView2<'_, f64>, ArrayView2<'_, f64>) {
        self.values.view().split_at(Axis(1), self.values.ncols() - TILE)
    }

    fn invert_diagonal(&mut self) -> Option<()> {
        let mut tile = self.values.slice_mut(s![.., -(TILE as isize)..]);
        let factor = DMatrix::from_fn(TILE, TILE, |row, column| tile[(row, column)]).cholesky()?;
        let mut inverse = DMatrix::identity(TILE, TILE);
        factor.l_dirty().solve_lower_triangular_unchecked_mut(&mut inverse);
        tile.indexed_iter_mut().for_each(|(place, it)| *it = inverse[place]);
        Some(())
    }

    /// Finishes its tile that starts at `column`, below the diagonal of the finished `pivot`.
    fn eliminate(&mut self, pivot: &Self, column: usize) {
        let (start, (theirs, inverse)) = (self.first.max(pivot.first), pivot.parts());
        let (own, at) = (start - self.first, column - self.first);
        let mut rest = self.values.slice(s![.., at..at + TILE]).to_owned();
        let (ours, theirs) =
            (self.values.slice(s![.., own..at]), theirs.slice(s![.., start - pivot.first..]));
        general_mat_mul(-1.0, &ours, &theirs.t(), 1.0, &mut rest);
        let (mut tile, mut diagonal) =
            self.values.multi_slice_mut((s![.., at..at + TILE], s![.., -(TILE as isize)..]));
        general_mat_mul(1.0, &rest, &inverse.t(), 0.0, &mut tile);
        general_mat_mul(-1.0, &tile, &tile.t(), 1.0, &mut diagonal);
    }
}

impl Factor {
    /// About how many multiplications it takes, given each band's first column.
    pub fn operations(firsts: &[usize]) -> f64 {
        let of_band = |(index, &first): (usize, &usize)| {
            let of_tile = |it: usize| (it + 2) * TILE - first.max(firsts[it]);
            (first / TILE..=index).map(of_tile).sum::<usize>() as f64
        };
        firsts.iter().enumerate().map(of_band).sum::<f64>() * (TILE * TILE) as f64
    }

    /// Nothing unless the matrix is positive definite.
    pub fn new(mut bands: Vec<Band>) -> Option<Self> {
        for index in 0..bands.len() {
            let (pivot, below) = bands[index..].split_first_mut()?;
            pivot.invert_diagonal()?;
            let reaching: Vec<_> = below.iter_mut().filter(|it| it.first <= index * TILE).collect();
            reaching
                .into_par_iter()
                .with_max_len(1)
                .for_each(|it| it.eliminate(pivot, index * TILE));
        }
        Some(Self(bands))
    }

    /// `side` has a value for each row of each band, and becomes the solution.
    pub fn solve(&self, side: &mut [f64]) {
        for (index, band) in self.0.iter().enumerate() {
            let ((before, inverse), (known, own)) = (band.parts(), side.split_at_mut(index * TILE));
            let mut own = aview_mut1(&mut own[..TILE]);
            let rest = &own - &before.dot(&aview1(&known[band.first..]));
            own.assign(&inverse.dot(&rest));
        }
        for (index, band) in self.0.iter().enumerate().rev() {
            let ((before, inverse), (open, own)) = (band.parts(), side.split_at_mut(index * TILE));
            let (mut own, mut open) =
                (aview_mut1(&mut own[..TILE]), aview_mut1(&mut open[band.first..]));
            let solution = inverse.t().dot(&own);
            own.assign(&solution);
            before.rows().into_iter().zip(&own).for_each(|(row, it)| open.scaled_add(-it, &row));
        }
    }
}

/// An order of a graph's nodes that keeps its skyline low: reverse Cuthill-McKee, and then the
/// nodes with far more neighbours than is usual, such as a shared lens.
pub fn narrow_order(neighbours: &[Vec<usize>]) -> Vec<usize> {
    let (count, degree) = (neighbours.len(), |node: usize| neighbours[node].len());
    let mut by_degree = Vec::from_iter(0..count);
    by_degree.sort_by_key(|&it| degree(it));
    let most = by_degree.get(count / 2).map_or(0, |&it| (3 * degree(it)).min(count * 9 / 10));
    let hubs = by_degree.split_off(by_degree.partition_point(|&it| degree(it) <= most));
    let breadth_first = |start: usize, is_met: &mut [bool]| {
        let (mut order, mut next) = (vec![start], 0);
        is_met[start] = true;
        while let Some(&node) = order.get(next) {
            let before = order.len();
            order.extend(
                neighbours[node].iter().filter(|&&it| !std::mem::replace(&mut is_met[it], true)),
            );
            order[before..].sort_by_key(|&it| degree(it));
            next += 1;
        }
        order
    };
    let (mut is_met, mut order) = (vec![false; count], Vec::new());
    hubs.iter().for_each(|&it| is_met[it] = true);
    for node in by_degree {
        if !is_met[node] {
            // The last to be reached lies at an end of its part.
            let part = breadth_first(node, &mut is_met);
            part.iter().for_each(|&it| is_met[it] = false);
            order.extend(breadth_first(part[part.len() - 1], &mut is_met).into_iter().rev());
        }
    }
    [order, hubs].concat()
}

#[test]
fn a_shuffled_chain_with_a_hub_is_put_in_order() {
    let mut names = Vec::from_iter(0..60);
    crate::core::Random::new(&[1]).shuffle(&mut names);
    let (&hub, chain) = names.split_last().unwrap();
    let mut neighbours = vec![vec![hub]; names.len()];
    neighbours[hub] = chain.into();
    for pair in chain.windows(2) {
        neighbours[pair[0]].push(pair[1]);
        neighbours[pair[1]].push(pair[0]);
    }
    let mut order = narrow_order(&neighbours);
    assert_eq!(order.pop(), Some(hub));
    assert!(order == chain || order.iter().eq(chain.iter().rev()));
}
