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
/// The most centres that a point is compared with at one level of the tree.
const BRANCHES: usize = 128;
const SAMPLES_A_CENTRE: usize = 50;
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

/// Weighted k-means. `point` gives each of `count`, and its weight. Returns at most about `size`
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
    cluster_as_tree(&all, &point, size, reporter)
}

/// The tree has as few levels as [`BRANCHES`] allows. So a point is compared with some hundreds of
/// centres, however large the palette is.
fn cluster_as_tree(
    members: &[usize],
    point: &(impl Fn(usize) -> (Harmonics, f32) + Sync),
    size: usize,
    reporter: &Reporter,
) -> Result<(Vec<Harmonics>, Vec<u32>)> {
    let levels = (size - 1).max(1).ilog(BRANCHES) + 1;
    let count = (1..=BRANCHES).rfind(|it| it.pow(levels) <= size).unwrap_or(1);
    let branches = k_means(members, point, count);
    let (mut labels, errors): (Vec<_>, Vec<_>) =
        label(members, point, &branches).into_iter().unzip();
    if levels == 1 {
        return Ok((branches, labels));
    }
    // Branches get centres by the error that they would leave without them.
    let (mut groups, mut needs) = (vec![Vec::new(); branches.len()], vec![0.0; branches.len()]);
    for ((&member, &branch), error) in members.iter().zip(&labels).zip(errors) {
        groups[branch as usize].push(member);
        needs[branch as usize] += f64::from(error);
    }
    needs.iter_mut().for_each(|it| *it = it.powf(0.8));
    let spare = (size - branches.len()) as f64 / needs.iter().sum::<f64>().max(f64::MIN_POSITIVE);
    let count_branch = reporter.counter("making the palette", "part", branches.len());
    let refine = |(group, need): (&Vec<usize>, &f64)| {
        let found =
            cluster_as_tree(group, point, 1 + (need * spare) as usize, &Reporter::default());
        count_branch().and(found)
    };
    let refined: Vec<_> =
        groups.par_iter().with_max_len(1).zip(&needs).map(refine).collect::<Result<_>>()?;
    let (mut palette, mut entries) = (Vec::new(), Vec::new());
    for (centres, own_labels) in refined {
        let first = palette.len() as u32;
        entries.push(own_labels.into_iter().map(move |it| first + it));
        palette.extend(centres);
    }
    // A group keeps its members' order.
    labels = labels.into_iter().filter_map(|branch| entries[branch as usize].next()).collect();
    Ok((palette, labels))
}

fn k_means(
    members: &[usize],
    point: impl Fn(usize) -> (Harmonics, f32) + Sync,
    count: usize,
) -> Vec<Harmonics> {
    let (points, weights) = sample_by_weight(members, point, count * SAMPLES_A_CENTRE);
    let mut centres = Vec::from_iter(points.iter().take(count).copied());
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

/// Up to `most` members, in the order in which they are drawn. A light one gains the weight of the
/// others that it stands for (Duffield et al. 2007, Priority Sampling).
fn sample_by_weight(
    members: &[usize],
    point: impl Fn(usize) -> (Harmonics, f32) + Sync,
    most: usize,
) -> (Vec<Harmonics>, Vec<f32>) {
    let with_priority = |&member: &usize| {
        let lot = Random::new(&[members.len() as u64, member as u64]).between(1e-12, 1.0);
        (point(member).1 / lot as f32, member)
    };
    let mut drawn: Vec<_> = members.par_iter().map(with_priority).collect();
    let highest_first = |a: &(f32, usize), b: &(f32, usize)| b.0.total_cmp(&a.0);
    let least_weight = match most < drawn.len() {
        true => drawn.select_nth_unstable_by(most, highest_first).1.0,
        false => 0.0,
    };
    drawn.truncate(most);
    drawn.sort_by(highest_first);
    drawn.par_iter().map(|it| point(it.1)).map(|it| (it.0, it.1.max(least_weight))).unzip()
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
