//! A run's folder: who may use it, and which of its files are gausplat's to delete.

use std::fs::{self, File, TryLockError};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use crate::core::io;
use crate::core::io::unfinished::{self, Unfinished};
use crate::scene::{RUN_LOCK as LOCK, RUN_POSES as POSES};
use crate::sfm;
use crate::train::checkpoint::{Checkpoint, TooNew};

pub const RESULT: &str = "splats.ply";
pub const CONFIG: &str = "config.toml";
pub const CAMERAS: &str = "cameras.json";
pub const REPORT: &str = "report.json";
pub const CURVE: &str = "curve.csv";
pub const EXPOSURES: &str = "exposures.json";
pub const RECORD: &str = "run.json";
const CHECKPOINTS: &str = "checkpoints";
const PREVIEWS: &str = "previews";
/// Lists every file that a run has written here.
const JOURNAL: &str = ".gausplat-files";
const KEPT_PLYS: usize = 3;

/// What to do about a run that is already in the folder.
#[derive(Clone, Copy, PartialEq)]
pub enum Existing {
    Refuse,
    Resume,
    Overwrite,
}

pub struct Folder {
    pub path: PathBuf,
    /// The system releases it however the process ends.
    _lock: File,
}

impl Folder {
    pub fn holds_a_run(path: &Path) -> bool {
        [RESULT, CONFIG, CAMERAS, REPORT].iter().any(|name| path.join(name).exists())
    }

    /// `output/<scene>`, then `-2` and so on: the first that is unused, or the last that is not.
    pub fn default_path(scene: &Path, existing: Existing) -> PathBuf {
        let scene = scene.canonicalize().unwrap_or(scene.into());
        let is_generic =
            |name: &str| name == "sparse" || name == "colmap" || name.parse::<u32>().is_ok();
        let folders = scene.ancestors().filter(|path| path.is_dir());
        let name = folders
            .filter_map(|it| Some(it.file_name()?.to_string_lossy()))
            .find(|it| !is_generic(it));
        let video = scene.file_stem().filter(|_| scene.is_file() && sfm::holds_a_capture(&scene));
        let name = video.map(|stem| stem.to_string_lossy()).or(name).unwrap_or("scene".into());
        let path = |number: usize| match number {
            0 | 1 => Path::new("output").join(&*name),
            _ => Path::new("output").join(format!("{name}-{number}")),
        };
        let is_used = |path: PathBuf| {
            Self::holds_a_run(&path)
                || File::open(path.join(LOCK)).is_ok_and(|it| it.try_lock().is_err())
        };
        let used = (1..).take_while(|&number| is_used(path(number))).count();
        path(if existing == Existing::Refuse { used + 1 } else { used })
    }

