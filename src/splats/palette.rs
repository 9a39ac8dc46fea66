//! Choosing the few values that stand for many: codebooks of numbers, and palettes of harmonics.

use anyhow::Result;
use multiversion::multiversion;
use ndarray::linalg::general_mat_mul;
use ndarray::{ArrayView2, aview_mut2, aview1, aview2, s};
use rayon::prelude::*;

use crate::core::{Random, Reporter};

/// A splat's harmonics, channel by channel, with zeros for the constant ones.
pub type Harmonics = [f32; TERMS];

const TERMS: usize = 48;
/// Points whose products with the centres are taken at once. The products then stay in the cache.
const BATCH: usize = 128;
const BRANCHES: usize = 256;
const SAMPLES_A_CENTRE: usize = 200;
const ROUNDS: usize = 6;

/// Sorted values, each named by a byte.
pub struct Codebook(pub Vec<f32>);

impl Codebook {
    /// Spaces `levels` values by the cube root of the density, which minimises the squared error.
    pub fn fit(values: &[f32], levels: usize) -> Self {
        const BINS: usize = 1 << 14;
        let (low, high) = values
            .iter()
            .fold((f32::MAX, f32::MIN), |(low, high), &it| (low.min(it), high.max(it)));
        let width = (high - low).max(f32::MIN_POSITIVE) / BINS as f32;
        let mut counts = vec![0u32; BINS];
        values
            .iter()
            .for_each(|value| counts[(((value - low) / width) as usize).min(BINS - 1)] += 1);
        // A third of the levels are spread evenly, so that no rare value is left far from one.
        let floor =
            counts.iter().map(|&count| f64::from(count).cbrt()).sum::<f64>() / (2 * BINS) as f64;
        let mut total = 0.0;
        let add = |count: u32| {
            total += f64::from(count).cbrt() + floor;
            total
        };
        let running: Vec<_> = counts.into_iter().map(add).collect();
        let bin = |level: usize| {
            running.partition_point(|&sum| sum < total * (level as f64 + 0.5) / levels as f64)
        };
        Self(
            (0..256).map(|level| low + width * (bin(level.min(levels - 1)) as f32 + 0.5)).collect(),
        )
    }

    pub fn nearest(&self, value: f32) -> u8 {
        let value = value.min(self.0[255]);
        let above = self.0.partition_point(|&entry| entry < value);
        let below = above.saturating_sub(1);
        (if value - self.0[below] <= self.0[above] - value { below } else { above }) as u8
    }
}

/// Weighted k-means in two levels, so that each point is compared with some hundreds of centres
/// and not with all. `point` gives each of `count`, and its weight. Returns at most about `size`
/// centres, and each point's.
pub fn cluster(
    count: usize,
    point: impl Fn(usize) -> (Harmonics, f32) + Sync,
    size: usize,
    reporter: &Reporter,
) -> Result<(Vec<Harmonics>, Vec<u32>)> {
    let all = Vec::from_iter(0..count);
    if count <= size {
        return Ok((all.iter().map(|&it| point(it).0).collect(), (0..count as u32).collect()));
    }
    let branches = k_means(&all, &point, BRANCHES.min(size.isqrt()));
    // Branches get centres by the error that they would leave without them.
    let (mut members, mut needs) = (vec![Vec::new(); branches.len()], vec![0.0; branches.len()]);
    for (index, (branch, error)) in label(&all, &point, &branches).into_iter().enumerate() {
        members[branch as usize].push(index);
        needs[branch as usize] += f64::from(error);
    }
    needs.iter_mut().for_each(|it| *it = it.powf(0.8));
    let spare = size.saturating_sub(branches.len()) as f64
        / needs.iter().sum::<f64>().max(f64::MIN_POSITIVE);
    let count_branch = reporter.counter("making the palette", "part", branches.len());
    let refine = |(members, need): (&Vec<usize>, &f64)| {
        let centres = k_means(members, &point, 1 + (need * spare) as usize);
        count_branch().map(|()| (label(members, &point, &centres), centres))
    };
    let refined: Vec<_> =
        members.par_iter().with_max_len(1).zip(&needs).map(refine).collect::<Result<_>>()?;
    let (mut palette, mut labels) = (Vec::new(), vec![0; count]);
    for (members, (own_labels, centres)) in members.iter().zip(refined) {
        for (&index, (label, _)) in members.iter().zip(own_labels) {
            labels[index] = palette.len() as u32 + label;
        }
        palette.extend(centres);
    }
    Ok((palette, labels))
}

