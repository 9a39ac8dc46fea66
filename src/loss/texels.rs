//! A photo on the GPU, laid out as [`crate::dataset::Photo`] describes.

use crate::gpu::Buffer;
use crate::gpu::kernel::*;

#[derive(Clone)]
pub struct Texels {
    pub words: Buffer,
    /// Whether each texel is followed by its remainders.
    pub is_deep: bool,
}

impl From<Buffer> for Texels {
    fn from(words: Buffer) -> Self {
        Self { words, is_deep: false }
    }
}

/// The last byte of a pixel's texel.
#[cube]
pub fn cover(words: &[u32], pixel: usize, #[comptime] is_deep: bool) -> u32 {
    if is_deep { words[2 * pixel] >> 24 } else { words[pixel] >> 24 }
}

/// The channel at the bit `shift`, from 0 to 255.
#[cube]
pub fn level(words: &[u32], pixel: usize, shift: u32, #[comptime] is_deep: bool) -> f32 {
    if is_deep {
        let remainder = ((words[2 * pixel + 1] >> shift) & 255) as f32 * (1.0f32 / 256.0) - 0.5;
        ((words[2 * pixel] >> shift) & 255) as f32 + remainder
    } else {
        ((words[pixel] >> shift) & 255) as f32
    }
}
