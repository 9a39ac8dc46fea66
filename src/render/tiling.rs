//! A picture's tiles, which are sorted, and their blocks, which are blended.
//!
//! Tiles are large, so that there are few pairs to sort. Each pair's key also says exactly which
//! of the tile's blocks the splat touches.

use glam::UVec2;

use super::projected::{Projected, reach};
use crate::gpu::kernel::*;

pub const BLOCK_SIDE: u32 = 8;
pub const BLOCKS_ACROSS: u32 = 4;
pub const BLOCKS: u32 = BLOCKS_ACROSS * BLOCKS_ACROSS;
pub const TILE_SIDE: u32 = BLOCK_SIDE * BLOCKS_ACROSS;
/// A key holds its tile in these low bits, and a bit for each block above them.
pub const TILE_BITS: u32 = 16;
pub const MAX_TILES: u32 = (1 << TILE_BITS) - 1;
/// Bits for each of a tile box's first column, first row and width.
pub const BOX_BITS: u32 = 10;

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
        let columns = size.x.div_ceil(TILE_SIDE);
        let tiles = columns * size.y.div_ceil(TILE_SIDE);
        Self { width: size.x, height: size.y, columns, tiles }
    }

    /// The tallest picture of this width whose tiles the keys can number.
    pub fn max_height(width: u32) -> u32 {
        (MAX_TILES / width.div_ceil(TILE_SIDE)).min(1 << BOX_BITS) * TILE_SIDE
    }

    pub fn pixels(&self) -> usize {
        self.width as usize * self.height as usize
    }
}

/// A bit for each block of a tile, from the ellipse's exact span over each row of blocks.
#[cube]
pub fn touched_blocks(splat: &Projected, column: u32, row: u32) -> u32 {
    let (a, b, d) = (splat.shape.x(), splat.shape.y(), splat.shape.z());
    let reach = reach(splat.opacity);
    let (inverse_a, half_height) = (1.0f32 / a, reach / d);
    let rightmost_dy = -b * half_height * (b * b + d * d).inverse_sqrt();
    let centre =
        splat.centre - vec2((column * TILE_SIDE) as f32 + 0.5, (row * TILE_SIDE) as f32 + 0.5);
    let mut blocks = 0u32;
    #[unroll]
    for strip in 0..BLOCKS_ACROSS {
        let first_dy = (strip * BLOCK_SIDE) as f32 - centre.y();
        let top = first_dy.max(-half_height);
        let bottom = (first_dy + (BLOCK_SIDE - 1) as f32).min(half_height);
        let dy = vec2(-rightmost_dy, rightmost_dy).max(Vec2::new(top)).min(Vec2::new(bottom));
        let u = (Vec2::new(reach * reach) - (dy * dy).times(d * d)).max(Vec2::new(0.0)).sqrt();
        let left = (centre.x() - (u.x() + b * dy.x()) * inverse_a).ceil().max(0.0);
        let right =
            (centre.x() + (u.y() - b * dy.y()) * inverse_a).floor().min((TILE_SIDE - 1) as f32);
        if top <= bottom && left <= right {
            let (first, last) = (left as u32 / BLOCK_SIDE, right as u32 / BLOCK_SIDE);
            blocks |= ((2u32 << last) - (1u32 << first)) << (strip * BLOCKS_ACROSS);
        }
    }
    blocks
}
