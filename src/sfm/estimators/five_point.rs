//! The essential matrices through five pairs of rays (Nistér 2004, An Efficient Solution to the
//! Five-Point Relative Pose Problem).
//!
//! E = x·X + y·Y + z·Z + W spans the matrices that fit the rays. det E = 0 and
//! 2·E·Eᵀ·E = trace(E·Eᵀ)·E are ten cubics in x, y and z, and reduce to one of degree ten in z.

use glam::{DMat3, DVec3};
use nalgebra::SMatrix;

use super::polynomial::{product, real_roots, sum, value};
use crate::geometry::outer;

/// The coefficient of xⁱ·yʲ·zᵏ is at 16·i + 4·j + k, so multiplying terms adds their places.
type Cubic = [f64; 49];
const LINEAR: [usize; 4] = [16, 4, 1, 0];
const QUADRATIC: [usize; 10] = [32, 20, 17, 16, 8, 5, 4, 2, 1, 0];
/// x³, y³, x²y, xy², x²z, x², y²z, y², xyz and xy.
const ELIMINATED: [usize; 10] = [48, 12, 36, 24, 33, 32, 9, 8, 21, 20];
/// x and y times 1, z and z²; then 1, z, z² and z³.
const KEPT: [usize; 10] = [16, 17, 18, 4, 5, 6, 0, 1, 2, 3];

/// Each has bᵀ·E·a = 0 for every pair [a, b].
pub fn five_point(rays: &[[DVec3; 2]; 5]) -> Vec<DMat3> {
    let equations = rays.map(|[a, b]| outer(b, a).to_cols_array());
    let padded =
        SMatrix::<f64, 9, 9>::from_fn(|entry, ray| equations.get(ray).map_or(0.0, |it| it[entry]));
    let q = padded.qr().q();
    let basis = [5, 6, 7, 8].map(|it| DMat3::from_cols_slice(q.column(it).as_slice()));
    let cubics = constraints(|row, column| basis.map(|matrix| matrix.col(column)[row]));

    let part =
        |terms: [usize; 10]| SMatrix::<f64, 10, 10>::from_fn(|row, term| cubics[row][terms[term]]);
    let Some(reduced) = part(ELIMINATED).lu().solve(&part(KEPT)) else { return Vec::new() };
    // Rows that begin with m·z and with m leave an equation that is linear in x and y.
    let rows = [4, 6, 8].map(|row| {
        [0..3, 3..6, 6..10].map(|terms| {
            let of =
                |row: usize| terms.clone().map(|term| reduced[(row, term)]).collect::<Vec<_>>();
            sum(&[(1.0, &of(row)), (-1.0, &product(&of(row + 1), &[0.0, 1.0]))])
        })
    });
    let cofactor = |column: usize| {
        let [next, last] = [1, 2].map(|step| (column + step) % 3);
        let [plus, minus] =
            [(next, last), (last, next)].map(|(a, b)| product(&rows[1][a], &rows[2][b]));
        product(&rows[0][column], &sum(&[(1.0, &plus), (-1.0, &minus)]))
    };
    let determinant = sum(&[(1.0, &cofactor(0)), (1.0, &cofactor(1)), (1.0, &cofactor(2))]);
    let solution = |z: f64| {
        let [a, b, c] =
            rows.each_ref().map(|row| DVec3::from(row.each_ref().map(|it| value(it, z))));
        let null = [a.cross(b), b.cross(c), c.cross(a)].into_iter();
        let null = null.max_by(|a, b| a.length_squared().total_cmp(&b.length_squared()))?;
        let essential = basis[0] * null.x + basis[1] * null.y + (basis[2] * z + basis[3]) * null.z;
        essential.is_finite().then_some(essential)
    };
    real_roots(&determinant).into_iter().filter_map(solution).collect()
}

/// The ten cubics, given each entry of E as its coefficients of x, y, z and 1.
fn constraints(entry: impl Fn(usize, usize) -> [f64; 4]) -> [Cubic; 10] {
    let add_product = |to: &mut Cubic, factor: f64, a: [f64; 4], b: [f64; 4]| {
        for (i, a) in LINEAR.iter().zip(a) {
            LINEAR.iter().zip(b).for_each(|(j, b)| to[i + j] += factor * a * b);
        }
    };
    let add_cubic = |to: &mut Cubic, factor: f64, a: &Cubic, b: [f64; 4]| {
        for i in QUADRATIC {
            LINEAR.iter().zip(b).for_each(|(j, b)| to[i + j] += factor * a[i] * b);
        }
    };
    let (mut cubics, mut squares, mut trace) = ([[0.0; 49]; 10], [[0.0; 49]; 9], [0.0; 49]);
    let cells = || (0..9).map(|cell| (cell / 3, cell % 3));
    for (row, column) in cells() {
        add_product(&mut trace, 1.0, entry(row, column), entry(row, column));
        for inner in 0..3 {
            add_product(
                &mut squares[3 * row + column],
                1.0,
                entry(row, inner),
                entry(column, inner),
            );
        }
    }
    for (row, column) in cells() {
        let cubic = &mut cubics[3 * row + column];
        add_cubic(cubic, -1.0, &trace, entry(row, column));
        (0..3).for_each(|inner| {
            add_cubic(cubic, 2.0, &squares[3 * row + inner], entry(inner, column))
        });
    }
    for column in 0..3 {
        let (next, last, mut minor) = ((column + 1) % 3, (column + 2) % 3, [0.0; 49]);
        add_product(&mut minor, 1.0, entry(1, next), entry(2, last));
        add_product(&mut minor, -1.0, entry(1, last), entry(2, next));
        add_cubic(&mut cubics[9], 1.0, &minor, entry(0, column));
    }
    cubics
}
