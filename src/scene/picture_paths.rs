//! Where the pictures of a scene's views are saved.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::names;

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
