//! Coloured points, and clouds of them in PLY files.

use std::path::Path;

use anyhow::Result;
use glam::DVec3;
use ply_rs_bw::ply::ScalarType;

use crate::io::{self, ply::Ply};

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
    const GREY: [u8; 3] = [128; 3];
    const COLOURS: [[&str; 3]; 3] = [
        ["red", "green", "blue"],
        ["r", "g", "b"],
        ["diffuse_red", "diffuse_green", "diffuse_blue"],
    ];
    io::reading(path, |file| {
        let mut ply = Ply::open(file)?;
        let colour =
            COLOURS.iter().find_map(|names| Some((names, ply.scalar_type("vertex", names[0])?)));
        let mut names = vec!["x", "y", "z"];
        names.extend(colour.iter().flat_map(|(names, _)| *names));
        let to_bytes = match colour {
            Some((_, ScalarType::Float | ScalarType::Double)) => 255.0,
            Some((_, ScalarType::UShort)) => 1.0 / 257.0,
            _ => 1.0,
        };
        ply.read("vertex", &names, |values| Point {
            position: DVec3::from_slice(values),
            colour: match values[3..] {
                [red, green, blue] => [red, green, blue].map(|it| (it * to_bytes).round() as u8),
                _ => GREY,
            },
        })
    })
}
