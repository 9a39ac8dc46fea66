//! Symmetric positive definite systems in blocks: by Cholesky's method where its factor stays
//! sparse or small, and else by conjugate gradients. No result depends on the number of threads.

use nalgebra::DMatrix;
use rayon::prelude::*;

use super::skyline::{Band, Factor, TILE, narrow_order};

/// About what conjugate gradients cost, in a factorisation's operations for each entry.
const BREAK_EVEN: f64 = 2000.0;
const MOST_STEPS: usize = 250;

pub struct BlockSystem<const SIZE: usize> {
    /// For each row of blocks, its columns from the diagonal on, in order.
    pub columns: Vec<Vec<usize>>,
    /// For each row, the earlier rows that hold a block in its column, and where.
    mirrored: Vec<Vec<(usize, usize)>>,
    /// Unless Cholesky's method would take too long.
    layout: Option<Layout>,
}

/// Where the unknowns are in a skyline matrix. Those that are held have no place.
struct Layout {
    /// The unknown at each place, and the place of each unknown.
    unknowns: Vec<usize>,
    places: Vec<Option<usize>>,
    /// Each band's first column.
    firsts: Vec<usize>,
}

impl<const SIZE: usize> BlockSystem<SIZE> {
    /// An unknown that is not free must have no entry but its diagonal, and zero for a solution.
    pub fn new(columns: Vec<Vec<usize>>, is_free: impl Fn(usize) -> bool) -> Self {
        let (mut mirrored, mut neighbours) = (vec![Vec::new(); columns.len()], columns.clone());
        for (row, columns) in columns.iter().enumerate() {
            for (slot, &column) in columns.iter().enumerate().skip(1) {
                mirrored[column].push((row, slot));
                neighbours[column].push(row);
            }
        }
        let entries = SIZE * SIZE * columns.iter().map(Vec::len).sum::<usize>();
        let layout = Some(Layout::new::<SIZE>(&neighbours, is_free))
            .filter(|it| Factor::operations(&it.firsts) < (BREAK_EVEN * entries as f64).max(1e7));
        Self { columns, mirrored, layout }
    }

    #[cfg(test)]
    pub fn iterative(self) -> Self {
        Self { layout: None, ..self }
    }

    /// Each of `rows` holds its blocks one after another, each block by columns. `sides` holds one
    /// or more right-hand sides, which become the solutions. An iteration stops at `tolerance`.
    pub fn solve(&self, rows: &[Vec<f64>], sides: &mut [f64], tolerance: f64) -> Option<()> {
        let len = SIZE * self.columns.len();
        if let Some(layout) = &self.layout {
            let bands =
                (0..layout.firsts.len()).into_par_iter().map(|it| self.band(layout, rows, it));
            let factor = Factor::new(bands.collect())?;
            for side in sides.chunks_mut(len) {
                let mut placed: Vec<_> = layout.unknowns.iter().map(|&it| side[it]).collect();
                placed.resize(TILE * layout.firsts.len(), 0.0);
                factor.solve(&mut placed);
                layout.unknowns.iter().zip(placed).for_each(|(&it, value)| side[it] = value);
            }
        } else {
            let invert = |row: &Vec<f64>| {
                DMatrix::from_column_slice(SIZE, SIZE, &row[..SIZE * SIZE]).try_inverse()
            };
            let inverses: Vec<_> = rows.iter().map(invert).collect::<Option<_>>()?;
            let precondition = |x: &[f64]| {
                let mut y = vec![0.0; len];
                for ((y, x), inverse) in y.chunks_mut(SIZE).zip(x.chunks(SIZE)).zip(&inverses) {
                    add_transposed::<SIZE>(y, inverse.as_slice(), x);
                }
                y
            };
            for side in sides.chunks_mut(len) {
                conjugate_gradients(|x| self.multiply(rows, x), precondition, side, tolerance);
            }
        }
        sides.iter().all(|it| it.is_finite()).then_some(())
    }

    fn band(&self, layout: &Layout, rows: &[Vec<f64>], index: usize) -> Band {
        let mut band = Band::new(index, layout.firsts[index]);
        let own = (index * TILE..).zip(&layout.unknowns[index * TILE..]);
        for (mut values, (place, unknown)) in band.values.rows_mut().into_iter().zip(own) {
            let (row, term) = (unknown / SIZE, unknown % SIZE);
            let mut put = |column: usize, entries: &[f64], stride: usize| {
                for (other, to) in layout.places[column * SIZE..][..SIZE].iter().enumerate() {
                    if let Some(to) = to.filter(|&it| it <= place) {
                        values[to - band.first] = entries[other * stride];
                    }
                }
            };
            for (block, &column) in rows[row].chunks_exact(SIZE * SIZE).zip(&self.columns[row]) {
                put(column, &block[term..], SIZE);
            }
            for &(earlier, slot) in &self.mirrored[row] {
                put(earlier, &rows[earlier][(slot * SIZE + term) * SIZE..], 1);
            }
        }
        band
    }

    fn multiply(&self, rows: &[Vec<f64>], x: &[f64]) -> Vec<f64> {
        let mut product = vec![0.0; x.len()];
        let part = |node: usize| &x[node * SIZE..][..SIZE];
        product.par_chunks_mut(SIZE).with_min_len(16).enumerate().for_each(|(row, y)| {
            let mut sums = [0.0; SIZE];
            for (block, &column) in rows[row].chunks_exact(SIZE * SIZE).zip(&self.columns[row]) {
                for (entries, x) in block.as_chunks::<SIZE>().0.iter().zip(part(column)) {
                    sums.iter_mut().zip(entries).for_each(|(sum, entry)| *sum += entry * x);
                }
            }
            for &(earlier, slot) in &self.mirrored[row] {
                add_transposed::<SIZE>(
                    &mut sums,
                    &rows[earlier][slot * SIZE * SIZE..],
                    part(earlier),
                );
            }
            y.copy_from_slice(&sums);
        });
        product
    }
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

#[inline]
fn add_transposed<const SIZE: usize>(y: &mut [f64], block: &[f64], x: &[f64]) {
    let columns = &block.as_chunks::<SIZE>().0[..SIZE];
    y[..SIZE].iter_mut().zip(columns).for_each(|(y, column)| *y += dot(column, &x[..SIZE]));
}

impl Layout {
    /// Each node is among its own `neighbours`.
    fn new<const SIZE: usize>(neighbours: &[Vec<usize>], is_free: impl Fn(usize) -> bool) -> Self {
        let (mut unknowns, mut starts) = (Vec::new(), vec![0; neighbours.len()]);
        for node in narrow_order(neighbours) {
            starts[node] = unknowns.len();
            unknowns.extend((node * SIZE..(node + 1) * SIZE).filter(|&it| is_free(it)));
        }
        let mut places = vec![None; SIZE * neighbours.len()];
        unknowns.iter().enumerate().for_each(|(place, &it)| places[it] = Some(place));
        let first =
            |all: &Vec<usize>| all.iter().map(|&it| starts[it]).fold(usize::MAX, usize::min);
        let firsts: Vec<_> = neighbours.iter().map(first).collect();
        let of_band = |band: &[usize]| band.iter().map(|it| firsts[it / SIZE] / TILE * TILE).min();
        Self { firsts: unknowns.chunks(TILE).filter_map(of_band).collect(), unknowns, places }
    }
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
