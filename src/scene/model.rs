//! What a reconstruction says, whichever program saved it.

use std::path::{Path, PathBuf};

use anyhow::Result;
use glam::{DMat3, DVec3};

use super::lens::Lens;
use super::points::{Point, read_point_cloud};
use super::{colmap, transforms};
use crate::io;

pub const MAX_PHOTOS: u64 = 1_000_000;
pub const MAX_POINTS: u64 = 500_000_000;

pub struct Model {
    /// A COLMAP folder or a transforms.json.
    pub path: PathBuf,
    pub images: Vec<Image>,
    pub points_file: Option<PathBuf>,
}

/// A registered photo.
pub struct Image {
    pub name: String,
    /// Where the model says the photo is, and its mask.
    pub file: String,
    pub mask: Option<String>,
    /// The lens, or why there is none.
    pub lens: Result<Lens, String>,
    /// World to camera.
    pub rotation: DMat3,
    pub position: DVec3,
    /// Set when the model has a test split of its own.
    pub held_out: Option<bool>,
}

impl Model {
    pub fn read(path: &Path) -> Result<Self> {
        if path.is_dir() { colmap::read(path) } else { transforms::read(path) }
    }

    pub fn read_points(&self) -> Result<Vec<Point>> {
        let mut points = match &self.points_file {
            None => Vec::new(),
            Some(path) if io::extension(path) == "ply" => read_point_cloud(path)?,
            Some(path) => colmap::read_points(path)?,
        };
        points.retain(|point| point.position.is_finite());
        Ok(points)
    }
}
