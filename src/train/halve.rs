//! Averaging a photo over squares of four pixels, for the coarse steps.

use glam::UVec2;

use super::loss::Texels;
use crate::gpu::kernel::*;
use crate::gpu::{Buffer, Gpu};

pub fn halve_into(gpu: &Gpu, photo: &Texels, size: UVec2, halved: &Buffer) {
    let (width, pixels) = (size.x as usize, (size / 2).element_product() as usize);
    let (groups, words) = (grid_for(pixels), &photo.words);
    match photo.is_deep {
        true => launch!(gpu, halve_deep, groups, GROUP_DIM, words, halved, width, pixels),
        false => launch!(gpu, halve, groups, GROUP_DIM, words, halved, width, pixels),
    }
}

/// A thread owns a pixel of the result, which counts only if all four of its sources do.
#[cube(launch, create_dummy_kernel)]
fn halve(photo: &[u32], halved: &mut [u32], width: usize, pixels: usize) {
    if ABSOLUTE_POS >= pixels {
        terminate!();
    }
    let corner = 2 * (ABSOLUTE_POS / (width / 2) * width + ABSOLUTE_POS % (width / 2));
    // Alternate bytes, so that each has room for its sum, with a half for rounding.
    let mut even = 0x0002_0002u32;
    let mut odd = 0x0002_0002u32;
    let mut counts = true;
    #[unroll]
    for source in 0..4usize {
        let texel = photo[corner + source / 2 * width + source % 2];
        even += texel & 0x00ff_00ff;
        odd += (texel >> 8) & 0x00ff_00ff;
        counts = counts && texel >> 24 != 0;
    }
    halved[ABSOLUTE_POS] =
        select(counts, ((even >> 2) & 0x00ff_00ff) | ((odd << 6) & 0xff00_ff00), 0);
}

/// As [`halve`], where each texel is followed by its remainders.
#[cube(launch, create_dummy_kernel)]
fn halve_deep(photo: &[u32], halved: &mut [u32], width: usize, pixels: usize) {
    if ABSOLUTE_POS >= pixels {
        terminate!();
    }
    let corner = 2 * (ABSOLUTE_POS / (width / 2) * width + ABSOLUTE_POS % (width / 2));
    let mut texel = 0u32;
    let mut remainders = 0u32;
    let mut counts = true;
    for channel in 0..4u32 {
        let (shift, is_cover) = (8 * channel, channel == 3);
        let mut sum = 2u32;
        for source in 0..4usize {
            let word = 2 * (corner + source / 2 * width + source % 2);
            let remainder = select(is_cover, 128, (photo[word + 1] >> shift) & 255);
            sum += 256 * ((photo[word] >> shift) & 255) + remainder;
            counts = counts && photo[word] >> 24 != 0;
        }
        texel |= (sum >> 10) << shift;
        remainders |= ((sum >> 2) & 255) << shift;
    }
    halved[2 * ABSOLUTE_POS] = select(counts, texel, 0);
    halved[2 * ABSOLUTE_POS + 1] = remainders;
}
