//! Following points from frame to frame, by pyramidal Lucas-Kanade (Bouguet 2001), from the corners
//! of Shi and Tomasi (1994, Good Features to Track).

use glam::{IVec2, Mat2, UVec2, Vec2, Vec3};
use image::GrayImage;
use rayon::prelude::*;

use crate::core::raster::{cell_at, place_of};

const LEVELS: usize = 4;
/// A patch reaches this many pixels from its middle.
const REACH: usize = 7;
const SIDE: usize = 2 * REACH + 1;
const MOST_STEPS: usize = 12;
/// A point is lost unless following it back leads to within this many pixels of where it was.
const ROUND_TRIP: f32 = 0.5;
/// The least mean squared gradient across a patch's weaker direction, in levels a pixel.
const LEAST_TEXTURE: f32 = 0.3;
/// New points are this share of the longer side apart.
const SPACING: f32 = 1.0 / 28.0;

struct Level {
    size: UVec2,
    greys: Vec<f32>,
}

pub struct Pyramid(Vec<Level>);

/// A square of a level with its gradients, each less its mean so that exposure does not matter.
struct Patch {
    greys: [[f32; SIDE]; SIDE],
    gradients: [[Vec2; SIDE]; SIDE],
    /// The sum of the gradients' outer products.
    structure: Mat2,
}

impl Level {
    fn at(&self, pixel: IVec2) -> f32 {
        let pixel = pixel.clamp(IVec2::ZERO, self.size.as_ivec2() - 1).as_uvec2();
        self.greys[cell_at(pixel, self.size)]
    }

    /// The N×N pixels around a position, bilinearly.
    fn window<const N: usize>(&self, middle: Vec2) -> [[f32; N]; N] {
        let corner = middle - N as f32 / 2.0;
        let (first, share) = (corner.floor().as_ivec2(), corner - corner.floor());
        let row = |y: usize| {
            let mut left = self.at(first + IVec2::new(0, y as i32));
            std::array::from_fn::<_, N, _>(|x| {
                let right = self.at(first + IVec2::new(x as i32 + 1, y as i32));
                std::mem::replace(&mut left, right) * (1.0 - share.x) + right * share.x
            })
        };
        let mut above = row(0);
        std::array::from_fn(|y| {
            let (upper, lower) = (std::mem::replace(&mut above, row(y + 1)), above);
            std::array::from_fn(|x| upper[x] + (lower[x] - upper[x]) * share.y)
        })
    }

    fn patch(&self, middle: Vec2) -> Patch {
        let wide = self.window::<{ SIDE + 2 }>(middle);
        let gradient = |x: usize, y: usize| {
            Vec2::new(wide[y + 1][x + 2] - wide[y + 1][x], wide[y + 2][x + 1] - wide[y][x + 1])
                / 2.0
        };
        let mut gradients: [[Vec2; SIDE]; SIDE] =
            std::array::from_fn(|y| std::array::from_fn(|x| gradient(x, y)));
        let mean = gradients.as_flattened().iter().sum::<Vec2>() / (SIDE * SIDE) as f32;
        gradients.as_flattened_mut().iter_mut().for_each(|it| *it -= mean);
        let structure =
            gradients.as_flattened().iter().map(|&it| Mat2::from_cols(it * it.x, it * it.y)).sum();
        Patch {
            greys: std::array::from_fn(|y| std::array::from_fn(|x| wide[y + 1][x + 1])),
            gradients,
            structure,
        }
    }
}

impl Patch {
    /// The structure tensor's smaller eigenvalue, for each pixel.
    fn texture(&self) -> f32 {
        let [a, b] = [0, 1].map(|it| self.structure.col(it));
        ((a.x + b.y) / 2.0 - ((a.x - b.y) / 2.0).hypot(a.y)) / (SIDE * SIDE) as f32
    }

    /// Where it fits best in a level, by Gauss-Newton from a guess.
    fn find(&self, level: &Level, mut position: Vec2) -> Vec2 {
        // The damping keeps a patch on an edge from sliding along it.
        let inverse = (self.structure + Mat2::IDENTITY * 10.0).inverse();
        for _ in 0..MOST_STEPS {
            let window = level.window::<SIDE>(position);
            let errors =
                self.greys.as_flattened().iter().zip(window.as_flattened()).map(|(a, b)| a - b);
            let step = inverse
                * errors
                    .zip(self.gradients.as_flattened())
                    .map(|(error, it)| error * it)
                    .sum::<Vec2>();
            position += step.clamp_length_max(REACH as f32);
            if step.length() < 0.02 {
                break;
            }
        }
        position
    }
}

