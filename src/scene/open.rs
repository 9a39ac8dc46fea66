//! From a project's folder, file or zip to a dataset.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result};
use rayon::iter::Either;
use rayon::prelude::*;

use super::dataset::{Dataset, HOLD_OUT_EVERY, Source};
use super::discover::choose::find_models;
use super::discover::clouds::choose_points;
use super::discover::locate::{self, Found, Preference};
use super::discover::masks::{Wanted, find_masks};
use super::folders::{CUT_OUT, DEPTH, SOLVED};
use super::names::stem;
use super::options::{DatasetOptions, HoldOut, Meaning};
use super::photos::mask_pixels::{DrawnOn, drawn_on};
use super::photos::view::{Files, Skipped, View};
use super::reconstruction::{Image, Reconstruction};
use super::sector::hold_out_sector;
use crate::core::Error;
use crate::core::io::unfinished::Unfinished;
use crate::core::io::{self, archive};
use crate::geometry::{GeoReference, Lens, SceneFrame, Shutters};

impl Dataset {
    /// Opens a project of COLMAP, nerfstudio, RealityScan, Metashape, OpenSfM, Meshroom or
    /// Polycam: its folder, a zip of that, or its model. It reads the model and the photos'
    /// headers; pixels are decoded when they are needed.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        Self::open_with(path, &DatasetOptions::default())
    }

    /// As [`Self::open`], for a project whose parts are elsewhere or whose masks mean otherwise.
    pub fn open_with(path: impl AsRef<Path>, options: &DatasetOptions) -> Result<Self, Error> {
        Ok(Self::open_preferring(path.as_ref(), options, &Preference::default())?)
    }

    pub(crate) fn open_preferring(
        path: &Path,
        options: &DatasetOptions,
        preference: &Preference,
    ) -> Result<Self> {
        match archive::is_zip(path) {
            true => open_zip(path, options, preference),
            false => open(path, options, preference, None),
        }
    }
}

/// Whether a folder or a zip has cameras for its photos.
pub fn holds_a_model(path: &Path) -> bool {
    let holds = |folder: &Path| !find_models(folder).is_empty();
    let may_be_model = |name: &Path| {
        ["bin", "txt", "json", "xml", "xmp", "csv", "sfm"].contains(&io::extension(name).as_str())
    };
    match archive::is_zip(path) {
        true => unpack(path, may_be_model).is_ok_and(|folder| holds(folder.path())),
        false => holds(path),
    }
}

fn unpack(zip: &Path, wanted: impl Fn(&Path) -> bool) -> Result<Unfinished> {
    let temporary = std::env::temp_dir();
    let folder = dunce::canonicalize(&temporary).and_then(|it| Unfinished::folder_in(&it));
    let folder = folder.with_context(|| Error::writing(temporary))?;
    archive::unpack(zip, folder.path(), wanted, |_, _| Ok(()))
        .with_context(|| Error::reading(zip))?;
    Ok(folder)
}

/// All that it says names the zip, and not the folder that it was unpacked to.
fn open_zip(zip: &Path, options: &DatasetOptions, preference: &Preference) -> Result<Dataset> {
    let is_needed =
        |name: &Path| !["db", "mp4", "mov", "obj"].contains(&io::extension(name).as_str());
    let folder = Arc::new(unpack(zip, is_needed)?);
    let reword =
        |text: &str| text.replace(&*folder.path().to_string_lossy(), &zip.to_string_lossy());
    let mut dataset = open(folder.path(), options, preference, Some(folder.clone()))
        .map_err(|error| Error::from(error).renamed(folder.path(), zip))?;
    let Source { scene, model, other_models, photo_folder, points, .. } = &mut dataset.source;
    for path in [scene, model, photo_folder].into_iter().chain(other_models).chain(points) {
        *path = reword(&path.to_string_lossy()).into();
    }
    let reasons = dataset.skipped.iter_mut().map(|it| &mut it.reason);
    dataset.warnings.iter_mut().chain(reasons).for_each(|text| *text = reword(text));
    Ok(dataset)
}

