//! What both blending passes share: a group owns a block of pixels, a thread two in one row, and
//! the group draws the splats that touch its block from the tile's list in full batches.

use core::f32::consts::{LN_2, LOG2_E};

use super::projected::{ALPHA_MAX, ALPHA_MIN, Projected};
use super::tiling::{BLOCK_SIDE, BLOCKS, BLOCKS_ACROSS, TILE_BITS, TILE_SIDE, Tiling};
use crate::gpu::group::{Ballot, Subgroups};
use crate::gpu::kernel::*;

/// Threads in a group, and splats in a batch.
pub const LANES: usize = 32;
pub const LANES_DIM: CubeDim = CubeDim::new_1d(LANES as u32);
pub const PIXELS: usize = (BLOCK_SIDE * BLOCK_SIDE) as usize;
pub const PIXELS_A_LANE: usize = PIXELS / LANES;
const QUEUE: usize = 2 * LANES;
/// Keys that a thread reads at once, so that the group seldom waits for memory.
const AHEAD: usize = 8;
/// Turns u and v into units whose squares are powers of two, as the hardware's exponential takes.
pub const STRETCH: f32 = 1.201_122_4;

impl Tiling {
    pub fn block_grid(&self, groups_a_block: u32) -> Grid {
        grid((self.tiles * BLOCKS * groups_a_block) as usize)
    }
}

/// A group's block.
#[derive(CubeType, Clone, Copy)]
#[expand(derive(Clone, Copy))]
pub struct Block {
    pub tile: usize,
    key_bit: u32,
    left: u32,
    top: u32,
    pub in_picture: bool,
}

#[cube]
impl Block {
    pub fn at(number: u32, tiling: &Tiling) -> Block {
        let (tile, index) = (number / BLOCKS, number % BLOCKS);
        let left = tile % tiling.columns * TILE_SIDE + index % BLOCKS_ACROSS * BLOCK_SIDE;
        let top = tile / tiling.columns * TILE_SIDE + index / BLOCKS_ACROSS * BLOCK_SIDE;
        Block {
            tile: tile as usize,
            key_bit: 1u32 << (TILE_BITS + index),
            left,
            top,
            in_picture: left < tiling.width && top < tiling.height,
        }
    }

    /// The centre of its first pixel.
    pub fn first_centre(&self) -> Vec2 {
        vec2(self.left as f32 + 0.5, self.top as f32 + 0.5)
    }

    /// Whether the block's `index`th pixel is in the picture, and it or the nearest that is.
    pub fn pixel(&self, index: usize, tiling: &Tiling) -> (bool, usize) {
        let (x, y) = (self.left + index as u32 % BLOCK_SIDE, self.top + index as u32 / BLOCK_SIDE);
        let nearest = y.min(tiling.height - 1) * tiling.width + x.min(tiling.width - 1);
        (x < tiling.width && y < tiling.height, nearest as usize)
    }
}

/// Where this thread's first pixel lies in the block. The other is to its right.
#[cube]
pub fn own_offset() -> Vec2 {
    let index = UNIT_POS * PIXELS_A_LANE as u32;
    vec2((index % BLOCK_SIDE) as f32, (index / BLOCK_SIDE) as f32)
}

/// One splat as a block sees it: u = a·x + b·y + u₀ and v = d·y + v₀ at pixel offset (x, y), all
/// times [`STRETCH`].
#[derive(CubeType, Clone, Copy)]
#[expand(derive(Clone, Copy))]
pub struct Hit {
    pub a: f32,
    pub b: f32,
    pub u0: f32,
    pub d: f32,
    pub v0: f32,
    /// To base 2.
    log_opacity: f32,
    pub colour: Vec3,
}

#[cube]
impl Hit {
    /// α at the pixel `right` of `offset`, which is zero where the splat is too faint.
    pub fn alpha(&self, offset: Vec2, #[comptime] right: usize) -> f32 {
        let mut u = fma(self.a, offset.x(), fma(self.b, offset.y(), self.u0));
        if comptime!(right == 1) {
            u += self.a;
        }
        let v = fma(self.d, offset.y(), self.v0);
        let power = fma(-u, u, fma(-v, v, self.log_opacity));
        select(power >= comptime!(ALPHA_MIN.log2()), (power * LN_2).exp().min(ALPHA_MAX), 0.0)
    }
}

