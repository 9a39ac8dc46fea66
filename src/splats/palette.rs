//! Choosing the few values that stand for many: codebooks of numbers, and palettes of harmonics.

use rayon::prelude::*;

use crate::core::Random;

/// The 45 higher harmonics, padded so that sums over them vectorise.
pub type Harmonics = [f32; 48];

const LANES: usize = 8;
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
/// and not with all. Returns at most about `size` centres, and each point's.
pub fn cluster(points: &[(Harmonics, f32)], size: usize) -> (Vec<Harmonics>, Vec<u32>) {
    if points.len() <= size {
        return (points.iter().map(|point| point.0).collect(), (0..points.len() as u32).collect());
    }
    let all: Vec<_> = points.iter().collect();
    let branches = k_means(&all, BRANCHES.min(size.isqrt()));
    let mut members = vec![Vec::new(); branches.len()];
    let nearest_branches: Vec<_> =
        all.par_iter().map(|point| nearest(&branches, &point.0)).collect();
    nearest_branches
        .into_iter()
        .enumerate()
        .for_each(|(point, branch)| members[branch].push(point));

    // Branches get centres by the error that they would leave without them.
    let need = |(branch, members): (&Harmonics, &Vec<usize>)| {
        members
            .iter()
            .map(|&it| f64::from(points[it].1 * distance(branch, &points[it].0)))
            .sum::<f64>()
            .powf(0.8)
    };
    let needs: Vec<_> = branches.par_iter().zip(&members).map(need).collect();
    let spare = size.saturating_sub(branches.len()) as f64
        / needs.iter().sum::<f64>().max(f64::MIN_POSITIVE);
    let refine = |(members, need): (&Vec<usize>, &f64)| {
        let own: Vec<_> = members.iter().map(|&it| &points[it]).collect();
        let centres = k_means(&own, 1 + (need * spare) as usize);
        let labels: Vec<_> = own.par_iter().map(|point| nearest(&centres, &point.0)).collect();
        (centres, labels)
    };
    let refined: Vec<_> = members.par_iter().zip(&needs).map(refine).collect();
    let (mut palette, mut labels) = (Vec::new(), vec![0; points.len()]);
    for (members, (centres, own_labels)) in members.iter().zip(refined) {
        members
            .iter()
            .zip(own_labels)
            .for_each(|(&point, label)| labels[point] = (palette.len() + label) as u32);
        palette.extend(centres);
    }
    (palette, labels)
}

fn k_means(points: &[&(Harmonics, f32)], count: usize) -> Vec<Harmonics> {
    let mut sample = points.to_vec();
    let mut random = Random::new(&[points.len() as u64]);
    random.shuffle(&mut sample);
    sample.truncate(count * SAMPLES_A_CENTRE);
    // The first centres are drawn by weight.
    let mut drawn: Vec<_> = sample
        .iter()
        .map(|it| (-random.between(1e-12, 1.0).ln() / f64::from(it.1), &it.0))
        .collect();
    drawn.sort_by(|a, b| a.0.total_cmp(&b.0));
    let mut centres: Vec<Harmonics> = drawn.iter().take(count).map(|it| *it.1).collect();
    for _ in 0..ROUNDS {
        let labels: Vec<_> = sample.par_iter().map(|point| nearest(&centres, &point.0)).collect();
        let mut weights = vec![0.0; centres.len()];
        for ((point, weight), label) in sample.iter().zip(labels) {
            weights[label] += weight;
            let share = weight / weights[label];
            centres[label]
                .iter_mut()
                .zip(point)
                .for_each(|(mean, value)| *mean += share * (value - *mean));
        }
    }
    centres
}

fn distance(a: &Harmonics, b: &Harmonics) -> f32 {
    let mut sums = [0.0; LANES];
    for (a, b) in a.as_chunks::<LANES>().0.iter().zip(b.as_chunks::<LANES>().0) {
        (0..LANES).for_each(|lane| sums[lane] += (a[lane] - b[lane]).powi(2));
    }
    ((sums[0] + sums[4]) + (sums[2] + sums[6])) + ((sums[1] + sums[5]) + (sums[3] + sums[7]))
}

fn nearest(centres: &[Harmonics], point: &Harmonics) -> usize {
    let mut best = (0, f32::INFINITY);
    for (index, centre) in centres.iter().enumerate() {
        let distance = distance(centre, point);
        if distance < best.1 {
            best = (index, distance);
        }
    }
    best.0
}