fn k_means(
    members: &[usize],
    point: impl Fn(usize) -> (Harmonics, f32) + Sync,
    count: usize,
) -> Vec<Harmonics> {
    let (mut sample, mut random) = (members.to_vec(), Random::new(&[members.len() as u64]));
    random.shuffle(&mut sample);
    sample.truncate(count * SAMPLES_A_CENTRE);
    let (points, weights): (Vec<_>, Vec<_>) = sample.into_par_iter().map(&point).unzip();
    // The first centres are drawn by weight.
    let lot = |weight: &f32| -random.between(1e-12, 1.0).ln() / f64::from(*weight);
    let mut drawn: Vec<_> = weights.iter().map(lot).zip(&points).collect();
    drawn.sort_by(|a, b| a.0.total_cmp(&b.0));
    let mut centres: Vec<Harmonics> = drawn.iter().take(count).map(|it| *it.1).collect();
    for _ in 0..ROUNDS {
        let search = Search::new(&centres);
        let labels: Vec<_> = points.par_chunks(BATCH).map(|it| search.nearest(it)).collect();
        let mut totals = vec![0.0; centres.len()];
        for ((point, weight), label) in points.iter().zip(&weights).zip(labels.iter().flatten()) {
            let (centre, total) = (&mut centres[*label as usize], &mut totals[*label as usize]);
            *total += weight;
            let share = weight / *total;
            centre.iter_mut().zip(point).for_each(|(mean, value)| *mean += share * (value - *mean));
        }
    }
    centres
}

/// Each member's nearest centre, and its weighted squared distance from that.
fn label(
    members: &[usize],
    point: impl Fn(usize) -> (Harmonics, f32) + Sync,
    centres: &[Harmonics],
) -> Vec<(u32, f32)> {
    let (search, mut labels) = (Search::new(centres), vec![(0, 0.0); members.len()]);
    labels.par_chunks_mut(BATCH).zip(members.par_chunks(BATCH)).for_each(|(labels, members)| {
        let (points, weights): (Vec<_>, Vec<_>) = members.iter().map(|&it| point(it)).unzip();
        for (index, nearest) in search.nearest(&points).into_iter().take(points.len()).enumerate() {
            let gap = &aview1(&points[index]) - &aview1(&centres[nearest as usize]);
            labels[index] = (nearest, weights[index] * gap.dot(&gap));
        }
    });
    labels
}

/// The centre c nearest to x has the largest c·x − ½·c·c, so the search is a matrix product.
struct Search<'a> {
    centres: ArrayView2<'a, f32>,
    halved_squares: Vec<f32>,
}

impl<'a> Search<'a> {
    fn new(centres: &'a [Harmonics]) -> Self {
        let halved_squares = centres.iter().map(|it| aview1(it).dot(&aview1(it)) / 2.0).collect();
        Self { centres: aview2(centres), halved_squares }
    }

    /// For up to [`BATCH`] points. The rest of the result means nothing.
    fn nearest(&self, points: &[Harmonics]) -> [u32; BATCH] {
        let mut products = vec![[0.0; BATCH]; self.halved_squares.len()];
        let mut all = aview_mut2(&mut products);
        let mut wanted = all.slice_mut(s![.., ..points.len()]);
        general_mat_mul(1.0, &self.centres, &aview2(points).t(), 0.0, &mut wanted);
        best_rows(&products, &self.halved_squares)
    }
}

/// For each column, the row whose value exceeds its offset most.
#[multiversion(targets("x86_64+avx2"))]
fn best_rows(rows: &[[f32; BATCH]], offsets: &[f32]) -> [u32; BATCH] {
    let (mut best, mut indices) = ([f32::MIN; BATCH], [0; BATCH]);
    for (index, (row, offset)) in (0..).zip(rows.iter().zip(offsets)) {
        for column in 0..BATCH {
            let (value, before) = (row[column] - offset, best[column]);
            indices[column] = indices[column].max(index * u32::from(value > before));
            best[column] = if value > before { value } else { before };
        }
    }
    indices
}
