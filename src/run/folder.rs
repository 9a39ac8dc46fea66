//! A run's folder: who may use it, and which of its files are gausplat's to delete.

use std::fs::{self, File, TryLockError};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};

use crate::core::io;
use crate::core::io::unfinished::{self, Unfinished};
use crate::core::{Error, Reporter};
use crate::model::run_files::{
    CHECKPOINTS, CONFIG, JOURNAL, OWN_NAMES, RESULT, journal, newest_first, states, step_of,
};
use crate::scene::{RUN_LOCK as LOCK, RUN_POSES as POSES};
use crate::sfm;
use crate::train::checkpoint::{Checkpoint, TooNew};

const PREVIEWS: &str = "previews";
/// A run that replaces another writes here until it has a checkpoint. The file then marks it as
/// whole.
const STAGE: &str = ".gausplat-next";
const READY: &str = "ready";
const KEPT_PLYS: usize = 3;
/// A run that was killed a moment ago may still be letting go of its GPU, and so of its lock.
const LOCK_PATIENCE: Duration = Duration::from_secs(3);

/// What to do about a run that is already in the folder.
#[derive(Clone, Copy, PartialEq)]
pub enum Existing {
    Refuse,
    Resume,
    Overwrite,
}

pub struct Folder {
    pub path: PathBuf,
    is_staged: AtomicBool,
    /// The system releases it however the process ends.
    _lock: File,
}

impl Folder {
    pub fn holds_a_run(path: &Path) -> bool {
        OWN_NAMES.iter().any(|name| path.join(name).exists())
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
        let (lock, clock) =
            (File::create(path.join(LOCK)).with_context(unwritable)?, Instant::now());
        while let Err(error) = lock.try_lock() {
            match error {
                TryLockError::WouldBlock if clock.elapsed() < LOCK_PATIENCE => {
                    std::thread::sleep(LOCK_PATIENCE / 100)
                }
                TryLockError::WouldBlock => bail!("another run is using {}", path.display()),
                TryLockError::Error(error) if error.kind() == ErrorKind::Unsupported => break,
                error => return Err(error).with_context(unwritable),
            }
        }
        if path.join(STAGE).join(READY).exists() {
            install(path)?;
        }
        fs::remove_dir_all(path.join(STAGE)).ok();
        let is_ours = [JOURNAL, CONFIG].iter().any(|name| path.join(name).exists());
        let holds_a_run = Self::holds_a_run(path);
        ensure!(
            !holds_a_run
                || existing == Existing::Overwrite
                || existing == Existing::Resume && is_ours,
            "{} already holds a run: add --resume to continue it or --overwrite to replace it",
            path.display()
        );
        for folder in ["", CHECKPOINTS, PREVIEWS].map(|name| path.join(name)) {
            Unfinished::beside(&folder.join(RESULT))
                .with_context(|| format!("cannot write to {}", folder.display()))?;
            unfinished::sweep(&folder);
        }
        unfinished::sweep(&path.join(POSES));
        let is_staged = (holds_a_run && existing == Existing::Overwrite).into();
        Ok(Self { path: path.into(), is_staged, _lock: lock })
    }

    /// Whether the run that this one replaces is still in the folder.
    pub fn is_staged(&self) -> bool {
        self.is_staged.load(SeqCst)
    }

    fn root(&self) -> PathBuf {
        if self.is_staged() { self.path.join(STAGE) } else { self.path.clone() }
    }

    /// Where to solve poses. Those of a run that never took a step make way at once.
    pub fn room_for_poses(&self) -> Result<PathBuf> {
        let was_ours = fs::read_to_string(self.root().join(JOURNAL))
            .is_ok_and(|it| it.lines().any(|name| name == POSES));
        let path = self.root().join(POSES);
        if was_ours && !Self::holds_a_run(&self.root()) {
            fs::remove_dir_all(&path).ok();
        }
        if path.exists() { Ok(path) } else { self.enter(POSES) }
    }

