//! Blending's backward pass.
//!
//! Sums over pixels are taken in fixed point with integer atomics, so that their order cannot
//! change the result. Each splat has its own unit, from its area, the largest pixel gradient
//! and the brightest colour.

use anyhow::Result;

use super::bin::{BLOCK_HEIGHT, BLOCK_WIDTH, Bins, COMPLETED_STEPS, OVERFLOWED, PEAK, Tiling};
use super::hits::{Block, Hit, Hits, LANES, LANES_DIM};
use super::projected::{ALPHA_MAX, PROJECTED_WORDS, Projected, USUAL_BRIGHTEST};
use crate::gpu::kernel::*;
use crate::gpu::{Buffer, Gpu};

/// Hits that pass through shared memory together. Shared memory limits how many groups run at
/// once, and 16 take a quarter longer.
const RUN: usize = 8;
/// Threads that share one hit's pixels when summing.
const SHARERS: usize = LANES / RUN;
const ROWS_A_SHARER: usize = BLOCK_HEIGHT as usize / SHARERS;
const ROUNDS: usize = RUN * PROJECTED_WORDS / LANES;
/// One more than a row, so that a column's entries fall in different banks.
const STRIDE: usize = LANES + 1;
const PIXELS_A_THREAD: usize = 8;

/// The buffers of the backward pass.
#[derive(Clone)]
pub struct BlendGradient {
    /// Fixed-point sums, which become the projected splats' gradient in place.
    pub sums: Buffer,
    /// Whether to fill in the densification score (see [`Projected`]).
    pub scores: bool,
}

impl BlendGradient {
    pub fn new(gpu: &Gpu, splats: usize) -> Result<Self> {
        Ok(Self { sums: gpu.alloc(splats * PROJECTED_WORDS)?, scores: false })
    }

    /// Turns the gradient of `image` into that of the `len` splats that were blended into it.
    pub fn compute(
        &self,
        gpu: &Gpu,
        bins: &Bins,
        (projected, len): (&Buffer, usize),
        image: &Buffer,
        upstream: &Buffer,
    ) {
        let pixels = bins.tiling.width as usize * bins.tiling.height as usize;
        let sums = &self.sums;
        // SAFETY: the bins index the splats' buffers, and the images hold the tiling's pixels.
        unsafe {
            gpu.stage("fixed point", || {
                gpu.clear(&sums.part(0, len * PROJECTED_WORDS));
                let groups = grid_for(pixels.div_ceil(PIXELS_A_THREAD));
                launch_unchecked!(
                    gpu,
                    find_peak,
                    groups,
                    GROUP_DIM,
                    upstream,
                    bins.glare,
                    bins.starts,
                    pixels,
                );
            });
            gpu.pace(bins.work());
            gpu.stage("blend backward", || {
                launch_unchecked!(
                    gpu,
                    blend_backward,
                    bins.tiling.block_grid(),
                    LANES_DIM,
                    projected,
                    bins.pairs.keys,
                    bins.pairs.values,
                    bins.starts,
                    image,
                    upstream,
                    sums,
                    bins.tiling,
                    self.scores,
                    gpu.has_subgroups(),
                );
            });
            gpu.pace(bins.work());
            gpu.stage("fixed point", || {
                launch_unchecked!(
                    gpu,
                    finish_sums,
                    grid_for(len),
                    GROUP_DIM,
                    projected,
                    bins.starts,
                    bins.status,
                    sums,
                    bins.tiling,
                    len,
                );
            });
        }
    }
}

/// Finds the largest pixel gradient, times the picture's glare.
#[cube(launch, create_dummy_kernel)]
fn find_peak(upstream: &[Vec4], glare: &[f32], starts: &mut [Atomic<u32>], pixels: usize) {
    let mut own = 1e-25f32;
    #[unroll]
    for item in 0..PIXELS_A_THREAD {
        let pixel = (CUBE_POS * PIXELS_A_THREAD + item) * GROUP + UNIT_POS as usize;
        own = own.max(upstream[pixel.min(pixels - 1)].abs().dot(Vec4::new(1.0)));
    }
    // Positive floats order as their bits do.
    let (own, most) =
        (u32::reinterpret(own * glare[1]), Shared::<[Atomic<u32>]>::new_slice(1usize));
    if UNIT_POS == 0 {
        most[0].store(own);
    }
    sync_cube();
    if own > most[0].load() {
        most[0].fetch_max(own);
    }
    sync_cube();
    if UNIT_POS == 0 {
        starts[PEAK].fetch_max(most[0].load());
    }
}

