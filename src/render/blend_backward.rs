//! Blending's backward pass, which adds up [`super::sums`].

use anyhow::Result;

use super::bin::{Bins, COMPLETED_STEPS, OVERFLOWED, PEAK};
use super::hits::{Block, Hit, Hits, LANES, LANES_DIM, PIXELS_A_LANE, own_offset};
use super::projected::{ALPHA_MAX, PROJECTED_WORDS, Projected, TRANSMITTANCE_MIN};
use super::regroup::{RUN, Regrouper, SIDE};
use super::sums::{GRADIENT_WORDS, PEAK_WORD, SCORED_WORDS, Sums, VOID, steps_a_unit};
use super::tiling::Tiling;
use crate::gpu::group::Subgroups;
use crate::gpu::kernel::*;
use crate::gpu::{Buffer, Gpu};

const PIXELS_A_THREAD: usize = 8;

/// The buffers of the backward pass.
#[derive(Clone)]
pub struct BlendGradient {
    /// Zero before the pass. Whoever reads them leaves them so.
    pub sums: Buffer,
    /// Whether to sum the pulls, for densification.
    pub scores: bool,
    /// A block is left once none of its pixels lets more than this through.
    pub faintest: f32,
    /// Whether to turn the sums into a gradient in place, which the optimiser does for itself.
    pub converts: bool,
}

impl BlendGradient {
    pub fn new(gpu: &Gpu, splats: usize) -> Result<Self> {
        let sums = gpu.alloc(splats.max(1) * PROJECTED_WORDS)?;
        Ok(Self { sums, scores: false, faintest: TRANSMITTANCE_MIN, converts: true })
    }

    /// Carries the gradient of `image` back to the `len` splats that were blended into it.
    pub fn compute(
        &self,
        gpu: &Gpu,
        bins: &Bins,
        (projected, len): (&Buffer, usize),
        image: &Buffer,
        upstream: &Buffer,
    ) {
        let Bins { pairs, starts, tiling, glare, status } = bins;
        let (sums, pixels) = (&self.sums, tiling.pixels());
        // SAFETY: the bins index the splats' buffers, and the images hold the tiling's pixels.
        unsafe {
            gpu.stage("fixed point", || {
                let groups = grid_for(pixels.div_ceil(PIXELS_A_THREAD));
                launch_unchecked!(
                    gpu, find_peak, groups, GROUP_DIM, upstream, glare, starts, status, pixels
                );
            });
            gpu.pace(bins.work());
            gpu.stage("blend backward", || {
                launch_unchecked!(
                    gpu,
                    blend_backward,
                    tiling.block_grid(),
                    LANES_DIM,
                    projected,
                    pairs.keys,
                    pairs.values,
                    starts,
                    image,
                    upstream,
                    sums,
                    tiling,
                    self.faintest,
                    self.scores,
                    gpu.subgroups(),
                );
            });
            gpu.pace(bins.work());
        }
        if self.converts {
            launch!(
                gpu,
                convert_sums,
                grid_for(len),
                GROUP_DIM,
                projected,
                starts,
                sums,
                tiling,
                len
            );
        }
    }
}