    /// The path at which to write `name`, which from now on counts as gausplat's.
    pub fn enter(&self, name: &str) -> Result<PathBuf> {
        let (root, journal) = (self.root(), self.root().join(JOURNAL));
        let opened = fs::create_dir_all(&root)
            .and_then(|()| File::options().append(true).create(true).open(&journal));
        // The leading newline parts this name from one that a full disk cut short.
        let appended = opened.and_then(|mut file| file.write_all(format!("\n{name}").as_bytes()));
        appended.with_context(|| format!("cannot write {}", journal.display()))?;
        Ok(root.join(name))
    }

    pub fn checkpoint_name(step: usize, extension: &str) -> String {
        format!("{CHECKPOINTS}/step_{step:06}.{extension}")
    }

    pub fn preview_name(step: usize, view: usize) -> String {
        format!("{PREVIEWS}/step_{step:06}_view_{view}.png")
    }

    /// Puts this run in place of the one that it replaces. Nothing may be being written.
    pub fn commit(&self) -> Result<()> {
        if self.is_staged() {
            io::writing_durably(&self.root().join(READY), |_| Ok(()))?;
            install(&self.path)?;
            self.is_staged.store(false, SeqCst);
        }
        Ok(())
    }

    /// Deletes old checkpoints once the state of step `newest` is on disk. The state of step
    /// `spare`, which is known to be whole, stays as well. Files of later steps are left over from
    /// before a resumption and may be damaged, so they count for nothing.
    pub fn prune_checkpoints(&self, newest: usize, spare: Option<usize>) -> Result<()> {
        let up_to_newest = |extension| {
            let files = newest_first(journal(&self.root()), extension).into_iter();
            files.filter(|path| step_of(path) <= Some(newest))
        };
        let states =
            up_to_newest("state").filter(|path| ![Some(newest), spare].contains(&step_of(path)));
        up_to_newest("ply").skip(KEPT_PLYS).chain(states).try_for_each(|path| io::remove(&path))
    }

    /// The newest checkpoint that is whole.
    pub fn newest_checkpoint(&self, reporter: &Reporter) -> Result<Option<Checkpoint>> {
        for path in states(&self.path) {
            match Checkpoint::read(&path) {
                Ok(checkpoint) => return Ok(Some(checkpoint)),
                Err(error) if error.is::<TooNew>() => return Err(error),
                Err(error) => reporter.warn(format_args!("passing over a checkpoint: {error:#}")),
            }
        }
        Ok(None)
    }
}

/// The stage lasts as long as the run, which reads its photos from there.
impl Drop for Folder {
    fn drop(&mut self) {
        if !self.path.join(STAGE).join(READY).exists() {
            fs::remove_dir_all(self.path.join(STAGE)).ok();
        }
    }
}

/// Replaces the run in the folder with the staged one. If it is cut short, calling it again
/// completes it: the old journal goes before any new file comes, and the new one comes last.
fn install(path: &Path) -> Result<()> {
    let stage = path.join(STAGE);
    if stage.join(JOURNAL).exists() {
        let staged = journal(&stage);
        let homes: Vec<_> =
            staged.iter().map(|it| path.join(it.strip_prefix(&stage).unwrap_or(it))).collect();
        // The states go first, so that none can outlive its settings. Other files that have a
        // successor stay until then, to pass on their permissions.
        let old = journal(path);
        let doomed = newest_first(old.clone(), "state")
            .into_iter()
            .chain(old.into_iter().filter(|it| !homes.contains(it)));
        doomed.chain([path.join(JOURNAL)]).try_for_each(|it| io::remove(&it))?;
        if stage.join(POSES).exists() {
            // Old masks would be found for new photos of the same names.
            ["masks", sfm::MODELS]
                .iter()
                .for_each(|name| drop(fs::remove_dir_all(path.join(POSES).join(name))));
            link_tree(&stage.join(POSES), &path.join(POSES))?;
        }
        for (from, to) in
            staged.iter().zip(&homes).chain([(&stage.join(JOURNAL), &path.join(JOURNAL))])
        {
            unfinished::replace(from, to).with_context(|| Error::writing(to))?;
        }
    }
    io::remove(&stage.join(READY))
}

fn link_tree(from: &Path, to: &Path) -> Result<()> {
    match from.read_dir() {
        Ok(entries) => {
            entries.flatten().try_for_each(|it| link_tree(&it.path(), &to.join(it.file_name())))
        }
        Err(_) => io::remove(to).and_then(|()| io::link_or_copy(from, to)),
    }
}
