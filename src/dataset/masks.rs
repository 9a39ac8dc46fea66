//! Finding each photo's mask.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::locate::{Found, PHOTO_FOLDERS, given, lowercase_name};
use super::names::{Finder, entries};
use super::options::{DatasetOptions, Meaning};
use super::reconstruction::Image;
use crate::io;

/// The mask of each image, if it has one.
pub fn find(scene: &Path, found: &Found, options: &DatasetOptions) -> Result<Vec<Option<PathBuf>>> {
    let images = &found.model.images;
    let mut masks = vec![None; images.len()];
    if options.mask_means == Some(Meaning::Off) {
        return Ok(masks);
    }
    let places = match &options.masks {
        Some(path) => vec![given(scene, path)?],
        None => {
            let named =
                |image: &Image| Some(io::folder_of(&found.model.path).join(image.mask.as_ref()?));
            masks = images.iter().map(|image| named(image).filter(|path| path.is_file())).collect();
            mask_places(&found.photo_folder)
        }
    };
    for place in places {
        let there = match place.is_file() {
            true => vec![Some(place); images.len()],
            false => {
                Finder::default().find_masks(&place, images.iter().map(|image| image.name.as_str()))
            }
        };
        masks.iter_mut().zip(there).for_each(|(mask, there)| *mask = mask.take().or(there));
    }
    if let Some(path) = &options.masks {
        ensure!(masks.iter().any(Option::is_some), "{} has no mask for any photo", path.display());
    }
    Ok(masks)
}

/// Folders of masks, and single masks for all photos, in and beside the photos' folder.
fn mask_places(photo_folder: &Path) -> Vec<PathBuf> {
    let name = lowercase_name(photo_folder);
    let mut listed = entries(photo_folder);
    if PHOTO_FOLDERS.iter().any(|kind| name.starts_with(kind)) {
        listed.extend(entries(io::folder_of(photo_folder)));
    }
    let same_size = format!("masks_{}", name.rsplit('_').next().unwrap_or_default());
    let wanted = [&same_size, "masks", "mask", "mask.png", "camera_mask.png"];
    let named = |wanted| listed.iter().find(|path| lowercase_name(path) == wanted).cloned();
    wanted.into_iter().filter_map(named).collect()
}
