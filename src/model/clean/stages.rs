//! Cleaning from start to end.

use anyhow::{Context, Result, ensure};
use indicatif::HumanCount;

use super::floaters::{floaters, floaters_by_shape};
use super::idle::{remove_idle, remove_invisible};
use super::importance::Importance;
use super::observations::Observations;
use super::subject::keep_subject;
use crate::core::Error;
use crate::gpu::Gpu;
use crate::model::definition::Model;
use crate::model::provenance::Edit;

/// Settings for [`Model::clean`].
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Clean {
    /// Keeps only what the masks show, or else what the cameras circle.
    pub subject: bool,
}

impl Model {
    /// Removes floaters and splats that add nothing, and fits the rest to stand in for those.
    pub fn clean(self, gpu: &Gpu, options: Clean) -> Result<Self, Error> {
        Ok(self.clean_while_opening(|| Ok(gpu.clone()), options)?)
    }

    /// `gpu` is called late, so that it can open meanwhile, and not at all if there are no cameras.
    pub(crate) fn clean_while_opening(
        mut self,
        gpu: impl FnOnce() -> Result<Gpu>,
        options: Clean,
    ) -> Result<Self> {
        let (before, reporter) = (self.splats.len(), self.reporter.clone());
        ensure!(before > 0, "{} holds no splats", self.name());
        let tell = |count: usize, what: &str| {
            let share = 100.0 * count as f64 / before as f64;
            reporter
                .note(format_args!("removed {} {what} ({share:.1}%)", HumanCount(count as u64)));
        };
        self.provenance.edits.push(Edit::Cleaned);
        if self.cameras().is_empty() {
            ensure!(!options.subject, "--subject needs the model's cameras, or --scene");
            reporter.note("these splats have no cameras: going by their shapes alone (--scene gives the photos)");
            self.splats.remove(floaters_by_shape(&self.splats));
            tell(before - self.splats.len(), "floaters");
            tell(remove_invisible(&mut self.splats), "splats that add nothing");
            return Ok(self);
        }
        let observations = Observations::of(&self, self.scene_if_at_hand().as_deref())?;
        let (gpu, failure) = (&gpu()?, format!("cannot clean {}", self.name()));
        let mut clean = || {
            let mut importance = Importance::new(gpu, &self.splats, &observations, &reporter)?;
            let floaters = floaters(&self.splats, &mut importance)?;
            let idle = remove_idle(&mut self.splats, &floaters, importance)?;
            tell(floaters.len(), "floaters");
            tell(idle, "splats that add nothing");
            if options.subject {
                let importance = Importance::new(gpu, &self.splats, &observations, &reporter)?;
                tell(keep_subject(&mut self.splats, importance)?, "splats around the subject");
                self.provenance.edits.push(Edit::SubjectKept);
            }
            anyhow::Ok(())
        };
        clean().context(failure)?;
        Ok(self)
    }
}
