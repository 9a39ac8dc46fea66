//! The one check that every output passes before any long work, so that no command costs a file.

use std::collections::{BTreeSet, HashSet};
use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rayon::prelude::*;

use super::definition::Model;
use super::run_files::{CAMERAS, CONFIG, JOURNAL, ORDER, OWN_NAMES, journal};
use crate::core::Error;
use crate::core::io::unfinished::Unfinished;
use crate::core::io::{self, archive};
use crate::scene::{Dataset, RUN_POSES, entries, is_photo, real_path};

/// How many folders may lie between a file and the run or the scene that it belongs to.
const DEPTH: usize = 4;

/// A file, by whatever link or spelling it is reached.
#[cfg(unix)]
fn identity(path: &Path) -> Option<(u64, u64)> {
    use std::os::unix::fs::MetadataExt;
    path.metadata().ok().map(|it| (it.dev(), it.ino()))
}

#[cfg(not(unix))]
fn identity(path: &Path) -> Option<PathBuf> {
    path.canonicalize().ok()
}

fn is_among<'a>(files: impl IntoIterator<Item = &'a Path>) -> impl Fn(&Path) -> bool + Sync {
    let files: HashSet<_> = files.into_iter().filter_map(identity).collect();
    move |path| identity(path).is_some_and(|it| files.contains(&it))
}

/// Photos, masks and source videos are never replaced. A command's inputs, a run's files and files
/// that the user did not name need `overwrite`.
#[derive(Clone, Default)]
pub struct Guard {
    overwrite: bool,
    /// Whether the outputs are a folder's or a sequence's pictures.
    writes_many: bool,
    inputs: Vec<PathBuf>,
    /// The photos, masks and videos that are known.
    pictures: Vec<PathBuf>,
    /// The folders in which a new picture would be taken for a photo or a mask.
    photo_folders: BTreeSet<PathBuf>,
}

impl Model {
    /// Opens its scene only for `outputs` that could harm it.
    pub(crate) fn guard(&self, outputs: &[impl AsRef<Path>], overwrite: bool) -> Guard {
        let mut guard = Guard { overwrite, ..Guard::default() }.reading(&self.inputs);
        let location = self.provenance.location.clone().unwrap_or_default();
        guard.pictures.extend(location.sources);
        let could_harm = outputs
            .iter()
            .map(AsRef::as_ref)
            .any(|it| it.exists() || is_photo(it) && io::folder_of(it).exists());
        // A zip's photos are out of reach, and unpacking it takes long.
        let own = (could_harm && !archive::is_zip(&location.scene) && location.scene.exists())
            .then(|| self.open_scene(&location.scene).ok());
        self.given_scene.iter().chain(&own.flatten()).fold(guard, Guard::sparing)
    }
}

impl Guard {
    pub fn reading(mut self, inputs: impl IntoIterator<Item = impl AsRef<Path>>) -> Self {
        self.inputs.extend(inputs.into_iter().map(|it| it.as_ref().into()));
        self
    }

    pub fn sparing(mut self, scene: &Dataset) -> Self {
        self.pictures.extend(scene.pictures().map(Into::into));
        self.photo_folders.extend(scene.pictures().map(|it| io::folder_of(it).into()));
        let source = &scene.source;
        self.reading(entries(&source.model))
            .reading([&source.scene, &source.model])
            .reading(&source.points)
    }

    /// For pictures whose names follow from a folder or a pattern that the user named.
    pub fn allow_pictures(self, outputs: &[PathBuf]) -> Result<()> {
        Self { writes_many: true, ..self }.allow(outputs)
    }

