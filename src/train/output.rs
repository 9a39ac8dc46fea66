//! Writing a run's checkpoints, previews and result, off the training thread.

use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};

use anyhow::{Result, ensure};
use glam::{DVec3, Vec3};
use image::Rgba32FImage;

use super::checkpoint::Checkpoint;
use super::folder::{self, Folder};
use super::trainer::Trainer;
use crate::camera::{files, upward};
use crate::render::Model;
use crate::scene::Shot;
use crate::splats::{Format, Splats};
use crate::{io, picture};

/// Within this many scene sizes of zero, a float still places a splat to a hundredth of a pixel.
const FLOAT_REACH: f64 = 100.0;

pub struct Output {
    pub folder: Arc<Folder>,
    /// All that describes the splats but their rows, and the origin that files count from.
    template: Splats,
    file_origin: DVec3,
    background: Vec3,
    jobs: Vec<JoinHandle<()>>,
    failures: Arc<Mutex<Vec<anyhow::Error>>>,
}

impl Output {
    pub fn new(folder: Arc<Folder>, trainer: &Trainer) -> Self {
        let (config, origin) = (&trainer.schedule.config, trainer.extent.centre);
        let cameras: Vec<_> =
            trainer.photos.album.entries.iter().map(|it| it.shot.camera).collect();
        let is_near_zero = origin.length() < FLOAT_REACH * trainer.extent.radius;
        Self {
            folder,
            template: Splats {
                rows: Vec::new(),
                origin,
                sh_degree: config.sh_degree,
                antialiased: config.antialias,
                up: Some(upward(&cameras)),
            },
            file_origin: if is_near_zero { DVec3::ZERO } else { origin },
            background: config.backdrop(),
            jobs: Vec::new(),
            failures: Arc::default(),
        }
    }

    fn spawn(&mut self, job: impl FnOnce(&Folder) -> Result<()> + Send + 'static) {
        let (folder, failures) = (Arc::clone(&self.folder), Arc::clone(&self.failures));
        self.jobs.push(thread::spawn(move || {
            let failure = job(&folder).err();
            failures.lock().unwrap().extend(failure);
        }));
    }

    pub fn wait(&mut self) {
        self.jobs.drain(..).for_each(|job| job.join().expect("writers do not panic"));
    }

    pub fn take_failures(&self) -> Vec<anyhow::Error> {
        std::mem::take(&mut self.failures.lock().unwrap())
    }

    pub fn write_cameras(&self, trainer: &Trainer, held_out: &[Shot]) -> Result<()> {
        let names = trainer.photos.album.entries.iter().map(|entry| entry.shot.name.as_str());
        let held_out = held_out.iter().map(|shot| (shot.name.as_str(), shot.camera));
        let mut cameras: Vec<_> = names.zip(trainer.cameras()).chain(held_out).collect();
        cameras.sort_by_key(|(name, _)| *name);
        files::write_cameras(&self.folder.enter(folder::CAMERAS)?, cameras.into_iter())
    }

    pub fn save_preview(&mut self, step: usize, index: usize, render: Rgba32FImage, shot: Shot) {
        let background = self.background;
        self.spawn(move |folder| {
            // A broken photo is reported where it is trained on or scored.
            let Ok(photo) = shot.load() else { return Ok(()) };
            let pair = picture::side_by_side(&[
                &picture::over(&render, background),
                &photo.to_rgb(background),
            ]);
            io::write_image(&folder.enter(&Folder::preview_name(step, index))?, pair)
        });
    }

    /// The state goes first, so that every PLY checkpoint can be resumed from.
    pub fn save_checkpoint(&mut self, checkpoint: Checkpoint) {
        let export = self.exporter();
        self.spawn(move |folder| {
            write_state(folder, &checkpoint)?;
            let name = Folder::checkpoint_name(checkpoint.header.progress.step, "ply");
            export(&checkpoint).0.write(&folder.enter(&name)?, Format::Ply)?;
            folder.prune_checkpoints()
        });
    }

    /// Writes the result, and beside it the state from which it can be trained further. The
    /// thread returns how many splats it wrote and how many it dropped.
    pub fn save_result(
        &mut self,
        checkpoint: Arc<Checkpoint>,
    ) -> JoinHandle<Result<(usize, usize)>> {
        let (export, folder, state) =
            (self.exporter(), Arc::clone(&self.folder), Arc::clone(&checkpoint));
        self.spawn(move |folder| {
            write_state(folder, &state).and_then(|()| folder.prune_checkpoints())
        });
        thread::spawn(move || {
            let (mut splats, dropped) = export(&checkpoint);
            ensure!(
                !splats.rows.is_empty(),
                "no splat is finite: the driver may be faulty (try `gausplat devices --check`)"
            );
            splats.write(&folder.enter(folder::RESULT)?, Format::Ply)?;
            Ok((splats.rows.len(), dropped))
        })
    }

    fn exporter(&self) -> impl Fn(&Checkpoint) -> (Splats, usize) + use<> {
        let (template, file_origin) = (self.template.clone(), self.file_origin);
        move |checkpoint| {
            let rows = Model::decode(
                [0, 1, 2, 3].map(|table| &checkpoint.tables[table][..]),
                checkpoint.header.splats,
            );
            let mut splats = Splats { rows, ..template.clone() };
            splats.move_origin(file_origin);
            let dropped = splats.drop_non_finite();
            (splats, dropped)
        }
    }
}

/// A run that fails still finishes the checkpoint that it was writing.
impl Drop for Output {
    fn drop(&mut self) {
        self.wait();
    }
}

fn write_state(folder: &Folder, checkpoint: &Checkpoint) -> Result<()> {
    let name = Folder::checkpoint_name(checkpoint.header.progress.step, "state");
    io::writing(&folder.enter(&name)?, |out| checkpoint.write(out))
}
