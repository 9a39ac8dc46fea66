//! Symmetric positive definite systems in blocks: by Cholesky's method where its factor stays
//! sparse or small, and else by conjugate gradients. No result depends on the number of threads.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::sparse::linalg::cholesky::{SymbolicCholesky, factorize_symbolic_cholesky};
use faer::sparse::{SparseColMatRef, SymbolicSparseColMat};
use faer::{Conj, MatMut, Par, Side};
use nalgebra::DMatrix;
use rayon::prelude::*;

/// Past this, even finding out how the factor fills in takes too long.
const MOST_ANALYSED_ENTRIES: usize = 6_000_000;
/// About what conjugate gradients cost, in a factorisation's operations for each entry.
const BREAK_EVEN: f64 = 1500.0;
const MOST_STEPS: usize = 250;

pub struct BlockSystem {
    size: usize,
    /// For each row of blocks, its columns from the diagonal on, in order.
    pub columns: Vec<Vec<usize>>,
    method: Method,
}

enum Method {
    Cholesky(Box<(SymbolicSparseColMat<usize>, SymbolicCholesky<usize>)>),
    /// For each row, the earlier rows that hold a block in its column, and where.
    Gradients(Vec<Vec<(usize, usize)>>),
}

impl BlockSystem {
    pub fn new(size: usize, columns: Vec<Vec<usize>>) -> Self {
        let method = analyse(size, &columns).unwrap_or_else(|| mirror(&columns));
        Self { size, columns, method }
    }

    #[cfg(test)]
    pub fn iterative(self) -> Self {
        Self { method: mirror(&self.columns), ..self }
    }

    /// Each of `rows` holds its blocks one after another, each block by columns. `sides` holds one
    /// or more right-hand sides, which become the solutions. An iteration stops at `tolerance`.
    pub fn solve(&self, rows: &[Vec<f64>], sides: &mut [f64], tolerance: f64) -> Option<()> {
        let (size, len) = (self.size, self.size * self.columns.len());
        match &self.method {
            Method::Cholesky(analysis) => {
                let (pattern, symbolic) = &**analysis;
                let by_columns = |row: &Vec<f64>| {
                    (0..size)
                        .flat_map(|first| row[first..].iter().step_by(size))
                        .copied()
                        .collect::<Vec<_>>()
                };
                let values = rows.par_iter().map(by_columns).collect::<Vec<_>>().concat();
                let (matrix, count) =
                    (SparseColMatRef::new(pattern.as_ref(), &values), sides.len() / len);
                let to_factorise =
                    symbolic.factorize_numeric_llt_scratch::<f64>(Par::Seq, Default::default());
                let mut scratch = MemBuffer::new(
                    to_factorise.or(symbolic.solve_in_place_scratch::<f64>(count, Par::Seq)),
                );
                let (stack, mut factor) =
                    (MemStack::new(&mut scratch), vec![0.0; symbolic.len_val()]);
                let (plain, usual) = Default::default();
                let factor = symbolic.factorize_numeric_llt(
                    &mut factor,
                    matrix,
                    Side::Lower,
                    plain,
                    Par::Seq,
                    stack,
                    usual,
                );
                let sides = MatMut::from_column_major_slice_mut(sides, len, count);
                factor.ok()?.solve_in_place_with_conj(Conj::No, sides, Par::Seq, stack);
            }
            Method::Gradients(mirrored) => {
                let invert = |row: &Vec<f64>| {
                    DMatrix::from_column_slice(size, size, &row[..size * size]).try_inverse()
                };
                let inverses: Vec<_> = rows.iter().map(invert).collect::<Option<_>>()?;
                let precondition = |x: &[f64]| {
                    let mut y = vec![0.0; len];
                    for ((y, x), inverse) in y.chunks_mut(size).zip(x.chunks(size)).zip(&inverses) {
                        add_transposed(y, inverse.as_slice(), x);
                    }
                    y
                };
                for side in sides.chunks_mut(len) {
                    conjugate_gradients(
                        |x| self.multiply(rows, mirrored, x),
                        precondition,
                        side,
                        tolerance,
                    );
                }
            }
        }
        sides.iter().all(|it| it.is_finite()).then_some(())
    }

