//! Binning: for each tile, the splats that touch it, front to back.
//!
//! Tiles are large, so that there are few pairs to sort. Each pair's key also says exactly which
//! of the tile's blocks the splat touches, and blending works on blocks.

use anyhow::Result;
use glam::UVec2;

use super::projected::{Projected, USUAL_BRIGHTEST, covers_a_pixel, pixel_bounds, reach};
use crate::gpu::kernel::*;
use crate::gpu::{Buffer, DROPPED, Gpu, List, Scan, Sorter, scan};

pub const BLOCK_WIDTH: u32 = 8;
pub const BLOCK_HEIGHT: u32 = 4;
pub const BLOCKS_ACROSS: u32 = 4;
pub const BLOCKS_DOWN: u32 = 4;
pub const BLOCKS: u32 = BLOCKS_ACROSS * BLOCKS_DOWN;
pub const TILE_WIDTH: u32 = BLOCK_WIDTH * BLOCKS_ACROSS;
pub const TILE_HEIGHT: u32 = BLOCK_HEIGHT * BLOCKS_DOWN;
/// A key holds its tile in these low bits, and a bit for each block above them.
pub const TILE_BITS: u32 = 16;
const MAX_TILES: u32 = (1 << TILE_BITS) - 1;
/// Bits for each of a tile box's first column, first row and width.
const BOX_BITS: u32 = 10;

/// The word of [`Bins::starts`] in which the backward pass finds the largest pixel gradient, as it
/// can bind no further buffer.
pub const PEAK: usize = MAX_TILES as usize + 1;

// The words of the status buffer.
pub const OVERFLOWED: usize = 0;
const MOST_PAIRS: usize = 1;
pub const COMPLETED_STEPS: usize = 2;
const REFUSED_PAIRS: usize = 3;

uniforms! {
    /// How a depth becomes a sort key: the bits of the float, counted from those of `near`.
    DepthOrder {
        near: f32,
        shift: u32,
        bits: u32,
    }
}

impl DepthOrder {
    /// Tells any two positive depths apart.
    pub const EXACT: Self = Self { near: 0.0, shift: 0, bits: 31 };

    /// Saves a pass of the sort. Five bits of exponent reach 2³² times as far as `near`, and 19
    /// of mantissa tell depths two millionths apart.
    pub fn beyond(near: f32) -> Self {
        Self { near, shift: 4, bits: 24 }
    }
}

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

uniforms! {
    /// A picture's size in pixels and in tiles.
    Tiling {
        width: u32,
        height: u32,
        columns: u32,
        tiles: u32,
    }
}

impl Tiling {
    pub fn of(size: UVec2) -> Self {
        let columns = size.x.div_ceil(TILE_WIDTH);
        let tiles = columns * size.y.div_ceil(TILE_HEIGHT);
        Self { width: size.x, height: size.y, columns, tiles }
    }

    /// The tallest picture of this width whose tiles the keys can number.
    pub fn max_height(width: u32) -> u32 {
        (MAX_TILES / width.div_ceil(TILE_WIDTH)).min(1 << BOX_BITS) * TILE_HEIGHT
    }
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
}

impl Bins {
    /// The pairs that there is room for, and the pixels.
    pub fn work(&self) -> usize {
        self.pairs.keys.words() + self.tiling.width as usize * self.tiling.height as usize
    }
}

#[derive(Clone)]
pub struct Binner {
    gpu: Gpu,
    pub splats: Sorter,
    pub scan: Scan,
    pub box_areas: Buffer,
    boxes: Buffer,
    pairs: Sorter,
    starts: Buffer,
    glare: Buffer,
    status: Buffer,
}

impl Binner {
    pub const BYTES_A_SPLAT: u64 = Sorter::BYTES_A_PAIR + 12;

