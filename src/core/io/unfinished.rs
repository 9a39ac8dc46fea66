//! Files that are still being written, and that go away unless they are finished.

use std::fs::{self, File};
use std::io::Result;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use super::names::folder_of;

/// Their names start with this.
const PREFIX: &str = ".gausplat-unfinished-";

static PATHS: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

pub struct Unfinished(PathBuf);

impl Unfinished {
    /// An empty file in the folder of `path`.
    pub fn beside(path: &Path) -> Result<(Self, File)> {
        Self::make(folder_of(path), |name| File::create_new(name))
    }

    /// An empty folder in `folder`.
    pub fn folder_in(folder: &Path) -> Result<Self> {
        Ok(Self::make(folder, |name| fs::create_dir(name))?.0)
    }

    fn make<T>(folder: &Path, create: impl FnMut(&Path) -> Result<T>) -> Result<(Self, T)> {
        let mut paths = PATHS.lock().unwrap();
        fs::create_dir_all(folder)?;
        let made = tempfile::Builder::new()
            .prefix(PREFIX)
            .disable_cleanup(true)
            .make_in(folder, create)?;
        let (file, name) = made.into_parts();
        let name = name.to_path_buf();
        paths.push(name.clone());
        Ok((Self(name), file))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn finish_as(self, path: &Path) -> Result<()> {
        replace(&self.0, path)
    }
}

/// Renames `from` to `to`. A file that it replaces passes on its permissions.
pub fn replace(from: &Path, to: &Path) -> Result<()> {
    // Some drives keep no permissions, and refuse to set them.
    to.metadata().and_then(|old| fs::set_permissions(from, old.permissions())).ok();
    fs::rename(from, to)
}

impl Drop for Unfinished {
    fn drop(&mut self) {
        discard(&self.0);
        PATHS.lock().unwrap().retain(|path| *path != self.0);
    }
}

fn discard(path: &Path) {
    fs::remove_file(path).or_else(|_| fs::remove_dir_all(path)).ok();
}

/// Removes what killed processes left in a folder that no other is using.
pub fn sweep(folder: &Path) {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    entries
        .filter(|it| it.file_name().to_string_lossy().starts_with(PREFIX))
        .for_each(|it| discard(&it.path()));
}

/// Removes them all, for a process that is about to end. Any thread that then starts a file, or
/// would report the loss of one, waits for ever.
pub fn discard_all() {
    let paths = PATHS.lock().unwrap();
    for path in paths.iter() {
        discard(path);
    }
    std::mem::forget(paths);
}
