//! The files of a run's folder, as far as other commands must know them.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::core::io;
use crate::geometry::{GeoReference, SceneFrame};
use crate::scene::{Dataset, RUN_POSES, SceneLocation, entries, real_path};
use crate::train::refine::Grid;

pub const RESULT: &str = "splats.ply";
pub const CONFIG: &str = "config.toml";
pub const CAMERAS: &str = "cameras.json";
pub const REPORT: &str = "report.json";
pub const PAGE: &str = "report.html";
pub const CURVE: &str = "curve.csv";
pub const EXPOSURES: &str = "exposures.json";
pub const RECORD: &str = "run.json";
/// These two are in a folder of blocks.
pub const ORDER: &str = "blocks.json";
pub const CUT: &str = "cut.json";
pub const OWN_NAMES: [&str; 9] =
    [RESULT, CONFIG, CAMERAS, REPORT, CURVE, EXPOSURES, RECORD, ORDER, CUT];
pub const CHECKPOINTS: &str = "checkpoints";
/// Lists every file that a run has written in its folder.
pub const JOURNAL: &str = ".gausplat-files";

const FORMAT: u32 = 2;
const VERSION: &str = env!("CARGO_PKG_VERSION");

/// run.json: what a run was made from. Version 1 has only the scene and the geo-reference, and
/// release 0.1.0 wrote none.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Record {
    format: u32,
    /// The version that last trained it.
    pub gausplat: String,
    #[serde(flatten)]
    pub location: SceneLocation,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub geo: Option<GeoReference>,
    pub frame: Option<SceneFrame>,
    pub held_out: Option<BTreeSet<String>>,
    #[serde(default)]
    pub transient_masks: BTreeMap<String, Grid>,
    #[serde(default)]
    pub is_steadied: bool,
    #[serde(default)]
    pub warnings: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub solve: Option<Solve>,
    /// The step up to which another release trained it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub inherited_step: Option<usize>,
}

/// How a run came by its own poses.
#[derive(Clone, Serialize, Deserialize)]
pub struct Solve {
    /// A hash of the files and the settings that they were solved from.
    pub inputs: u64,
    pub warnings: Vec<String>,
}

impl Record {
    pub fn of(dataset: &Dataset) -> Self {
        let (location, geo, frame) = (SceneLocation::of(dataset), dataset.geo, Some(dataset.frame));
        Self { format: FORMAT, gausplat: VERSION.into(), location, geo, frame, ..Self::default() }
    }

    pub fn read(run: &Path) -> Result<Option<Self>> {
        let path = run.join(RECORD);
        let Some(mut record) = path.is_file().then(|| io::read_json::<Self>(&path)).transpose()?
        else {
            return Ok(None);
        };
        io::ensure_format(record.format, FORMAT, &path)?;
        // Poses that a run solved lie in its folder, wherever that has gone since.
        let has_solved = record.solve.is_some()
            || record.format == 1 && record.location.scene.ends_with(RUN_POSES);
        if has_solved && run.join(RUN_POSES).is_dir() {
            record.location.scene = real_path(&run.join(RUN_POSES));
        }
        Ok(Some(record))
    }

    /// Whether this release made the checkpoint of `step`.
    pub fn is_own_step(&self, step: usize) -> bool {
        self.format == FORMAT && self.gausplat == VERSION && self.inherited_step < Some(step)
    }
}

/// The folder of the run that `splats`, a result or a checkpoint, lie in, if it has cameras.
pub fn run_beside(splats: &Path) -> Option<PathBuf> {
    let folder = io::folder_of(splats);
    let real = dunce::canonicalize(folder).ok()?;
    // The reference trainer keeps its results in point_cloud/iteration_N.
    let inner = real
        .ancestors()
        .take(2)
        .filter(|it| it.ends_with(CHECKPOINTS) || it.ends_with("point_cloud"));
    let mut runs = [folder].into_iter().chain(inner.filter_map(Path::parent));
    runs.find(|run| run.join(CAMERAS).is_file()).map(Into::into)
}

/// The files that runs wrote in a folder and that still exist.
pub fn journal(run: &Path) -> Vec<PathBuf> {
    let journal = fs::read_to_string(run.join(JOURNAL)).unwrap_or_default();
    let is_inside = |name: &&str| {
        Path::new(name).components().all(|it| matches!(it, std::path::Component::Normal(_)))
    };
    let names: BTreeSet<_> = journal.lines().filter(is_inside).collect();
    names.into_iter().map(|name| run.join(name)).filter(|path| path.is_file()).collect()
}

/// The state files of a run, the newest first.
pub fn states(run: &Path) -> Vec<PathBuf> {
    newest_first(entries(&run.join(CHECKPOINTS)), "state")
}

pub fn step_of(path: &Path) -> Option<usize> {
    path.file_stem()?.to_str()?.strip_prefix("step_")?.parse().ok()
}

pub fn newest_first(mut paths: Vec<PathBuf>, extension: &str) -> Vec<PathBuf> {
    paths.retain(|path| io::extension(path) == extension && step_of(path).is_some());
    paths.sort_by_key(|path| std::cmp::Reverse(step_of(path)));
    paths
}
