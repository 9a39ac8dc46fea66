//! What a video's frames may have that is no part of the scene: black bars and combing.

use glam::{UVec2, Vec2};
use image::{GrayImage, RgbImage};

/// A row or a column is a bar if its mean stays under this level in every frame.
const BLACK: f32 = 20.0;
/// Opposite bars differ by at most this many pixels. Otherwise it is the scene that is dark.
const UNEVEN: usize = 3;

/// The highest mean that each column and each row has had.
#[derive(Default)]
pub struct Bars([Vec<f32>; 2]);

impl Bars {
    pub fn add(&mut self, frame: &GrayImage) {
        let size = UVec2::from(frame.dimensions());
        let mut sums = size.to_array().map(|it| vec![0u32; it as usize]);
        for (row, greys) in frame.chunks(size.x as usize).enumerate() {
            sums[0].iter_mut().zip(greys).for_each(|(sum, &it)| *sum += u32::from(it));
            sums[1][row] = greys.iter().map(|&it| u32::from(it)).sum();
        }
        for (axis, (highest, sums)) in self.0.iter_mut().zip(sums).enumerate() {
            highest.resize(sums.len(), 0.0);
            highest
                .iter_mut()
                .zip(sums)
                .for_each(|(it, sum)| *it = it.max(sum as f32 / size[1 - axis] as f32));
        }
    }

    /// The share of the width and of the height that lies between the bars.
    pub fn picture(&self) -> Vec2 {
        let between = |highest: &Vec<f32>| {
            let is_lit = |it: &f32| *it >= BLACK;
            let [first, last] =
                [highest.iter().position(is_lit)?, highest.iter().rev().position(is_lit)?];
            // One more, since the pixel at a bar's edge is a blend.
            let share = 1.0 - 2.0 * (first.max(last) + 1) as f32 / highest.len() as f32;
            (first.min(last) > 0 && first.abs_diff(last) <= UNEVEN && share > 0.2).then_some(share)
        };
        self.0.each_ref().map(|it| between(it).unwrap_or(1.0)).into()
    }
}

/// Keeps one field of a frame that was interlaced and does not say so. In such a frame, a row is
/// less like the next than like the one after.
pub fn uncomb(frame: &mut RgbImage) {
    let row = 3 * frame.width() as usize;
    let difference = |rows: usize| -> u64 {
        frame
            .iter()
            .zip(frame.iter().skip(rows * row))
            .step_by(7)
            .map(|(a, b)| u64::from(a.abs_diff(*b)))
            .sum()
    };
    if frame.height() > 16 && difference(1) > difference(2) {
        let (len, levels) = (frame.len(), &mut **frame);
        for at in (row..len).filter(|at| at / row % 2 == 1) {
            levels[at] =
                levels[at - row].midpoint(levels[if at + row < len { at + row } else { at - row }]);
        }
    }
}

#[test]
fn even_bars_are_found_and_a_dark_side_is_kept() {
    let picture = |is_lit: fn(u32, u32) -> bool| {
        let mut bars = Bars::default();
        bars.add(&GrayImage::from_fn(200, 100, |x, y| [if is_lit(x, y) { 90 } else { 3 }].into()));
        bars.add(&GrayImage::new(200, 100));
        bars.picture()
    };
    assert_eq!(picture(|_, y| (9..91).contains(&y)), Vec2::new(1.0, 0.8));
    assert_eq!(picture(|x, _| (49..151).contains(&x)), Vec2::new(0.5, 1.0));
    assert_eq!([picture(|x, _| (9..150).contains(&x)), picture(|_, _| false)], [Vec2::ONE; 2]);
}

#[test]
fn a_combed_frame_keeps_one_field_and_a_whole_one_both() {
    let frame = |shift: u32| {
        RgbImage::from_fn(60, 40, |x, y| [((x + y + shift * (y % 2)) % 20 * 9) as u8; 3].into())
    };
    let (mut whole, mut combed) = (frame(0), frame(7));
    [&mut whole, &mut combed].into_iter().for_each(uncomb);
    assert!(whole == frame(0) && combed[(3, 5)] == whole[(3, 5)]);
}
