//! COLMAP's sparse models. Rigs and frames are not read: `images` holds every composed pose.

mod binary;
mod image;
mod text;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::project::clouds_beside;
use crate::core::io;
use crate::scene::points::{Point, read_point_cloud};
use crate::scene::reconstruction::{Cloud, IMPORTERS, Importer, Reconstruction};

#[linkme::distributed_slice(IMPORTERS)]
static COLMAP: Importer = Importer {
    name: "colmap",
    find,
    main_file: |folder| file(folder, "images").unwrap_or(folder.into()),
    read,
};

fn find(files: &[PathBuf]) -> Vec<PathBuf> {
    let parts = files.iter().filter(|path| ["bin", "txt"].contains(&io::extension(path).as_str()));
    let mut folders: Vec<_> = parts.map(|path| io::folder_of(path).to_owned()).collect();
    folders.dedup();
    folders.retain(|folder| file(folder, "cameras").or_else(|| file(folder, "images")).is_some());
    folders
}

/// One of a model's files. Binary wins over text, as in COLMAP.
fn file(folder: &Path, stem: &str) -> Option<PathBuf> {
    let path = |extension| folder.join(format!("{stem}.{extension}"));
    ["bin", "txt"].map(path).into_iter().find(|path| path.is_file())
}

fn is_binary(path: &Path) -> bool {
    io::extension(path) == "bin"
}

fn read(folder: &Path) -> Result<Reconstruction> {
    let needed = |stem| {
        file(folder, stem)
            .with_context(|| format!("{} has no {stem}.bin or {stem}.txt", folder.display()))
    };
    let (cameras, images) = (needed("cameras")?, needed("images")?);
    let lenses =
        io::reading(&cameras, if is_binary(&cameras) { binary::lenses } else { text::lenses })?;
    let read_images = if is_binary(&images) { binary::images } else { text::images };
    let cloud = || Some(folder.join("points3D.ply")).filter(|path| path.is_file());
    let points = file(folder, "points3D").or_else(|| file(folder, "points3d")).or_else(cloud);
    let own = points.map(|path| Cloud::new(path, read_points));
    Ok(Reconstruction {
        path: folder.into(),
        images: io::reading(&images, |file| read_images(file, &lenses))?,
        clouds: own.into_iter().chain(clouds_beside(&folder.join("points3D"))).collect(),
        ..Reconstruction::default()
    })
}

fn read_points(path: &Path) -> Result<Vec<Point>> {
    match io::extension(path).as_str() {
        "ply" => read_point_cloud(path),
        "bin" => io::reading(path, binary::points),
        _ => io::reading(path, text::points),
    }
}
