//! run.json: what a run was made from, and by which gausplat.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::core::io;
use crate::geometry::GeoReference;
use crate::run::folder::{Folder, RECORD};

const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
pub struct Record {
    format: u32,
    /// The version that last trained it.
    pub gausplat: String,
    /// Absolute.
    pub scene: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub geo: Option<GeoReference>,
}

impl Record {
    pub fn write(folder: &Folder, scene: &Path, geo: Option<GeoReference>) -> Result<()> {
        let scene: PathBuf = std::path::absolute(scene)?.components().collect();
        let record = Self {
            format: FORMAT,
            gausplat: env!("CARGO_PKG_VERSION").into(),
            scene: scene.to_string_lossy().into(),
            geo,
        };
        io::write_json(&folder.enter(RECORD)?, &record)
    }

    /// The first release wrote none.
    pub fn read(run: &Path) -> Result<Option<Self>> {
        let path = run.join(RECORD);
        path.is_file().then(|| io::read_json(&path)).transpose()
    }
}