/// Fixed-point steps to one unit of gradient, for this splat.
#[cube]
fn steps_a_unit(splat: &Projected, starts: &[u32], tiling: &Tiling) -> f32 {
    let area = core::f32::consts::PI * splat.opacity / (splat.shape.x() * splat.shape.z());
    let summed_alpha = area.min((tiling.width * tiling.height) as f32) + 2.0;
    (i32::MAX as f32 / USUAL_BRIGHTEST) / (summed_alpha * f32::reinterpret(starts[PEAK]))
}

/// A splat's sums over pixels, where w = αT is its weight, g the pixel's gradient and q the
/// gradient by ln α. The pulls are the sums of |gradient by the centre| / 2.
#[derive(CubeType, Clone, Copy)]
#[expand(derive(Clone, Copy))]
struct Sums {
    /// q·u, q·v and q.
    first: Vec3,
    /// q·u², q·u·v, q·v² and the pull in x.
    second: Vec4,
    /// w·g and the pull in y.
    colour: Vec4,
}

/// Sums some rows of the block for one hit, from the (w, q) that its pixels left in `shares`.
#[cube]
fn sum_rows(
    hit: &Hit,
    shares: &Shared<[Vec2]>,
    start: usize,
    gradients: &Array<Vec3>,
    first_row: usize,
    #[comptime] scores: bool,
) -> Sums {
    let mut first = Vec3::new(0.0);
    let mut second = Vec3::new(0.0);
    let mut weighted = Vec3::new(0.0);
    let mut pull = Vec2::new(0.0);
    #[unroll]
    for next in 0..ROWS_A_SHARER {
        let row = first_row + next;
        let u_left = fma(hit.b, row as f32, hit.u0);
        let v = fma(hit.d, row as f32, hit.v0);
        // Σq, Σq·x and Σq·x², whose factors are constants once this is unrolled.
        let mut moments = Vec3::new(0.0);
        #[unroll]
        for column in 0..BLOCK_WIDTH as usize {
            let pixel = row * BLOCK_WIDTH as usize + column;
            let (share, x) = (shares[start + pixel], column as f32);
            weighted += gradients[next * BLOCK_WIDTH as usize + column].times(share.x());
            moments += vec3(1.0, x, x * x).times(share.y());
            if scores {
                let u = fma(hit.a, x, u_left);
                pull += vec2(u, fma(hit.b, u, hit.d * v)).abs().times(share.y().abs());
            }
        }
        let q_u = hit.a * moments.y() + u_left * moments.x();
        let q_u_x = hit.a * moments.z() + u_left * moments.y();
        first += vec3(q_u, v * moments.x(), moments.x());
        second += vec3(hit.a * q_u_x + u_left * q_u, v * q_u, v * v * moments.x());
    }
    Sums { first, second: extend(second, pull.x() * hit.a), colour: extend(weighted, pull.y()) }
}

