//! Getting a run, new or resumed, as far as its first step.

use std::collections::HashMap;
use std::io::Write;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use indicatif::HumanCount;

use super::active::ActiveRun;
use super::addition::Addition;
use super::curve;
use super::folder::{Existing, Folder};
use super::report::Seconds;
use super::request::Request;
use super::writer::{Previewed, Writer};
use crate::core::{Reporter, io};
use crate::gpu::Gpu;
use crate::model::Provenance;
use crate::model::run_files::{CAMERAS, CONFIG, CURVE, REPORT, RESULT, Record, states};
use crate::scene::{Preference, Split};
use crate::train::checkpoint::Checkpoint;
use crate::train::identity::Identity;
use crate::train::{Initial, Prepared, Start};

const PREVIEW_VIEWS: usize = 3;

impl ActiveRun {
    /// `gpu` is called late, so that it can open meanwhile.
    pub fn start(
        mut request: Request,
        gpu: impl FnOnce() -> Result<Gpu>,
        reporter: &Reporter,
    ) -> Result<Self> {
        let (started, mut part) = (Instant::now(), request.part.take());
        let is_resumed = request.existing == Existing::Resume;
        // A damaged record is no reason to lose a run: its checkpoints are then checked as another
        // release's.
        let read_record = |path: &Path| Record::read(path).ok().flatten();
        let preference = if is_resumed {
            preference(&request.output, read_record(&request.output))
        } else {
            Preference::default()
        };
        let posed = request.open_posed(&preference)?;
        let addition = request
            .add_to
            .clone()
            .map(|run| Addition::to(&run, &mut request.config, reporter))
            .transpose()?;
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
        let (initial, folder, checkpoint) = if is_resumed {
            let folder = claim()?;
            match last_checkpoint(&folder, reporter)? {
                None => (read_init()?, folder, None),
                checkpoint => (None, folder, checkpoint),
            }
        } else {
            (read_init()?, claim()?, None)
        };
        let (clock, earlier) = (Instant::now(), read_record(&folder.path));
        let (mut dataset, mut record, poses) = match posed {
            Some(dataset) => {
                let record = Record::of(&dataset);
                (dataset, record, 0.0)
            }
            None => {
                let (dataset, record) = request.solve_poses(
                    || folder.room_for_poses(),
                    earlier.as_ref(),
                    addition.as_ref().map(|it| &it.base),
                    &mut gpu,
                    reporter,
                )?;
                (dataset, record, clock.elapsed().as_secs_f64())
            }
        };
        let initial = addition.map(|it| it.into_initial(&mut dataset)).or(initial);
        record.frame = Some(dataset.frame);
        if let unlisted @ [first, ..] = &dataset.unlisted()[..]
            && part.is_none()
        {
            reporter.warn(request.left_out(unlisted.len(), first, "have no pose in any model"));
        }
        let resumed_from = checkpoint.as_ref().map(|it| it.state.counters.step);
        if let Some(step) = resumed_from {
            inherit(&mut record, earlier, &folder.path, step);
            dataset.frame = record.frame.unwrap_or(dataset.frame);
        }

        let chosen: HashMap<_, _> = part.iter().flat_map(|it| it.photos.clone()).zip(0..).collect();
        dataset.views.retain(|view| part.is_none() || chosen.contains_key(&view.name));
        let initial = part
            .as_mut()
            .map(|it| Initial::Splats(std::mem::take(&mut it.splats).into()))
            .or(initial);
        // Photos that need no undistorting are decoded while the GPU is still opening.
        let is_distorted = dataset.views.iter().any(|it| !it.distortion.is_none());
        let early_gpu = is_distorted.then(&mut gpu).transpose()?;
        let prepared = Prepared::new(
            &dataset,
            request.config.clone(),
            (early_gpu.as_ref(), request.photo_cache),
            reporter,
        )?;
        dataset.describe(&prepared.broken, reporter);
        prepared.depths.iter().for_each(|it| reporter.note(&it.summary));
        if dataset.source.has_own_split && !request.config.eval && part.is_none() {
            let count = dataset.split(Split::Test).len();
            reporter.note(format_args!(
                "training on the scene's {count} test views too (--eval holds them out)"
            ));
        }
        let (plan, identity) = (prepared.plan, Identity::of(&prepared, &dataset));
        let start = match checkpoint {
            Some(checkpoint) => {
                let is_inherited = record.inherited_step >= resumed_from;
                let state = checkpoint.resumed_as(&identity, is_inherited);
                Start::Resumed(
                    state
                        .with_context(|| format!("cannot resume {}", folder.path.display()))?
                        .into(),
                )
            }
            None => Start::Fresh(initial.map_or_else(|| Initial::of_dataset(&dataset), Ok)?),
        };

        let gpu = gpu()?;
        gpu.adapter().warning().inspect(|it| reporter.warn(it));
        let was_finished = resumed_from.is_some_and(|step| step >= plan.steps);
        if !was_finished {
            let ([width, height], splats) = (plan.resolution, HumanCount(plan.max_splats as u64));
            reporter.note(format_args!(
                "training on {}: {} views at {width}×{height}, {} steps, up to {splats} splats",
                gpu.name(),
                identity.photos.len(),
                plan.steps
            ));
        }
        let mut trainer = prepared.start(&gpu, start)?;
        if let Some(part) = &part {
            let corrections =
                part.corrections.of(trainer.views().map(|it| chosen.get(&it.name).copied()));
            trainer.refiner.set(corrections);
            trainer.focus = Some(part.focus);
        }
        let settings = toml::to_string(&identity.config)?;
        io::writing(&folder.enter(CONFIG)?, |out| Ok(out.write_all(settings.as_bytes())?))?;

        let mut held_out = dataset.split_at_scale(Split::Test, plan.downscale);
        held_out.retain(|_| identity.config.eval);
        record.held_out = Some(held_out.iter().map(|view| view.name.clone()).collect());
        let candidates: Vec<_> =
            if held_out.is_empty() { trainer.views().collect() } else { held_out.iter().collect() };
        let stride = candidates.len().div_ceil(PREVIEW_VIEWS);
        let curve = curve::read(&folder.path.join(CURVE), resumed_from.unwrap_or(0));
        let trained = curve.last().and_then(|row| Duration::try_from_secs_f32(row.seconds).ok());
        let reported = io::read_json::<serde_json::Value>(&folder.path.join(REPORT))
            .is_ok_and(|it| it["steps"] == plan.steps - trainer.counters.skipped);
        let (broken, up) = (trainer.skipped().to_vec(), trainer.up);
        let facts = std::thread::spawn(move || super::page::SceneFacts::of(&dataset, &broken, up));
        let mut run = Self {
            facts: Some(facts),
            curve,
            trained: trained.unwrap_or_default(),
            was_finished,
            has_result: was_finished && reported && folder.path.join(RESULT).is_file(),
            writer: Writer::new(folder, &trainer, resumed_from),
            previewed: candidates.into_iter().step_by(stride).map(Previewed::of).collect(),
            trainer,
            identity,
            record,
            plan,
            held_out,
            reporter: reporter.clone(),
            started,
            has_prepared_reads: false,
            saved: Instant::now(),
            seconds: Seconds {
                poses,
                start: started.elapsed().as_secs_f64() - poses,
                ..Seconds::default()
            },
        };
        run.write_record()?;
        run.write_cameras()?;
        run.tell_of_limits(plan.max_splats, run.trainer.images.frames.len());
        Ok(run)
    }
}

