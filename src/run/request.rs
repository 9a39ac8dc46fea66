//! What a run is asked to do, and the poses that it solves if it is given none.

use std::ops::ControlFlow;
use std::path::PathBuf;

use anyhow::Result;

use super::active::Event;
use super::folder::Existing;
use crate::geometry::Plot;
use crate::gpu::Gpu;
use crate::scene::{Dataset, RUN_POSES, holds_a_model};
use crate::sfm;
use crate::splats::Splats;
use crate::train::Config;
use crate::train::refine::Corrections;

pub struct Request {
    pub scene: PathBuf,
    pub output: PathBuf,
    pub existing: Existing,
    pub config: Config,
    pub photo_cache: u64,
    pub part: Option<Part>,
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
    /// Whether the scene is to be opened as it is. So is one that makes no sense, for the error.
    pub fn is_posed(&self) -> bool {
        self.config.dataset.model.is_some()
            || holds_a_model(&self.scene)
            || !(self.has_solved() || sfm::holds_a_capture(&self.scene))
    }

    fn has_solved(&self) -> bool {
        self.existing == Existing::Resume && holds_a_model(&self.output.join(RUN_POSES))
    }

    /// Solves into the run's folder, unless the run is resumed and has done so before.
    pub fn solve_poses(
        &self,
        gpu: impl FnOnce() -> Result<Gpu>,
        notify: &(dyn Fn(Event) + Sync),
    ) -> Result<Dataset> {
        let scene = self.output.join(RUN_POSES);
        if self.has_solved() {
            return sfm::open_solved(&scene, &self.config.dataset);
        }
        let options = sfm::Options {
            seed: self.config.seed,
            // A run that failed before its first step leaves its poses behind.
            overwrite: true,
            dataset: self.config.dataset.clone(),
            photo_cache: self.photo_cache,
        };
        let report = |progress: &sfm::Progress| {
            notify(Event::Solving(*progress));
            ControlFlow::Continue(())
        };
        let solved = sfm::solve_while_opening(
            gpu,
            std::slice::from_ref(&self.scene),
            &scene,
            &options,
            report,
        )?;
        notify(Event::Solved(&solved.report));
        Ok(solved.dataset)
    }
}
