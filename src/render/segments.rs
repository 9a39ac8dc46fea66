//! Cutting each tile's list into segments that the backward pass can take side by side.
//!
//! One group that retraces a long list alone outlasts all the others, most of all in a small
//! picture. So blending saves each pixel's state between segments, as Taming 3DGS does between its
//! buckets (Mallick et al. 2024), and each segment of each block gets a group of its own.

use anyhow::Result;

use super::hits::PIXELS;
use super::tiling::{BLOCKS, Tiling};
use crate::gpu::kernel::*;
use crate::gpu::{Buffer, Gpu};

/// A picture has as many segments as make about this many groups, which fill a large GPU several
/// times over. So one of a megapixel has a single segment: more would only add their overhead.
const GROUPS: usize = 22_000;
const MOST: usize = 8;
/// A segment of fewer pairs is not worth a group.
const SHORTEST: u32 = 256;

uniforms! {
    Segments {
        /// At most, in one tile.
        count: u32,
        shortest: u32,
    }
}

#[cube]
impl Segments {
    /// The pairs of a tile's segment. There are none past its last.
    pub fn range(&self, starts: &[u32], tile: usize, segment: u32) -> (usize, usize) {
        let (start, end) = (starts[tile], starts[tile + 1]);
        let length = (end - start).div_ceil(self.count).max(self.shortest);
        let first = (start + segment * length).min(end);
        (first as usize, (first + length).min(end) as usize)
    }
}

/// For each segment but the first, each pixel's colour and transmittance before it.
#[derive(Clone)]
pub struct SavedBlends {
    pub states: Buffer,
    pub shortest: u32,
}

impl SavedBlends {
    /// For pictures of up to so many pixels.
    pub fn new(gpu: &Gpu, pixels: usize) -> Result<Self> {
        let words = (Self::bytes(pixels) as usize / 4).min(gpu.max_words());
        Ok(Self { states: gpu.alloc(words)?, shortest: SHORTEST })
    }

    pub fn bytes(pixels: usize) -> u64 {
        16 * ((MOST - 1) * pixels).min(GROUPS * PIXELS) as u64
    }

    /// How to cut a picture's lists, and the states if that gives more than one segment.
    pub fn segments<'a>(
        saved: Option<&'a Self>,
        tiling: &Tiling,
    ) -> (Segments, Option<&'a Buffer>) {
        let Some(Self { states, shortest }) = saved else {
            return (Segments { count: 1, shortest: 0 }, None);
        };
        let wanted = (GROUPS / (tiling.tiles * BLOCKS) as usize).clamp(1, MOST);
        let count = wanted.min(1 + states.words() / (4 * tiling.pixels())) as u32;
        (Segments { count, shortest: *shortest }, Some(states).filter(|_| count > 1))
    }
}
