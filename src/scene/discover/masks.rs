//! Finding each photo's mask.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use crate::core::io;
use crate::scene::folders::{
    DEPTH, PHOTO_FOLDERS, RUN_LOCK, below, entries, given, lowercase_name,
};
use crate::scene::names::{Finder, is_photo, key, unmarked};
use crate::scene::options::{DatasetOptions, Meaning};

/// RealityScan's folders of masks, in or beside the photos' own.
const LAYERS: [&str; 5] = [".mask", "_mask", "@mask", "#mask", "!mask"];

/// A photo's name, its file if that was found, and the mask that its model names.
pub struct Wanted<'a> {
    pub name: &'a str,
    pub photo: Option<&'a Path>,
    pub named: Option<PathBuf>,
}

#[derive(Default)]
pub struct Masks {
    /// For each photo.
    pub files: Vec<Option<PathBuf>>,
    pub warnings: Vec<String>,
}

/// Masks are where the options say; or else where the model says, or near the photos.
pub fn find_masks(
    scene: &Path,
    photo_folder: &Path,
    wanted: &[Wanted],
    options: &DatasetOptions,
) -> Result<Masks> {
    let mut search = Search {
        wanted,
        files: vec![None; wanted.len()],
        finder: Finder::default(),
        seen: Vec::new(),
    };
    let mut warnings = Vec::new();
    match &options.masks {
        _ if options.mask_means == Some(Meaning::Off) => {}
        Some(path) => {
            search.place(&given(scene, path)?);
            ensure!(
                search.files.iter().any(Option::is_some),
                "{} has no mask for any photo",
                path.display()
            );
        }
        None => {
            search.fill(wanted.iter().map(|it| it.named.clone().filter(|path| path.is_file())));
            let lost =
                wanted.iter().filter_map(|it| it.named.clone().filter(|path| !path.is_file()));
            warnings.extend(counted(lost.collect(), "named by the model and not found"));
            let near = neighbours(scene, photo_folder);
            usual_places(photo_folder, &near).iter().for_each(|it| search.place(it));
            search.beside_photos();
            for folder in near.iter().filter(|it| it.is_dir() && !it.join(RUN_LOCK).exists()) {
                search.marked(folder);
            }
        }
    }
    warnings.extend(counted(search.unmatched(), "matching no photo"));
    Ok(Masks { files: search.files, warnings })
}

fn counted(masks: Vec<PathBuf>, what: &str) -> Option<String> {
    let first = masks.first()?.display();
    Some(match masks.len() {
        1 => format!("1 mask file {what}: {first}"),
        count => format!("{count} mask files {what}, such as {first}"),
    })
}

struct Search<'a> {
    wanted: &'a [Wanted<'a>],
    files: Vec<Option<PathBuf>>,
    finder: Finder,
    /// Every file that is meant as a mask.
    seen: Vec<PathBuf>,
}