/// Finds the largest pixel gradient, times the picture's glare. The first thread also counts the
/// step, or marks it as void.
#[cube(launch, create_dummy_kernel)]
fn find_peak(
    upstream: &[Vec4],
    glare: &[f32],
    starts: &mut [Atomic<u32>],
    status: &mut [u32],
    pixels: usize,
) {
    let mut own = 1e-25f32;
    #[unroll]
    for item in 0..PIXELS_A_THREAD {
        let pixel = (CUBE_POS * PIXELS_A_THREAD + item) * GROUP + UNIT_POS as usize;
        own = own.max(upstream[pixel.min(pixels - 1)].abs().dot(Vec4::new(1.0)));
    }
    // Positive floats order as their bits do.
    let mut own = u32::reinterpret(own * glare[1]).min(VOID - 1);
    if ABSOLUTE_POS == 0 {
        if status[OVERFLOWED] == 0 {
            status[COMPLETED_STEPS] += 1;
        } else {
            own = VOID;
        }
    }
    let most = Shared::<[Atomic<u32>]>::new_slice(1usize);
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

/// A pixel as the blend is retraced.
#[derive(CubeType)]
struct Retraced {
    gradient: Vec4,
    transmittance: f32,
    /// The gradient times all that is still to be blended into the pixel.
    remainder: f32,
}

#[cube]
impl Retraced {
    fn new(
        block: &Block,
        #[comptime] right: usize,
        image: &[Vec4],
        upstream: &[Vec4],
        tiling: &Tiling,
    ) -> Retraced {
        let (exists, pixel) = block.pixel(UNIT_POS as usize * PIXELS_A_LANE + right, tiling);
        let gradient = upstream[pixel];
        Retraced {
            gradient,
            transmittance: f32::cast_from(exists),
            remainder: gradient.dot(image[pixel]),
        }
    }

    /// Blends one more hit, and returns its w and q.
    fn blend(&mut self, hit: &Hit, offset: Vec2, #[comptime] right: usize) -> Vec2 {
        let (alpha, g, colour) = (hit.alpha(offset, right), self.gradient, hit.colour);
        let taken = alpha * self.transmittance;
        self.transmittance -= taken;
        let goes_on = self.transmittance >= TRANSMITTANCE_MIN;
        let weight = select(goes_on, taken, 0.0);
        let shade = fma(g.x(), colour.x(), fma(g.y(), colour.y(), fma(g.z(), colour.z(), g.w())));
        self.remainder = fma(-weight, shade, self.remainder);
        let by_log_alpha = taken * (shade - self.remainder / self.transmittance);
        vec2(weight, select(goes_on && alpha < ALPHA_MAX, by_log_alpha, 0.0))
    }
}

/// Sums one row of the block for one hit, from each pixel's (w, q) and gradient.
#[cube]
pub fn sum_row(
    hit: &Hit,
    row: usize,
    shares: &Array<Vec2>,
    gradients: &Array<Vec3>,
    #[comptime] scores: bool,
) -> Array<f32> {
    let u_left = fma(hit.b, row as f32, hit.u0);
    let v = fma(hit.d, row as f32, hit.v0);
    // Σq, Σq·x and Σq·x², whose factors are constants once this is unrolled.
    let mut moments = vec3(shares[0].y(), 0.0, 0.0);
    let mut weighted = gradients[0].times(shares[0].x());
    let mut pull = Vec2::new(0.0);
    #[unroll]
    for column in 0..SIDE {
        let (q, x) = (shares[column].y(), column as f32);
        if comptime!(column > 0) {
            moments += vec3(1.0, x, x * x).times(q);
            weighted += gradients[column].times(shares[column].x());
        }
        if scores {
            let u = fma(hit.a, x, u_left);
            pull += vec2(u, fma(hit.b, u, hit.d * v)).abs().times(q.abs());
        }
    }
    let q_u = hit.a * moments.y() + u_left * moments.x();
    let q_u_x = hit.a * moments.z() + u_left * moments.y();
    let q_v = v * moments.x();
    let mut sums = Array::<f32>::new(SCORED_WORDS);
    sums[0] = q_u;
    sums[1] = q_v;
    sums[2] = moments.x();
    sums[3] = hit.a * q_u_x + u_left * q_u;
    sums[4] = v * q_u;
    sums[5] = v * q_v;
    sums[6] = weighted.x();
    sums[7] = weighted.y();
    sums[8] = weighted.z();
    sums[9] = pull.x() * hit.a;
    sums[10] = pull.y();
    sums
}

/// A group owns a block and takes each run of hits in three phases: a thread two pixels retraces
/// the blend; a thread a row of a hit sums over the pixels; a thread a word sums the rows and
/// adds to memory, so that
/// one splat's atomics travel together.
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
    faintest: f32,
    #[comptime] scores: bool,
    #[comptime] subgroups: Subgroups,
) {
    let words = comptime!(if scores { SCORED_WORDS } else { GRADIENT_WORDS });
    let (block, peak) = (Block::here(&tiling), starts[PEAK]);
    if ABSOLUTE_POS == 0 {
        sums[PEAK_WORD].store(i32::reinterpret(peak));
    }
    if !block.in_picture || peak == VOID {
        terminate!();
    }
    let lane = UNIT_POS as usize;
    let mut regrouper = Regrouper::new(comptime!(subgroups == Subgroups::Wide));
    let mut owners = Shared::<[u32]>::new_slice(LANES);
    let mut units = Shared::<[f32]>::new_slice(LANES);
    let mut left = Retraced::new(&block, 0usize, image, upstream, &tiling);
    let mut right = Retraced::new(&block, 1usize, image, upstream, &tiling);
    let (slot, row, offset) = (lane % RUN, lane / RUN, own_offset());
    let gradients = row_gradients(left.gradient, right.gradient, &mut regrouper);
    let mut hits = Hits::new(block, starts, subgroups);
    loop {
        let (count, splat) = hits.next_batch(keys, splats, projected);
        let it = Projected::load(projected, splat as usize);
        let unit = steps_a_unit(it.opacity, it.shape, tiling.width * tiling.height, peak);
        owners[lane] = splat * PROJECTED_WORDS as u32;
        units[lane] = select(lane < count, unit, 0.0);
        sync_cube();
        let mut goes_on = count == LANES;
        for first in range_stepped(0, count, RUN) {
            let mut pixels = Array::<Vec4>::new(RUN);
            #[unroll]
            for next in 0..RUN {
                let hit = hits.get(first + next);
                let (one, other) =
                    (left.blend(&hit, offset, 0usize), right.blend(&hit, offset, 1usize));
                pixels[next] = vec4(one.x(), one.y(), other.x(), other.y());
            }
            let shares = regrouper.rows(&mut pixels);
            let own = sum_row(&hits.get(first + slot), row, &shares, &gradients, scores);
            let steps = regrouper.totals(&own, words).times(units[first + slot]).round();
            let word = owners[first + slot] as usize + row;
            if steps.x() != 0.0 {
                sums[word].fetch_add(i32::cast_from(steps.x()));
            }
            if steps.y() != 0.0 && SIDE + row < words {
                sums[word + SIDE].fetch_add(i32::cast_from(steps.y()));
            }
            let is_clear = left.transmittance.max(right.transmittance) >= faintest;
            if hits.ballot.threads_where(is_clear) == 0 {
                goes_on = false;
                break;
            }
        }
        if !goes_on {
            break;
        }
    }
}

