//! Getting a run, new or resumed, as far as its first step.

use std::collections::HashMap;
use std::io::Write;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};

use super::active::{Event, Run};
use super::curve;
use super::folder::{self, Existing, Folder};
use super::output::Output;
use super::report::Seconds;
use super::request::Request;
use crate::core::io;
use crate::gpu::Gpu;
use crate::model::run_files::Record;
use crate::scene::{Dataset, RUN_POSES, Split};
use crate::train::checkpoint::Checkpoint;
use crate::train::identity::Identity;
use crate::train::{Initial, Prepared, Start};

const PREVIEW_VIEWS: usize = 3;

impl<'a> Run<'a> {
    /// `gpu` is called late, so that it can open meanwhile.
    pub fn start(
        mut request: Request,
        gpu: impl FnOnce() -> Result<Gpu>,
        notify: &'a (dyn Fn(Event) + Sync),
    ) -> Result<Self> {
        let (started, mut part) = (Instant::now(), request.part.take());
        let options = &request.config.dataset;
        let posed = request.is_posed().then(|| Dataset::open_with(&request.scene, options));
        let posed = posed.transpose()?;
        let (mut open, mut opened) = (Some(gpu), None);
        let mut gpu = || {
            if let Some(open) = open.take() {
                opened = Some(open()?);
            }
            opened.clone().context("the adapter did not open")
        };
        let read_init = || request.config.init.as_deref().map(Initial::read).transpose();
        let claim = || Folder::claim(&request.output, request.existing);
        // A wrong --init makes no folder, and a checkpoint no longer needs its file.
        let (initial, folder, checkpoint) = if request.existing == Existing::Resume {
            let folder = claim()?;
            match last_checkpoint(&folder, notify)? {
                None => (read_init()?, folder, None),
                checkpoint => (None, folder, checkpoint),
            }
        } else {
            (read_init()?, claim()?, None)
        };

        let clock = Instant::now();
        let (scene, mut dataset) = match posed {
            Some(dataset) => (request.scene.clone(), dataset),
            None => (folder.path.join(RUN_POSES), request.solve_poses(&mut gpu, notify)?),
        };
        let poses = if scene == request.scene { 0.0 } else { clock.elapsed().as_secs_f64() };
        let chosen: HashMap<_, _> = part.iter().flat_map(|it| it.photos.clone()).zip(0..).collect();
        dataset.views.retain(|view| part.is_none() || chosen.contains_key(&view.name));
        let start = part.as_mut().map(|it| Initial::Splats(std::mem::take(&mut it.splats)));
        let initial = start.or(initial);
        let prepared = Prepared::new(&dataset, request.config.clone(), request.photo_cache)?;
        notify(Event::Dataset(&dataset, &prepared.broken));
        prepared.depths.iter().for_each(|it| notify(Event::Note(it.summary.clone())));
        if dataset.source.has_own_split && !request.config.eval && part.is_none() {
            let count = dataset.split(Split::Test).len();
            notify(Event::Note(format!(
                "training on the scene's {count} test views too (--eval holds them out)"
            )));
        }
        let (plan, identity) = (prepared.plan, Identity::of(&prepared, &dataset));
        let resumed_from = checkpoint.as_ref().map(|it| it.state.counters.step);
        let start = match checkpoint {
            Some(checkpoint) => {
                ensure_resumable(&identity, &checkpoint, &folder.path)?;
                Start::Resumed(checkpoint.state)
            }
            None => Start::Fresh(
                initial.unwrap_or(Initial::Points(std::mem::take(&mut dataset.points))),
            ),
        };

        let gpu = gpu()?;
        notify(Event::Planned { plan, views: identity.photos.len(), device: gpu.name() });
        let mut trainer = prepared.start(&gpu, start)?;
        if let Some(part) = &part {
            let corrections =
                part.corrections.of(trainer.views().map(|it| chosen.get(&it.name).copied()));
            trainer.refiner.set(corrections);
            trainer.focus = Some(part.focus);
        }
        if request.existing == Existing::Overwrite {
            folder.clear()?;
        }
        let settings = toml::to_string(&identity.config)?;
        io::writing(&folder.enter(folder::CONFIG)?, |out| Ok(out.write_all(settings.as_bytes())?))?;
        Record::write(&folder, &scene, dataset.geo)?;

        let mut held_out = dataset.split_at_scale(Split::Test, plan.downscale);
        held_out.retain(|_| identity.config.eval);
        let candidates: Vec<_> =
            if held_out.is_empty() { trainer.views().collect() } else { held_out.iter().collect() };
        let stride = candidates.len().div_ceil(PREVIEW_VIEWS);
        let curve = curve::read(&folder.path.join(folder::CURVE), resumed_from.unwrap_or(0));
        let trained = curve.last().and_then(|row| Duration::try_from_secs_f32(row.seconds).ok());
        let run = Self {
            curve,
            trained: trained.unwrap_or_default(),
            output: Output::new(folder, &trainer, resumed_from),
            previewed: candidates.into_iter().step_by(stride).cloned().collect(),
            trainer,
            identity,
            plan,
            held_out,
            notify,
            started,
            has_prepared_reads: false,
            saved: Instant::now(),
            seconds: Seconds {
                poses,
                start: started.elapsed().as_secs_f64() - poses,
                ..Seconds::default()
            },
        };
        run.write_cameras()?;
        run.tell_of_limits(plan.max_splats, run.trainer.images.frames.len());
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
        Some(checkpoint) => format!("resuming from step {}", checkpoint.state.counters.step),
        None => "there is no checkpoint yet: starting from the beginning".into(),
    }));
    Ok(checkpoint)
}

fn ensure_resumable(identity: &Identity, checkpoint: &Checkpoint, folder: &Path) -> Result<()> {
    let mut saved = checkpoint.identity.clone();
    // The first release had neither of these settings.
    saved.config.loss.transmittance_cutoff =
        saved.config.loss.transmittance_cutoff.or(identity.config.loss.transmittance_cutoff);
    if saved.config.detect == Default::default() {
        saved.config.detect = identity.config.detect;
    }
    let is_finished = saved.config.steps == Some(checkpoint.state.counters.step);
    // Restraint follows the length of the run, and the first release had none.
    if is_finished || saved.config.regularisation == Default::default() {
        saved.config.regularisation = identity.config.regularisation;
    }
    if is_finished {
        saved.config.steps = saved.config.steps.max(identity.config.steps);
    }
    match identity.difference(&saved) {
        Some(difference) => bail!("cannot resume {}: {difference}", folder.display()),
        None => Ok(()),
    }
}
