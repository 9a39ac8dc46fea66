//! The essential matrices through five pairs of rays (Nistér 2004, An Efficient Solution to the
//! Five-Point Relative Pose Problem).
//!
//! E = x·X + y·Y + z·Z + W spans the matrices that fit the rays. det E = 0 and
//! 2·E·Eᵀ·E = trace(E·Eᵀ)·E are ten cubics in x, y and z, and reduce to one of degree ten in z.

use glam::{DMat3, DVec3};

use super::polynomial::{LANES, Lanes, add_product, real_roots, value};
use crate::geometry::outer;

/// The term xⁱ·yʲ·zᵏ has the code 16·i + 4·j + k, so multiplying terms adds their codes.
const LINEAR: [usize; 4] = [16, 4, 1, 0];
const QUADRATIC: [usize; 10] = [32, 20, 17, 16, 8, 5, 4, 2, 1, 0];
/// Ten are eliminated: x³, y³, x²y, xy², x²z, x², y²z, y², xyz and xy. Ten are kept: x and y times
/// 1, z and z²; then 1, z, z² and z³.
const CUBIC: [usize; 20] = [48, 12, 36, 24, 33, 32, 9, 8, 21, 20, 16, 17, 18, 4, 5, 6, 0, 1, 2, 3];
const TO_QUADRATIC: [[usize; 4]; 4] = places(LINEAR, QUADRATIC);
const TO_CUBIC: [[usize; 4]; 10] = places(QUADRATIC, CUBIC);

/// Where among the `products` each of the `terms` goes, times each linear one.
const fn places<const N: usize, const M: usize>(
    terms: [usize; N],
    products: [usize; M],
) -> [[usize; 4]; N] {
    let (mut places, mut cell) = ([[0; 4]; N], 0);
    while cell < 4 * N {
        let place = &mut places[cell / 4][cell % 4];
        match products[*place] == terms[cell / 4] + LINEAR[cell % 4] {
            true => cell += 1,
            false => *place += 1,
        }
    }
    places
}

/// Solves a problem in each lane, and gives `found` the lane and each matrix, which has
/// bᵀ·E·a = 0 for every pair [a, b] of that problem.
pub fn five_point(problems: &[[[DVec3; 2]; 5]; LANES], mut found: impl FnMut(usize, DMat3)) {
    let basis = null_space(problems);
    let rows = reduce(constraints(&basis));
    let mut determinant = [Lanes::ZERO; 13];
    for column in 0..3 {
        let (next, last, mut minor) = ((column + 1) % 3, (column + 2) % 3, [Lanes::ZERO; 9]);
        add_product(&mut minor, 1.0, &rows[1][next], &rows[2][last]);
        add_product(&mut minor, -1.0, &rows[1][last], &rows[2][next]);
        add_product(&mut determinant, 1.0, &rows[0][column], &minor);
    }
    for z in real_roots::<11>(determinant.first_chunk().expect("the last two are zero")) {
        let mut values = [[0.0; LANES]; 9];
        values.iter_mut().zip(rows.as_flattened()).for_each(|(to, it)| *to = value(it, z).into());
        for (lane, &z) in z.as_array().iter().enumerate().filter(|it| it.1.is_finite()) {
            let row = |it: usize| {
                DVec3::new(values[it][lane], values[it + 1][lane], values[it + 2][lane])
            };
            let (a, b, c) = (row(0), row(3), row(6));
            let longer =
                |a: DVec3, b: DVec3| if a.length_squared() > b.length_squared() { a } else { b };
            let null = longer(longer(a.cross(b), b.cross(c)), c.cross(a));
            let mut entries = [0.0; 9];
            for (entry, it) in entries.iter_mut().zip(&basis) {
                let of = |matrix: usize| it[matrix].as_array()[lane];
                *entry = of(0) * null.x + of(1) * null.y + (of(2) * z + of(3)) * null.z;
            }
            found(lane, DMat3::from_cols_array(&entries));
        }
    }
}

/// Makes the first `count` columns upper triangular, by Householder's reflections. Unlike Gaussian
/// elimination they need no pivots, so all lanes do the same.
#[inline]
fn triangularise<const ROWS: usize>(columns: &mut [[Lanes; ROWS]], count: usize) {
    let dot =
        |a: &[Lanes], b: &[Lanes]| a.iter().zip(b).fold(Lanes::ZERO, |sum, (&a, &b)| sum + a * b);
    for first in 0..count {
        let mut axis = columns[first];
        let axis = &mut axis[first..];
        let length = dot(axis, axis).sqrt().copysign(axis[0]);
        axis[0] += length;
        let scale = Lanes::ONE / (length * axis[0]);
        columns[first][first] = -length;
        for column in &mut columns[first + 1..] {
            let along = dot(axis, &column[first..]) * scale;
            column[first..].iter_mut().zip(&*axis).for_each(|(it, &axis)| *it -= along * axis);
        }
    }
}

