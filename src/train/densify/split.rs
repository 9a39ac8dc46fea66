//! Densification, the adaptive density control of 3DGS (Kerbl et al. 2023): pruning faded splats
//! and splitting those with the largest absolute gradient.
//!
//! Children take their parent's place, so the model keeps the Morton order that it began in.

use anyhow::Result;
use glam::DVec3;

use crate::geometry::Plot;
use crate::gpu::group::{SUM_ROOM, prefix_sum};
use crate::gpu::kernel::*;
use crate::gpu::{Buffer, DROPPED, Gpu, List};
use crate::render::Table;
use crate::render::device::{
    COLOUR_COLUMNS, GEOMETRY_COLUMNS, Gaussian, PROJECTED_WORDS, cell, load_channel,
};
use crate::train::optimiser::MOMENT_COLUMNS;
use crate::train::step::Stepper;

/// Children lie this many standard deviations along the longest axis, and shrink and fade by
/// these factors, so that together they look like their parent.
const CHILD_OFFSET: f32 = 1.35;
const LONG_AXIS: f32 = 0.55;
const OTHER_AXES: f32 = 0.893;
const CHILD_OPACITY: f32 = 0.6;
/// The opacity logit of far splats that are not drawn until densification ends, and their opacity
/// from then on.
pub const DORMANT: f32 = -20.0;
pub const FAR_OPACITY: f32 = 0.95;
const SCORE_BITS: u32 = 24;
/// A source is a splat's index, with these bits set for a child and for the second child.
const CHILD: u32 = 1 << 31;
const SECOND: u32 = 1 << 30;
const SCRATCH_COLUMNS: usize = PROJECTED_WORDS / 4;

uniforms! {
    /// A [`Plot`] as the splats' positions count. The default holds everything.
    Focus {
        across: Triple,
        along: Triple,
        low: Triple,
        high: Triple,
    }
}

impl Focus {
    pub fn on(plot: &Plot, origin: DVec3) -> Self {
        let [low, high] = [plot.low, plot.high].map(|it| (it - plot.on_ground(origin)).extend(0.0));
        let [across, along, low, high] =
            [plot.axes[0], plot.axes[1], low, high].map(|it| it.as_vec3().into());
        Self { across, along, low, high }
    }
}

#[cube]
impl Focus {
    fn holds(&self, position: Vec3) -> bool {
        let (x, y) = (self.across.get().dot(position), self.along.get().dot(position));
        x >= self.low.x && x <= self.high.x && y >= self.low.y && y <= self.high.y
    }
}

uniforms! {
    Pruning {
        fade: f32,
        min_opacity: f32,
        /// Splats that lie further out do not fade: the sky that no photo shows must stay too.
        horizon: f32,
        /// Whether dormant splats wake.
        wakes: u32,
        /// A share of the splats to drop at random, when memory has run out.
        shed: f32,
        /// Only splats in it are split.
        focus: Focus,
    }
}

impl Stepper {
    /// Prunes, then splits until there are `target` splats or half of the scored ones are split.
    /// Returns how many were dropped for not being finite. Borrows buffers that steps overwrite.
    pub fn densify(&mut self, gpu: &Gpu, pruning: Pruning, target: usize) -> Result<usize> {
        let count = self.pages.len();
        (0..count).map(|page| self.densify_page(gpu, page, pruning, (target + page) / count)).sum()
    }

