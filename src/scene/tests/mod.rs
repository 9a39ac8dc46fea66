//! Small scenes written the ways that tools and people leave them.

mod colours;
mod depths;
mod free_space;
mod importers;
mod layouts;
mod masks;
mod models;
mod photos;
mod transforms;
mod wide;

use std::path::{Path, PathBuf};

use image::{DynamicImage, RgbImage};

use super::{Dataset, DatasetOptions};
use crate::testing::put;

const PINHOLE: &str = "PINHOLE 32 24 30 31 15 13";

fn picture(width: u32, height: u32) -> RgbImage {
    RgbImage::from_fn(width, height, |x, y| {
        [(x * 240 / width) as u8, (y * 240 / height) as u8, 90].into()
    })
}

/// A PLY of one point.
fn cloud(point: &str) -> String {
    let properties = ["x", "y", "z"].map(|it| format!("property double {it}\n")).concat();
    format!("ply\nformat ascii 1.0\nelement vertex 1\n{properties}end_header\n{point}\n")
}

struct Project(tempfile::TempDir);

impl Project {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn save(&self, name: &str, picture: impl Into<DynamicImage>) -> &Self {
        crate::core::io::write_image(&self.path(name), picture).unwrap();
        self
    }

    fn photos(&self, folder: &str, names: &[&str]) -> &Self {
        names
            .iter()
            .fold(self, |project, name| project.save(&format!("{folder}/{name}"), picture(32, 24)))
    }

    /// A text model whose cameras stand at x = 0, −1, −2 and so on.
    fn model(&self, folder: &str, camera: &str, names: &[&str]) -> &Self {
        let image = |(id, name)| format!("{id} 1 0 0 0 {id} 0 0 1 {name}\n1.5 2.5 -1\n");
        let images: String = names.iter().enumerate().map(image).collect();
        let files = [
            ("cameras", format!("1 {camera}\n")),
            ("images", images),
            ("points3D", "7 1 1 3 40 50 60 0.5 0 0\n".into()),
        ];
        for (stem, text) in files {
            put(&self.path(&format!("{folder}/{stem}.txt")), format!("# {stem}\n{text}"));
        }
        self
    }

    fn open_at(&self, path: &str, options: &DatasetOptions) -> anyhow::Result<Dataset> {
        Ok(Dataset::open_with(self.path(path), options)?)
    }

    fn open(&self) -> anyhow::Result<Dataset> {
        self.open_at("", &DatasetOptions::default())
    }

    /// A path of the scene's, from the project's folder.
    fn local(&self, path: &Path) -> String {
        let root = self.0.path().canonicalize().unwrap();
        path.canonicalize()
            .unwrap()
            .strip_prefix(root)
            .unwrap()
            .to_string_lossy()
            .replace('\\', "/")
    }
}