    fn multiply(&self, rows: &[Vec<f64>], mirrored: &[Vec<(usize, usize)>], x: &[f64]) -> Vec<f64> {
        let (size, mut product) = (self.size, vec![0.0; x.len()]);
        let part = |node: usize| &x[node * size..][..size];
        product.par_chunks_mut(size).with_min_len(16).enumerate().for_each(|(row, y)| {
            for (block, &column) in rows[row].chunks_exact(size * size).zip(&self.columns[row]) {
                for (entries, x) in block.chunks_exact(size).zip(part(column)) {
                    y.iter_mut().zip(entries).for_each(|(y, entry)| *y += entry * x);
                }
            }
            for &(earlier, slot) in &mirrored[row] {
                add_transposed(y, &rows[earlier][slot * size * size..], part(earlier));
            }
        });
        product
    }
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

fn add_transposed(y: &mut [f64], block: &[f64], x: &[f64]) {
    y.iter_mut().zip(block.chunks_exact(x.len())).for_each(|(y, column)| *y += dot(column, x));
}

fn mirror(columns: &[Vec<usize>]) -> Method {
    let mut mirrored = vec![Vec::new(); columns.len()];
    for (row, columns) in columns.iter().enumerate() {
        columns
            .iter()
            .enumerate()
            .skip(1)
            .for_each(|(slot, &column)| mirrored[column].push((row, slot)));
    }
    Method::Gradients(mirrored)
}

fn analyse(size: usize, columns: &[Vec<usize>]) -> Option<Method> {
    let (len, entries) =
        (size * columns.len(), size * size * columns.iter().map(Vec::len).sum::<usize>());
    if entries > MOST_ANALYSED_ENTRIES {
        return None;
    }
    // A row of the upper triangle is a column of the lower.
    let (mut starts, mut indices) = (vec![0], Vec::with_capacity(entries));
    for blocks in columns.iter().flat_map(|blocks| std::iter::repeat_n(blocks, size)) {
        indices.extend(blocks.iter().flat_map(|block| block * size..(block + 1) * size));
        starts.push(indices.len());
    }
    let pattern = SymbolicSparseColMat::new_checked(len, len, starts, None, indices);
    let symbolic = factorize_symbolic_cholesky(
        pattern.as_ref(),
        Side::Lower,
        Default::default(),
        Default::default(),
    )
    .ok()?;
    let operations = (symbolic.len_val() as f64).powi(2) / len as f64;
    (operations < (BREAK_EVEN * entries as f64).max(2e9 * (size / 6) as f64))
        .then(|| Method::Cholesky(Box::new((pattern, symbolic))))
}

fn conjugate_gradients(
    multiply: impl Fn(&[f64]) -> Vec<f64>,
    precondition: impl Fn(&[f64]) -> Vec<f64>,
    solution: &mut [f64],
    tolerance: f64,
) {
    let mut residual = solution.to_vec();
    solution.fill(0.0);
    let mut direction = precondition(&residual);
    let mut size = dot(&residual, &direction);
    let enough = size * tolerance * tolerance;
    for _ in 0..MOST_STEPS {
        if size <= enough {
            break;
        }
        let moved = multiply(&direction);
        let step = size / dot(&direction, &moved);
        solution.iter_mut().zip(&direction).for_each(|(x, it)| *x += step * it);
        residual.iter_mut().zip(&moved).for_each(|(x, it)| *x -= step * it);
        let next = precondition(&residual);
        let before = std::mem::replace(&mut size, dot(&residual, &next));
        direction.iter_mut().zip(next).for_each(|(x, it)| *x = it + *x * size / before);
    }
}