    fn densify_page(
        &mut self,
        gpu: &Gpu,
        page: usize,
        pruning: Pruning,
        target: usize,
    ) -> Result<usize> {
        let binner = &self.pipeline.rasterizer.binner;
        let (parameters, len) = (&self.pages[page], self.pages[page].model.len);
        let (copies, tally) = (&binner.boxes, &self.tally);
        let List { keys, len: listed, .. } = &binner.splats.input;
        let [geometry, red, green, blue, moments, absolute_gradients] = parameters.tables();
        gpu.clear(tally);
        let [shapes, reds, greens, blues] = parameters.model.tables().map(|it| &it.buffer);
        launch!(
            gpu,
            mark_finite,
            grid_for(len),
            GROUP_DIM,
            shapes,
            reds,
            greens,
            blues,
            copies,
            len,
            parameters.model.precision.is_compact()
        );
        launch!(
            gpu,
            prune_and_rank,
            grid_for(len),
            GROUP_DIM,
            geometry.buffer,
            absolute_gradients.buffer,
            copies,
            keys,
            tally,
            pruning,
            len,
        );
        let best = binner.splats.sort_indices(SCORE_BITS, len);
        let counts = gpu.read_bytes(&[tally, &best.len])?;
        let word = |buffer: usize, index: usize| {
            bytemuck::pod_read_unaligned::<u32>(&counts[buffer][4 * index..][..4]) as usize
        };
        let (kept, non_finite, scored) = (word(0, 0), word(0, 1), word(1, 0));
        let splits = target.min(parameters.capacity).saturating_sub(kept).min(scored / 2);
        launch!(gpu, choose, grid_for(splits), GROUP_DIM, best.values, copies, splits);

        gpu.write(listed, &[len as u32]);
        binner.scan.run(copies, listed, len);
        let (sources, grown) = (keys, kept + splits);
        let offsets = &binner.scan.offsets;
        launch!(gpu, list_sources, grid_for(len), GROUP_DIM, copies, offsets, sources, len);
        for table in [geometry, red, green, blue, moments] {
            rearrange(gpu, table, sources, grown, &self.pipeline.projected);
        }
        gpu.clear(&absolute_gradients.buffer);
        let (geometry, moments) = (&geometry.buffer, &moments.buffer);
        launch!(gpu, split, grid_for(grown), GROUP_DIM, sources, geometry, moments, grown);
        self.pages[page].model.len = grown;
        Ok(non_finite)
    }
}

/// Moves a few columns at a time through `scratch`, so that densifying needs no memory of its own.
fn rearrange(gpu: &Gpu, table: &Table, sources: &Buffer, len: usize, scratch: &Buffer) {
    for first in (0..table.columns).step_by(SCRATCH_COLUMNS) {
        let end = table.columns.min(first + SCRATCH_COLUMNS);
        for gathers in [true, false] {
            let (groups, cells) = (grid_for(len), &table.buffer);
            launch!(
                gpu,
                move_cells,
                groups,
                GROUP_DIM,
                sources,
                cells,
                scratch,
                table.columns,
                first,
                end,
                len,
                gathers,
            );
        }
    }
}

#[cube]
fn logit(opacity: f32) -> f32 {
    (opacity / (1.0 - opacity).max(1e-6)).ln()
}

/// A thread owns a splat, and gives it one copy if all of it is finite, and else none.
#[cube(launch, create_dummy_kernel)]
fn mark_finite(
    geometry: &[Vec4],
    red: &[UVec4],
    green: &[UVec4],
    blue: &[UVec4],
    copies: &mut [u32],
    len: usize,
    #[comptime] is_compact: bool,
) {
    let splat = ABSOLUTE_POS;
    if splat >= len {
        terminate!();
    }
    let gaussian = Gaussian::load(geometry, splat);
    let mut all = extend(gaussian.position + gaussian.log_scale.exp(), gaussian.opacity_logit)
        + gaussian.rotation;
    if !is_compact {
        let (red, green, blue) = (
            load_channel(red, splat, is_compact),
            load_channel(green, splat, is_compact),
            load_channel(blue, splat, is_compact),
        );
        #[unroll]
        for column in 0..COLOUR_COLUMNS {
            all += red[column] + green[column] + blue[column];
        }
    }
    copies[splat] = u32::cast_from(is_finite(all.dot(Vec4::new(1.0))));
}

