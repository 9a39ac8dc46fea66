//! COLMAP's sparse models. Rigs and frames are not read: `images` holds every composed pose.

mod binary;
mod text;

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use glam::{DMat3, DQuat, DVec3};

use super::lens::Lens;
use super::model::{Image, Model};
use super::points::Point;
use crate::io;

type Lenses = HashMap<u32, Lens>;

/// One of a model's files. Binary wins over text, as in COLMAP.
pub fn file(folder: &Path, stem: &str) -> Option<PathBuf> {
    let path = |extension| folder.join(format!("{stem}.{extension}"));
    ["bin", "txt"].map(path).into_iter().find(|path| path.is_file())
}

fn is_binary(path: &Path) -> bool {
    io::extension(path) == "bin"
}

pub fn read(folder: &Path) -> Result<Model> {
    let needed = |stem| {
        file(folder, stem)
            .with_context(|| format!("{} has no {stem}.bin or {stem}.txt", folder.display()))
    };
    let (cameras, images) = (needed("cameras")?, needed("images")?);
    let lenses =
        io::reading(&cameras, if is_binary(&cameras) { binary::lenses } else { text::lenses })?;
    let read_images = if is_binary(&images) { binary::images } else { text::images };
    let cloud = || Some(folder.join("points3D.ply")).filter(|path| path.is_file());
    Ok(Model {
        path: folder.into(),
        images: io::reading(&images, |file| read_images(file, &lenses))?,
        points_file: file(folder, "points3D").or_else(|| file(folder, "points3d")).or_else(cloud),
    })
}

pub fn read_points(path: &Path) -> Result<Vec<Point>> {
    io::reading(path, if is_binary(path) { binary::points } else { text::points })
}

fn image(name: &str, pose: [f64; 7], camera: u32, lenses: &Lenses) -> Image {
    let [w, x, y, z, translation @ ..] = pose;
    let quaternion = DQuat::from_xyzw(x, y, z, w);
    let rotation = DMat3::from_quat(quaternion / quaternion.length());
    let name = name.replace('\\', "/");
    Image {
        file: name.clone(),
        name,
        mask: None,
        lens: lenses
            .get(&camera)
            .copied()
            .ok_or_else(|| format!("the model has no camera {camera}")),
        rotation,
        position: -(rotation.transpose() * DVec3::from(translation)),
        held_out: None,
    }
}
