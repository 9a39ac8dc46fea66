//! Orientations and descriptors. Both resample a keypoint's patch into shared memory, and then a
//! thread sums each bin, so there are no atomics and the sums have one order.

use std::f32::consts::TAU;

use crate::gpu::kernel::*;
use crate::gpu::{Buffer, Gpu};

pub type Descriptor = [u8; 128];
/// Every descriptor is about this long, as a vector.
pub const DESCRIPTOR_LENGTH: f32 = 512.0;
/// Stands for a second orientation that a keypoint lacks.
pub const NO_ANGLE: f32 = -100.0;

pub const ANGLE_BINS: usize = 36;
/// Gradients a side, and the distance between them in keypoint scales.
pub const ANGLE_GRID: usize = 14;
pub const ANGLE_SPACING: f32 = 0.65;
pub const GRID: usize = 20;
pub const SPACING: f32 = 0.75;
/// Gradients from one of the 4×4 cells to the next.
const CELL: usize = 4;
const THREADS: usize = 128;
const THREADS_DIM: CubeDim = CubeDim::new_1d(THREADS as u32);

/// A keypoint in the pixels of its level.
#[repr(C)]
#[derive(Clone, Copy, Debug, bytemuck::Pod, bytemuck::Zeroable)]
pub struct Site {
    /// x, y, scale and a spare.
    pub place: [f32; 4],
    /// The level's start, width and height, and a spare.
    pub level: [u32; 4],
}

/// Writes two angles for each of `count` sites, and a descriptor for each angle.
pub fn describe(
    gpu: &Gpu,
    levels: &Buffer,
    (sites, count): (&Buffer, usize),
    angles: &Buffer,
    descriptors: &Buffer,
) {
    // SAFETY: samples are clamped to their level, and the outputs hold two entries a site.
    unsafe {
        launch_unchecked!(gpu, orient, grid(count), THREADS_DIM, levels, sites, angles, count);
        launch_unchecked!(
            gpu,
            histograms,
            grid(2 * count),
            THREADS_DIM,
            levels,
            sites,
            angles,
            descriptors,
            2 * count,
        );
    }
}

/// The gradients on a square grid about a site, turned by `angle`: each one's length under a
/// Gaussian window `window` grid steps wide, and its direction in turns.
#[cube]
fn gradients(
    levels: &[f32],
    sites: &[UVec4],
    site: usize,
    angle: f32,
    spacing: f32,
    window: f32,
    #[comptime] side: usize,
) -> Shared<[Vec2]> {
    let mut samples = Shared::<[f32]>::new_slice(comptime!((side + 1) * (side + 1)));
    let mut gradients = Shared::<[Vec2]>::new_slice(comptime!(side * side));
    let (place, level) = (Vec4::reinterpret(sites[2 * site]), sites[2 * site + 1]);
    let (start, width, height) =
        (level.extract(0usize), level.extract(1usize), level.extract(2usize));
    let step = vec2(angle.cos(), angle.sin()).times(spacing * place.z());
    let middle = comptime!(side as f32 / 2.0).runtime();
    for index in range_stepped(UNIT_POS as usize, comptime!((side + 1) * (side + 1)), THREADS) {
        let (u, v) = ((index % (side + 1)) as f32 - middle, (index / (side + 1)) as f32 - middle);
        let x = (place.x() + u * step.x() - v * step.y()).max(0.0).min(width as f32 - 1.001);
        let y = (place.y() + u * step.y() + v * step.x()).max(0.0).min(height as f32 - 1.001);
        let (across, down) = (x - x.floor(), y - y.floor());
        let (at, below) = ((start + y as u32 * width + x as u32) as usize, width as usize);
        let upper = levels[at] * (1.0 - across) + levels[at + 1] * across;
        let lower = levels[at + below] * (1.0 - across) + levels[at + below + 1] * across;
        samples[index] = upper * (1.0 - down) + lower * down;
    }
    sync_cube();
    for index in range_stepped(UNIT_POS as usize, comptime!(side * side), THREADS) {
        let at = index / side * (side + 1) + index % side;
        let (falling, rising) =
            (samples[at + side + 2] - samples[at], samples[at + 1] - samples[at + side + 1]);
        let (dx, dy) = (falling + rising, falling - rising);
        let offset =
            vec2((index % side) as f32, (index / side) as f32) + Vec2::new(0.5f32 - middle);
        let length =
            vec2(dx, dy).magnitude() * (-0.5f32 * offset.dot(offset) / (window * window)).exp();
        gradients[index] = vec2(length, select(length > 0.0, dy.atan2(dx) / TAU, 0.0));
    }
    sync_cube();
    gradients
}

/// The share of a direction, in turns, that falls to one of `bins` around the circle.
#[cube]
fn share_of_bin(turns: f32, bin: usize, #[comptime] bins: usize) -> f32 {
    let away = turns - bin as f32 / bins as f32;
    (1.0 - (away - away.round()).abs() * bins as f32).max(0.0)
}

