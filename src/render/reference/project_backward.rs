//! Projection's backward pass, by finite differences.

use super::difference::slope;
use super::project::{Row, Words, project};
use crate::geometry::Camera;

/// The gradient of a splat's parameters, given that of its projection.
pub fn project_backward(row: &Row, camera: &Camera, antialias: bool, upstream: &Words) -> Row {
    std::array::from_fn(|parameter| {
        slope(|step| {
            let mut moved = *row;
            moved[parameter] += step;
            let words = project(&moved, camera, antialias).map_or([0.0; 12], |it| it.words());
            words.iter().zip(upstream).map(|(word, weight)| word * weight).sum()
        })
    })
}
