//! Where the pictures of a scene's views are saved.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use super::dataset::Dataset;
use super::names;
use crate::core::io;

/// `DIR/<photo's name>`, with the extension replaced and nothing that could lead out of `DIR`.
pub fn picture_paths<'a>(
    folder: &Path,
    names: impl Iterator<Item = &'a str>,
    extension: &str,
) -> Vec<PathBuf> {
    let mut taken = HashSet::new();
    let path = |name: &str| {
        let inside = |name: &str| -> Vec<_> {
            name.split('/')
                .filter(|it| !["", ".", ".."].contains(it))
                .map(|it| it.replace(':', "_"))
                .collect()
        };
        let stem = inside(names::stem(name)).join("/");
        // Photos that differ only in their extension keep it.
        let stem = if taken.insert(stem.to_lowercase()) { stem } else { inside(name).join("/") };
        folder.join(format!("{stem}.{extension}"))
    };
    names.map(path).collect()
}

impl Dataset {
    /// Refuses pictures that would replace the photos or masks, or be taken for them later.
    pub(crate) fn ensure_apart(&self, pictures: &[PathBuf]) -> Result<()> {
        let sources = self.views.iter().flat_map(|view| [view.path(), view.mask.as_deref()]);
        let pictures = real_folders(pictures.iter().map(PathBuf::as_path));
        match pictures.intersection(&real_folders(sources.flatten())).min() {
            Some(folder) => {
                bail!(
                    "{} holds the scene's photos or masks: choose another folder",
                    folder.display()
                )
            }
            None => Ok(()),
        }
    }
}

fn real_folders<'a>(files: impl Iterator<Item = &'a Path>) -> HashSet<PathBuf> {
    let folders: HashSet<_> = files.map(io::folder_of).collect();
    folders.into_iter().filter_map(|folder| dunce::canonicalize(folder).ok()).collect()
}
