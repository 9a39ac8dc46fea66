//! Files that are still being written, and that go away unless they are finished.

use std::fs::{self, File};
use std::io::Result;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use super::names::folder_of;

/// Their names start with this.
pub const PREFIX: &str = ".gausplat-unfinished-";

static PATHS: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

pub struct Unfinished(PathBuf);

impl Unfinished {
    /// An empty file in the folder of `path`.
    pub fn beside(path: &Path) -> Result<(Self, File)> {
        fs::create_dir_all(folder_of(path))?;
        let mut paths = PATHS.lock().unwrap();
        let create = |name: &Path| File::create_new(name);
        let made = tempfile::Builder::new().prefix(PREFIX).make_in(folder_of(path), create)?;
        let (file, name) = made.keep()?;
        paths.push(name.clone());
        Ok((Self(name), file))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn finish_as(self, path: &Path) -> Result<()> {
        fs::rename(&self.0, path)
    }
}

impl Drop for Unfinished {
    fn drop(&mut self) {
        fs::remove_file(&self.0).ok();
        PATHS.lock().unwrap().retain(|path| *path != self.0);
    }
}

/// Removes them all, for a process that is about to end. Any thread that then starts a file, or
/// would report the loss of one, waits for ever.
pub fn discard_all() {
    let paths = PATHS.lock().unwrap();
    for path in paths.iter() {
        fs::remove_file(path).ok();
    }
    std::mem::forget(paths);
}
