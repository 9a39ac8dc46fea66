//! Polycam's raw export: a JSON file for each keyframe.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use glam::DVec2;
use rayon::prelude::*;
use serde_json::Value;

use super::json::{self, Number};
use super::project::{clouds_beside, files_like};
use crate::core::io;
use crate::geometry::{Distortion, Lens, Pose};
use crate::scene::folders::entries;
use crate::scene::reconstruction::{IMPORTERS, Image, Importer, Reconstruction};

const CORRECTED: &str = "corrected_cameras";
/// Undistorting leaves this many black pixels around a corrected photo.
const RIM: f64 = 5.0;

#[linkme::distributed_slice(IMPORTERS)]
static POLYCAM: Importer = Importer { name: "polycam", find, main_file: Path::to_owned, read };

#[derive(serde::Deserialize)]
#[serde(rename_all = "camelCase")]
struct MeshInfo {
    /// By columns.
    alignment_transform: Option<[Number; 16]>,
}

/// The phone's first guesses count only where they were not corrected, as in large captures.
fn find(files: &[PathBuf]) -> Vec<PathBuf> {
    let is_named =
        |path: &&PathBuf| ["cameras", CORRECTED].iter().any(|it| io::folder_of(path).ends_with(it));
    let named: Vec<_> = files.iter().filter(is_named).cloned().collect();
    let cameras = files_like(&named, "json", |start| start.contains("\"t_00\""));
    let mut folders: Vec<_> = cameras.iter().map(|it| io::folder_of(it).to_owned()).collect();
    folders.dedup();
    let has_photos = |folder: &Path| !entries(&photo_folder(folder)).is_empty();
    let corrected: Vec<_> =
        folders.iter().filter(|it| it.ends_with(CORRECTED) && has_photos(it)).cloned().collect();
    folders
        .retain(|it| it.ends_with(CORRECTED) || !corrected.contains(&it.with_file_name(CORRECTED)));
    folders
}

fn photo_folder(cameras: &Path) -> PathBuf {
    cameras.with_file_name(if cameras.ends_with(CORRECTED) { "corrected_images" } else { "images" })
}

fn read(folder: &Path) -> Result<Reconstruction> {
    let image = |path: &PathBuf| {
        let name = path.with_extension("jpg");
        let name = name.file_name().unwrap_or_default().to_string_lossy();
        let fields: HashMap<String, Value> = match json::read(path) {
            Ok(fields) => fields,
            Err(error) => return Image::unposed(&name, &format!("{error:#}")),
        };
        let number = |key: &str| fields.get(key).and_then(Number::of).unwrap_or(f64::NAN);
        let [size, focal, centre] =
            [["width", "height"], ["fx", "fy"], ["cx", "cy"]].map(|it| DVec2::from(it.map(number)));
        let pose = Pose::from_opengl(|row, column| number(&format!("t_{row}{column}")));
        let rim = if folder.ends_with(CORRECTED) { RIM } else { 0.0 };
        Image {
            rim,
            ..Image::new(&name, Ok(Lens::new(size, focal, centre, Distortion::default())), pose)
        }
    };
    let (files, keyframes) = (entries(folder), io::folder_of(folder));
    let (mut clouds, info) = (clouds_beside(keyframes), keyframes.with_file_name("mesh_info.json"));
    // Polycam turns its meshes and clouds to line up with the walls, and leaves the cameras as they
    // were.
    if info.is_file()
        && let Some(to_mesh) = json::read::<MeshInfo>(&info)?.alignment_transform
    {
        let to_cameras =
            glam::DAffine3::from_mat4(glam::DMat4::from_cols_array(&json::plain(to_mesh)))
                .inverse();
        clouds.iter_mut().for_each(|cloud| cloud.to_model = to_cameras);
    }
    Ok(Reconstruction {
        path: folder.into(),
        images: files.par_iter().filter(|it| io::extension(it) == "json").map(image).collect(),
        clouds,
        photo_folder: Some(photo_folder(folder)),
        ..Reconstruction::default()
    })
}