impl Pyramid {
    pub fn new(frame: &GrayImage) -> Self {
        let first = Level {
            size: frame.dimensions().into(),
            greys: frame.iter().map(|&it| it.into()).collect(),
        };
        let halved = |level: &Level| {
            let size = (level.size / 2).max(UVec2::ONE);
            // A binomial filter, centred between the four pixels that one replaces.
            let grey = |index: u32| {
                let corner = 2 * place_of(index as usize, size).as_ivec2() - 1;
                let weight = |it: i32| [1.0, 3.0, 3.0, 1.0][it as usize] / 8.0;
                (0..16)
                    .map(|it| {
                        weight(it % 4)
                            * weight(it / 4)
                            * level.at(corner + IVec2::new(it % 4, it / 4))
                    })
                    .sum()
            };
            Some(Level {
                size,
                greys: (0..size.element_product()).into_par_iter().map(grey).collect(),
            })
        };
        Self(std::iter::successors(Some(first), halved).take(LEVELS).collect())
    }

    fn holds(&self, position: Vec2) -> bool {
        position.min(self.0[0].size.as_vec2() - position).min_element() > REACH as f32
    }

    fn seek(&self, next: &Self, position: Vec2, guess: Vec2) -> Vec2 {
        (0..LEVELS).rev().fold(guess, |guess, level| {
            let scale = (1 << level) as f32;
            scale * self.0[level].patch(position / scale).find(&next.0[level], guess / scale)
        })
    }

    /// Where a point is in the next frame, if it can be told. It last moved by `velocity`.
    pub fn follow(&self, next: &Self, position: Vec2, velocity: Vec2) -> Option<Vec2> {
        let found =
            Some(self.seek(next, position, position + velocity)).filter(|&it| next.holds(it))?;
        (next.seek(self, found, found - velocity).distance(position) < ROUND_TRIP).then_some(found)
    }

    /// The best corner of each cell of a grid that holds none of the `known` points.
    pub fn corners(&self, known: impl Iterator<Item = Vec2>) -> Vec<Vec2> {
        let side = SPACING * self.0[0].size.max_element() as f32;
        let cells = (self.0[0].size.as_vec2() / side).ceil().as_uvec2();
        let mut is_taken = vec![false; cells.element_product() as usize];
        for cell in known.map(|it| (it / side).as_uvec2().min(cells - 1)) {
            is_taken[(cell.y * cells.x + cell.x) as usize] = true;
        }
        let best = |cell: u32| {
            let corner = UVec2::new(cell % cells.x, cell / cells.x).as_vec2();
            let places = (0..9)
                .map(|it| side * (corner + (IVec2::new(it % 3, it / 3).as_vec2() + 0.5) / 3.0));
            let scored = places
                .filter(|&it| self.holds(it))
                .map(|it| it.extend(self.0[0].patch(it).texture()));
            scored
                .max_by(|a, b| a.z.total_cmp(&b.z))
                .filter(|it| it.z > LEAST_TEXTURE)
                .map(Vec3::truncate)
        };
        (0..cells.element_product())
            .into_par_iter()
            .filter(|&it| !is_taken[it as usize])
            .filter_map(best)
            .collect()
    }
}

#[test]
fn points_are_followed_through_a_fast_pan_a_blur_and_a_change_of_exposure() {
    let frame = |index: u32| {
        let grey = |x: u32, y: u32| {
            let at = UVec2::new(x, y).as_vec2() + Vec2::new(9.3, -2.6) * index as f32;
            let waves = (1..9)
                .map(|it| (at.dot(Vec2::from_angle(it as f32 * 2.4)) * 0.035 * it as f32).sin());
            [(110.0 + 4.0 * index as f32 + 13.0 * waves.sum::<f32>()) as u8].into()
        };
        let sharp = GrayImage::from_fn(320, 240, grey);
        Pyramid::new(&if index == 3 { image::imageops::blur(&sharp, 2.0) } else { sharp })
    };
    let starts = frame(0).corners(std::iter::empty());
    let frames: Vec<_> = (0..7).map(frame).collect();
    let end = |&start: &Vec2| {
        frames.windows(2).try_fold(start, |at, it| it[0].follow(&it[1], at, Vec2::ZERO))
    };
    let misses =
        starts.iter().filter_map(|it| Some((it - end(it)?).distance(Vec2::new(9.3, -2.6) * 6.0)));
    let misses: Vec<_> = misses.collect();
    assert!(
        misses.len() > starts.len() / 2 && misses.len() > 200,
        "{} of {}",
        misses.len(),
        starts.len()
    );
    assert!(crate::core::quantile(misses.into_iter().map(f64::from), 0.9) < 0.5);
    assert!(Pyramid::new(&GrayImage::new(320, 240)).corners(std::iter::empty()).is_empty());
}
