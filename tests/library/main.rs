//! The library, used as other programs use it.

mod examples;
mod layout;
mod model;
mod training;

use std::path::{Path, PathBuf};

fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// The file itself, or all files below a folder, sorted.
fn files(path: &Path) -> Vec<PathBuf> {
    let Ok(entries) = path.read_dir() else { return vec![path.into()] };
    let mut below: Vec<_> = entries.flat_map(|entry| files(&entry.unwrap().path())).collect();
    below.sort();
    below
}
