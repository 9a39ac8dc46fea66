//! Coloured points, and clouds of them in PLY files.

use std::collections::VecDeque;
use std::path::Path;

use anyhow::Result;
use glam::DVec3;

use crate::core::io::ply::Ply;
use crate::core::{io, sample};
use crate::geometry::Camera;

/// The colour of points whose file gives none.
pub const GREY: [u8; 3] = [128; 3];

/// A point of a sparse reconstruction.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Point {
    pub(crate) position: DVec3,
    pub(crate) colour: [u8; 3],
    pub(crate) track: Track,
}

/// Up to six of the photos that observed a point, spread over all that did. Each is the `id` of an
/// image of the point's model.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Track {
    photos: [u32; 6],
    len: u8,
}

impl Track {
    pub fn of(mut all: Vec<u32>) -> Self {
        all.sort_unstable();
        all.dedup();
        let mut track = Self::default();
        let len = all.len().min(track.photos.len());
        for (index, photo) in track.photos[..len].iter_mut().enumerate() {
            *photo = all[index * (all.len() - 1) / (len - 1).max(1)];
        }
        Self { len: len as u8, ..track }
    }

    pub fn photos(&self) -> &[u32] {
        &self.photos[..self.len.into()]
    }
}

impl Point {
    /// A point in the world, with its sRGB colour.
    pub fn new(position: [f64; 3], colour: [u8; 3]) -> Self {
        Self::at(position.into(), colour)
    }

    pub(crate) fn at(position: DVec3, colour: [u8; 3]) -> Self {
        Self { position, colour, track: Track::default() }
    }

    /// Where it is in the world.
    pub fn position(&self) -> [f64; 3] {
        self.position.into()
    }

    /// Its red, green and blue.
    pub fn colour(&self) -> [u8; 3] {
        self.colour
    }
}

pub fn read_point_cloud(path: &Path) -> Result<Vec<Point>> {
    io::reading(path, |file| {
        let mut ply = Ply::open(file)?;
        let (colours, mut names) = (ply.colours(), vec!["x", "y", "z"]);
        names.extend(colours.iter().flat_map(|it| it.0));
        let to_bytes = colours.map_or(1.0, |(_, full)| 255.0 / full);
        ply.read("vertex", &names, |values| Point {
            position: DVec3::from_slice(values),
            track: Track::default(),
            colour: match values[3..] {
                [red, green, blue] => [red, green, blue].map(|it| (it * to_bytes).round() as u8),
                _ => GREY,
            },
        })
    })
}

/// For each pixel, the depth at the nearest pixel that sees a point, and whether that is itself.
pub fn nearest_depths(camera: &Camera, points: &[Point]) -> Vec<Option<(f64, bool)>> {
    let width = camera.size.x as usize;
    let mut depths: Vec<Option<(f64, bool)>> = vec![None; camera.pixels()];
    for (pixel, depth) in sample(points, 200_000).filter_map(|it| camera.sees(it.position)) {
        let cell = &mut depths[pixel.y as usize * width + pixel.x as usize];
        *cell = Some((cell.map_or(depth, |(other, _)| other.min(depth)), true));
    }
    let mut front: VecDeque<_> = (0..depths.len()).filter(|&cell| depths[cell].is_some()).collect();
    while let Some(cell) = front.pop_front() {
        let left = (cell % width > 0).then(|| cell - 1);
        let right = (cell % width + 1 < width).then_some(cell + 1);
        for next in [left, right, cell.checked_sub(width), Some(cell + width)].into_iter().flatten()
        {
            if depths.get(next) == Some(&None) {
                depths[next] = depths[cell].map(|(depth, _)| (depth, false));
                front.push_back(next);
            }
        }
    }
    depths
}
