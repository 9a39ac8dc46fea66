//! A photo on the GPU, laid out as [`crate::scene::Photo`] describes.

use crate::gpu::kernel::*;
use crate::gpu::{Buffer, Gpu};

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

/// A picture as a [`crate::scene::Photo`] of it, whose top level stands for `white`.
pub fn to_texels(gpu: &Gpu, image: &Buffer, pixels: usize, white: f32, texels: &Buffer) {
    launch!(gpu, pack_texel, grid_for(pixels), GROUP_DIM, image, texels, pixels, white.recip());
}

/// A thread owns a pixel.
#[cube(launch, create_dummy_kernel)]
fn pack_texel(image: &[Vec4], texels: &mut [u32], pixels: usize, gain: f32) {
    if ABSOLUTE_POS < pixels {
        let exposed = image[ABSOLUTE_POS] * vec4(gain, gain, gain, 1.0);
        let held = exposed.max(Vec4::new(0.0)).min(Vec4::new(1.0));
        let levels = held * vec4(255.0, 255.0, 255.0, 254.0) + vec4(0.5, 0.5, 0.5, 1.5);
        texels[ABSOLUTE_POS] = levels.x() as u32
            | (levels.y() as u32) << 8
            | (levels.z() as u32) << 16
            | (levels.w() as u32) << 24;
    }
}
