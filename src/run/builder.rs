//! A run as the library offers it.

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::active::{ActiveRun, Outcome, ROUND};
use super::folder::{Existing, Folder};
use super::request::Request;
use crate::core::{Error, Reporter};
use crate::gpu::Gpu;
use crate::model::Model;
use crate::model::run_files::RESULT;
use crate::scene::Dataset;
use crate::train::{CACHE_BYTES, Config, Progress};

/// Trains as `gausplat train` does: into a folder with checkpoints, previews and a report.
pub struct Run {
    gpu: Gpu,
    request: Request,
    folder: Option<PathBuf>,
    reporter: Reporter,
}

impl Run {
    /// A run on posed photos.
    pub fn new(gpu: &Gpu, dataset: Dataset, mut config: Config) -> Self {
        config.dataset = dataset.source.options.clone();
        let mut run = Self::of_capture(gpu, &dataset.source.scene, config);
        run.request.dataset = Some(dataset);
        run
    }

    /// A run on anything that the command takes. It finds the poses of photos or a video that have
    /// none.
    pub fn of_capture(gpu: &Gpu, path: impl AsRef<Path>, config: Config) -> Self {
        let request = Request::new(
            path.as_ref().into(),
            PathBuf::new(),
            Existing::Refuse,
            config,
            CACHE_BYTES,
        );
        Self { gpu: gpu.clone(), request, folder: None, reporter: Reporter::default() }
    }

    /// The run's folder. By default, `output/<scene>`.
    pub fn in_folder(self, path: impl AsRef<Path>) -> Self {
        Self { folder: Some(path.as_ref().into()), ..self }
    }

    /// Goes on from the folder's newest checkpoint, if it has one. The settings must be the run's
    /// own.
    pub fn resume(mut self) -> Self {
        self.request.existing = Existing::Resume;
        self
    }

    /// Replaces the run in the folder, once this one has a checkpoint.
    pub fn overwrite(mut self) -> Self {
        self.request.existing = Existing::Overwrite;
        self
    }

    /// Places the capture's photos among those of the finished run in `folder`, and trains on from
    /// its splats. That run stays as it is.
    pub fn adding_to(mut self, folder: impl AsRef<Path>) -> Self {
        self.request.add_to = Some(folder.as_ref().into());
        self
    }

    /// Tells `reporter` of the run, and of all later work on its model.
    pub fn reporting_to(self, reporter: Reporter) -> Self {
        Self { reporter, ..self }
    }

    /// Trains to the end. `report` is called a few times a second. If it breaks, the run saves a
    /// checkpoint and the result is [`Error::Cancelled`].
    pub fn train(
        self,
        mut report: impl FnMut(&Progress) -> ControlFlow<()>,
    ) -> Result<Model, Error> {
        let Self { gpu, mut request, folder, reporter } = self;
        request.output =
            folder.unwrap_or_else(|| Folder::default_path(&request.scene, request.existing));
        let result = request.output.join(RESULT);
        // Views from memory cannot be found again.
        let in_memory = request.dataset.clone().filter(|_| request.scene.as_os_str().is_empty());
        let mut run = ActiveRun::start(request, || Ok(gpu), &reporter)?;
        if let Outcome::Stopped =
            run.train(|run| Ok(report(&run.progress()).map_continue(|()| ROUND)))?
        {
            return Err(Error::Cancelled(format!("saved at step {}", run.progress().step)));
        }
        let model = Model::load(result)?.reporting_to(reporter);
        in_memory.into_iter().try_fold(model, Model::with_scene)
    }
}
