//! Choosing a video's frames: evenly by how far the picture has moved, and each the sharpest near
//! it.

use glam::{IVec2, Vec2};
use image::{GrayImage, imageops};

use crate::core::picture::grey_sharpness;
use crate::core::quantile;

/// Motion is measured on pictures this many pixels on their longer side.
const SIDE: u32 = 120;
const PATCHES: i32 = 4;
const PATCH: i32 = 12;
const REACH: i32 = 7;
/// Frames are this share of the longer side apart, unless that gives too few or too many.
const SPACING: f32 = 0.07;
const WANTED: std::ops::RangeInclusive<usize> = 60..=600;
/// Closer frames add nothing.
const LEAST_SPACING: f32 = 0.01;

/// What is kept of every frame.
pub struct Measure {
    sharpness: f64,
    /// Each patch's move since the frame before, in longer sides.
    flow: Vec<Option<Vec2>>,
}

pub fn reduced(frame: &GrayImage) -> GrayImage {
    let side = |length: u32| (length * SIDE / frame.width().max(frame.height())).max(1);
    imageops::thumbnail(frame, side(frame.width()), side(frame.height()))
}

impl Measure {
    /// `small` is the frame and the one before it, [`reduced`].
    pub fn of(frame: &GrayImage, small: [&GrayImage; 2]) -> Self {
        let room =
            IVec2::new(small[0].width() as i32, small[0].height() as i32) - PATCH - 2 * REACH;
        let has_room = room.min_element() >= 0 && small[0].dimensions() == small[1].dimensions();
        let patch = |index: i32| {
            let corner =
                REACH + room * IVec2::new(index % PATCHES, index / PATCHES) / (PATCHES - 1);
            has_room.then(|| follow(small, corner)).flatten()
        };
        Self { sharpness: grey_sharpness(frame), flow: (0..PATCHES * PATCHES).map(patch).collect() }
    }
}

/// Where a patch went. Nothing for a plain one, which could have gone anywhere.
fn follow(pictures: [&GrayImage; 2], corner: IVec2) -> Option<Vec2> {
    let row = |side: usize, at: IVec2| {
        &pictures[side].as_raw()[(at.y * pictures[side].width() as i32 + at.x) as usize..]
            [..PATCH as usize]
    };
    let cost = |shift: IVec2| -> f32 {
        let rows = (0..PATCH).map(|y| corner + IVec2::Y * y);
        let differences = rows.flat_map(|at| row(0, at).iter().zip(row(1, at + shift)));
        differences.map(|(&a, &b)| u32::from(a.abs_diff(b)).pow(2)).sum::<u32>() as f32
    };
    let shifts = (1 - REACH..REACH).flat_map(|y| (1 - REACH..REACH).map(move |x| IVec2::new(x, y)));
    let (least, best) = shifts.map(|it| (cost(it), it)).min_by(|a, b| a.0.total_cmp(&b.0))?;
    let refine = |axis: IVec2| {
        let (before, after) = (cost(best - axis), cost(best + axis));
        let bend = before + after - 2.0 * least;
        // The sub-pixel offset shrinks to zero for a perfect match, however uneven its neighbours'
        // costs are.
        let trust = least / (least + 0.01 * bend);
        (bend > (PATCH * PATCH) as f32)
            .then(|| (trust * 0.5 * (before - after) / bend).clamp(-0.5, 0.5))
    };
    Some((best.as_vec2() + Vec2::new(refine(IVec2::X)?, refine(IVec2::Y)?)) / SIDE as f32)
}

/// The indices of the chosen frames.
pub fn choose(frames: &[Measure]) -> Vec<usize> {
    let (mut spacing, mut chosen) = (SPACING, spaced(frames, SPACING));
    while chosen.len() < *WANTED.start() && spacing > LEAST_SPACING {
        spacing *= 0.8;
        chosen = spaced(frames, spacing);
    }
    while chosen.len() > *WANTED.end() {
        spacing *= 1.1;
        chosen = spaced(frames, spacing);
    }
    chosen
}

fn spaced(frames: &[Measure], spacing: f32) -> Vec<usize> {
    // How far each frame after `start` has moved from it, until one has moved `spacing`. Shake
    // cancels in the sums. The quantile is high since an orbit's subject hardly moves.
    let run_from = |start: usize| {
        let mut sums = [Vec2::ZERO; (PATCHES * PATCHES) as usize];
        let mut distances = Vec::new();
        for frame in &frames[start + 1..] {
            let known = || frame.flow.iter().flatten();
            let usual = Vec2::from(
                [0, 1].map(|axis| quantile(known().map(|it| it[axis].into()), 0.5) as f32),
            );
            sums.iter_mut().zip(&frame.flow).for_each(|(sum, flow)| *sum += flow.unwrap_or(usual));
            distances.push(quantile(sums.iter().map(|it| it.length().into()), 0.7) as f32);
            if distances[distances.len() - 1] >= spacing {
                break;
            }
        }
        distances
    };
    let sharpest = |among: &mut dyn Iterator<Item = usize>| {
        among.max_by(|&a, &b| frames[a].sharpness.total_cmp(&frames[b].sharpness))
    };
    let mut chosen = Vec::new();
    let mut next = (!frames.is_empty()).then(|| {
        let still = run_from(0).iter().take_while(|&&it| it < 0.4 * spacing).count();
        sharpest(&mut (0..=still)).unwrap_or(0)
    });
    while let Some(start) = next {
        chosen.push(start);
        let far_enough = (start + 1..).zip(run_from(start)).filter(|it| it.1 >= 0.6 * spacing);
        next = sharpest(&mut far_enough.map(|it| it.0));
    }
    chosen
}