/// A thread owns a splat: fades it, decides whether it stays, and gives it a key, best first.
/// The tally counts those kept and those not finite.
#[cube(launch, create_dummy_kernel)]
fn prune_and_rank(
    geometry: &mut [Vec4],
    absolute_gradients: &[Vec4],
    copies: &mut [u32],
    keys: &mut [u32],
    tally: &mut [Atomic<u32>],
    pruning: Pruning,
    len: usize,
) {
    let splat = ABSOLUTE_POS;
    // Both counts, in the halves of a word.
    let mut counts = 0u32;
    if splat < len {
        let mut gaussian = Gaussian::load(&*geometry, splat);
        let finite = copies[splat] != 0;
        let is_near = gaussian.position.magnitude() < pruning.horizon;
        let is_dormant = !is_near && gaussian.opacity_logit < DORMANT / 2.0;
        let faded = gaussian.opacity() - select(is_near, pruning.fade, 0.0);
        let opacity = select(is_dormant, FAR_OPACITY, faded);
        let (score, views) = (absolute_gradients[splat].x(), absolute_gradients[splat].y());
        let is_shed = chance(splat as u32) < pruning.shed;
        let stays = finite && opacity >= pruning.min_opacity && !is_shed;
        let mut key = DROPPED.runtime();
        if stays {
            gaussian.opacity_logit =
                select(is_dormant && pruning.wakes == 0, DORMANT, logit(opacity));
            gaussian.store(geometry, splat);
            if score > 0.0 && pruning.focus.holds(gaussian.position) {
                key = (0x7fff_ffff - u32::reinterpret(score / views.sqrt())) >> (31 - SCORE_BITS);
            }
        }
        copies[splat] = u32::cast_from(stays);
        keys[splat] = key;
        counts = u32::cast_from(stays) | u32::cast_from(!finite) << 16;
    }
    let (_, counts) = prefix_sum(counts, &mut Shared::<[u32]>::new_slice(SUM_ROOM));
    if UNIT_POS == 0 {
        tally[0].fetch_add(counts & 0xffff);
        tally[1].fetch_add(counts >> 16);
    }
}

#[cube(launch, create_dummy_kernel)]
fn choose(best: &[u32], copies: &mut [u32], splits: usize) {
    if ABSOLUTE_POS < splits {
        copies[best[ABSOLUTE_POS] as usize] = 2;
    }
}

/// A thread owns an old splat, and names it as the source of its new rows.
#[cube(launch, create_dummy_kernel)]
fn list_sources(copies: &[u32], offsets: &[u32], sources: &mut [u32], len: usize) {
    let splat = ABSOLUTE_POS;
    if splat < len {
        let row = offsets[splat] as usize;
        if copies[splat] == 1 {
            sources[row] = splat as u32;
        } else if copies[splat] == 2 {
            sources[row] = splat as u32 | CHILD;
            sources[row + 1] = splat as u32 | CHILD | SECOND;
        }
    }
}

/// A thread owns a new row, and gathers it into the scratch buffer or copies it back.
#[cube(launch, create_dummy_kernel)]
fn move_cells(
    sources: &[u32],
    table: &mut [UVec4],
    scratch: &mut [UVec4],
    columns: usize,
    first: usize,
    end: usize,
    len: usize,
    #[comptime] gathers: bool,
) {
    let row = ABSOLUTE_POS;
    if row < len {
        for column in first..end {
            let spare = (column - first) * len + row;
            if gathers {
                scratch[spare] = table[cell((sources[row] % SECOND) as usize, column, columns)];
            } else {
                table[cell(row, column, columns)] = scratch[spare];
            }
        }
    }
}

/// A thread owns a new row, and turns a copy of a parent into a child.
#[cube(launch, create_dummy_kernel)]
fn split(sources: &[u32], geometry: &mut [Vec4], moments: &mut [Vec4], len: usize) {
    let row = ABSOLUTE_POS;
    if row >= len || sources[row] & CHILD == 0 {
        terminate!();
    }
    let parent = Gaussian::load(&*geometry, row);
    let (x, y, z) = (parent.log_scale.x(), parent.log_scale.y(), parent.log_scale.z());
    let is_x = x >= y.max(z);
    let is_y = !is_x && y >= z;
    let longest = vec3(f32::cast_from(is_x), f32::cast_from(is_y), f32::cast_from(!is_x && !is_y));
    let side = select(sources[row] & SECOND == 0, CHILD_OFFSET, -CHILD_OFFSET);
    let shrink = Vec3::new(OTHER_AXES) + longest.times(LONG_AXIS - OTHER_AXES);
    let child = Gaussian {
        position: parent.position + parent.axes().apply(longest).times(side),
        opacity_logit: logit(parent.opacity() * CHILD_OPACITY),
        log_scale: parent.log_scale + shrink.ln(),
        scale_floor: parent.scale_floor,
        rotation: parent.rotation,
    };
    child.store(geometry, row);
    // Fresh moments make a child's first steps several times larger, which is worth 0.36 dB.
    #[unroll]
    for column in 0..GEOMETRY_COLUMNS {
        moments[cell(row, column, MOMENT_COLUMNS)] = Vec4::new(0.0);
    }
    let last = cell(row, GEOMETRY_COLUMNS, MOMENT_COLUMNS);
    moments[last] = extend(Vec3::new(0.0), moments[last].w());
}