    pub fn new(gpu: &Gpu, splats: usize, pairs: usize) -> Result<Self> {
        Ok(Self {
            gpu: gpu.clone(),
            splats: Sorter::new(gpu, splats)?,
            scan: Scan::new(gpu, splats)?,
            box_areas: gpu.alloc(splats)?,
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

    /// Bins `len` projected splats.
    pub fn bin(&self, projected: &Buffer, len: usize, size: UVec2, order: DepthOrder) -> Bins {
        let (gpu, tiling) = (&self.gpu, Tiling::of(size));
        let by_depth = gpu.stage("depth sort", || {
            let List { keys, values, len: count } = &self.splats.input;
            // SAFETY: every buffer holds `len` splats.
            unsafe {
                launch_unchecked!(
                    gpu,
                    survey,
                    grid_for(len),
                    GROUP_DIM,
                    projected,
                    keys,
                    values,
                    count,
                    self.boxes,
                    self.box_areas,
                    self.glare,
                    tiling,
                    order,
                    len,
                );
            }
            self.splats.sort(order.bits, len)
        });
        gpu.pace(len);
        let capacity = self.pair_capacity();
        gpu.stage("pair keys", || {
            self.scan.run(&self.box_areas, Some(&by_depth.values), &by_depth.len, len);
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
            Bins { pairs, starts, tiling, glare, status }
        })
    }
}

/// A thread owns a splat, and finds its depth key and the box of tiles around it.
#[cube(launch, create_dummy_kernel)]
fn survey(
    projected: &[Vec4],
    keys: &mut [u32],
    values: &mut [u32],
    count: &mut [u32],
    boxes: &mut [u32],
    box_areas: &mut [u32],
    glare: &mut [Atomic<u32>],
    tiling: Tiling,
    order: DepthOrder,
    len: usize,
) {
    let splat = ABSOLUTE_POS;
    if splat == 0 {
        count[0] = len as u32;
    }
    if splat >= len {
        terminate!();
    }
    let mut key = DROPPED.runtime();
    if !Projected::is_hidden(projected, splat) {
        let it = Projected::load(projected, splat);
        let bounds = pixel_bounds(it.centre, it.shape, it.opacity, tiling.width, tiling.height);
        if covers_a_pixel(bounds) && it.shape.x().min(it.shape.z()) > 0.0 {
            let pixels = UVec4::cast_from(bounds);
            let (column, row) =
                (pixels.extract(0usize) / TILE_WIDTH, pixels.extract(2usize) / TILE_HEIGHT);
            let more_columns = pixels.extract(1usize) / TILE_WIDTH - column;
            let more_rows = pixels.extract(3usize) / TILE_HEIGHT - row;
            boxes[splat] = column | (row << BOX_BITS) | (more_columns << (2 * BOX_BITS));
            box_areas[splat] = (more_columns + 1) * (more_rows + 1);
            let beyond = u32::reinterpret(it.depth.max(order.near)) - u32::reinterpret(order.near);
            key = (beyond >> order.shift).min((1u32 << order.bits) - 1);
            let colour = it.colour.abs();
            let brightness = colour.x().max(colour.y()).max(colour.z());
            // Positive floats order as their bits do.
            if brightness > USUAL_BRIGHTEST && u32::reinterpret(brightness) > glare[0].load() {
                glare[0].fetch_max(u32::reinterpret(brightness));
            }
        }
    }
    keys[splat] = key;
    values[splat] = splat as u32;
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
    let (tile_box, place) = (boxes[splat as usize], pair - offsets[rank]);
    let box_width = (tile_box >> (2 * BOX_BITS)) + 1;
    let column = tile_box % (1u32 << BOX_BITS) + place % box_width;
    let row = (tile_box >> BOX_BITS) % (1u32 << BOX_BITS) + place / box_width;
    let blocks = touched_blocks(&Projected::load(projected, splat as usize), column, row);
    keys[ABSOLUTE_POS] =
        select(blocks == 0, DROPPED, (blocks << TILE_BITS) | (row * columns + column));
    values[ABSOLUTE_POS] = splat;
}

/// A bit for each block of a tile, from the ellipse's exact span over each row of blocks.
#[cube]
fn touched_blocks(splat: &Projected, column: u32, row: u32) -> u32 {
    let (a, b, d) = (splat.shape.x(), splat.shape.y(), splat.shape.z());
    let reach = reach(splat.opacity);
    let (inverse_a, half_height) = (1.0f32 / a, reach / d);
    let rightmost_dy = -b * half_height * (b * b + d * d).inverse_sqrt();
    let centre =
        splat.centre - vec2((column * TILE_WIDTH) as f32 + 0.5, (row * TILE_HEIGHT) as f32 + 0.5);
    let mut blocks = 0u32;
    #[unroll]
    for strip in 0..BLOCKS_DOWN {
        let first_dy = (strip * BLOCK_HEIGHT) as f32 - centre.y();
        let top = first_dy.max(-half_height);
        let bottom = (first_dy + (BLOCK_HEIGHT - 1) as f32).min(half_height);
        let dy = vec2(-rightmost_dy, rightmost_dy).max(Vec2::new(top)).min(Vec2::new(bottom));
        let u = (Vec2::new(reach * reach) - (dy * dy).times(d * d)).max(Vec2::new(0.0)).sqrt();
        let left = (centre.x() - (u.x() + b * dy.x()) * inverse_a).ceil().max(0.0);
        let right =
            (centre.x() + (u.y() - b * dy.y()) * inverse_a).floor().min((TILE_WIDTH - 1) as f32);
        if top <= bottom && left <= right {
            let (first, last) = (left as u32 / BLOCK_WIDTH, right as u32 / BLOCK_WIDTH);
            blocks |= ((2u32 << last) - (1u32 << first)) << (strip * BLOCKS_ACROSS);
        }
    }
    blocks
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