fn open(
    scene: &Path,
    options: &DatasetOptions,
    preference: &Preference,
    unpacked: Option<Arc<Unfinished>>,
) -> Result<Dataset> {
    let Found { model, reason, others, photo_folder, photos } =
        locate::find(scene, options, preference)?;
    let wanted = model.images.iter().zip(&photos).map(|(image, photo)| Wanted {
        name: &image.name,
        photo: photo.as_deref(),
        named: image.mask.as_ref().map(|it| io::folder_of(&model.path).join(it)),
    });
    let mut masks = find_masks(scene, &photo_folder, &wanted.collect::<Vec<_>>(), options)?;
    let is_marked = |mask: &PathBuf| {
        mask.ancestors().take(DEPTH + 2).any(|folder| folder.join(CUT_OUT).exists())
    };
    let is_cut_out = masks.files.iter().flatten().next().is_some_and(is_marked);
    if is_cut_out && options.keep_background {
        masks.files.fill(None);
    }
    let mask_means = options.mask_means.or(is_cut_out.then_some(Meaning::Transparent));
    let reading = &DatasetOptions { mask_means, ..options.clone() };
    let mut warnings = [others.warnings, model.warnings.clone(), masks.warnings].concat();
    let mut images: Vec<_> = (model.images.iter().zip(photos).zip(masks.files))
        .map(|((image, photo), mask)| {
            (image, Files { photo, mask, mask_lens: None, unpacked: unpacked.clone() })
        })
        .collect();
    warnings.extend(find_mask_lenses(&mut images, &others.read));

    images.sort_by(|a, b| a.0.name.cmp(&b.0.name));
    // Counted before any are skipped, so that a lost photo does not move the split.
    let opened = images.into_par_iter().enumerate().map(|(index, (image, files))| {
        let held_out = image.held_out.or(Some(index % HOLD_OUT_EVERY == 0));
        match View::open(Image { held_out, ..image.clone() }, files, reading) {
            Ok(views) => Either::Left(views),
            Err(error) => Either::Right(Skipped::new(&image.name, &error)),
        }
    });
    let (views, skipped): (Vec<_>, _) = opened.partition_map(|it| it);
    let mut views: Vec<_> = views.into_iter().flatten().collect();
    let shutters = Shutters::beside(&model.path)?.photos;
    // The faces of a wide photo have names of their own, so they get none.
    views.iter_mut().for_each(|it| it.shutter = shutters.get(&it.name).copied());
    let is_sector = options.hold_out == Some(HoldOut::Sector);
    if is_sector {
        hold_out_sector(&mut views);
    }
    let has_own_split = !is_sector && model.images.iter().any(|it| it.held_out == Some(true));
    let (points, cloud) = choose_points((&model, &others.read), &views, &mut warnings)?;
    warnings.extend(model.without_points.filter(|_| points.is_empty()).map(Into::into));
    let geo = GeoReference::beside(&model.path)?.or(model.geo);
    let listed_elsewhere =
        others.read.iter().flat_map(|it| &it.images).map(|it| it.name.as_str().into()).collect();
    let (format, other_models) = (model.format, others.paths);
    let frame =
        SceneFrame::of(views.iter().map(View::camera), geo, model.path.join(SOLVED).exists());
    let source = Source {
        scene: scene.into(),
        options: options.clone(),
        model: model.path,
        format,
        reason,
        other_models,
        listed_elsewhere,
        photo_folder,
        points: cloud,
        has_own_split,
    };
    let dataset = Dataset {
        source,
        views,
        points,
        skipped,
        warnings,
        geo,
        frame,
        swept_depth: OnceLock::new(),
    };
    dataset.ensure_usable(dataset.views.len(), &[])?;
    Ok(dataset)
}

/// COLMAP undistorts photos and leaves their masks as they were. The model from before tells how
/// to move them. Returns a warning if masks seem to need that and there is none.
fn find_mask_lenses(images: &mut [(&Image, Files)], others: &[Reconstruction]) -> Option<String> {
    let listed = others.iter().rev().flat_map(|model| &model.images);
    let lenses = listed.filter_map(|it| Some((stem(&it.name), it.lens.as_ref().ok()?)));
    let raw: HashMap<&str, &Lens> = lenses.filter(|(_, lens)| !lens.distortion.is_none()).collect();
    let doubtful = |(image, files): &mut (&Image, Files)| -> Option<PathBuf> {
        image.lens.as_ref().ok().filter(|lens| lens.distortion.is_none())?;
        let (mask, raw) = (files.mask.as_ref()?, raw.get(stem(&image.name)).copied());
        match drawn_on(mask, files.photo.as_ref()?, raw) {
            DrawnOn::This => {}
            DrawnOn::Raw => files.mask_lens = raw.copied(),
            DrawnOn::Unknown => return Some(mask.clone()),
        }
        None
    };
    let doubtful: Vec<_> = images.par_iter_mut().filter_map(doubtful).collect();
    Some(format!(
        "masks such as {} are nearly the size of their photos. If they were drawn before those \
         were undistorted, they are misplaced: keep the first model in the scene's folder",
        doubtful.first()?.display()
    ))
}
