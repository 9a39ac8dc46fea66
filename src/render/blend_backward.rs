//! Blending's backward pass, which adds up [`super::sums`].

use anyhow::Result;

use super::bin::{Bins, COMPLETED_STEPS, OVERFLOWED, PEAK};
use super::hits::{Block, Hits, LANES, LANES_DIM, own_offset};
use super::projected::{PROJECTED_WORDS, Projected, TRANSMITTANCE_MIN};
use super::regroup::{RUN, Regrouper, SIDE};
use super::retrace::{Retraced, row_gradients, sum_row, sum_row_depths};
use super::segments::{SavedBlends, Segments};
use super::sums::{
    GRADIENT_WORDS, PEAK_WORD, SCORED_WORDS, Sums, VOID, depth_steps_a_unit, steps_a_unit,
};
use super::surface_texel::plane_over;
use super::tiling::{BLOCKS, Tiling};
use crate::gpu::group::Subgroups;
use crate::gpu::kernel::*;
use crate::gpu::{Buffer, Gpu};

const PIXELS_A_THREAD: usize = 8;

/// The buffers of the backward pass.
#[derive(Clone)]
pub struct BlendGradient {
    /// Zero before the pass. Whoever reads them leaves them so.
    pub sums: Buffer,
    /// Whether to sum the absolute gradients, for densification.
    pub scores: bool,
    /// A block is done once the transmittance of all its pixels is under this.
    pub transmittance_cutoff: f32,
    /// Whether to turn the sums into a gradient in place, which the optimiser does for itself.
    pub converts: bool,
}

