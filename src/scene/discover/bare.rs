//! Captures that have no model.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use crate::core::io;
use crate::scene::folders::{
    DEPTH, NOT_PHOTOS, PHOTO_FOLDERS, RUN_LOCK, RUN_POSES, common_folder, entries, lowercase_name,
};
use crate::scene::names::{is_photo, key, unmarked};

/// The files of a capture that has no model, and the folder that their names count from. Masks,
/// runs and reduced copies are passed over.
pub fn capture_files(start: &Path, is_wanted: fn(&Path) -> bool) -> (PathBuf, Vec<PathBuf>) {
    let is_passed_over = |path: &Path| {
        let name = lowercase_name(path);
        let is_copy = name.rsplit_once('_').is_some_and(|(full, factor)| {
            ["2", "4", "8"].contains(&factor)
                && PHOTO_FOLDERS.contains(&full)
                && path.with_file_name(full).is_dir()
        });
        let is_ours = path.join(RUN_LOCK).exists() || path.join("sparse").is_dir();
        is_copy
            || is_ours
            || NOT_PHOTOS
                .iter()
                .any(|word| name.trim_start_matches(['_', '@', '#', '!']).starts_with(word))
    };
    let (mut files, mut level) = (Vec::new(), vec![start.to_owned()]);
    for _ in 0..=DEPTH {
        let (folders, found): (Vec<_>, Vec<_>) =
            level.iter().flat_map(|it| entries(it)).partition(|it| it.is_dir());
        let is_mask =
            |path: &Path| ["mask.png", "camera_mask.png"].contains(&lowercase_name(path).as_str());
        files.extend(found.into_iter().filter(|path| is_wanted(path) && !is_mask(path)));
        level = folders.into_iter().filter(|folder| !is_passed_over(folder)).collect();
    }
    // In a project with a folder for its photos, other pictures are something else.
    let home = PHOTO_FOLDERS
        .iter()
        .map(|name| start.join(name))
        .find(|it| files.iter().any(|file| file.starts_with(it)));
    files.retain(|file| home.as_ref().is_none_or(|home| file.starts_with(home)));
    // Beside other pictures, EXRs are their depths or their copies.
    if files.iter().any(|file| is_photo(file) && io::extension(file) != "exr") {
        files.retain(|file| io::extension(file) != "exr");
    }
    let photos: HashSet<_> =
        files.iter().filter(|it| unmarked(it).is_none()).map(|it| key(it)).collect();
    files.retain(|file| unmarked(file).is_none() || !photos.contains(&key(file)));
    (common_folder(&files).unwrap_or(start).to_owned(), files)
}

pub fn no_model(start: &Path) -> String {
    let missing =
        format!("found no COLMAP model, transforms.json or other cameras in {}", start.display());
    let quoted = |path: &Path| io::shell_word(&path.to_string_lossy());
    if start.join(RUN_LOCK).exists() && start.join(RUN_POSES).is_dir() {
        return format!(
            "{missing}, which is a run: its scene is {}",
            quoted(&start.join(RUN_POSES))
        );
    }
    if capture_files(start, is_photo).1.is_empty() {
        return missing;
    }
    format!(
        "{missing}. The photos need camera poses first. `gausplat train` finds them by itself; to \
         keep them as a scene, use COLMAP or run:\n  gausplat poses {} -o scene",
        quoted(start)
    )
}
