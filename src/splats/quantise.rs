//! What the compact formats share.

use std::borrow::Cow;

use glam::{Vec3, Vec4};
use rayon::prelude::*;

use super::model::{Splat, Splats, morton_order};
use crate::core::kd_tree::spacings;
use crate::core::{bounds, quantile, sample};

/// No picture shows an axis this many e-folds smaller than a usual splat.
const UNSEEN: f32 = 10.0;

/// The nearest of the steps 0 to `most` to a share from 0 to 1.
pub fn to_steps(share: f32, most: u32) -> u32 {
    ((share * most as f32 + 0.5) as u32).min(most)
}

pub fn to_byte(share: f32) -> u8 {
    to_steps(share, 255) as u8
}

/// Where `value` lies between two others, from 0 to 1.
pub fn share_between(value: Vec3, [low, high]: [Vec3; 2]) -> Vec3 {
    (value - low) / (high - low).max(Vec3::splat(f32::MIN_POSITIVE))
}

pub fn unit(quaternion: [f32; 4]) -> [f32; 4] {
    Vec4::from(quaternion).normalize_or(Vec4::X).into()
}

/// The index of a quaternion's largest part and the other three, scaled to reach ±1, with the
/// sign that makes the largest positive.
pub fn smallest_three(quaternion: [f32; 4]) -> (usize, [f32; 3]) {
    let parts = unit(quaternion);
    let largest = Vec4::from(parts).abs().max_position();
    let scale = std::f32::consts::SQRT_2.copysign(parts[largest]);
    (largest, [0, 1, 2].map(|index| scale * parts[index + usize::from(index >= largest)]))
}

pub fn from_smallest_three(largest: usize, others: [f32; 3]) -> [f32; 4] {
    let others = Vec3::from(others) * std::f32::consts::FRAC_1_SQRT_2;
    [0, 1, 2, 3].map(|index| match index == largest {
        true => (1.0 - others.length_squared()).max(0.0).sqrt(),
        false => others[index - usize::from(index > largest)],
    })
}

/// `width` bytes for each splat, filled on all cores.
pub fn stream(rows: &[&Splat], width: usize, fill: impl Fn(&Splat, &mut [u8]) + Sync) -> Vec<u8> {
    let mut bytes = vec![0; width * rows.len()];
    bytes.par_chunks_mut(width).zip(rows).for_each(|(bytes, splat)| fill(splat, bytes));
    bytes
}

/// Neighbours in a file that are neighbours in space compress well.
pub fn in_morton_order(rows: &[Splat]) -> Vec<&Splat> {
    let positions: Vec<Vec3> = rows.par_iter().map(|splat| splat.position.into()).collect();
    morton_order(&positions).into_iter().map(|index| &rows[index as usize]).collect()
}

/// The `count` splats that come first along the longest side of their box, and the rest.
pub fn halve<'a, 'b>(
    rows: &'a mut [&'b Splat],
    count: usize,
) -> (&'a mut [&'b Splat], &'a mut [&'b Splat]) {
    let [low, high] = bounds(rows.iter().map(|it| it.position.into())).unwrap_or_default();
    let axis = (high - low).max_position();
    rows.select_nth_unstable_by(count, |a, b| a.position[axis].total_cmp(&b.position[axis]));
    rows.split_at_mut(count)
}

/// Orders splats so that each run of `chunk` fills a small box, by halving the longest side. A Z
/// curve's runs leap across the model, and on a broad, low one they are thin and wide.
pub fn sort_into_chunks(rows: &mut [&Splat], chunk: usize) {
    let half = rows.len().div_ceil(chunk) / 2 * chunk;
    if half > 0 {
        let (near, far) = halve(rows, half);
        rayon::join(|| sort_into_chunks(near, chunk), || sort_into_chunks(far, chunk));
    }
}

/// Parts splats into those that lie close together, and a sparse field such as the sky. A chunk
/// that held both would place the first no finer than the second needs.
pub fn dense_and_sparse(rows: &[Splat]) -> (Vec<&Splat>, Vec<&Splat>) {
    /// In distances between neighbours, as the densest quarter has them.
    const SPARSE: f64 = 64.0;
    let spacings = spacings(&rows.par_iter().map(|it| it.position.into()).collect::<Vec<_>>());
    let usual =
        quantile(sample(&spacings, 10_000).filter(|&&it| it > 0.0).map(|&it| it.into()), 0.25);
    let mut spacings = spacings.into_iter();
    rows.iter().partition(|_| spacings.next().is_some_and(|it| f64::from(it) <= SPARSE * usual))
}

/// Draws the far background in towards the scene until it lies within `farthest` of zero on each
/// axis. Its splats shrink in proportion, so from there it looks the same.
pub fn draw_in_background(splats: &mut Cow<Splats>, farthest: f32) {
    let (horizon, origin) = (splats.horizon(&[]), splats.origin);
    let centre = (horizon.centre - origin).as_vec3();
    let room = 0.99 * farthest - centre.abs().max_element();
    let share = |it: &Splat| room / Vec3::from(it.position).distance(centre);
    let is_out = |it: &Splat| share(it) < 1.0 && horizon.is_beyond(it.place(origin));
    if room > 0.0 && splats.rows.par_iter().any(is_out) {
        for splat in splats.to_mut().rows.iter_mut().filter(|it| is_out(it)) {
            let share = share(splat);
            splat.position = centre.lerp(splat.position.into(), share).into();
            splat.log_scale = splat.log_scale.map(|it| it + share.ln());
        }
    }
}

/// Raises sizes that are too small to see, which would waste a format's few levels.
pub fn narrow_scales(splats: &mut Cow<Splats>) {
    let longest = sample(&splats.rows, 10_000).map(|it| Vec3::from(it.log_scale).max_element());
    let floor = quantile(longest.map(f64::from), 0.5) as f32 - UNSEEN;
    if splats.rows.par_iter().any(|it| Vec3::from(it.log_scale).min_element() < floor) {
        if let Cow::Borrowed(all) = splats {
            *splats = Cow::Owned(all.with_rows(all.rows.par_iter().copied().collect()));
        }
        let axes = splats.to_mut().rows.par_iter_mut().flat_map_iter(|it| &mut it.log_scale);
        axes.for_each(|axis| *axis = axis.max(floor));
    }
}
