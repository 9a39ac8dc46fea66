//! Passing a run of hits between threads in blending's backward pass: from the threads that own
//! pixels, to those that own a row of one hit, to those that own a word of its sums.
//!
//! A wide subgroup shuffles, which is an eighth faster. Any other group uses shared memory.

use super::hits::{LANES, PIXELS, PIXELS_A_LANE};
use super::tiling::BLOCK_SIDE;
use crate::gpu::kernel::*;

pub const SIDE: usize = BLOCK_SIDE as usize;
/// Hits in a run: as many as the threads that own a row's pixels.
pub const RUN: usize = LANES / SIDE;
/// Words from one hit's pixels to the next's, from one hit's sums to the next's, and from one
/// word's rows to the next's. They keep threads out of each other's banks.
const PIXELS_STRIDE: usize = 2 * PIXELS + 4;
const SUMS_STRIDE: usize = 152;
const WORD_STRIDE: usize = 12;

/// Thread `RUN`·row + hit owns that row of that hit, and in the end words row and 8 + row.
#[derive(CubeType)]
pub struct Regrouper {
    room: Shared<[f32]>,
    #[cube(comptime)]
    shuffles: bool,
}

#[cube]
impl Regrouper {
    pub fn new(#[comptime] shuffles: bool) -> Regrouper {
        let words = comptime!(if shuffles { 1 } else { RUN * SUMS_STRIDE });
        Regrouper { room: Shared::<[f32]>::new_slice(words), shuffles }
    }

    /// From two values of each of this thread's pixels for each hit, to those of its row for its
    /// hit.
    pub fn rows(&mut self, pixels: &mut Array<Vec4>) -> Array<Vec2> {
        let lane = UNIT_POS as usize;
        let mut row = Array::<Vec2>::new(SIDE);
        if comptime!(self.shuffles) {
            // Transposes within each four threads, by swapping the corners of ever larger squares.
            #[unroll]
            for level in 0..2usize {
                let bit = comptime!(1usize << level);
                let is_upper = lane & bit != 0;
                #[unroll]
                for square in 0..2usize {
                    let low = comptime!(square * (3 - bit));
                    let (first, second) = (pixels[low], pixels[low + bit]);
                    let got = plane_shuffle_xor(select(is_upper, first, second), bit as u32);
                    pixels[low] = select(is_upper, got, first);
                    pixels[low + bit] = select(is_upper, second, got);
                }
            }
            #[unroll]
            for column in 0..SIDE {
                let (pair, word) = (pixels[column / PIXELS_A_LANE], comptime!(column % 2 * 2));
                row[column] = vec2(pair.extract(word), pair.extract(comptime!(word + 1)));
            }
        } else {
            sync_cube();
            #[unroll]
            for hit in 0..RUN {
                #[unroll]
                for word in 0..4usize {
                    self.room[hit * PIXELS_STRIDE + 4 * lane + word] = pixels[hit].extract(word);
                }
            }
            sync_cube();
            #[unroll]
            for column in 0..SIDE {
                let at = lane % RUN * PIXELS_STRIDE + 2 * (lane / RUN * SIDE + column);
                row[column] = vec2(self.room[at], self.room[at + 1]);
            }
        }
        row
    }

    /// From the `words` sums of this thread's row, to its two words' sums over all rows. The
    /// second means nothing if there is no such word.
    pub fn totals(&mut self, sums: &Array<f32>, #[comptime] words: usize) -> Vec2 {
        let (hit, row) = (UNIT_POS as usize % RUN, UNIT_POS as usize / RUN);
        let mut totals = Vec2::new(0.0);
        if comptime!(self.shuffles) {
            let even = exchange(
                exchange(sums[0], sums[4], 16u32),
                exchange(sums[2], sums[6], 16u32),
                8u32,
            );
            let odd = exchange(
                exchange(sums[1], sums[5], 16u32),
                exchange(sums[3], sums[7], 16u32),
                8u32,
            );
            let rest = if comptime!(words == SIDE + 1) {
                both(both(sums[8], 4u32), 8u32)
            } else if comptime!(words == SIDE + 3) {
                exchange(exchange(sums[8], sums[9], 4u32), both(sums[10], 4u32), 8u32)
            } else {
                exchange(exchange(sums[8], sums[9], 4u32), exchange(sums[10], sums[11], 4u32), 8u32)
            };
            totals = vec2(exchange(even, odd, 4u32), both(rest, 16u32));
        } else {
            sync_cube();
            #[unroll]
            for word in 0..words {
                self.room[hit * SUMS_STRIDE + word * WORD_STRIDE + row] = sums[word];
            }
            sync_cube();
            let first = hit * SUMS_STRIDE + row * WORD_STRIDE;
            let second = hit * SUMS_STRIDE + (SIDE + row).min(words - 1) * WORD_STRIDE;
            #[unroll]
            for other in 0..SIDE {
                totals += vec2(self.room[first + other], self.room[second + other]);
            }
        }
        totals
    }
}

/// Of two threads whose numbers differ in `bit`, the first gets the sum of their `a` and the
/// second that of their `b`.
#[cube]
fn exchange(a: f32, b: f32, #[comptime] bit: u32) -> f32 {
    let is_second = UNIT_POS & bit != 0;
    select(is_second, b, a) + plane_shuffle_xor(select(is_second, a, b), bit)
}

#[cube]
fn both(value: f32, #[comptime] bit: u32) -> f32 {
    value + plane_shuffle_xor(value, bit)
}
