//! Coloured points, and clouds of them in PLY files.

use std::path::Path;

use anyhow::Result;
use glam::DVec3;

use crate::io::{self, ply::Ply};

/// The colour of points whose file gives none.
pub const GREY: [u8; 3] = [128; 3];

/// A point of a sparse reconstruction.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Point {
    pub(crate) position: DVec3,
    pub(crate) colour: [u8; 3],
}

impl Point {
    /// A point in the world, with its sRGB colour.
    pub fn new(position: [f64; 3], colour: [u8; 3]) -> Self {
        Self { position: position.into(), colour }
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
            colour: match values[3..] {
                [red, green, blue] => [red, green, blue].map(|it| (it * to_bytes).round() as u8),
                _ => GREY,
            },
        })
    })
}