/// A group owns a block and takes each run of hits in three phases, with no sum across lanes:
/// a thread a pixel retraces the blend; a thread a hit sums over the pixels; a thread a word
/// adds to memory, so that one splat's atomics travel together.
#[cube(launch, create_dummy_kernel)]
fn blend_backward(
    projected: &[Vec4],
    keys: &[u32],
    splats: &[u32],
    starts: &[u32],
    image: &[Vec4],
    upstream: &[Vec4],
    sums: &mut [Atomic<i32>],
    tiling: Tiling,
    #[comptime] scores: bool,
    #[comptime] has_subgroups: bool,
) {
    let block = Block::here(&tiling);
    if !block.in_picture {
        terminate!();
    }
    let lane = UNIT_POS as usize;
    let mut shares = Shared::<[Vec2]>::new_slice(RUN * STRIDE);
    let mut owners = Shared::<[u32]>::new_slice(LANES);
    let mut units = Shared::<[f32]>::new_slice(LANES);

    let mut gradient = Vec4::new(0.0);
    // The gradient times all that is still to be blended into this pixel.
    let mut remainder = 0.0f32;
    if block.pixel_in_picture {
        gradient = upstream[block.pixel];
        remainder = gradient.dot(image[block.pixel]);
    }
    let (slot, first_row) = (lane % RUN, lane / RUN * ROWS_A_SHARER);
    let mut gradients = Array::<Vec3>::new(RUN);
    #[unroll]
    for pixel in 0..RUN {
        gradients[pixel] =
            upstream[block.pixel_at(first_row * BLOCK_WIDTH as usize + pixel, &tiling)].xyz();
    }
    let mut transmittance = f32::cast_from(block.pixel_in_picture);
    let mut hits = Hits::new(block, starts, has_subgroups);
    loop {
        let (count, splat) = hits.next_batch(keys, splats, projected);
        owners[lane] = splat;
        units[lane] = steps_a_unit(&Projected::load(projected, splat as usize), starts, &tiling);
        for first in range_stepped(0, count, RUN) {
            // Held in registers until the run ends: loads are not moved past a shared store.
            let mut held = Array::<Vec2>::new(RUN);
            #[unroll]
            for next in 0..RUN {
                let hit = hits.get(first + next);
                let blended = hit.blend(block.offset, transmittance);
                let (alpha, weight) = (blended.alpha, blended.alpha * transmittance);
                let own = weight * (gradient.xyz().dot(hit.colour) + gradient.w());
                remainder -= own;
                let by_log_alpha = own - remainder * alpha / (1.0 - alpha);
                held[next] = vec2(weight, select(alpha < ALPHA_MAX, by_log_alpha, 0.0));
                transmittance = blended.transmittance;
            }
            #[unroll]
            for next in 0..RUN {
                shares[next * STRIDE + lane] = held[next];
            }
            sync_cube();
            let own = sum_rows(
                &hits.get(first + slot),
                &shares,
                slot * STRIDE,
                &gradients,
                first_row,
                scores,
            );
            let unit = units[first + slot];
            sync_cube();
            stage(&mut shares, 3 * lane, extend(own.first.times(unit), 0.0));
            stage(&mut shares, 3 * lane + 1, own.second.times(unit));
            stage(&mut shares, 3 * lane + 2, own.colour.times(unit));
            sync_cube();
            let mut steps = Array::<i32>::new(ROUNDS);
            let mut targets = Array::<usize>::new(ROUNDS);
            #[unroll]
            for round in 0..ROUNDS {
                let word = round * LANES + lane;
                let mut sum = 0.0f32;
                #[unroll]
                for sharer in 0..SHARERS {
                    let pair = shares[(sharer * RUN * PROJECTED_WORDS + word) / 2];
                    sum += select(lane & 1 == 0, pair.x(), pair.y());
                }
                let owner = owners[first + word / PROJECTED_WORDS] as usize;
                steps[round] = i32::cast_from(sum.round());
                targets[round] = owner * PROJECTED_WORDS + word % PROJECTED_WORDS;
            }
            #[unroll]
            for round in 0..ROUNDS {
                if steps[round] != 0 {
                    sums[targets[round]].fetch_add(steps[round]);
                }
            }
            sync_cube();
        }
        let unfinished = hits.ballot.threads_where(transmittance > 0.0);
        if count < LANES || unfinished == 0 {
            break;
        }
    }
}

#[cube]
fn stage(shares: &mut Shared<[Vec2]>, cell: usize, sums: Vec4) {
    shares[2 * cell] = vec2(sums.x(), sums.y());
    shares[2 * cell + 1] = vec2(sums.z(), sums.w());
}

#[cube]
fn from_fixed_point(steps: UVec4, unit: f32) -> Vec4 {
    Vec4::cast_from(Vector::<i32, Const<4>>::reinterpret(steps)).times(unit)
}

/// A thread owns a splat, and turns its sums into the gradient of a [`Projected`]. The first also
/// counts the step, or marks it as void.
#[cube(launch, create_dummy_kernel)]
fn finish_sums(
    projected: &[Vec4],
    starts: &[u32],
    status: &mut [u32],
    sums: &mut [UVec4],
    tiling: Tiling,
    len: usize,
) {
    let splat = ABSOLUTE_POS;
    if splat == 0 {
        if status[OVERFLOWED] != 0 {
            sums[0] = UVec4::reinterpret(Vec4::new(1.0));
            terminate!();
        }
        status[COMPLETED_STEPS] += 1;
    }
    if splat >= len || Projected::is_hidden(projected, splat) {
        terminate!();
    }
    let it = Projected::load(projected, splat);
    let unit = 1.0f32 / steps_a_unit(&it, starts, &tiling);
    let first = from_fixed_point(sums[3 * splat], unit);
    let second = from_fixed_point(sums[3 * splat + 1], unit);
    let colour = from_fixed_point(sums[3 * splat + 2], unit);
    let (a, b, d) = (it.shape.x(), it.shape.y(), it.shape.z());
    let by_x = 2.0 * a * first.x();
    let by_y = 2.0 * (b * first.x() + d * first.y());
    let by_shape = vec3((second.x() - second.y() * b / d) / a, second.y() / d, second.z() / d);
    sums[3 * splat] = UVec4::reinterpret(vec4(by_x, by_y, first.z() / it.opacity, 0.0));
    sums[3 * splat + 1] = UVec4::reinterpret(extend(by_shape.times(-2.0), second.w()));
    sums[3 * splat + 2] = UVec4::reinterpret(colour);
}

/// Whether this picture or an earlier one overflowed. A sound gradient has none by depth.
#[cube]
pub fn is_void(gradient: &[Vec4]) -> bool {
    Projected::load(gradient, 0).depth != 0.0
}