impl BlendGradient {
    pub fn new(gpu: &Gpu, splats: usize) -> Result<Self> {
        let sums = gpu.alloc(splats.max(1) * PROJECTED_WORDS)?;
        Ok(Self { sums, scores: false, transmittance_cutoff: TRANSMITTANCE_MIN, converts: true })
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
        let Bins { starts, tiling, glare, status, .. } = bins;
        let (sums, pixels) = (&self.sums, tiling.pixels());
        // SAFETY: the gradient holds the tiling's pixels.
        gpu.stage("fixed point", || unsafe {
            let groups = grid_for(pixels.div_ceil(PIXELS_A_THREAD));
            launch_unchecked!(
                gpu, find_peak, groups, GROUP_DIM, upstream, glare, starts, status, pixels
            );
        });
        let Self { transmittance_cutoff, scores, .. } = *self;
        let pass = Backward { image, upstream, peaks: None, sums, transmittance_cutoff, scores };
        gpu.stage("blend backward", || pass.run(gpu, bins, projected));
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

/// One backward pass over colours, or over depths and normals.
pub(super) struct Backward<'a> {
    pub image: &'a Buffer,
    pub upstream: &'a Buffer,
    /// Only a surface has these. The colours' peak is among the bins' `starts`.
    pub peaks: Option<&'a Buffer>,
    pub sums: &'a Buffer,
    pub transmittance_cutoff: f32,
    pub scores: bool,
}

impl Backward<'_> {
    pub fn run(&self, gpu: &Gpu, bins: &Bins, projected: &Buffer) {
        let Bins { pairs, starts, tiling, .. } = bins;
        let saved = bins.saved.as_ref().filter(|_| self.peaks.is_none());
        let (segments, states) = SavedBlends::segments(saved, tiling);
        gpu.pace(bins.work());
        // SAFETY: the bins index the splats' buffers, the images hold the tiling's pixels, and the
        // saved states those of each segment.
        unsafe {
            launch_unchecked!(
                gpu,
                blend_backward,
                tiling.block_grid(segments.count),
                LANES_DIM,
                projected,
                pairs.keys,
                pairs.values,
                starts,
                self.image,
                self.upstream,
                self.peaks.or(states).unwrap_or(starts),
                self.sums,
                tiling,
                segments,
                self.transmittance_cutoff,
                self.scores,
                self.peaks.is_some(),
                gpu.subgroups(),
            );
        }
        gpu.pace(bins.work());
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

/// A group owns a segment of a block, and takes each run of hits in three phases. First a thread
/// owns two pixels and retraces their blend. Then it owns one row of one hit, and sums over that
/// row. Last it owns one word, sums the rows and adds to memory, so that one splat's atomics travel
/// together.
///
/// It can bind no further buffer, so `extra` is a surface's peaks or else the saved states.
#[cube(launch, create_dummy_kernel)]
fn blend_backward(
    projected: &[Vec4],
    keys: &[u32],
    splats: &[u32],
    starts: &[u32],
    image: &[Vec4],
    upstream: &[Vec4],
    extra: &[UVec4],
    sums: &mut [Atomic<i32>],
    tiling: Tiling,
    segments: Segments,
    transmittance_cutoff: f32,
    #[comptime] scores: bool,
    #[comptime] is_surface: bool,
    #[comptime] subgroups: Subgroups,
) {
    let words = comptime!(match (is_surface, scores) {
        (true, _) => PROJECTED_WORDS,
        (false, true) => SCORED_WORDS,
        (false, false) => GRADIENT_WORDS,
    });
    let (number, blocks) = (CUBE_POS as u32, tiling.tiles * BLOCKS);
    let (block, segment) = (Block::at(number % blocks, &tiling), number / blocks);
    let (first_pair, end) = segments.range(starts, block.tile, segment);
    let peak = if is_surface { extra[0].extract(0usize) } else { starts[PEAK] };
    if comptime!(!is_surface) && ABSOLUTE_POS == 0 {
        sums[PEAK_WORD].store(i32::reinterpret(peak));
    }
    if !block.in_picture || first_pair == end || peak == VOID {
        terminate!();
    }
    let (lane, pixels) = (UNIT_POS as usize, tiling.width * tiling.height);
    let mut regrouper = Regrouper::new(comptime!(subgroups == Subgroups::Wide));
    let mut owners = Shared::<[u32]>::new_slice(LANES);
    let mut units = Shared::<[f32]>::new_slice(LANES);
    // A surfel's plane, and in the last lane its depth's fixed-point unit.
    let mut planes = Shared::<[Vec4]>::new_slice(comptime!(if is_surface { LANES } else { 1 }));
    let mut left = Retraced::new(&block, 0usize, image, upstream, &tiling, is_surface);
    let mut right = Retraced::new(&block, 1usize, image, upstream, &tiling, is_surface);
    let mut hits = Hits::new(block, starts, subgroups);
    hits.seek(first_pair, end);
    if comptime!(!is_surface) && segment > 0 {
        let states = ((segment - 1) * pixels) as usize;
        left.resume(Vec4::reinterpret(extra[states + left.pixel]));
        right.resume(Vec4::reinterpret(extra[states + right.pixel]));
        let is_clear = left.transmittance.max(right.transmittance) >= transmittance_cutoff;
        if hits.ballot.threads_where(is_clear) == 0 {
            terminate!();
        }
    }
    let (slot, row, offset) = (lane % RUN, lane / RUN, own_offset());
    let gradients = row_gradients(left.gradient, right.gradient, &mut regrouper);
    let mut grad_depths = Array::<Vec3>::new(SIDE);
    if is_surface {
        let of_row = row_gradients(left.grad_depths, right.grad_depths, &mut regrouper);
        #[unroll]
        for column in 0..SIDE {
            grad_depths[column] = of_row[column];
        }
    }

    loop {
        let (count, splat) = hits.next_batch(keys, splats, projected);
        let own = Projected::load(projected, splat as usize);
        owners[lane] = splat * PROJECTED_WORDS as u32;
        units[lane] = select(lane < count, steps_a_unit(own.opacity, own.shape, pixels, peak), 0.0);
        if is_surface {
            let depth_peak = extra[0].extract(1usize);
            let unit = select(lane < count, depth_steps_a_unit(own.shape, pixels, depth_peak), 0.0);
            planes[lane] = extend(plane_over(&block, &own, lane < count).xyz(), unit);
        }
        sync_cube();

        let mut goes_on = count == LANES;
        for first in range_stepped(0, count, RUN) {
            let mut pairs = Array::<Vec4>::new(RUN);
            #[unroll]
            for next in 0..RUN {
                let hit = hits.get(first + next);
                let plane = if is_surface { planes[first + next] } else { Vec4::new(0.0) };
                let one = left.blend(&hit, plane, offset, 0usize, is_surface);
                let other = right.blend(&hit, plane, offset, 1usize, is_surface);
                pairs[next] = vec4(one.x(), one.y(), other.x(), other.y());
            }
            let (mut shares, hit) = (regrouper.rows(&mut pairs), hits.get(first + slot));
            let mut of_row = Array::<f32>::new(PROJECTED_WORDS);
            let mut unit = Vec2::new(units[first + slot]);
            if is_surface {
                sum_row_depths(&hit, row, &mut shares, &grad_depths, &mut of_row);
                let is_depth = SIDE + row >= GRADIENT_WORDS;
                unit = vec2(unit.x(), select(is_depth, planes[first + slot].w(), unit.x()));
            }
            sum_row(&hit, row, &shares, &gradients, &mut of_row, scores);
            let steps = (regrouper.totals(&of_row, words) * unit).round();
            let word = owners[first + slot] as usize + row;
            if steps.x() != 0.0 {
                sums[word].fetch_add(i32::cast_from(steps.x()));
            }
            if steps.y() != 0.0 && SIDE + row < words {
                sums[word + SIDE].fetch_add(i32::cast_from(steps.y()));
            }
            let is_clear = left.transmittance.max(right.transmittance) >= transmittance_cutoff;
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
    let grad = own.gradient(it.opacity, it.shape, tiling.width * tiling.height, starts[PEAK]);
    if Projected::is_hidden(projected, splat) || !own.is_touched() {
        sums[3 * splat + 2] = UVec4::new(0);
    } else {
        sums[3 * splat] =
            UVec4::reinterpret(vec4(grad.centre.x(), grad.centre.y(), grad.opacity, 0.0));
        sums[3 * splat + 1] = UVec4::reinterpret(extend(grad.shape, grad.spare.x()));
        sums[3 * splat + 2] = UVec4::reinterpret(extend(grad.colour, grad.spare.y()));
    }
}