    /// Locks the folder and checks that it can be written to. Deletes no result.
    pub fn claim(path: &Path, existing: Existing) -> Result<Self> {
        let unwritable = || format!("cannot write to {}", path.display());
        fs::create_dir_all(path).with_context(unwritable)?;
        let lock = File::create(path.join(LOCK)).with_context(unwritable)?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => bail!("another run is using {}", path.display()),
            Err(TryLockError::Error(error)) if error.kind() == ErrorKind::Unsupported => {}
            locked => locked.with_context(unwritable)?,
        }
        ensure!(
            existing != Existing::Refuse || !Self::holds_a_run(path),
            "{} already holds a run: add --resume to continue it or --overwrite to replace it",
            path.display()
        );
        for folder in ["", CHECKPOINTS, PREVIEWS].map(|name| path.join(name)) {
            Unfinished::beside(&folder.join(RESULT))
                .with_context(|| format!("cannot write to {}", folder.display()))?;
            unfinished::sweep(&folder);
        }
        unfinished::sweep(&path.join(POSES));
        Ok(Self { path: path.into(), _lock: lock })
    }

    /// The path at which to write `name`, which from now on counts as gausplat's.
    pub fn enter(&self, name: &str) -> Result<PathBuf> {
        let journal = self.path.join(JOURNAL);
        let opened = File::options().append(true).create(true).open(&journal);
        // The leading newline parts this name from one that a full disk cut short.
        let appended = opened.and_then(|mut file| file.write_all(format!("\n{name}").as_bytes()));
        appended.with_context(|| format!("cannot write {}", journal.display()))?;
        Ok(self.path.join(name))
    }

    pub fn checkpoint_name(step: usize, extension: &str) -> String {
        format!("{CHECKPOINTS}/step_{step:06}.{extension}")
    }

    pub fn preview_name(step: usize, view: usize) -> String {
        format!("{PREVIEWS}/step_{step:06}_view_{view}.png")
    }

    /// The files that runs wrote here and that still exist.
    fn own_files(&self) -> Vec<PathBuf> {
        let journal = fs::read_to_string(self.path.join(JOURNAL)).unwrap_or_default();
        let is_inside = |name: &&str| {
            Path::new(name).components().all(|it| matches!(it, std::path::Component::Normal(_)))
        };
        let mut files: Vec<_> =
            journal.lines().filter(is_inside).map(|name| self.path.join(name)).collect();
        files.sort();
        files.dedup();
        files.retain(|path| path.is_file());
        files
    }

    /// Deletes an earlier run, its checkpoints first so that none can outlive its settings.
    pub fn clear(&self) -> Result<()> {
        newest_first(self.own_files(), "state").iter().rev().try_for_each(|path| remove(path))?;
        self.own_files().iter().try_for_each(|path| remove(path))?;
        remove(&self.path.join(JOURNAL))
    }

    /// Deletes old checkpoints once the state of step `newest` is on disk. The state of step
    /// `spare`, which is known to be whole, stays as well. Files of later steps are left over from
    /// before a resumption and may be damaged, so they count for nothing.
    pub fn prune_checkpoints(&self, newest: usize, spare: Option<usize>) -> Result<()> {
        let up_to_newest = |extension| {
            let files = newest_first(self.own_files(), extension).into_iter();
            files.filter(|path| step_of(path) <= Some(newest))
        };
        let states =
            up_to_newest("state").filter(|path| ![Some(newest), spare].contains(&step_of(path)));
        up_to_newest("ply").skip(KEPT_PLYS).chain(states).try_for_each(|path| remove(&path))
    }

    /// The state files of the run at `path`, the newest first.
    pub fn states(path: &Path) -> Vec<PathBuf> {
        let listed = path.join(CHECKPOINTS).read_dir().into_iter().flatten().flatten();
        newest_first(listed.map(|entry| entry.path()).collect(), "state")
    }

    /// The newest checkpoint that is whole, and the errors of any newer ones.
    pub fn newest_checkpoint(&self) -> Result<(Option<Checkpoint>, Vec<anyhow::Error>)> {
        let mut damaged = Vec::new();
        for path in Self::states(&self.path) {
            match Checkpoint::read(&path) {
                Ok(checkpoint) => return Ok((Some(checkpoint), damaged)),
                Err(error) if error.is::<TooNew>() => return Err(error),
                Err(error) => damaged.push(error),
            }
        }
        Ok((None, damaged))
    }
}

/// The folder of the run that made `splats`, a result or a checkpoint, if it has cameras.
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

fn step_of(path: &Path) -> Option<usize> {
    path.file_stem()?.to_str()?.strip_prefix("step_")?.parse().ok()
}

fn newest_first(mut paths: Vec<PathBuf>, extension: &str) -> Vec<PathBuf> {
    paths.retain(|path| io::extension(path) == extension && step_of(path).is_some());
    paths.sort_by_key(|path| std::cmp::Reverse(step_of(path)));
    paths
}

pub fn remove(path: &Path) -> Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        removed => removed.with_context(|| format!("cannot delete {}", path.display())),
    }
}