impl Search<'_> {
    /// The first that is found for a photo stays. A photo of a mask is no mask.
    fn fill(&mut self, found: impl IntoIterator<Item = Option<PathBuf>>) {
        let photos: HashSet<_> = self.wanted.iter().filter_map(|it| it.photo).collect();
        for (file, found) in self.files.iter_mut().zip(found) {
            *file = file.take().or(found.filter(|it| !photos.contains(it.as_path())));
        }
    }

    /// One mask for all photos, or a folder of nothing but masks.
    fn place(&mut self, place: &Path) {
        if place.is_file() {
            return self.fill(std::iter::repeat(Some(place.into())));
        }
        let found = self.finder.find_masks(place, self.wanted.iter().map(|it| it.name));
        self.fill(found);
        self.marked(place);
        self.seen.extend(below(place, DEPTH).into_iter().filter(|it| is_photo(it)));
    }

    /// Those whose own names say that they are masks.
    fn marked(&mut self, folder: &Path) {
        let found = self.finder.find_marked(folder, self.wanted.iter().map(|it| it.name));
        self.fill(found);
    }

    fn beside_photos(&mut self) {
        let mut homes: Vec<_> = self.wanted.iter().filter_map(|it| it.photo?.parent()).collect();
        homes.sort();
        homes.dedup();
        for home in homes {
            let name = |it: &Wanted| match it.photo.filter(|it| it.parent() == Some(home)) {
                Some(photo) => photo.file_name().unwrap_or_default().to_string_lossy().into(),
                None => String::new(),
            };
            let marked: Vec<_> = entries(home)
                .into_iter()
                .filter(|it| is_photo(it) && unmarked(it).is_some())
                .collect();
            let layers = [home, io::folder_of(home)]
                .into_iter()
                .flat_map(|it| LAYERS.map(|name| it.join(name)));
            let layers: Vec<_> = layers.filter(|it| it.is_dir()).collect();
            if marked.is_empty() && layers.is_empty() {
                continue;
            }
            let names: Vec<String> = self.wanted.iter().map(name).collect();
            let found = self.finder.find_marked(home, names.iter().map(String::as_str));
            self.fill(found);
            self.seen.extend(marked);
            for layer in layers {
                let found = self.finder.find_masks(&layer, names.iter().map(String::as_str));
                self.fill(found);
                self.seen.extend(entries(&layer).into_iter().filter(|it| is_photo(it)));
            }
        }
    }

    /// A second mask of a photo is not unmatched, nor is that of a photo which the model lacks.
    fn unmatched(&self) -> Vec<PathBuf> {
        let photos: HashSet<_> = self.wanted.iter().filter_map(|it| it.photo).collect();
        let homes: HashSet<_> = photos.iter().filter_map(|it| it.parent()).collect();
        let others = homes.into_iter().flat_map(entries);
        let others = others.filter(|it| unmarked(it).is_none() && !photos.contains(it.as_path()));
        let masked = self
            .wanted
            .iter()
            .zip(&self.files)
            .filter(|(it, file)| file.is_some() || it.photo.is_none());
        let explained: HashSet<_> =
            others.chain(masked.map(|it| it.0.name.into())).map(|it| key(&it)).collect();
        let used: HashSet<_> =
            self.files.iter().flatten().map(PathBuf::as_path).chain(photos).collect();
        let mut unmatched = self.seen.clone();
        unmatched.retain(|it| !used.contains(it.as_path()) && !explained.contains(&key(it)));
        unmatched.sort();
        unmatched.dedup();
        unmatched
    }
}

/// What lies in the photos' folder, and beside it unless that may be another project.
fn neighbours(scene: &Path, photo_folder: &Path) -> Vec<PathBuf> {
    let (name, mut listed) = (lowercase_name(photo_folder), entries(photo_folder));
    let top = if scene.is_file() { io::folder_of(scene) } else { scene };
    let top = dunce::canonicalize(top).unwrap_or(top.into());
    let is_inside = photo_folder.starts_with(&top) && photo_folder != top;
    if is_inside || PHOTO_FOLDERS.iter().any(|kind| name.starts_with(kind)) {
        listed.extend(entries(io::folder_of(photo_folder)));
    }
    if is_inside && io::folder_of(photo_folder) != top {
        listed.extend(entries(&top));
    }
    listed.retain(|it| !is_photo(it) || lowercase_name(it).ends_with("mask.png"));
    listed
}

/// Folders of masks, and single masks for all photos.
fn usual_places(photo_folder: &Path, near: &[PathBuf]) -> Vec<PathBuf> {
    let name = lowercase_name(photo_folder);
    let same_size = format!("masks_{}", name.rsplit('_').next().unwrap_or_default());
    let wanted = [&same_size, "masks", "mask", "mask.png", "camera_mask.png"];
    let named = |wanted| near.iter().find(|path| lowercase_name(path) == wanted).cloned();
    wanted.into_iter().filter_map(named).collect()
}
