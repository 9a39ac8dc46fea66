//! What a reconstruction says, whichever program saved it.

use std::path::{Path, PathBuf};

use anyhow::Result;
use glam::DAffine3;
use linkme::distributed_slice;

use super::points::{Point, read_point_cloud};
use crate::geometry::{GeoReference, Lens, Pose};

pub const MAX_PHOTOS: u64 = 1_000_000;
pub const MAX_POINTS: u64 = 500_000_000;

#[distributed_slice]
pub static IMPORTERS: [Importer];

/// How to find and read one program's models.
pub struct Importer {
    /// Of two equal models, that with the earlier name comes first.
    pub name: &'static str,
    /// The models that a project's files and folders are part of, as `read` takes them.
    pub find: fn(&[PathBuf]) -> Vec<PathBuf>,
    /// The file that lists a model's photos. Its size tells how much a broken model held.
    pub main_file: fn(&Path) -> PathBuf,
    pub read: fn(&Path) -> Result<Reconstruction>,
}

#[derive(Default)]
pub struct Reconstruction {
    /// Its folder or file.
    pub path: PathBuf,
    /// Its importer's name.
    pub format: &'static str,
    pub images: Vec<Image>,
    /// The first that has any points is used. They are most of a model, so they are read late.
    pub clouds: Vec<Cloud>,
    /// Where the photos are, if the format fixes that.
    pub photo_folder: Option<PathBuf>,
    /// Whether the names leave out the photos' folders.
    pub has_bare_names: bool,
    pub geo: Option<GeoReference>,
    /// What to say if no points are found.
    pub without_points: Option<&'static str>,
    pub warnings: Vec<String>,
}

/// A file of points.
#[derive(Clone)]
pub struct Cloud {
    pub path: PathBuf,
    pub read: fn(&Path) -> Result<Vec<Point>>,
    pub to_model: DAffine3,
    /// Whether it only lies near the model, and may be in another frame.
    pub is_guess: bool,
}

impl Cloud {
    pub fn new(path: PathBuf, read: fn(&Path) -> Result<Vec<Point>>) -> Self {
        Self { path, read, to_model: DAffine3::IDENTITY, is_guess: false }
    }

    pub fn guess(path: PathBuf) -> Self {
        Self { is_guess: true, ..Self::new(path, read_point_cloud) }
    }
}

/// A photo that the model lists.
#[derive(Clone)]
pub struct Image {
    /// What the tracks of the model's points call it.
    pub id: Option<u32>,
    pub name: String,
    /// Where the model says the photo is, and its mask.
    pub file: String,
    pub mask: Option<String>,
    /// The lens, or why the photo has no camera.
    pub lens: Result<Lens, String>,
    /// The pixels along each edge that are not part of the picture.
    pub rim: f64,
    pub pose: Pose,
    /// Set when the model has a test split of its own.
    pub held_out: Option<bool>,
}

impl Image {
    pub fn new(file: &str, lens: Result<Lens, String>, pose: Pose) -> Self {
        let name = file.replace('\\', "/");
        Self {
            id: None,
            file: name.clone(),
            name,
            mask: None,
            lens,
            rim: 0.0,
            pose,
            held_out: None,
        }
    }

    pub fn is_posed(&self) -> bool {
        self.lens.is_ok() && self.pose.position.is_finite()
    }

    pub fn unposed(file: &str, reason: &str) -> Self {
        Self::new(file, Err(reason.into()), Pose::IDENTITY)
    }
}