/// The model that the run in this folder was trained on. The first release recorded none, but its
/// poses tell.
fn preference(run: &Path, record: Option<Record>) -> Preference {
    let header = states(run).iter().find_map(|it| Checkpoint::read_header(it).ok());
    Preference {
        model: record.and_then(|it| it.location.model),
        poses: header.map(|it| it.identity.poses()).unwrap_or_default(),
    }
}

/// What a run that is resumed from `step` keeps of its `earlier` record.
fn inherit(record: &mut Record, earlier: Option<Record>, run: &Path, step: usize) {
    let earlier = earlier.unwrap_or_default();
    // Models that were saved from it name its frame.
    let known =
        || run.join(CAMERAS).is_file().then(|| Provenance::of_run(run, None).ok()?.frame)?;
    record.frame = earlier.frame.or_else(known).or(record.frame);
    record.inherited_step =
        if earlier.is_own_step(step) { earlier.inherited_step } else { Some(step) };
    record.warnings = earlier.warnings;
}

fn last_checkpoint(folder: &Folder, reporter: &Reporter) -> Result<Option<Checkpoint>> {
    let checkpoint = folder.newest_checkpoint(reporter)?;
    ensure!(
        checkpoint.is_some() || !folder.path.join(RESULT).exists(),
        "{} has a result but no checkpoint to resume from: start a new run from it with --init",
        folder.path.display()
    );
    reporter.note(match &checkpoint {
        Some(checkpoint) => format!("resuming from step {}", checkpoint.state.counters.step),
        None => "there is no checkpoint yet: starting from the beginning".into(),
    });
    Ok(checkpoint)
}
