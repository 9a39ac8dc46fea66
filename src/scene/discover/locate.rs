//! Finding a scene's photos in the folders that tools leave.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use super::choose::{Models, read_models};
use crate::core::{Error, io};
use crate::geometry::{Pose, poses_agree};
use crate::scene::folders::{
    DEPTH, NOT_PHOTOS, PHOTO_FOLDERS, below, entries, given, lowercase_name,
};
use crate::scene::names::{Finder, is_photo};
use crate::scene::options::DatasetOptions;
use crate::scene::reconstruction::Reconstruction;

pub struct Found {
    pub model: Reconstruction,
    /// Why it was taken, if there was a choice.
    pub reason: &'static str,
    pub others: Models,
    pub photo_folder: PathBuf,
    /// For each of the model's images.
    pub photos: Vec<Option<PathBuf>>,
}

/// What is known of the model that a run was trained on. It outranks size, so that neither a model
/// that was added since nor a later release's way of choosing can change the run's frame.
#[derive(Default)]
pub struct Preference {
    /// From the scene's folder.
    pub model: Option<PathBuf>,
    pub poses: Vec<(String, Pose)>,
}

/// The best model whose photos are there.
pub fn find(scene: &Path, options: &DatasetOptions, preference: &Preference) -> Result<Found> {
    scene.metadata().with_context(|| Error::reading(scene))?;
    let start = options.model.as_deref().map_or(Ok(scene.into()), |path| given(scene, path))?;
    let images = options.images.as_deref().map(|path| given(scene, path)).transpose()?;
    let mut models = read_models(&start)?;
    let usual = models.read[0].path.clone();
    models.read.sort_by_cached_key(|model| {
        let poses =
            model.images.iter().filter(|it| it.is_posed()).map(|it| (it.name.as_str(), it.pose));
        let is_recorded = preference.model.as_ref().is_some_and(|it| scene.join(it) == model.path);
        (poses_agree(&preference.poses, poses) != Some(true), !is_recorded)
    });
    if models.read[0].path != usual {
        models.reason = "which the run was trained on";
    }
    let mut finder = Finder::default();
    for (index, model) in models.read.iter().enumerate() {
        let folders = images.clone().or(model.photo_folder.clone());
        let folders = folders.map_or_else(|| photo_folders(scene, &model.path), |it| vec![it]);
        if let Some((photo_folder, photos)) = find_photos(&mut finder, model, &folders) {
            let reason = if index == 0 { models.reason } else { "the largest that has photos" };
            let model = models.take(index);
            return Ok(Found { model, reason, others: models, photo_folder, photos });
        }
    }
    let Reconstruction { path, images, .. } = &models.read[0];
    let first = images.first().with_context(|| format!("{} has no photos", path.display()))?;
    bail!(
        "found none of the {} photos of {}, such as {}: name their folder with --images",
        images.len(),
        path.display(),
        io::excerpt(&first.file, 200)
    )
}

/// The first of the `folders` that has most of the photos, or else the one that has most.
fn find_photos(
    finder: &mut Finder,
    model: &Reconstruction,
    folders: &[PathBuf],
) -> Option<(PathBuf, Vec<Option<PathBuf>>)> {
    let names = || model.images.iter().map(|image| image.file.as_str());
    let mut best = (0, PathBuf::new(), Vec::new());
    for folder in folders {
        let mut photos = finder.find_all(folder, names());
        if model.has_bare_names && photos.contains(&None) {
            // They may be sorted into subfolders. A name that two of those have fits neither.
            let mut matches = vec![Vec::new(); photos.len()];
            let is_apart = |path: &Path| path.strip_prefix(folder).is_ok_and(holds_no_photos);
            for part in
                below(folder, 2).iter().filter(|it| !is_photo(it) && it.is_dir() && !is_apart(it))
            {
                let bare = names().map(|name| name.rsplit('/').next().unwrap_or(name));
                matches
                    .iter_mut()
                    .zip(finder.find_all(part, bare))
                    .for_each(|(all, it)| all.extend(it));
            }
            for (photo, mut matches) in photos.iter_mut().zip(matches) {
                *photo = photo.take().or(matches.pop().filter(|_| matches.is_empty()));
            }
        }
        let count = photos.iter().flatten().count();
        if count > best.0 {
            best = (count, folder.clone(), photos);
        }
        if 2 * best.0 > model.images.len() {
            break;
        }
    }
    (best.0 > 0).then_some((best.1, best.2))
}

fn holds_no_photos(folder: &Path) -> bool {
    let name = folder.to_string_lossy().to_lowercase();
    NOT_PHOTOS.iter().any(|word| name.contains(word))
}

/// Where a model's photos may be, the likeliest first.
fn photo_folders(scene: &Path, model: &Path) -> Vec<PathBuf> {
    let is_one_file = model.is_file();
    let home = if is_one_file { io::folder_of(model) } else { model };
    let absolute = dunce::canonicalize(home).unwrap_or(home.into());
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
            || ["sparse", "colmap", "distorted", "text", "txt", "model", "opensfm"]
                .iter()
                .any(|it| name.contains(it))
    };
    let top = dunce::canonicalize(scene).unwrap_or(scene.into());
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

    let mut folders = Vec::from_iter(is_one_file.then(|| absolute.clone()));
    for level in levels {
        let mut inside = entries(level);
        // RealityScan's layer of photos.
        inside.push(level.join(".geometry"));
        inside.retain(|it| it.is_dir() && !holds_no_photos(lowercase_name(it).as_ref()));
        inside.sort_by_key(likelihood);
        inside.insert(inside.partition_point(|it| !likelihood(it).0), level.into());
        folders.extend(inside);
    }
    folders
}
