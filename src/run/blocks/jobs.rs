//! What each job trains, and how their results are joined.

use anyhow::{Context, Result, ensure};
use glam::Vec3;
use rayon::prelude::*;

use super::cut::{Block, Cut};
use super::site::{Job, Site};
use crate::core::{Reporter, io, sample};
use crate::geometry::{Camera, NamedCameras};
use crate::model::run_files::{CAMERAS, CONFIG, CUT, EXPOSURES, RECORD, RESULT};
use crate::model::{Model, Provenance};
use crate::run::active::ActiveRun;
use crate::run::request::{Part, Request};
use crate::splats::{Splat, Splats};
use crate::train::Config;

/// A block starts from trained splats, so it needs a lower position rate.
const POSITION_RATE: f64 = 0.4;
/// A splat whose centre is in sight from this many standard deviations further back may show.
const STEP_BACK: f32 = 12.0;
const MOST_WITNESSES: usize = 256;

impl Site {
    pub fn request_for(&self, job: Job) -> Result<Request> {
        let budget = self.order.budget;
        let Job::Block(number) = job else {
            let config = Config {
                steps: Some(budget.coarse_steps),
                max_splats: Some(budget.coarse_splats),
                downscale: self.config.downscale.map(|it| it * f64::from(budget.coarse_shrink)),
                ..self.config.clone()
            };
            return Ok(self.request(job, config));
        };
        let (path, last) = (self.path.display(), budget.blocks - 1);
        ensure!(number <= last, "{path} has blocks 0 to {last}");
        ensure!(self.is_done(Job::Coarse), "the coarse model of {path} must be trained first");
        let (cut, coarse) = (self.cut()?, self.folder(Job::Coarse));
        let Block { plot, margin, photos } = &cut.blocks[number];
        let names: Vec<_> = photos.iter().map(|&it| cut.photos[it].clone()).collect();
        let cameras: NamedCameras = io::read_json(&coarse.join(CAMERAS))?;
        let cameras: Vec<_> =
            sample(&names, MOST_WITNESSES).filter_map(|it| cameras.get(it)).collect();

        let (mut splats, focus) = (Splats::read(&coarse.join(RESULT))?.0, plot.widened(*margin));
        let (all, origin) = (splats.len(), splats.origin);
        let is_inside = |it: &&Splat| focus.holds(it.place(origin));
        let may_show = |it: &Splat| {
            let back = f64::from(STEP_BACK * Vec3::from(it.log_scale).max_element().exp());
            let sees = |camera: &&Camera| {
                camera.sees(it.place(origin) + back * camera.forward()).is_some()
            };
            is_inside(&it) || cameras.iter().any(sees)
        };
        splats.rows = splats.rows.into_par_iter().filter(may_show).collect();
        let growth = budget.splats.saturating_sub(all) as f64 / all as f64;
        let added = growth * splats.rows.iter().filter(is_inside).count() as f64;

        let mut config = self.block_config()?;
        config.max_splats = Some((splats.len() + added as usize).max(1));
        let corrections = cut.corrections.of(photos.iter().copied().map(Some));
        let part = Some(Part { photos: names, corrections, splats, focus });
        Ok(Request { part, ..self.request(job, config) })
    }

    /// All blocks take the loss, exposures and poses of the coarse run, so that they agree.
    fn block_config(&self) -> Result<Config> {
        let coarse = Config::default().with_file(self.folder(Job::Coarse).join(CONFIG))?;
        let mut config =
            Config { loss: coarse.loss, background: coarse.background, ..self.config.clone() };
        config.regularisation = coarse.regularisation;
        (config.eval, config.eval_every, config.init) = (false, 0, None);
        (config.fit_exposure, config.refine_poses) = (false, false);
        config.detect = Default::default();
        (config.schedule.sh_every, config.schedule.coarse) = (0.0, 0.0);
        config.rates.position *= POSITION_RATE;
        Ok(config)
    }

    /// Ends the coarse job: lays its cameras where the merged model will look, and cuts the site.
    pub fn cut_by(&self, run: &mut ActiveRun, reporter: &Reporter) -> Result<()> {
        let shrink = self.order.budget.coarse_shrink;
        let posed_views = run.posed_views().into_iter();
        let cameras = posed_views.map(|(view, it, _)| (view.name(), it.resized(it.size * shrink)));
        io::write_json(&self.path.join(CAMERAS), &NamedCameras::from_iter(cameras))?;
        let record: serde_json::Value = io::read_json(&self.folder(Job::Coarse).join(RECORD))?;
        io::write_json(&self.path.join(RECORD), &record)?;
        if let Some(exposures) = run.trainer.exposures() {
            io::write_json(&self.path.join(EXPOSURES), &exposures)?;
        }
        let cut = Cut::of(&mut run.trainer, self.order.budget.blocks, reporter)?;
        io::write_json(&self.path.join(CUT), &cut)
    }

    pub(super) fn cut(&self) -> Result<Cut> {
        let path = self.path.join(CUT);
        let cut: Cut = io::read_json(&path)?;
        let has_photos =
            cut.blocks.iter().flat_map(|it| &it.photos).all(|&it| it < cut.photos.len());
        ensure!(
            has_photos && cut.blocks.len() == self.order.budget.blocks,
            "{} is damaged",
            path.display()
        );
        Ok(cut)
    }

    /// What each block holds within its own plot.
    pub fn merged(&self, reporter: &Reporter) -> Result<Model> {
        let missing: Vec<_> = self.missing_blocks().iter().map(Job::to_string).collect();
        ensure!(
            missing.is_empty(),
            "{} is unfinished: run `gausplat blocks` again for the missing blocks, {}",
            self.path.display(),
            missing.join(", ")
        );
        let (cut, mut whole) = (self.cut()?, None::<Splats>);
        for (number, block) in cut.blocks.iter().enumerate() {
            let mut part = Splats::read(&self.folder(Job::Block(number)).join(RESULT))?.0;
            let origin = part.origin;
            part.rows.retain(|it| block.plot.holds(it.place(origin)));
            match &mut whole {
                Some(whole) => whole.append(part),
                None => whole = Some(part),
            }
            reporter.progress("merging", "block", number + 1, cut.blocks.len())?;
        }
        // A block's own photos may lean another way than the site's.
        let up = cut.blocks[0].plot.axes[0].cross(cut.blocks[0].plot.axes[1]).try_normalize();
        let splats = Splats { up, ..whole.context("it has no blocks")? };
        let provenance = Provenance::of_run(&self.path, Some((RESULT.as_ref(), splats.len())))?;
        Ok(Model::new(splats, provenance, reporter.clone()))
    }
}