/// The gradients of this thread's row, from those of each thread's own two pixels. Were they read
/// from memory, a driver might read them again in every run.
#[cube]
pub fn row_gradients(left: Vec4, right: Vec4, regrouper: &mut Regrouper) -> Array<Vec3> {
    let mut red_green = Array::<Vec4>::new(RUN);
    let mut blue = Array::<Vec4>::new(RUN);
    #[unroll]
    for hit in 0..RUN {
        red_green[hit] = vec4(left.x(), left.y(), right.x(), right.y());
        blue[hit] = vec4(left.z(), 0.0, right.z(), 0.0);
    }
    let (red_green, blue) = (regrouper.rows(&mut red_green), regrouper.rows(&mut blue));
    let mut gradients = Array::<Vec3>::new(SIDE);
    #[unroll]
    for column in 0..SIDE {
        gradients[column] = vec3(red_green[column].x(), red_green[column].y(), blue[column].x());
    }
    gradients
}

/// A thread owns a splat, and turns its sums into the gradient of a [`Projected`].
#[cube(launch, create_dummy_kernel)]
fn convert_sums(
    projected: &[Vec4],
    starts: &[u32],
    sums: &mut [UVec4],
    tiling: Tiling,
    len: usize,
) {
    let splat = ABSOLUTE_POS;
    if splat >= len {
        terminate!();
    }
    let (it, own) = (Projected::load(projected, splat), Sums::take(sums, splat));
    let by = own.gradient(it.opacity, it.shape, tiling.width * tiling.height, starts[PEAK]);
    if Projected::is_hidden(projected, splat) || !own.is_touched() {
        sums[3 * splat + 2] = UVec4::new(0);
    } else {
        sums[3 * splat] = UVec4::reinterpret(vec4(by.centre.x(), by.centre.y(), by.opacity, 0.0));
        sums[3 * splat + 1] = UVec4::reinterpret(extend(by.shape, by.spare.x()));
        sums[3 * splat + 2] = UVec4::reinterpret(extend(by.colour, by.spare.y()));
    }
}