    /// For files that the user named.
    pub fn allow(&self, outputs: &[impl AsRef<Path> + Sync]) -> Result<()> {
        let folders: BTreeSet<_> = outputs.iter().map(|it| io::folder_of(it.as_ref())).collect();
        folders.iter().try_for_each(|folder| ensure_writable(folder))?;
        // Splats that know no scene can still be told to write into one.
        let replaces_a_picture =
            outputs.iter().any(|it| is_photo(it.as_ref()) && it.as_ref().exists());
        let around =
            folders.iter().filter(|_| replaces_a_picture).filter_map(|it| scene_around(it));
        let all = around
            .collect::<BTreeSet<_>>()
            .iter()
            .flat_map(Dataset::open)
            .fold(self.clone(), |all, it| all.sparing(&it));
        let [is_picture, is_input] =
            [&all.pictures, &all.inputs].map(|it| is_among(it.iter().map(PathBuf::as_path)));
        let in_photo_folder = is_among(all.photo_folders.iter().map(PathBuf::as_path));
        let kinds: HashSet<_> = all.pictures.iter().map(|it| io::extension(it)).collect();
        let check = |path: &Path| {
            let (name, folder) = (path.display(), io::folder_of(path));
            let is_beside_photos = is_photo(path) && in_photo_folder(folder);
            ensure!(
                !(is_picture(path)
                    || is_beside_photos && self.writes_many
                    || is_from_a_camera(path)),
                "{name} is not written: {} holds the scene's photos or masks, which are never replaced",
                folder.display()
            );
            ensure!(!path.is_dir(), "{name} is a folder");
            self.need_overwrite(is_input(path), path, "is an input")?;
            self.need_overwrite(belongs_to_a_run(path), path, "belongs to a run")?;
            let looks_like_a_photo =
                is_beside_photos && path.exists() && kinds.contains(&io::extension(path));
            self.need_overwrite(looks_like_a_photo, path, "lies among the scene's photos")
        };
        outputs.par_iter().find_map_first(|it| check(it.as_ref()).err()).map_or(Ok(()), Err)
    }

    /// For a file or folder that the user did not name, and that gausplat did not write.
    pub fn allow_foreign(&self, path: &Path) -> Result<()> {
        self.need_overwrite(path.exists(), path, "is in the way")
    }

    fn need_overwrite(&self, applies: bool, path: &Path, reason: &str) -> Result<()> {
        let message =
            || format!("{} {reason}: choose another name, or add --overwrite", path.display());
        ensure!(self.overwrite || !applies, Error::Write { path: path.into(), message: message() });
        Ok(())
    }
}

/// Makes no folder.
fn ensure_writable(folder: &Path) -> Result<()> {
    let existing = folder.ancestors().find(|it| it.exists()).unwrap_or(Path::new("."));
    Unfinished::folder_in(existing).map(drop).with_context(|| Error::writing(folder))
}

/// The real folders above a path that may not exist yet, the nearest first.
fn folders_above(folder: &Path) -> Vec<PathBuf> {
    real_path(folder).ancestors().take(DEPTH).map(Into::into).collect()
}

fn scene_around(folder: &Path) -> Option<PathBuf> {
    const MODELS: [&str; 6] = [
        "sparse",
        "colmap",
        "images.bin",
        "images.txt",
        "transforms.json",
        "transforms_train.json",
    ];
    folders_above(folder).into_iter().find(|it| MODELS.iter().any(|name| it.join(name).exists()))
}

/// No picture that gausplat writes names a camera.
fn is_from_a_camera(path: &Path) -> bool {
    let tags = || {
        exif::Reader::new()
            .read_from_container(&mut std::io::BufReader::new(File::open(path).ok()?))
            .ok()
    };
    is_photo(path)
        && tags().is_some_and(|it| it.get_field(exif::Tag::Model, exif::In::PRIMARY).is_some())
}

/// A run's own names count even before it has written them.
fn belongs_to_a_run(path: &Path) -> bool {
    let Some(name) = path.file_name() else { return false };
    let real =
        if path.exists() { real_path(path) } else { real_path(io::folder_of(path)).join(name) };
    folders_above(io::folder_of(&real)).iter().any(|run| {
        let has = |name: &str| run.join(name).is_file();
        let is_run = has(JOURNAL) || has(CONFIG) && (has(CAMERAS) || has(ORDER));
        let is_written = || {
            real.exists() && (real.starts_with(run.join(RUN_POSES)) || journal(run).contains(&real))
        };
        is_run && (OWN_NAMES.iter().any(|it| run.join(it) == real) || is_written())
    })
}
