//! Finding and decoding each photo's mask.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use fast_image_resize::PixelType;
use glam::UVec2;
use image::ImageFormat;
use image::metadata::Orientation;

use super::decode::decode;
use super::locate::{Found, PHOTO_FOLDERS, given, lowercase_name};
use super::names::{Finder, entries};
use super::options::{DatasetOptions, Meaning};
use super::resample::{resize, same_shape};
use crate::io;

/// The mask of each image, if it has one. Those that the model names come first.
pub fn find(scene: &Path, found: &Found, options: &DatasetOptions) -> Result<Vec<Option<PathBuf>>> {
    let images = &found.model.images;
    let names: Vec<_> = images.iter().map(|image| image.name.as_str()).collect();
    let mut masks = find_masks(scene, &found.photo_folder, &names, options)?;
    match &options.masks {
        _ if options.mask_means == Some(Meaning::Off) => {}
        Some(path) => {
            ensure!(
                masks.iter().any(Option::is_some),
                "{} has no mask for any photo",
                path.display()
            )
        }
        None => {
            for (mask, image) in masks.iter_mut().zip(images) {
                let named = image.mask.as_ref().map(|it| io::folder_of(&found.model.path).join(it));
                *mask = named.filter(|path| path.is_file()).or(mask.take());
            }
        }
    }
    Ok(masks)
}

/// The mask of each named photo, where the options say or else near the photos.
pub fn find_masks(
    scene: &Path,
    photo_folder: &Path,
    names: &[&str],
    options: &DatasetOptions,
) -> Result<Vec<Option<PathBuf>>> {
    let mut masks = vec![None; names.len()];
    let places = match &options.masks {
        _ if options.mask_means == Some(Meaning::Off) => Vec::new(),
        Some(path) => vec![given(scene, path)?],
        None => mask_places(photo_folder),
    };
    for place in places {
        let there = match place.is_file() {
            true => vec![Some(place); names.len()],
            false => Finder::default().find_masks(&place, names.iter().copied()),
        };
        masks.iter_mut().zip(there).for_each(|(mask, there)| *mask = mask.take().or(there));
    }
    Ok(masks)
}

/// 255 for each pixel of a photo of this `size` that counts. The photo was turned by `turn`.
pub fn decode_mask(file: &[u8], size: UVec2, turn: Orientation) -> Result<Vec<u8>> {
    let (mut mask, format) = decode(file)?;
    if !same_shape((mask.width(), mask.height()).into(), size.as_dvec2()) {
        mask.apply_orientation(turn);
    }
    let mask_size = UVec2::new(mask.width(), mask.height());
    ensure!(same_shape(mask_size, size.as_dvec2()), "it has another shape than the photo");
    // Zero means ignore, but JPEG leaves no clean zeros.
    let black = if format == Some(ImageFormat::Jpeg) { u16::MAX / 2 } else { 0 };
    let keeps =
        |pixel: &image::LumaA<u16>| if pixel[0] > black && pixel[1] > 0 { u8::MAX } else { 0 };
    resize(mask.into_luma_alpha16().pixels().map(keeps).collect(), PixelType::U8, mask_size, size)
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
