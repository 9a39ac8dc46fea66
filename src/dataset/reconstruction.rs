//! What a reconstruction says, whichever program saved it.

use std::path::{Path, PathBuf};

use anyhow::Result;
use glam::{DMat3, DVec3};
use linkme::distributed_slice;

use super::lens::Lens;
use super::points::Point;

pub const MAX_PHOTOS: u64 = 1_000_000;
pub const MAX_POINTS: u64 = 500_000_000;

#[distributed_slice]
pub static IMPORTERS: [Importer];

/// How to find and read one program's models.
pub struct Importer {
    /// Of two models in one folder, that with the earlier name comes first.
    pub name: &'static str,
    /// The model that a folder holds or that a file is part of, as `read` takes it.
    pub find: fn(&Path) -> Option<PathBuf>,
    /// The file that lists a model's photos. Its size tells how much a broken model held.
    pub main_file: fn(&Path) -> PathBuf,
    pub read: fn(&Path) -> Result<Reconstruction>,
}

impl Importer {
    /// The models at `path`, each with its importer.
    pub fn find_all(path: &Path) -> Vec<(&'static Self, PathBuf)> {
        let mut found: Vec<_> =
            IMPORTERS.iter().filter_map(|it| Some((it, (it.find)(path)?))).collect();
        found.sort_by_key(|(importer, _)| importer.name);
        found
    }
}

type ReadPoints = fn(&Path) -> Result<Vec<Point>>;

pub struct Reconstruction {
    /// A COLMAP folder or a transforms.json.
    pub path: PathBuf,
    pub images: Vec<Image>,
    /// Points are most of a model, so only those of the one that is chosen are read.
    pub points: Option<(PathBuf, ReadPoints)>,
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

impl Reconstruction {
    pub fn read_points(&self) -> Result<Vec<Point>> {
        let Some((path, read)) = &self.points else { return Ok(Vec::new()) };
        let mut points = read(path)?;
        points.retain(|point| point.position.is_finite());
        Ok(points)
    }
}
