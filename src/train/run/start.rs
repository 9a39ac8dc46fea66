//! Getting a run, new or resumed, as far as its first step.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Result, bail, ensure};

use super::{Event, Run, Seconds};
use crate::gpu::Gpu;
use crate::io;
use crate::scene::{Scene, Split};
use crate::train::album::Album;
use crate::train::background::Background;
use crate::train::checkpoint::Checkpoint;
use crate::train::config::Config;
use crate::train::folder::{self, Existing, Folder};
use crate::train::identity::Identity;
use crate::train::output::Output;
use crate::train::plan::Plan;
use crate::train::seeds::Start;
use crate::train::trainer::Trainer;

const PREVIEW_VIEWS: usize = 3;

pub struct Request {
    pub scene: PathBuf,
    pub output: PathBuf,
    pub existing: Existing,
    pub config: Config,
    pub memory: Option<u64>,
    pub photo_cache: u64,
}

impl<'a> Run<'a> {
    /// `gpu` is called late, so that it can open meanwhile.
    pub fn start(
        request: Request,
        gpu: impl FnOnce() -> Result<Gpu>,
        notify: &'a dyn Fn(Event),
    ) -> Result<Self> {
        let started = Instant::now();
        let mut config = request.config;
        let mut scene = Scene::open(&request.scene, &config.scene)?;
        let read_init = || config.init.as_deref().map(Start::read).transpose();
        let claim = || Folder::claim(&request.output, request.existing);
        // A wrong --init makes no folder, and a checkpoint no longer needs its file.
        let (start, folder, checkpoint) = if request.existing == Existing::Resume {
            let folder = claim()?;
            match last_checkpoint(&folder, notify)? {
                None => (read_init()?, folder, None),
                checkpoint => (None, folder, checkpoint),
            }
        } else {
            (read_init()?, claim()?, None)
        };

        let plan = Plan::choose(&config, &scene);
        plan.fix(&mut config);
        let at_size = |split| -> Vec<_> {
            scene.split(split).into_iter().map(|it| it.downscaled(plan.downscale)).collect()
        };
        let held_out = if config.eval { at_size(Split::Test) } else { Vec::new() };
        let (album, broken) = Album::decode(at_size(config.training_split()), request.photo_cache)?;
        scene.skipped.extend(broken);
        scene.ensure_usable(album.entries.len())?;
        notify(Event::Scene(&scene));

        let has_alpha = album.entries.iter().any(|entry| entry.has_transparency);
        config.background.get_or_insert(if has_alpha {
            Background::Random
        } else {
            Background::BLACK
        });
        let positions: Vec<_> = scene.points.iter().map(|point| point.position).collect();
        let identity = Identity {
            config: config.clone(),
            photos: album
                .entries
                .iter()
                .map(|it| (it.shot.name.clone(), it.fingerprint.clone()))
                .collect(),
            points: io::checksum(bytemuck::cast_slice(&positions)),
        };
        if let Some(checkpoint) = &checkpoint {
            ensure_resumable(&identity, checkpoint, &folder.path)?;
        }
        let shots: Vec<_> = album.entries.iter().map(|entry| entry.shot.clone()).collect();
        let extent =
            checkpoint.as_ref().map_or_else(|| scene.extent(&shots), |it| it.header.extent);
        let mut seeds = Vec::new();
        if checkpoint.is_none() {
            let views: Vec<_> =
                album.entries.iter().map(|it| (it.shot.camera, &it.thumbnail)).collect();
            seeds = start.unwrap_or(Start::Points(scene.points)).seeds(
                &views,
                extent,
                plan.max_splats,
                &config,
            );
            ensure!(
                !seeds.is_empty(),
                "there is nothing to start from: no points, and every photo is masked"
            );
        }

        let gpu = gpu()?;
        gpu.limit_memory(request.memory);
        notify(Event::Planned { plan, photos: shots.len(), device: gpu.name() });
        let least = checkpoint.as_ref().map_or(0, |it| it.header.splats);
        let mut trainer =
            Trainer::new(&gpu, album, &config, extent, plan.steps, plan.max_splats, least)?;
        match checkpoint {
            Some(checkpoint) => trainer.restore(checkpoint)?,
            None => trainer.sow(seeds)?,
        }
        if request.existing == Existing::Overwrite {
            folder.clear()?;
        }
        let settings = toml::to_string(&config)?;
        io::writing(&folder.enter(folder::CONFIG)?, |out| Ok(out.write_all(settings.as_bytes())?))?;

        let candidates = if held_out.is_empty() { &shots } else { &held_out };
        let previewed =
            candidates.iter().step_by(candidates.len().div_ceil(PREVIEW_VIEWS)).cloned().collect();
        let run = Self {
            output: Output::new(Arc::new(folder), &trainer),
            trainer,
            identity,
            plan,
            held_out,
            previewed,
            notify,
            started,
            saved: Instant::now(),
            seconds: Seconds { start: started.elapsed().as_secs_f64(), ..Seconds::default() },
            steps_a_second: 0.0,
        };
        run.output.write_cameras(&run.trainer, &run.held_out)?;
        run.tell_of_limits(plan.max_splats, run.trainer.photos.frames.len());
        Ok(run)
    }
}

fn last_checkpoint(folder: &Folder, notify: &dyn Fn(Event)) -> Result<Option<Checkpoint>> {
    let (checkpoint, damaged) = folder.newest_checkpoint()?;
    damaged
        .iter()
        .for_each(|error| notify(Event::Warning(format!("passing over a checkpoint: {error:#}"))));
    ensure!(
        checkpoint.is_some() || !folder.path.join(folder::RESULT).exists(),
        "{} has a result but no checkpoint to resume from: start a new run from it with --init",
        folder.path.display()
    );
    notify(Event::Note(match &checkpoint {
        Some(checkpoint) => format!("resuming from step {}", checkpoint.header.progress.step),
        None => "there is no checkpoint yet: starting from the beginning".into(),
    }));
    Ok(checkpoint)
}

fn ensure_resumable(identity: &Identity, checkpoint: &Checkpoint, folder: &Path) -> Result<()> {
    let mut saved = checkpoint.header.identity.clone();
    let is_finished = saved.config.steps == Some(checkpoint.header.progress.step);
    if is_finished {
        saved.config.steps = saved.config.steps.max(identity.config.steps);
    }
    match identity.difference(&saved) {
        Some(difference) => bail!("cannot resume {}: {difference}", folder.display()),
        None => Ok(()),
    }
}