/// Each entry of E, column by column, as its coefficients of x, y, z and 1.
fn null_space(problems: &[[[DVec3; 2]; 5]; LANES]) -> [[Lanes; 4]; 9] {
    // The equations, and then an identity that becomes Qᵀ.
    let mut columns = [[Lanes::ZERO; 9]; 14];
    for (lane, rays) in problems.iter().enumerate() {
        for (column, &[a, b]) in columns.iter_mut().zip(rays) {
            let equation = outer(b, a).to_cols_array();
            column.iter_mut().zip(equation).for_each(|(to, it)| to.as_mut_array()[lane] = it);
        }
    }
    (0..9).for_each(|entry| columns[5 + entry][entry] = Lanes::ONE);
    triangularise(&mut columns, 5);
    std::array::from_fn(|entry| *columns[5 + entry].last_chunk().expect("it has nine"))
}

/// For each term, its coefficient in each of the ten cubics.
fn constraints(basis: &[[Lanes; 4]; 9]) -> [[Lanes; 10]; 20] {
    let entry = |row: usize, column: usize| &basis[3 * column + row];
    let mut terms = [[Lanes::ZERO; 10]; 20];
    let mut set = |index: usize, cubic: [Lanes; 20]| {
        terms.iter_mut().zip(cubic).for_each(|(term, it)| term[index] = it);
    };
    // E·Eᵀ − ½·trace(E·Eᵀ)·I, which is symmetric.
    let mut square = [[[Lanes::ZERO; 10]; 3]; 3];
    for (row, column) in [(0, 0), (0, 1), (0, 2), (1, 1), (1, 2), (2, 2)] {
        let pairs = [0, 1, 2].map(|inner| (entry(row, inner), entry(column, inner)));
        square[row][column] = sum_of_products(&TO_QUADRATIC, &pairs);
        square[column][row] = square[row][column];
    }
    (0..10).for_each(|term| {
        let trace = square[0][0][term] + square[1][1][term] + square[2][2][term];
        (0..3).for_each(|axis| square[axis][axis][term] -= trace * 0.5);
    });
    for (row, column) in (0..9).map(|cell| (cell / 3, cell % 3)) {
        let pairs = [0, 1, 2].map(|inner| (&square[row][inner], entry(inner, column)));
        set(3 * row + column, sum_of_products(&TO_CUBIC, &pairs));
    }
    let cofactors: [[Lanes; 10]; 3] = [(1, 2), (2, 0), (0, 1)].map(|(next, last)| {
        let negated = entry(1, last).map(|it| -it);
        sum_of_products(
            &TO_QUADRATIC,
            &[(entry(1, next), entry(2, last)), (&negated, entry(2, next))],
        )
    });
    set(9, sum_of_products(&TO_CUBIC, &[0, 1, 2].map(|it| (&cofactors[it], entry(0, it)))));
    terms
}

/// Of pairs of polynomials in x, y and z, the second of which is linear.
#[inline(always)]
fn sum_of_products<const N: usize, const M: usize>(
    places: &[[usize; 4]; N],
    pairs: &[(&[Lanes; N], &[Lanes; 4])],
) -> [Lanes; M] {
    let mut sum = [Lanes::ZERO; M];
    for (a, b) in pairs {
        for (&a, places) in a.iter().zip(places) {
            b.iter().zip(places).for_each(|(&b, &place)| sum[place] += a * b);
        }
    }
    sum
}

/// Three equations, each as the polynomials in z that multiply x, y and 1.
fn reduce(mut terms: [[Lanes; 10]; 20]) -> [[[Lanes; 5]; 3]; 3] {
    triangularise(&mut terms, 9);
    let (eliminated, kept) = terms.split_at_mut(10);
    for row in (4..10).rev() {
        let scale = Lanes::ONE / eliminated[row][row];
        for term in &mut *kept {
            term[row] *= scale;
            (4..row).for_each(|above| term[above] -= term[row] * eliminated[row][above]);
        }
    }
    // The row that begins with m·z, less z times the one that begins with m, has neither.
    let mut rows = [[[Lanes::ZERO; 5]; 3]; 3];
    for (polynomials, row) in rows.iter_mut().zip([4, 6, 8]) {
        for (polynomial, terms) in polynomials.iter_mut().zip([0..3, 3..6, 6..10]) {
            for (power, term) in kept[terms].iter().enumerate() {
                polynomial[power] += term[row];
                polynomial[power + 1] -= term[row + 1];
            }
        }
    }
    rows
}
