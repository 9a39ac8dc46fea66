//! Writing a run's checkpoints, previews and result, off the training thread.

use std::sync::{Arc, Mutex, OnceLock};
use std::thread::{self, JoinHandle};

use anyhow::{Result, ensure};
use glam::Vec3;
use image::RgbImage;

use super::folder::Folder;
use super::page::Page;
use crate::core::{io, picture};
use crate::model::run_files::RESULT;
use crate::render::PendingPicture;
use crate::scene::View;
use crate::train::checkpoint::Checkpoint;
use crate::train::identity::Identity;
use crate::train::{Exporter, PendingState, Trainer};

/// A view that previews show, and its photo once the first has loaded it.
pub struct Previewed {
    pub view: View,
    photo: OnceLock<Option<RgbImage>>,
}

impl Previewed {
    pub fn of(view: &View) -> Arc<Self> {
        Arc::new(Self { view: view.clone(), photo: OnceLock::new() })
    }
}

pub struct Writer {
    pub folder: Arc<Folder>,
    exporter: Exporter,
    background: Vec3,
    /// The step of the newest state that was read back whole or forced to disk.
    sound_state: Arc<Mutex<Option<usize>>>,
    jobs: Vec<JoinHandle<()>>,
    failures: Arc<Mutex<Vec<anyhow::Error>>>,
    pub previews: Arc<Mutex<std::collections::BTreeMap<usize, String>>>,
}

impl Writer {
    pub fn new(folder: Folder, trainer: &Trainer, resumed_from: Option<usize>) -> Self {
        Self {
            folder: Arc::new(folder),
            exporter: trainer.exporter(),
            background: trainer.config().backdrop(),
            sound_state: Arc::new(Mutex::new(resumed_from)),
            jobs: Vec::new(),
            failures: Arc::default(),
            previews: Arc::default(),
        }
    }

    pub fn spawn(&mut self, job: impl FnOnce(&Folder) -> Result<()> + Send + 'static) {
        let (folder, failures) = (Arc::clone(&self.folder), Arc::clone(&self.failures));
        self.jobs.push(thread::spawn(move || {
            let failure = job(&folder).err();
            failures.lock().unwrap().extend(failure);
        }));
    }

    pub fn wait(&mut self) {
        self.jobs.drain(..).for_each(|job| job.join().expect("writers do not panic"));
    }

    /// Takes the place of any run that this one replaces, if a checkpoint has been written by now.
    pub fn commit_if_saved(&mut self) -> Result<()> {
        let is_idle = self.jobs.iter().all(JoinHandle::is_finished);
        if is_idle && self.sound_state.lock().unwrap().is_some() {
            self.folder.commit()
        } else {
            Ok(())
        }
    }

    pub fn take_failures(&self) -> Vec<anyhow::Error> {
        std::mem::take(&mut self.failures.lock().unwrap())
    }

    /// The last ones are also kept for the page.
    pub fn save_preview(
        &mut self,
        (step, is_last): (usize, bool),
        index: usize,
        render: PendingPicture,
        previewed: Arc<Previewed>,
    ) {
        let (background, previews) = (self.background, Arc::clone(&self.previews));
        self.spawn(move |folder| {
            let render = render.wait()?;
            let load = || Some(previewed.view.load().ok()?.to_rgb(background));
            // A broken photo is reported where it is trained on or scored.
            let Some(photo) = previewed.photo.get_or_init(load) else { return Ok(()) };
            let pair = picture::side_by_side(&[&picture::over(&render, background), photo]);
            let save = || {
                io::write_image(&folder.enter(&Folder::preview_name(step, index))?, pair.clone())
            };
            let (saved, small) =
                rayon::join(save, || is_last.then(|| Page::preview(&pair)).transpose());
            previews.lock().unwrap().extend(small?.map(|it| (index, it)));
            saved
        });
    }

    /// The state goes first, so that every PLY checkpoint can be resumed from.
    pub fn save_checkpoint(&mut self, identity: Identity, state: PendingState) {
        let (exporter, sound) = (self.exporter.clone(), Arc::clone(&self.sound_state));
        self.spawn(move |folder| {
            state.wait_with(|state| {
                let checkpoint = Checkpoint { identity, state };
                save_state(folder, &checkpoint, &sound, false, || {
                    let state = &checkpoint.state;
                    let path =
                        folder.enter(&Folder::checkpoint_name(state.counters.step, "ply"))?;
                    exporter.splats(state).0.save(path)?;
                    Ok(())
                })
            })?
        });
    }

    /// Writes the result, and beside it the state from which it can be trained further. The
    /// thread returns how many splats it wrote and how many it dropped.
    pub fn save_result(
        &mut self,
        identity: Identity,
        state: PendingState,
    ) -> JoinHandle<Result<(usize, usize)>> {
        let (exporter, folder) = (self.exporter.clone(), Arc::clone(&self.folder));
        let (sound, failures) = (Arc::clone(&self.sound_state), Arc::clone(&self.failures));
        thread::spawn(move || {
            state.wait_with(|state| {
                let last = Checkpoint { identity, state };
                thread::scope(|scope| {
                    scope.spawn(|| {
                        let failure = save_state(&folder, &last, &sound, true, || Ok(())).err();
                        failures.lock().unwrap().extend(failure);
                    });
                    let (splats, dropped) = exporter.splats(&last.state);
                    ensure!(
                        !splats.is_empty(),
                        "no splat is finite: the driver may be faulty (try `gausplat devices --check`)"
                    );
                    splats.save(folder.enter(RESULT)?)?;
                    Ok((splats.len(), dropped))
                })
            })?
        })
    }
}

/// A run that fails still finishes the checkpoint that it was writing.
impl Drop for Writer {
    fn drop(&mut self) {
        self.wait();
    }
}

/// Forces a state to disk, writes what goes `with_it`, and only then deletes older ones. The
/// last of a run need not wait for the disk if an earlier one, which stays, is already there.
fn save_state(
    folder: &Folder,
    checkpoint: &Checkpoint<&[u8]>,
    sound: &Mutex<Option<usize>>,
    is_last: bool,
    with_it: impl FnOnce() -> Result<()>,
) -> Result<()> {
    let (step, mut sound) = (checkpoint.state.counters.step, sound.lock().unwrap());
    let path = folder.enter(&Folder::checkpoint_name(step, "state"))?;
    match is_last && sound.is_some_and(|it| it != step) {
        true => io::writing(&path, |out| checkpoint.write(out))?,
        false => io::writing_durably(&path, |out| checkpoint.write(out))?,
    }
    let before = sound.replace(step);
    with_it()?;
    if before == Some(step) { Ok(()) } else { folder.prune_checkpoints(step, before) }
}