/// A group owns a site, and finds the two highest peaks of its gradients' directions.
#[cube(launch, create_dummy_kernel)]
fn orient(levels: &[f32], sites: &[UVec4], angles: &mut [f32], count: usize) {
    if CUBE_POS >= count {
        terminate!();
    }
    let gradients =
        gradients(levels, sites, CUBE_POS, 0.0, ANGLE_SPACING, 1.5 / ANGLE_SPACING, ANGLE_GRID);
    let mut raw = Shared::<[f32]>::new_slice(ANGLE_BINS);
    let mut smooth = Shared::<[f32]>::new_slice(ANGLE_BINS);
    let bin = UNIT_POS as usize;
    if bin < ANGLE_BINS {
        let mut sum = 0.0f32;
        for index in 0..ANGLE_GRID * ANGLE_GRID {
            sum += gradients[index].x() * share_of_bin(gradients[index].y(), bin, ANGLE_BINS);
        }
        raw[bin] = sum;
    }
    sync_cube();
    if bin < ANGLE_BINS {
        let mut sum = 0.0f32;
        for tap in 0..9usize {
            let offset = tap as f32 - 4.0;
            sum += raw[(bin + ANGLE_BINS + tap - 4) % ANGLE_BINS] * (-offset * offset / 8.0).exp();
        }
        smooth[bin] = sum;
    }
    sync_cube();
    if bin == 0 {
        // Each is a height and an angle.
        let mut best = vec2(0.0, 0.0);
        let mut second = vec2(0.0, NO_ANGLE);
        for peak in 0..ANGLE_BINS {
            let (before, here) = (smooth[(peak + ANGLE_BINS - 1) % ANGLE_BINS], smooth[peak]);
            let after = smooth[(peak + 1) % ANGLE_BINS];
            if here > before && here >= after {
                let offset = 0.5 * (before - after) / (before + after - 2.0 * here);
                let found = vec2(here, (peak as f32 + offset) * (TAU / ANGLE_BINS as f32));
                if here > best.x() {
                    second = best;
                    best = found;
                } else if here > second.x() {
                    second = found;
                }
            }
        }
        angles[2 * CUBE_POS] = best.y();
        angles[2 * CUBE_POS + 1] = select(second.x() > 0.8 * best.x(), second.y(), NO_ANGLE);
    }
}

/// The sum of every thread's `value`, for all of them.
#[cube]
fn total(value: f32) -> f32 {
    let mut values = Shared::<[f32]>::new_slice(THREADS);
    let mut eighths = Shared::<[f32]>::new_slice(8usize);
    let thread = UNIT_POS as usize;
    values[thread] = value;
    sync_cube();
    if thread < 8 {
        let mut sum = 0.0f32;
        for index in 0..THREADS / 8 {
            sum += values[8 * index + thread];
        }
        eighths[thread] = sum;
    }
    sync_cube();
    let mut sum = 1e-20f32;
    #[unroll]
    for index in 0..8usize {
        sum += eighths[index];
    }
    sum
}

/// A group owns one orientation of a site, and a thread one of 8 directions in one of 4×4 cells.
#[cube(launch, create_dummy_kernel)]
fn histograms(
    levels: &[f32],
    sites: &[UVec4],
    angles: &[f32],
    descriptors: &mut [u32],
    count: usize,
) {
    if CUBE_POS >= count || angles[CUBE_POS.min(count - 1)] == NO_ANGLE {
        terminate!();
    }
    let gradients =
        gradients(levels, sites, CUBE_POS / 2, angles[CUBE_POS], SPACING, 2.0 * CELL as f32, GRID);
    let thread = UNIT_POS as usize;
    let corner = (thread / 32 * GRID + thread / 8 % 4) * CELL;
    let mut sum = 0.0f32;
    for row in 0..2 * CELL {
        #[unroll]
        for column in 0..2 * CELL {
            let gradient = gradients[corner + row * GRID + column];
            let tent = (CELL as f32 - (row as f32 + 0.5 - CELL as f32).abs())
                * (CELL as f32 - (column as f32 + 0.5 - CELL as f32).abs());
            sum += tent * gradient.x() * share_of_bin(gradient.y(), thread % 8, 8usize);
        }
    }
    // Clipping keeps a few hard edges from ruling the descriptor.
    let clipped = (sum / total(sum * sum).sqrt()).min(0.2);
    let mut bytes = Shared::<[u32]>::new_slice(THREADS);
    bytes[thread] = ((clipped / total(clipped)).sqrt() * DESCRIPTOR_LENGTH + 0.5).min(255.0) as u32;
    sync_cube();
    if thread < THREADS / 4 {
        let first = 4 * thread;
        descriptors[CUBE_POS * (THREADS / 4) + thread] = bytes[first]
            | (bytes[first + 1] << 8)
            | (bytes[first + 2] << 16)
            | (bytes[first + 3] << 24);
    }
}
