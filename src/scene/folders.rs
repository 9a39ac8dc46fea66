//! Listing a project's folders, and the names that say what they hold.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

/// How many folders may lie between a project and its model, as in `colmap/dense/0/sparse`.
pub const DEPTH: usize = 4;
pub const PHOTO_FOLDERS: [&str; 6] = ["images", "input", "photos", "frames", "rgb", "img"];
/// Folders of pictures that are named like the photos and are not photos.
pub const NOT_PHOTOS: [&str; 9] =
    ["thumb", "mask", "depth", "normal", "stereo", "output", "render", "preview", "confidence"];

/// Where systems and file servers keep thumbnails, snapshots and what was deleted.
const SYSTEM_FOLDERS: [&str; 9] = [
    "__macosx",
    "@eadir",
    "@__thumb",
    "@recycle",
    "#recycle",
    "$recycle.bin",
    "#snapshot",
    "@recently-snapshot",
    "@transcode",
];

/// This file marks a run's folder, and this folder in it holds the poses that the run solved.
pub const RUN_LOCK: &str = ".gausplat-lock";
pub const RUN_POSES: &str = "poses";

/// This empty file marks a COLMAP model as solved by gausplat.
pub const SOLVED: &str = ".gausplat-solved";
/// This one marks a folder of masks that gausplat made, in which black is a turntable's backdrop.
pub const CUT_OUT: &str = ".gausplat-cut-out";

/// What a folder holds, sorted and without hidden files. Nothing if it cannot be listed.
pub fn entries(folder: &Path) -> Vec<PathBuf> {
    let listed = folder.read_dir().into_iter().flatten().flatten();
    let shown = listed.filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
    let mut paths: Vec<_> = shown.map(|entry| entry.path()).collect();
    paths.retain(|path| !SYSTEM_FOLDERS.contains(&lowercase_name(path).as_str()));
    paths.sort();
    paths
}

/// The files and folders in `folder` and down to `depth` folders below it, the nearest first. The
/// poses that a run solved are its own.
pub fn below(folder: &Path, depth: usize) -> Vec<PathBuf> {
    let (mut all, mut listed) = (entries(folder), 0);
    for _ in 0..depth {
        let level = std::mem::replace(&mut listed, all.len());
        let deeper: Vec<_> =
            all[level..].iter().filter(|it| it.is_dir()).flat_map(|it| entries(it)).collect();
        all.extend(deeper);
    }
    let is_of_a_run = |path: &Path| {
        let mut folders = path.ancestors().take_while(|it| *it != folder);
        folders.any(|it| it.ends_with(RUN_POSES) && it.with_file_name(RUN_LOCK).exists())
    };
    all.retain(|path| !is_of_a_run(path));
    all
}

/// A path from a flag, which may count from the scene or from the working folder.
pub fn given(scene: &Path, path: &Path) -> Result<PathBuf> {
    let found = [scene.join(path), path.into()].into_iter().find(|it| it.exists());
    found.with_context(|| format!("{} does not exist", path.display()))
}

pub fn lowercase_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().to_lowercase()
}

/// The deepest folder that holds all `files`.
pub fn common_folder(files: &[PathBuf]) -> Option<&Path> {
    let holds_all = |folder: &&Path| files.iter().all(|file| file.starts_with(folder));
    files.first()?.ancestors().skip(1).find(holds_all)
}
