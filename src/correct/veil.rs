//! A copy of a photo with some cells masked.

use super::cells::Sampling;
use super::grid::SIDE;
use crate::gpu::kernel::*;
use crate::gpu::{Buffer, Gpu};
use crate::loss::Texels;

/// `rows` are those of a [`super::grid::Grid`].
pub fn veil_into(gpu: &Gpu, photo: &Texels, how: Sampling, rows: &Buffer, veiled: &Buffer) {
    let words_a_pixel = 1 + u32::from(photo.is_deep);
    let groups = grid_for((how.width * how.height * words_a_pixel) as usize);
    launch!(gpu, veil, groups, GROUP_DIM, photo.words, rows, veiled, how, words_a_pixel);
}

/// A thread owns a word.
#[cube(launch, create_dummy_kernel)]
fn veil(photo: &[u32], rows: &[u32], veiled: &mut [u32], how: Sampling, words_a_pixel: u32) {
    let pixel = ABSOLUTE_POS as u32 / words_a_pixel;
    if pixel < how.width * how.height {
        let column = pixel % how.width * SIDE as u32 / how.width;
        let row = (how.top + pixel / how.width) * SIDE as u32 / how.whole_height;
        let is_veiled = (rows[row as usize] >> column) & 1 != 0;
        veiled[ABSOLUTE_POS] = select(is_veiled, 0, photo[ABSOLUTE_POS]);
    }
}
