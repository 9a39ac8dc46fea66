//! Finding the models in a project, and ranking them.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::bare::no_model;
use crate::core::io;
use crate::scene::folders::{DEPTH, below};
use crate::scene::names::key;
use crate::scene::reconstruction::{IMPORTERS, Image, Importer, Reconstruction};

const COLMAP: &str = "colmap";
const TRANSFORMS: &str = "transforms.json";

pub struct Models {
    /// The best first.
    pub read: Vec<Reconstruction>,
    /// Why the first is the best.
    pub reason: &'static str,
    /// Of all that were found, also those that cannot be read.
    pub paths: Vec<PathBuf>,
    pub warnings: Vec<String>,
}

impl Models {
    pub fn take(&mut self, index: usize) -> Reconstruction {
        let model = self.read.remove(index);
        self.paths.retain(|path| *path != model.path);
        model
    }
}

pub fn find_models(start: &Path) -> Vec<(&'static Importer, PathBuf)> {
    let mut importers: Vec<_> = IMPORTERS.iter().collect();
    importers.sort_by_key(|importer| importer.name);
    let files = match start.is_file() {
        true => vec![start.to_owned()],
        false => below(start, DEPTH),
    };
    let mut found = Vec::new();
    for importer in importers {
        found.extend((importer.find)(&files).into_iter().map(|path| (importer, path)));
    }
    if start.is_file() {
        // JSON that is nothing else gets the errors of a transforms.json.
        let fallback =
            IMPORTERS.iter().find(|it| it.name == TRANSFORMS && io::extension(start) == "json");
        found.extend(fallback.map(|importer| (importer, start.into())));
        found.truncate(1);
    }
    found
}

/// There is at least one. A model that cannot be read is an error unless a larger one can.
pub fn read_models(start: &Path) -> Result<Models> {
    let found = find_models(start);
    ensure!(!found.is_empty(), no_model(start));
    let (mut models, mut broken) = (Vec::new(), Vec::new());
    for (importer, path) in &found {
        let file = (importer.main_file)(path).metadata().ok().filter(|it| it.is_file());
        let size = (is_usual(importer.name), file.map_or(0, |it| it.len()));
        match (importer.read)(path) {
            Ok(model) => models.push((size, Reconstruction { format: importer.name, ..model })),
            Err(error) => broken.push((size, error)),
        }
    }
    // Of equals, one that is already undistorted, then COLMAP's own, then the first found.
    let is_distorted =
        |image: &Image| image.lens.as_ref().is_ok_and(|lens| !lens.distortion.is_none());
    models.sort_by_key(|(_, it)| {
        let posed = it.images.iter().filter(|it| it.lens.is_ok()).count();
        (
            Reverse(posed),
            !is_usual(it.format),
            it.images.iter().any(is_distorted),
            it.format != COLMAP,
        )
    });
    broken.sort_by_key(|(size, _)| *size);
    if let Some((_, error)) =
        broken.pop_if(|(size, _)| models.first().is_none_or(|best| *size >= best.0))
    {
        return Err(error);
    }
    let mut read: Vec<_> = models.into_iter().map(|(_, model)| model).collect();
    let edited = read.iter().position(|it| is_edit_of(it, &read[0]));
    read[..=edited.unwrap_or(0)].rotate_right(1);
    Ok(Models {
        read,
        reason: match edited {
            Some(_) => "which was made from the COLMAP model, and holds any edits",
            None => "the largest",
        },
        paths: found.into_iter().map(|it| it.1).collect(),
        warnings: broken
            .iter()
            .map(|(_, error)| format!("passing over a model: {error:#}"))
            .collect(),
    })
}

fn is_usual(format: &str) -> bool {
    [COLMAP, TRANSFORMS].contains(&format)
}

/// nerfstudio keeps masks, splits and deleted frames only in the transforms.json that it makes.
fn is_edit_of(transforms: &Reconstruction, colmap: &Reconstruction) -> bool {
    let home = transforms.path.parent().and_then(|home| colmap.path.strip_prefix(home).ok());
    let Some(place) = home.filter(|_| (transforms.format, colmap.format) == (TRANSFORMS, COLMAP))
    else {
        return false;
    };
    let (images, all) = (&transforms.images, colmap.images.len());
    let known: HashSet<_> = colmap.images.iter().map(|it| key(it.name.as_ref())).collect();
    let shared = images.iter().filter(|it| known.contains(&key(it.name.as_ref()))).count();
    let says_more = images.iter().any(|it| it.mask.is_some() || it.held_out.is_some());
    2 * shared > images.len()
        && (place.starts_with(COLMAP) || says_more || (all / 2..all).contains(&images.len()))
}
