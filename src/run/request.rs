//! What a run is asked to do, and the poses that it solves if it is given none.

use std::path::{Path, PathBuf};

use anyhow::Result;
use rayon::prelude::*;

use super::folder::Existing;
use crate::core::{Reporter, io};
use crate::geometry::Plot;
use crate::gpu::Gpu;
use crate::model::run_files::{Record, Solve};
use crate::scene::{Dataset, Preference, RUN_POSES, SceneLocation, holds_a_model, real_path};
use crate::sfm;
use crate::splats::Splats;
use crate::train::Config;
use crate::train::refine::Corrections;

pub struct Request {
    pub scene: PathBuf,
    /// The scene, if it is open already.
    pub dataset: Option<Dataset>,
    pub output: PathBuf,
    pub existing: Existing,
    pub config: Config,
    pub photo_cache: u64,
    pub part: Option<Part>,
    /// The run whose photos and splats the scene's photos are added to.
    pub add_to: Option<PathBuf>,
}

/// What makes a run one block of a larger site.
pub struct Part {
    /// The names of its views, and their fixed corrections.
    pub photos: Vec<String>,
    pub corrections: Corrections,
    /// What it starts from, and where it may add detail.
    pub splats: Splats,
    pub focus: Plot,
}

impl Request {
    pub fn new(
        scene: PathBuf,
        output: PathBuf,
        existing: Existing,
        config: Config,
        photo_cache: u64,
    ) -> Self {
        Self {
            scene,
            dataset: None,
            output,
            existing,
            config,
            photo_cache,
            part: None,
            add_to: None,
        }
    }

    /// None if its poses must be solved. A scene that makes no sense is opened too, for the error.
    pub fn open_posed(&mut self, preference: &Preference) -> Result<Option<Dataset>> {
        let is_posed = || {
            self.config.dataset.model.is_some()
                || holds_a_model(&self.scene)
                || !(self.has_solved() || sfm::holds_a_capture(&self.scene))
        };
        match self.dataset.is_none() && self.add_to.is_none() && is_posed() {
            true => {
                anyhow::ensure!(
                    self.config.dataset.survey.is_usual(),
                    "{} has its poses already, and --gcp, --gps-accuracy and --no-gps act while poses are solved. \
    Give the folder of photos to solve them anew, or give --gcp to `ortho` or `mesh`",
                    self.scene.display()
                );
                Dataset::open_preferring(&self.scene, &self.config.dataset, preference).map(Some)
            }
            false => Ok(self.dataset.take()),
        }
    }

    /// The warning that some photos are not trained on, and why.
    pub fn left_out(&self, count: usize, first: &Path, reason: &str) -> String {
        let [folder, run] =
            [io::folder_of(first), &self.output].map(|it| io::shell_word(&it.to_string_lossy()));
        format!(
            "{count} files, such as {}, {reason}, so they are not trained on. To add them afterwards: \
             gausplat train {folder} --add-to {run}",
            first.display()
        )
    }

    fn has_solved(&self) -> bool {
        self.existing == Existing::Resume && holds_a_model(&self.output.join(RUN_POSES))
    }

    /// Solves into the folder that `into` gives, and starts a run's record. The poses that are in
    /// the run's folder serve instead if it is resumed, or if the `earlier` run solved them from
    /// the same files.
    pub fn solve_poses(
        &self,
        into: impl FnOnce() -> Result<PathBuf>,
        earlier: Option<&Record>,
        base: Option<&sfm::Base>,
        gpu: impl FnOnce() -> Result<Gpu>,
        reporter: &Reporter,
    ) -> Result<(Dataset, Record)> {
        let (options, seed) = (&self.config.dataset, self.config.seed);
        let files = sfm::input_files(&self.scene, options);
        let fingerprint = || {
            let named = |path: &PathBuf| {
                (
                    path.strip_prefix(&self.scene).unwrap_or(path).to_string_lossy().into_owned(),
                    io::digest(path).ok(),
                )
            };
            let files: Vec<_> = files.par_iter().map(named).collect();
            io::hash(&(
                files,
                seed,
                options.mask_means,
                options.alpha_means,
                options.keep_background,
                &options.survey,
            ))
        };
        let (own, mut solve) =
            (self.output.join(RUN_POSES), earlier.and_then(|it| it.solve.clone()));
        let mut sources: Vec<_> = files.iter().map(|it| real_path(it)).collect();
        let dataset = if self.has_solved() {
            let known = earlier.map(|it| it.location.sources.clone()).unwrap_or_default();
            let now: Vec<_> = std::mem::replace(&mut sources, known);
            let known: std::collections::HashSet<_> =
                sources.iter().filter_map(|it| it.file_name()).collect();
            let new: Vec<_> = now
                .into_iter()
                .filter(|it| it.file_name().is_some_and(|it| !known.contains(it)))
                .collect();
            if let Some(first) = new.first().filter(|_| !sources.is_empty()) {
                reporter.warn(self.left_out(new.len(), first, "are newer than the run's poses"));
            }
            sfm::open_solved(&own, options)?
        } else if solve.as_ref().is_some_and(|it| it.inputs == fingerprint())
            && base.is_none()
            && holds_a_model(&own)
        {
            reporter.note("the photos are those of the old run: keeping its poses");
            sfm::open_solved(&own, options)?
        } else {
            let options = sfm::Options {
                seed,
                overwrite: self.existing == Existing::Overwrite,
                dataset: options.clone(),
                photo_cache: self.photo_cache,
                downscale: self.config.downscaling(),
            };
            let (inputs, into) = (std::slice::from_ref(&self.scene), &into()?);
            let (solved, inputs) = std::thread::scope(|scope| {
                let fingerprint = scope.spawn(fingerprint);
                let solved = sfm::solve_while_opening(gpu, (inputs, base), into, &options, |it| {
                    it.tell(reporter)
                });
                (solved, fingerprint.join().expect("hashing does not panic"))
            });
            let sfm::Solved { dataset, report } = solved?;
            reporter.note(report.summary());
            for part in &report.other_parts {
                let scene = io::shell_word(&own.to_string_lossy());
                reporter.note(format_args!(
                    "to train another part: gausplat train {scene} --model {}",
                    part.model
                ));
            }
            // Poses that were added to another run's are not those of these files alone.
            solve = Some(Solve {
                inputs: if base.is_some() { 0 } else { inputs },
                warnings: report.all_warnings(),
            });
            dataset
        };
        // An earlier release kept no fingerprint, so no later run can take over its poses.
        let solve = solve.unwrap_or(Solve { inputs: 0, warnings: Vec::new() });
        solve.warnings.iter().for_each(|it| reporter.warn(it));
        let mut record = Record::of(&dataset);
        record.location = SceneLocation {
            scene: real_path(&self.output).join(RUN_POSES),
            images: None,
            sources,
            ..record.location
        };
        record.solve = Some(solve);
        Ok((dataset, record))
    }
}
