//! Binning: for each tile, the splats that touch it, front to back.

use anyhow::Result;
use glam::UVec2;

use super::depth::{DepthOrder, find_keys};
use super::projected::{Projected, USUAL_BRIGHTEST, pixel_bounds};
use super::segments::SavedBlends;
use super::tiling::{BOX_BITS, MAX_TILES, TILE_BITS, TILE_SIDE, Tiling, touched_blocks};
use crate::gpu::kernel::*;
use crate::gpu::{Buffer, DROPPED, Gpu, List, Scan, Sorter, scan};

/// The word of [`Bins::starts`] in which the backward pass finds the largest pixel gradient, as it
/// can bind no further buffer.
pub const PEAK: usize = MAX_TILES as usize + 1;

// The words of the status buffer.
pub const OVERFLOWED: usize = 0;
pub const MOST_PAIRS: usize = 1;
pub const COMPLETED_STEPS: usize = 2;
pub const REFUSED_PAIRS: usize = 3;

/// What has happened on the GPU since the host last asked.
pub struct Status {
    /// A picture needed more pairs than fit. It is blank, and no later step counts.
    pub overflowed: bool,
    pub most_pairs: usize,
    /// The pairs of the first picture that did not fit.
    pub refused_pairs: usize,
    /// Optimiser steps taken before any overflow.
    pub completed_steps: usize,
}

/// The result of binning. It lasts until the next picture is binned.
#[derive(Clone)]
pub struct Bins {
    pub pairs: List,
    /// Where each tile's pairs start, and then where the last one's end.
    pub starts: Buffer,
    pub tiling: Tiling,
    /// Its second word is the brightest colour over [`USUAL_BRIGHTEST`], and at least 1.
    pub glare: Buffer,
    pub status: Buffer,
    /// Where blending colours saves its state for the backward pass, if anywhere.
    pub saved: Option<SavedBlends>,
}

impl Bins {
    /// The pairs that there is room for, and the pixels.
    pub fn work(&self) -> usize {
        self.pairs.keys.words() + self.tiling.pixels()
    }
}

#[derive(Clone)]
pub struct Binner {
    gpu: Gpu,
    pub splats: Sorter,
    pub scan: Scan,
    /// For each splat in sight, front to back, the box of tiles around it.
    pub boxes: Buffer,
    pairs: Sorter,
    starts: Buffer,
    pub glare: Buffer,
    pub status: Buffer,
}

impl Binner {
    pub const BYTES_A_SPLAT: u64 = Sorter::BYTES_A_PAIR + 8;

    pub fn new(gpu: &Gpu, splats: usize, pairs: usize) -> Result<Self> {
        Ok(Self {
            gpu: gpu.clone(),
            splats: Sorter::new(gpu, splats)?,
            scan: Scan::new(gpu, splats)?,
            boxes: gpu.alloc(splats)?,
            pairs: Sorter::new(gpu, pairs)?,
            starts: gpu.alloc(PEAK + 1)?,
            glare: gpu.alloc(2)?,
            status: gpu.alloc(4)?,
        })
    }

    pub fn pair_capacity(&self) -> usize {
        self.pairs.capacity()
    }

    pub fn pair_bytes(&self) -> u64 {
        self.pairs.bytes()
    }

    /// Makes room for `pairs`. On failure the old capacity remains.
    pub fn resize_pairs(&mut self, pairs: usize) -> Result<()> {
        let before = self.pair_capacity();
        // The old buffers go first, so that the two sets never add up.
        self.pairs = Sorter::new(&self.gpu, 0)?;
        self.gpu.finish()?;
        match Sorter::new(&self.gpu, pairs) {
            Ok(larger) => self.pairs = larger,
            Err(error) => {
                self.pairs = Sorter::new(&self.gpu, before)?;
                return Err(error);
            }
        }
        Ok(())
    }

    /// Waits for the GPU, and starts a new status.
    pub fn take_status(&self) -> Result<Status> {
        let words: Vec<u32> = self.gpu.read(&self.status)?;
        self.gpu.clear(&self.status);
        Ok(Status {
            overflowed: words[OVERFLOWED] != 0,
            most_pairs: words[MOST_PAIRS] as usize,
            refused_pairs: words[REFUSED_PAIRS] as usize,
            completed_steps: words[COMPLETED_STEPS] as usize,
        })
    }

    /// Finds the depth keys of `len` splats, where projection has not.
    pub fn find_keys(&self, projected: &Buffer, len: usize, size: UVec2, order: DepthOrder) {
        let (gpu, keys) = (&self.gpu, &self.splats.input.keys);
        launch!(
            gpu,
            find_keys,
            grid_for(len),
            GROUP_DIM,
            projected,
            keys,
            self.glare,
            order,
            size.x,
            size.y,
            len
        );
    }

