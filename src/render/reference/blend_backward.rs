//! Blending's backward pass, by finite differences.

use glam::{DVec4, UVec2};

use super::blend::blend;
use super::difference::slope;
use super::project::{Ellipse, Words};

/// The gradient of the projected splats, given that of the picture.
pub fn blend_backward(splats: &[Words], size: UVec2, upstream: &[DVec4]) -> Vec<Words> {
    let grad = |splat: usize, word: usize| {
        slope(|step| {
            let mut moved = splats.to_vec();
            moved[splat][word] += step;
            let picture = blend(moved.into_iter().map(Ellipse::from_words).collect(), size);
            picture.iter().zip(upstream).map(|(pixel, weight)| pixel.dot(*weight)).sum()
        })
    };
    (0..splats.len()).map(|splat| std::array::from_fn(|word| grad(splat, word))).collect()
}
