//! What both blending passes share: a group owns a block of pixels, a thread a pixel, and the
//! group draws the splats that touch its block from the tile's list in full batches.

use super::bin::{
    BLOCK_HEIGHT, BLOCK_WIDTH, BLOCKS, BLOCKS_ACROSS, TILE_BITS, TILE_HEIGHT, TILE_WIDTH, Tiling,
};
use super::projected::{ALPHA_MAX, ALPHA_MIN, Projected, TRANSMITTANCE_MIN};
use crate::gpu::group::Ballot;
use crate::gpu::kernel::*;

/// Threads in a group, pixels in a block and splats in a batch.
pub const LANES: usize = (BLOCK_WIDTH * BLOCK_HEIGHT) as usize;
pub const LANES_DIM: CubeDim = CubeDim::new_1d(LANES as u32);
const QUEUE: usize = 2 * LANES;

impl Tiling {
    pub fn block_grid(&self) -> Grid {
        grid((self.tiles * BLOCKS) as usize)
    }
}

/// This group's block and this thread's pixel in it.
#[derive(CubeType, Clone, Copy)]
#[expand(derive(Clone, Copy))]
pub struct Block {
    tile: usize,
    key_bit: u32,
    /// The centre of the block's first pixel, and this thread's offset from it.
    origin: Vec2,
    pub offset: Vec2,
    pub in_picture: bool,
    pub pixel: usize,
    pub pixel_in_picture: bool,
}

#[cube]
impl Block {
    pub fn here(tiling: &Tiling) -> Block {
        let (tile, index) = (CUBE_POS as u32 / BLOCKS, CUBE_POS as u32 % BLOCKS);
        let left = tile % tiling.columns * TILE_WIDTH + index % BLOCKS_ACROSS * BLOCK_WIDTH;
        let top = tile / tiling.columns * TILE_HEIGHT + index / BLOCKS_ACROSS * BLOCK_HEIGHT;
        let (x, y) = (UNIT_POS % BLOCK_WIDTH, UNIT_POS / BLOCK_WIDTH);
        Block {
            tile: tile as usize,
            key_bit: 1u32 << (TILE_BITS + index),
            origin: vec2(left as f32 + 0.5, top as f32 + 0.5),
            offset: vec2(x as f32, y as f32),
            in_picture: left < tiling.width && top < tiling.height,
            pixel: ((top + y) * tiling.width + left + x) as usize,
            pixel_in_picture: left + x < tiling.width && top + y < tiling.height,
        }
    }

    /// Another thread's pixel, or the nearest one in the picture.
    pub fn pixel_at(&self, lane: usize, tiling: &Tiling) -> usize {
        let x = (self.origin.x() as u32 + lane as u32 % BLOCK_WIDTH).min(tiling.width - 1);
        let y = (self.origin.y() as u32 + lane as u32 / BLOCK_WIDTH).min(tiling.height - 1);
        (y * tiling.width + x) as usize
    }
}

/// One splat as a block sees it: u = a·x + b·y + u₀ and v = d·y + v₀ at pixel offset (x, y).
#[derive(CubeType, Clone, Copy)]
#[expand(derive(Clone, Copy))]
pub struct Hit {
    pub a: f32,
    pub b: f32,
    pub u0: f32,
    pub d: f32,
    pub v0: f32,
    log_opacity: f32,
    pub colour: Vec3,
}

/// What a hit does to a pixel.
#[derive(CubeType, Clone, Copy)]
#[expand(derive(Clone, Copy))]
pub struct Blended {
    /// Zero when the splat is too faint here or the pixel has finished.
    pub alpha: f32,
    /// Zero once the pixel has finished.
    pub transmittance: f32,
}

#[cube]
impl Hit {
    pub fn blend(&self, offset: Vec2, transmittance: f32) -> Blended {
        let u = fma(self.a, offset.x(), fma(self.b, offset.y(), self.u0));
        let v = fma(self.d, offset.y(), self.v0);
        let raw = fma(-u, u, fma(-v, v, self.log_opacity)).exp();
        let alpha = select(raw >= ALPHA_MIN, raw.min(ALPHA_MAX), 0.0);
        let after = fma(-alpha, transmittance, transmittance);
        let goes_on = after >= TRANSMITTANCE_MIN;
        Blended { alpha: select(goes_on, alpha, 0.0), transmittance: select(goes_on, after, 0.0) }
    }
}

#[derive(CubeType)]
pub struct Hits {
    pub ballot: Ballot,
    block: Block,
    cursor: usize,
    end: usize,
    /// A ring of splats found and not yet drawn.
    queue: Shared<[u32]>,
    found: usize,
    drawn: usize,
    shapes: Shared<[Vec4]>,
    looks: Shared<[Vec4]>,
    blues: Shared<[f32]>,
}

#[cube]
impl Hits {
    pub fn new(block: Block, starts: &[u32], #[comptime] has_subgroups: bool) -> Hits {
        Hits {
            ballot: Ballot::new(has_subgroups),
            block,
            cursor: starts[block.tile] as usize,
            end: starts[block.tile + 1] as usize,
            queue: Shared::<[u32]>::new_slice(QUEUE),
            found: 0,
            drawn: 0,
            shapes: Shared::<[Vec4]>::new_slice(LANES),
            looks: Shared::<[Vec4]>::new_slice(LANES),
            blues: Shared::<[f32]>::new_slice(LANES),
        }
    }

    /// Loads the next batch, padded with invisible hits. Returns how many are real, and the
    /// splat in this thread's slot.
    pub fn next_batch(&mut self, keys: &[u32], splats: &[u32], projected: &[Vec4]) -> (usize, u32) {
        let lane = UNIT_POS as usize;
        while self.found - self.drawn < LANES && self.cursor < self.end {
            let pair = (self.cursor + lane).min(self.end - 1);
            let (key, splat) = (keys[pair], splats[pair]);
            let is_hit = self.cursor + lane < self.end && key & self.block.key_bit != 0;
            let hit_lanes = self.ballot.threads_where(is_hit);
            if is_hit {
                let earlier = (hit_lanes & ((1u32 << UNIT_POS) - 1)).count_ones();
                self.queue[(self.found + earlier as usize) % QUEUE] = splat;
            }
            self.found += hit_lanes.count_ones() as usize;
            self.cursor += LANES;
        }
        sync_cube();
        let count = (self.found - self.drawn).min(LANES);
        let mut splat = 0u32;
        if lane < count {
            splat = self.queue[(self.drawn + lane) % QUEUE];
            let it = Projected::load(projected, splat as usize);
            let (a, b, d) = (it.shape.x(), it.shape.y(), it.shape.z());
            let offset = self.block.origin - it.centre;
            self.shapes[lane] = vec4(a, b, vec2(a, b).dot(offset), d);
            self.looks[lane] = vec4(d * offset.y(), it.opacity.ln(), it.colour.x(), it.colour.y());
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