    /// Bins `len` projected splats, whose depth keys are in the sorter.
    pub fn bin(&self, projected: &Buffer, len: usize, size: UVec2, order: DepthOrder) -> Bins {
        let (gpu, tiling) = (&self.gpu, Tiling::of(size));
        let by_depth = gpu.stage("depth sort", || self.splats.sort_indices(order.bits, len));
        gpu.pace(len);
        let capacity = self.pair_capacity();
        gpu.stage("pair keys", || {
            let Scan { offsets, block_sums, .. } = &self.scan;
            // SAFETY: the buffers hold `len` splats, and no more are in sight.
            unsafe {
                launch_unchecked!(
                    gpu,
                    find_boxes,
                    Scan::grid(len),
                    GROUP_DIM,
                    projected,
                    by_depth.values,
                    by_depth.len,
                    self.boxes,
                    offsets,
                    block_sums,
                    tiling
                );
            }
            self.scan.finish(&by_depth.len, len);
            let List { keys, values, len: count } = &self.pairs.input;
            // SAFETY: the kernel writes no pair when there are more than `capacity`.
            unsafe {
                launch_unchecked!(
                    gpu,
                    emit_pairs,
                    grid_for(capacity),
                    GROUP_DIM,
                    projected,
                    self.boxes,
                    by_depth.values,
                    self.scan.offsets,
                    keys,
                    values,
                    count,
                    tiling.columns,
                    capacity as u32,
                );
            }
        });
        gpu.stage("tile sort", || {
            let pairs = self.pairs.sort(TILE_BITS, capacity).clone();
            let groups = grid_for(tiling.tiles as usize + 1);
            let [starts, glare, status] =
                [&self.starts, &self.glare, &self.status].map(Buffer::clone);
            launch!(
                gpu,
                find_starts,
                groups,
                GROUP_DIM,
                pairs.keys,
                pairs.len,
                self.scan.offsets,
                starts,
                glare,
                status,
                tiling.tiles,
                capacity as u32,
            );
            Bins { pairs, starts, tiling, glare, status, saved: None }
        })
    }
}

/// A thread owns a few splats in sight. It finds their boxes, and starts the scan of their areas.
#[cube(launch, create_dummy_kernel)]
fn find_boxes(
    projected: &[Vec4],
    order: &[u32],
    visible: &[u32],
    boxes: &mut [u32],
    offsets: &mut [u32],
    block_sums: &mut [u32],
    tiling: Tiling,
) {
    let visible = visible[0] as usize;
    if CUBE_POS * scan::BLOCK >= visible {
        terminate!();
    }
    let first = ABSOLUTE_POS * scan::ITEMS;
    let mut areas = Array::<u32>::new(scan::ITEMS);
    let mut own = Array::<u32>::new(scan::ITEMS);
    #[unroll]
    for item in 0..scan::ITEMS {
        let it = Projected::load(projected, order[(first + item).min(visible - 1)] as usize);
        let bounds = pixel_bounds(it.centre, it.shape, it.opacity, tiling.width, tiling.height);
        let last = vec4(
            tiling.width as f32,
            tiling.width as f32,
            tiling.height as f32,
            tiling.height as f32,
        ) - Vec4::new(1.0);
        let tiles = UVec4::cast_from(bounds.max(Vec4::new(0.0)).min(last)) / UVec4::new(TILE_SIDE);
        let (column, row) = (tiles.extract(0usize), tiles.extract(2usize));
        let more_columns = tiles.extract(1usize).max(column) - column;
        let more_rows = tiles.extract(3usize).max(row) - row;
        own[item] = column | (row << BOX_BITS) | (more_columns << (2 * BOX_BITS));
        areas[item] = (more_columns + 1) * (more_rows + 1);
    }
    #[unroll]
    for item in 0..scan::ITEMS {
        if first + item < visible {
            boxes[first + item] = own[item];
        }
    }
    scan::start(&areas, visible, offsets, block_sums);
}

/// A thread owns one tile of one splat's box, so a huge splat holds up no one.
#[cube(launch, create_dummy_kernel)]
fn emit_pairs(
    projected: &[Vec4],
    boxes: &[u32],
    order: &[u32],
    offsets: &[u32],
    keys: &mut [u32],
    values: &mut [u32],
    count: &mut [u32],
    columns: u32,
    capacity: u32,
) {
    let pair = ABSOLUTE_POS as u32;
    let (visible, total) = scan::summary(offsets);
    if pair == 0 {
        count[0] = select(total > capacity, 0, total);
    }
    if pair >= total || total > capacity {
        terminate!();
    }
    let mut rank = 0usize;
    let mut span = visible as usize;
    while span > 1 {
        let half = span / 2;
        rank += select(offsets[rank + half] <= pair, half, 0);
        span -= half;
    }
    let splat = order[rank];
    let (tile_box, place) = (boxes[rank], pair - offsets[rank]);
    let box_width = (tile_box >> (2 * BOX_BITS)) + 1;
    let column = tile_box % (1u32 << BOX_BITS) + place % box_width;
    let row = (tile_box >> BOX_BITS) % (1u32 << BOX_BITS) + place / box_width;
    let blocks = touched_blocks(&Projected::load(projected, splat as usize), column, row);
    keys[ABSOLUTE_POS] =
        select(blocks == 0, DROPPED, (blocks << TILE_BITS) | (row * columns + column));
    values[ABSOLUTE_POS] = splat;
}

/// A thread owns a tile, and searches for its first pair. The first also does the picture's
/// bookkeeping, which saves a launch.
#[cube(launch, create_dummy_kernel)]
fn find_starts(
    keys: &[u32],
    count: &[u32],
    offsets: &[u32],
    starts: &mut [u32],
    glare: &mut [f32],
    status: &mut [u32],
    tiles: u32,
    capacity: u32,
) {
    let tile = ABSOLUTE_POS as u32;
    if tile == 0 {
        glare[1] = (glare[0] / USUAL_BRIGHTEST).max(1.0);
        glare[0] = 0.0;
        starts[PEAK] = 0;
        let (_, total) = scan::summary(offsets);
        status[MOST_PAIRS] = status[MOST_PAIRS].max(total);
        if status[OVERFLOWED] == 0 && total > capacity {
            status[OVERFLOWED] = 1;
            status[REFUSED_PAIRS] = total;
        }
    }
    if tile > tiles {
        terminate!();
    }
    let mut low = 0u32;
    let mut high = count[0];
    while low < high {
        let middle = (low + high) / 2;
        if keys[middle as usize] & MAX_TILES < tile {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    starts[ABSOLUTE_POS] = low;
}
