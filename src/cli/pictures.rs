//! Where the pictures of a scene's views are saved.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use crate::io;
use crate::scene::Scene;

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
        let stem = inside(crate::scene::stem(name)).join("/");
        // Photos that differ only in their extension keep it.
        let stem = if taken.insert(stem.to_lowercase()) { stem } else { inside(name).join("/") };
        folder.join(format!("{stem}.{extension}"))
    };
    names.map(path).collect()
}

/// Refuses pictures that would replace the scene's photos or masks, or be taken for them later.
pub fn ensure_apart(scene: &Scene, pictures: &[PathBuf]) -> Result<()> {
    let sources = scene.shots.iter().flat_map(|shot| shot.mask.iter().chain([&shot.path]));
    match real_folders(pictures.iter()).intersection(&real_folders(sources)).min() {
        Some(folder) => {
            bail!("{} holds the scene's photos or masks: choose another folder", folder.display())
        }
        None => Ok(()),
    }
}

fn real_folders<'a>(files: impl Iterator<Item = &'a PathBuf>) -> HashSet<PathBuf> {
    let folders: HashSet<_> = files.map(|file| io::folder_of(file)).collect();
    folders.into_iter().filter_map(|folder| folder.canonicalize().ok()).collect()
}
