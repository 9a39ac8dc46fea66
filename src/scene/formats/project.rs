//! What the importers share: knowing a file by its start, naming photos, and finding clouds.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use glam::DMat3;
use rayon::prelude::*;

use crate::core::io;
use crate::core::io::ply::Ply;
use crate::scene::folders::{entries, lowercase_name};
use crate::scene::reconstruction::{Cloud, Image};

const START_BYTES: u64 = 256 << 10;
pub const NOT_ALIGNED: &str = "it was not aligned";
pub const APART: &str = "it was aligned in a smaller part of its own";

/// The `files` that have this `extension`, and whose start `is_ours`.
pub fn files_like(files: &[PathBuf], extension: &str, is_ours: fn(&str) -> bool) -> Vec<PathBuf> {
    let starts_well = |path: &&PathBuf| {
        let mut start = Vec::new();
        let read =
            File::open(path).and_then(|it| io::text(it).take(START_BYTES).read_to_end(&mut start));
        read.is_ok() && is_ours(&String::from_utf8_lossy(&start))
    };
    let named = files.par_iter().filter(|path| io::extension(path) == extension && path.is_file());
    named.filter(starts_well).cloned().collect()
}

/// Names photos as COLMAP would, from the folder that holds them all.
pub fn drop_shared_folders(images: &mut [Image]) {
    while let Some((folder, _)) = images.first().and_then(|image| image.name.split_once('/')) {
        let prefix = format!("{folder}/");
        if !images.iter().all(|image| image.name.starts_with(&prefix)) {
            break;
        }
        images.iter_mut().for_each(|image| drop(image.name.drain(..prefix.len())));
    }
}

/// The point clouds and meshes in the folder of `model`, any of its own name first.
pub fn clouds_beside(model: &Path) -> Vec<Cloud> {
    let has_points = |path: &PathBuf| {
        io::extension(path) == "ply" && io::reading(path, Ply::open).is_ok_and(|it| it.is_cloud())
    };
    let mut paths: Vec<_> = entries(io::folder_of(model)).into_iter().filter(has_points).collect();
    let stem = |path: &Path| lowercase_name(&path.with_extension(""));
    paths.sort_by_key(|path| stem(path) != stem(model));
    paths.into_iter().map(Cloud::guess).collect()
}

/// From numbers by rows, which come rounded and sometimes scaled. Not finite if they are no
/// rotation.
pub fn rotation(rows: [f64; 9]) -> DMat3 {
    let matrix = DMat3::from_cols_array(&rows).transpose();
    let unit = matrix / matrix.determinant().abs().cbrt();
    let [x, y, z] = [0, 1, 2].map(|it| unit.col(it));
    let is_rigid = x.cross(y).abs_diff_eq(z, 0.01)
        && [x, y, z].iter().all(|it| (it.length() - 1.0).abs() < 0.01);
    let z = x.cross(y).normalize();
    let exact = [x.normalize(), z.cross(x.normalize()), z];
    if is_rigid { DMat3::from_cols(exact[0], exact[1], exact[2]) } else { DMat3::NAN }
}

/// Leaves out the images that are not in the part with the most, of parts in different frames.
pub fn keep_largest_part(images: Vec<(String, Image)>) -> Vec<Image> {
    let mut parts: Vec<_> = images.iter().filter(|it| it.1.lens.is_ok()).map(|it| &it.0).collect();
    parts.sort();
    let largest =
        parts.chunk_by(PartialEq::eq).rev().max_by_key(|it| it.len()).map(|it| it[0].clone());
    let kept = |(part, image): (String, Image)| match image.lens.is_err() || Some(part) == largest {
        true => image,
        false => Image::unposed(&image.name, APART),
    };
    images.into_iter().map(kept).collect()
}
