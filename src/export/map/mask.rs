//! Tidying the outline of the cells that were measured, by morphology.

use rayon::prelude::*;

use crate::core::Sets;

/// A hole is filled, and a piece is a scrap, if it has under this share of the largest piece's
/// cells.
const HOLE: f64 = 0.02;
const SCRAP: f64 = 0.1;

/// Closes gaps of up to twice `radius`, fills small holes, and drops scraps and all that is
/// narrower than those gaps. The grid's rim must be empty for `radius` cells and more.
pub fn tidied(is_measured: &[bool], width: usize, radius: u16) -> Vec<bool> {
    let near = |mask: &[bool], value: bool, radius: u16| -> Vec<bool> {
        distances(mask, width, value)
            .into_par_iter()
            .map(|it| (it <= STEP * radius) == value)
            .collect()
    };
    let mut mask = near(&near(is_measured, true, radius), false, radius);
    flip_small(&mut mask, width, false, HOLE);
    mask = near(&near(&mask, false, 2 * radius), true, 2 * radius);
    flip_small(&mut mask, width, true, SCRAP);
    mask
}

/// The chamfer distances of a step along an axis and of a diagonal one (Borgefors 1986).
const STEP: u16 = 5;
const DIAGONAL: u16 = 7;

/// From each cell to the nearest that has `value`.
fn distances(mask: &[bool], width: usize, value: bool) -> Vec<u16> {
    let mut all: Vec<_> =
        mask.iter().map(|&it| if it == value { 0 } else { u16::MAX / 2 }).collect();
    for _ in 0..2 {
        for start in (width..all.len()).step_by(width) {
            let (above, row) = all[start - width..start + width].split_at_mut(width);
            for (it, three) in row[1..].iter_mut().zip(above.windows(3)) {
                *it = (*it).min(three[1] + STEP).min(three[0].min(three[2]) + DIAGONAL);
            }
            (1..width).for_each(|x| row[x] = row[x].min(row[x - 1] + STEP));
        }
        all.reverse();
    }
    all
}

/// Flips the regions of `value` that have under a share of the cells of the largest true one. The
/// region at the first cell is the outside, and stays.
fn flip_small(mask: &mut [bool], width: usize, value: bool, share: f64) {
    // Runs of like cells, each with its row's start.
    let mut runs = Vec::new();
    for (y, row) in mask.chunks(width).enumerate() {
        let mut start = y * width;
        for run in row.chunk_by(|a, b| a == b) {
            runs.push(start..start + run.len());
            start += run.len();
        }
    }
    let (mut sets, mut above) = (Sets::new(runs.len()), 0);
    for (index, run) in runs.iter().enumerate().filter(|it| it.1.start >= width) {
        above += runs[above..].partition_point(|it| it.end <= run.start - width);
        for other in (above..).take_while(|&it| runs[it].start < run.end - width) {
            if mask[runs[other].start] == mask[run.start] {
                sets.join(index, other);
            }
        }
    }
    let (labels, mut sizes) = (sets.labels(), vec![0; runs.len()]);
    runs.iter().zip(&labels).for_each(|(run, &label)| sizes[label] += run.len());
    let largest = runs.iter().zip(&sizes).filter(|it| mask[it.0.start]).map(|it| *it.1).max();
    for (run, label) in runs.into_iter().zip(labels) {
        if mask[run.start] == value
            && label > 0
            && (sizes[label] as f64) < share * largest.unwrap_or(0) as f64
        {
            mask[run].fill(!value);
        }
    }
}

#[test]
fn ribbons_and_scraps_go_small_holes_are_filled_and_a_lake_stays() {
    let within = |(x, y): (usize, usize), [left, top, right, bottom]: [usize; 4]| {
        (left..right).contains(&x) && (top..bottom).contains(&y)
    };
    let is_measured = |cell: usize| {
        let at = (cell % 200, cell / 200);
        let solid = [[10, 10, 130, 130], [130, 60, 190, 66], [160, 100, 185, 125]];
        solid.into_iter().any(|it| within(at, it))
            && !within(at, [20, 20, 32, 32])
            && !within(at, [60, 60, 110, 110])
            && !cell.is_multiple_of(7)
    };
    let mask = tidied(&Vec::from_iter((0..200 * 140).map(is_measured)), 200, 2);
    let has = |[x, y]: [usize; 2]| mask[200 * y + x];
    assert!([[26, 26], [11, 70], [128, 40], [50, 50]].into_iter().all(has));
    assert!(![[160, 63], [170, 110], [85, 85], [8, 70]].into_iter().any(has));
}
