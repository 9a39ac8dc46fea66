//! Scoring a model against its photos.

use anyhow::Result;

use super::definition::Model;
use super::guard::Guard;
use crate::core::{Error, Reporter};
use crate::gpu::Gpu;
use crate::scene::{Dataset, Split, View, picture_paths};
use crate::splats::Splats;
use crate::train::eval::{EvalOptions, Evaluation, Lpips, Scores};
use crate::train::refine::Predictor;

/// Scores splats against a dataset's photos, on renders rounded to 8 bits. Splats from a
/// [`Trainer`](crate::Trainer) are scored at the exposures that it fitted.
pub fn evaluate(
    gpu: &Gpu,
    splats: &Splats,
    dataset: &Dataset,
    options: &EvalOptions,
) -> Result<Scores, Error> {
    let views: Vec<_> = dataset.views.iter().collect();
    let predictor = splats.exposures.as_ref().map(|it| it.predictor(&views, &[]));
    let scoring =
        Scoring { guard: Guard::default(), predictor, lpips: None, reporter: &Reporter::default() };
    Ok(scoring.run(gpu, splats, dataset, options)?)
}

struct Scoring<'a> {
    guard: Guard,
    predictor: Option<Predictor>,
    lpips: Option<&'a Lpips>,
    reporter: &'a Reporter,
}

impl Scoring<'_> {
    fn run(
        self,
        gpu: &Gpu,
        splats: &Splats,
        dataset: &Dataset,
        options: &EvalOptions,
    ) -> Result<Scores> {
        let views = &dataset.split_at_scale(options.split, options.downscale);
        let pictures =
            options.save.as_ref().map(|it| picture_paths(it, views.iter().map(View::name), "png"));
        let pictures = &pictures.unwrap_or_default();
        self.guard.sparing(dataset).allow_pictures(pictures)?;
        let (background, lpips) = (options.background.into(), self.lpips);
        let predictor = self.predictor.as_ref().filter(|_| options.exposures);
        Evaluation { dataset, views, background, pictures, predictor, lpips }.run(
            gpu,
            splats,
            self.reporter,
        )
    }
}

impl Model {
    /// The size and the background that its run had, and so those at which the command scores it.
    pub fn eval_options(&self) -> EvalOptions {
        let downscale = self.provenance.config.as_ref().and_then(|it| it.downscale).unwrap_or(1.0);
        EvalOptions { downscale, background: self.backdrop().into(), ..EvalOptions::default() }
    }

    /// Scores it against the photos of [`Self::scene`].
    pub fn evaluate(&self, gpu: &Gpu, options: &EvalOptions) -> Result<Scores, Error> {
        Ok(self.score(gpu, &*self.scene()?, options, None, false)?)
    }

    pub(crate) fn score(
        &self,
        gpu: &Gpu,
        scene: &Dataset,
        options: &EvalOptions,
        lpips: Option<&Lpips>,
        overwrite: bool,
    ) -> Result<Scores> {
        let (predictor, reporter) = (self.predictor(&scene.views), &self.reporter);
        if predictor.is_some() && options.exposures {
            reporter.note(
                "scoring at the run's exposures, predicted for photos that it did not train on",
            );
        }
        let guard = self.guard(options.save.as_slice(), overwrite);
        let scores =
            Scoring { guard, predictor, lpips, reporter }.run(gpu, &self.splats, scene, options)?;
        scene.skip_warning(&scores.skipped).inspect(|it| reporter.warn(it));
        let blurred = scores.views.iter().filter(|it| it.is_blurred && self.provenance.is_steadied);
        if let Some(first) = blurred.clone().next() {
            reporter.warn(format_args!(
                "{} of these photos, such as {}, are more blurred than the splats, so sharper \
                 splats score lower on them",
                blurred.count(),
                first.name
            ));
        }
        if let Some(held_out) =
            self.provenance.held_out.as_ref().filter(|_| options.split == Split::Test)
        {
            let was_trained_on = |name: &String| {
                !held_out.contains(name) && self.provenance.cameras.get(name).is_some()
            };
            let (count, all) = (
                scores.views.iter().filter(|it| was_trained_on(&it.name)).count(),
                scores.views.len(),
            );
            if count > 0 {
                reporter.warn(format_args!("the run trained on {count} of these {all} photos, so they are no test: train with --eval"));
            }
        }
        Ok(scores)
    }

    /// Of the exposures of any photo, if its run fitted some.
    pub(crate) fn predictor(&self, views: &[View]) -> Option<Predictor> {
        let exposures = self.provenance.exposures.as_ref()?;
        Some(exposures.predictor(&views.iter().collect::<Vec<_>>(), &self.provenance.cameras.0))
    }
}
