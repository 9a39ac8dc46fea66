//! A copy of a photo with some cells masked.

use super::cells::Sampling;
use super::grid::SIDE;
use crate::gpu::kernel::*;
use crate::gpu::{Buffer, Gpu};
use crate::train::loss::Texels;

/// `rows` are those of a [`super::grid::Grid`].
pub fn apply_transient_mask(
    gpu: &Gpu,
    photo: &Texels,
    how: Sampling,
    rows: &Buffer,
    masked: &Buffer,
) {
    let words_a_pixel = 1 + u32::from(photo.is_deep);
    let groups = grid_for((how.width * how.height * words_a_pixel) as usize);
    launch!(gpu, transient_mask, groups, GROUP_DIM, photo.words, rows, masked, how, words_a_pixel);
}

/// A thread owns a word.
#[cube(launch, create_dummy_kernel)]
fn transient_mask(
    photo: &[u32],
    rows: &[u32],
    masked: &mut [u32],
    how: Sampling,
    words_a_pixel: u32,
) {
    let pixel = ABSOLUTE_POS as u32 / words_a_pixel;
    if pixel < how.width * how.height {
        let column = pixel % how.width * SIDE as u32 / how.width;
        let row = (how.top + pixel / how.width) * SIDE as u32 / how.whole_height;
        let is_transient = (rows[row as usize] >> column) & 1 != 0;
        masked[ABSOLUTE_POS] = select(is_transient, 0, photo[ABSOLUTE_POS]);
    }
}
