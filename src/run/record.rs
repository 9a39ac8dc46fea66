//! run.json: what a run was made from, and by which gausplat.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::folder::{Folder, RECORD};
use crate::io;

const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
pub struct Record {
    format: u32,
    /// The version that last trained it.
    pub gausplat: String,
    /// Absolute.
    pub scene: String,
}

impl Record {
    pub fn write(folder: &Folder, scene: &Path) -> Result<()> {
        let scene: PathBuf = std::path::absolute(scene)?.components().collect();
        let record = Self {
            format: FORMAT,
            gausplat: env!("CARGO_PKG_VERSION").into(),
            scene: scene.to_string_lossy().into(),
        };
        io::write_json(&folder.enter(RECORD)?, &record)
    }

    /// The first release wrote none.
    pub fn read(run: &Path) -> Result<Option<Self>> {
        let path = run.join(RECORD);
        path.is_file().then(|| io::read_json(&path)).transpose()
    }
}
