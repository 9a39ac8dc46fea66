//! Finding a scene's model and photos in the folders that tools leave.

use std::cmp::Reverse;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use super::names::{Finder, entries, is_photo};
use super::options::DatasetOptions;
use super::reconstruction::{Image, Importer, Reconstruction};
use crate::error::Error;
use crate::io;

/// How many folders may lie between a project and its model, as in `colmap/dense/0/sparse`.
const DEPTH: usize = 4;
pub const PHOTO_FOLDERS: [&str; 6] = ["images", "input", "photos", "frames", "rgb", "img"];
/// Folders of pictures that are named like the photos and are not photos.
const NOT_PHOTOS: [&str; 7] = ["mask", "depth", "normal", "stereo", "output", "render", "preview"];

/// This file marks a run's folder, and this folder in it holds the poses that the run solved.
pub const RUN_LOCK: &str = ".gausplat-lock";
pub const RUN_POSES: &str = "poses";

pub struct Found {
    pub model: Reconstruction,
    pub other_models: Vec<PathBuf>,
    pub photo_folder: PathBuf,
    /// For each of the model's images.
    pub photos: Vec<Option<PathBuf>>,
}

/// The largest model whose photos are there.
pub fn find(scene: &Path, options: &DatasetOptions) -> Result<Found> {
    scene.metadata().with_context(|| Error::reading(scene))?;
    let start = options.model.as_deref().map_or(Ok(scene.into()), |path| given(scene, path))?;
    let images = options.images.as_deref().map(|path| given(scene, path)).transpose()?;
    let found = find_models(&start);
    if found.is_empty() {
        bail!(no_model(&start));
    }
    let models = read_largest_first(&found)?;
    let largest = &models[0];
    let first = largest
        .images
        .first()
        .with_context(|| format!("{} has no photos", largest.path.display()))?;
    let no_photos = format!(
        "found none of the {} photos of {}, such as {}: name their folder with --images",
        largest.images.len(),
        largest.path.display(),
        first.file
    );

    let mut finder = Finder::default();
    for model in models {
        let mut best = (0, PathBuf::new(), Vec::new());
        for folder in
            images.clone().map_or_else(|| photo_folders(scene, &model.path), |it| vec![it])
        {
            let photos =
                finder.find_all(&folder, model.images.iter().map(|image| image.file.as_str()));
            let count = photos.iter().flatten().count();
            if count > best.0 {
                best = (count, folder, photos);
            }
            if 2 * best.0 > model.images.len() {
                break;
            }
        }
        if let (1.., photo_folder, photos) = best {
            let other_models =
                found.into_iter().map(|it| it.1).filter(|path| *path != model.path).collect();
            return Ok(Found { model, other_models, photo_folder, photos });
        }
    }
    bail!(no_photos)
}

/// A path from a flag, which may count from the scene or from the working folder.
pub fn given(scene: &Path, path: &Path) -> Result<PathBuf> {
    let found = [scene.join(path), path.into()].into_iter().find(|it| it.exists());
    found.with_context(|| format!("{} does not exist", path.display()))
}

pub fn holds_a_model(folder: &Path) -> bool {
    !find_models(folder).is_empty()
}

fn find_models(start: &Path) -> Vec<(&'static Importer, PathBuf)> {
    let mut models = Vec::new();
    let mut level = vec![start.to_owned()];
    for _ in 0..=DEPTH {
        models.extend(level.iter().flat_map(|path| Importer::find_all(path)));
        let below = level.iter().flat_map(|folder| entries(folder));
        level = below
            .filter(|path| !is_photo(path) && path.is_dir() && !path.ends_with("__MACOSX"))
            .filter(|path| !(path.ends_with(RUN_POSES) && path.with_file_name(RUN_LOCK).exists()))
            .collect();
    }
    models
}

/// A model that cannot be read is an error unless a larger one can.
fn read_largest_first(found: &[(&Importer, PathBuf)]) -> Result<Vec<Reconstruction>> {
    let (mut models, mut broken) = (Vec::new(), Vec::new());
    for (importer, path) in found {
        let file = (importer.main_file)(path).metadata().ok().filter(|it| it.is_file());
        let bytes = file.map_or(0, |it| it.len());
        match (importer.read)(path) {
            Ok(model) => models.push((bytes, model)),
            Err(error) => broken.push((bytes, error)),
        }
    }
    // Of equals, one that is already undistorted, then COLMAP's own, then the first found.
    let is_distorted =
        |image: &Image| image.lens.as_ref().is_ok_and(|lens| !lens.distortion.is_none());
    models.sort_by_key(|(_, it)| {
        (Reverse(it.images.len()), it.images.iter().any(is_distorted), !it.path.is_dir())
    });
    match broken.into_iter().max_by_key(|(bytes, _)| *bytes) {
        Some((size, error)) if models.first().is_none_or(|best| size >= best.0) => Err(error),
        _ => Ok(models.into_iter().map(|(_, model)| model).collect()),
    }
}

pub fn lowercase_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().to_lowercase()
}

/// Where a model's photos may be, the likeliest first.
fn photo_folders(scene: &Path, model: &Path) -> Vec<PathBuf> {
    let is_transforms = model.is_file();
    let home = if is_transforms { io::folder_of(model) } else { model };
    let absolute = home.canonicalize().unwrap_or(home.into());
    // The 3DGS convert script keeps the photos of its `distorted` model in `input`.
    let is_distorted = absolute.ancestors().take(DEPTH).any(|folder| folder.ends_with("distorted"));
    let likelihood = |folder: &PathBuf| {
        let name = lowercase_name(folder);
        let (kind, reduction) = name.split_once('_').unwrap_or((&name, "1"));
        let known = PHOTO_FOLDERS.iter().position(|it| *it == kind);
        (
            known.is_none(),
            !(is_distorted && kind == "input"),
            known,
            reduction.parse().unwrap_or(u32::MAX),
        )
    };

    // Above the scene lie other projects, whose photos may well have the same names.
    let is_model_folder = |folder: &Path| {
        let name = lowercase_name(folder);
        name.parse::<u32>().is_ok()
            || ["sparse", "colmap", "distorted", "text", "txt", "model"]
                .iter()
                .any(|it| name.contains(it))
    };
    let top = scene.canonicalize().unwrap_or(scene.into());
    let mut levels = vec![absolute.as_path()];
    while let Some(&level) = levels.last().filter(|_| levels.len() <= DEPTH) {
        let climbs = (level.starts_with(&top) && level != top) || is_model_folder(level);
        match level.parent().filter(|_| climbs) {
            Some(parent) => levels.push(parent),
            None => break,
        }
    }
    if top.is_dir() && !levels.contains(&top.as_path()) {
        levels.push(&top);
    }

    let mut folders = Vec::from_iter(is_transforms.then(|| absolute.clone()));
    for level in levels {
        let mut below = entries(level);
        below.retain(|it| {
            it.is_dir() && !NOT_PHOTOS.iter().any(|word| lowercase_name(it).contains(word))
        });
        below.sort_by_key(likelihood);
        below.insert(below.partition_point(|it| !likelihood(it).0), level.into());
        folders.extend(below);
    }
    folders
}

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
            || name == "__macosx"
            || NOT_PHOTOS.iter().any(|word| name.starts_with(word))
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
    let holds_all = |folder: &&Path| files.iter().all(|file| file.starts_with(folder));
    let common = files.first().and_then(|first| first.ancestors().skip(1).find(holds_all));
    (common.unwrap_or(start).to_owned(), files)
}

fn no_model(start: &Path) -> String {
    let missing = format!("found no COLMAP model or transforms.json in {}", start.display());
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
