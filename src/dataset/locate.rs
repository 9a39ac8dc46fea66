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

fn no_model(start: &Path) -> String {
    let missing = format!("found no COLMAP model or transforms.json in {}", start.display());
    let mut folders = entries(start).into_iter().chain([start.to_owned()]);
    let Some(photos) = folders.find(|folder| entries(folder).iter().any(|path| is_photo(path)))
    else {
        return missing;
    };
    let quoted = |path: &Path| io::shell_word(&path.to_string_lossy());
    let [photos, database, sparse] =
        [photos, start.join("database.db"), start.join("sparse")].map(|it| quoted(&it));
    format!(
        "{missing}. The photos need camera poses first. With COLMAP installed, run:\n  \
         colmap feature_extractor --database_path {database} --image_path {photos}\n  \
         colmap exhaustive_matcher --database_path {database}\n  \
         mkdir {sparse}\n  \
         colmap mapper --database_path {database} --image_path {photos} --output_path {sparse}"
    )
}