#[derive(CubeType)]
pub struct Hits {
    pub ballot: Ballot,
    block: Block,
    cursor: usize,
    end: usize,
    /// A bit for each key that this thread has read ahead, set for a hit, and the cursor's bit.
    ahead: u32,
    round: u32,
    /// A ring of pairs found and not yet drawn.
    queue: Shared<[u32]>,
    found: usize,
    drawn: usize,
    shapes: Shared<[Vec4]>,
    looks: Shared<[Vec4]>,
    blues: Shared<[f32]>,
}

#[cube]
impl Hits {
    pub fn new(block: Block, starts: &[u32], #[comptime] subgroups: Subgroups) -> Hits {
        Hits {
            ballot: Ballot::new(subgroups),
            block,
            cursor: starts[block.tile] as usize,
            end: starts[block.tile + 1] as usize,
            queue: Shared::<[u32]>::new_slice(QUEUE),
            ahead: 0u32,
            round: 0u32,
            found: 0,
            drawn: 0,
            shapes: Shared::<[Vec4]>::new_slice(LANES),
            looks: Shared::<[Vec4]>::new_slice(LANES),
            blues: Shared::<[f32]>::new_slice(LANES),
        }
    }

    /// Draws the next batches from pairs `first..end`. Hits that are still queued would come first.
    pub fn seek(&mut self, first: usize, end: usize) {
        self.cursor = first;
        self.end = end;
        self.round = 0u32;
    }

    /// Loads the next batch, padded with invisible hits. Returns how many are real, and the
    /// splat in this thread's slot.
    pub fn next_batch(&mut self, keys: &[u32], splats: &[u32], projected: &[Vec4]) -> (usize, u32) {
        let lane = UNIT_POS as usize;
        while self.found - self.drawn < LANES && self.cursor < self.end {
            if self.round == 0 {
                let mut ahead = 0u32;
                #[unroll]
                for round in 0..AHEAD {
                    let pair = self.cursor + round * LANES + lane;
                    let is_hit = keys[pair.min(self.end - 1)] & self.block.key_bit != 0;
                    ahead |= u32::cast_from(is_hit && pair < self.end) << round as u32;
                }
                self.ahead = ahead;
            }
            let is_hit = (self.ahead >> self.round) & 1 != 0;
            self.round = (self.round + 1) % AHEAD as u32;
            let hit_lanes = self.ballot.threads_where(is_hit);
            if is_hit {
                let earlier = (hit_lanes & ((1u32 << UNIT_POS) - 1)).count_ones();
                self.queue[(self.found + earlier as usize) % QUEUE] = (self.cursor + lane) as u32;
            }
            self.found += hit_lanes.count_ones() as usize;
            self.cursor += LANES;
        }
        sync_cube();
        let count = (self.found - self.drawn).min(LANES);
        let mut splat = 0u32;
        if lane < count {
            splat = splats[self.queue[(self.drawn + lane) % QUEUE] as usize];
            let it = Projected::load(projected, splat as usize);
            let shape = it.shape.times(STRETCH);
            let (a, b, d) = (shape.x(), shape.y(), shape.z());
            let offset = self.block.first_centre() - it.centre;
            let log_opacity = it.opacity.ln() * LOG2_E;
            self.shapes[lane] = vec4(a, b, vec2(a, b).dot(offset), d);
            self.looks[lane] = vec4(d * offset.y(), log_opacity, it.colour.x(), it.colour.y());
            self.blues[lane] = it.colour.z();
        } else {
            self.shapes[lane] = Vec4::new(0.0);
            self.looks[lane] = vec4(0.0, -50.0, 0.0, 0.0);
            self.blues[lane] = 0.0;
        }
        self.drawn += count;
        sync_cube();
        (count, splat)
    }

    pub fn get(&self, slot: usize) -> Hit {
        let (shape, look) = (self.shapes[slot], self.looks[slot]);
        Hit {
            a: shape.x(),
            b: shape.y(),
            u0: shape.z(),
            d: shape.w(),
            v0: look.x(),
            log_opacity: look.y(),
            colour: vec3(look.z(), look.w(), self.blues[slot]),
        }
    }
}
