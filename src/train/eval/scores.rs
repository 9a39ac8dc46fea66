//! PSNR and SSIM on 8-bit renders, with the loss's own kernel.

use std::path::PathBuf;

use anyhow::{Context, Result};
use glam::Vec3;
use image::RgbImage;
use rayon::prelude::*;
use serde::Serialize;

use super::colour_fit::corrected_error;
use super::lpips::Lpips;
use crate::core::{Reporter, io, picture};
use crate::geometry::Exposure;
use crate::gpu::{Buffer, Gpu};
use crate::render::{Pages, Paint, Pipeline, Rasterizer, RenderSettings, Renderer};
use crate::scene::{Dataset, Photo, Skipped, Split, View, decoders};
use crate::splats::Splats;
use crate::train::loss::{Comparison, PhotometricLoss, Totals};
use crate::train::refine::Predictor;

/// A photo is blurred beside its render if it has under this share of its sharpness.
const BLURRED: f64 = 0.7;
/// Identical pictures score 120 dB.
const LEAST_SQUARED_ERROR: f64 = 1e-12;

/// How well one photo is matched.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ViewScore {
    /// The photo's name.
    pub name: String,
    /// The peak signal-to-noise ratio, in decibels.
    pub psnr: f64,
    /// The structural similarity, which is 1 for the same picture.
    pub ssim: f64,
    /// The PSNR after the render's colours are fitted to the photo's by an affine map. Only
    /// [`evaluate`](crate::evaluate) gives it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub colour_corrected_psnr: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) lpips: Option<f64>,
    /// Whether the photo is clearly less sharp than the render. Only an [`Evaluation`] finds it.
    #[serde(skip)]
    pub(crate) is_blurred: bool,
}

/// How well splats match photos.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Scores {
    /// The mean of the views' PSNR.
    pub psnr: f64,
    /// The mean of the views' SSIM.
    pub ssim: f64,
    /// The mean PSNR after the render's colours are fitted to the photo's by an affine map. Only
    /// [`evaluate`](crate::evaluate) gives it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub colour_corrected_psnr: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) lpips: Option<f64>,
    /// The number of splats.
    pub splats: usize,
    /// Each view's own.
    pub views: Vec<ViewScore>,
    /// The photos that could not be scored.
    #[serde(skip)]
    pub skipped: Vec<Skipped>,
}

/// Settings for [`evaluate`](crate::evaluate).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct EvalOptions {
    /// The views to score. By default, those that are held out.
    pub split: Split,
    /// Divides the photos' width and height.
    pub downscale: f64,
    /// What lies behind the splats and transparent photos. By default, black.
    pub background: [f32; 3],
    /// A folder in which to save each render, its photo and their difference side by side.
    pub save: Option<PathBuf>,
    /// Whether to score at the exposures that training fitted, which are predicted for held-out
    /// photos. By default, yes. Other programs do not.
    pub exposures: bool,
}

impl Default for EvalOptions {
    fn default() -> Self {
        Self {
            split: Split::Test,
            downscale: 1.0,
            background: [0.0; 3],
            save: None,
            exposures: true,
        }
    }
}

/// Scoring against a dataset's photos, on renders rounded to 8 bits.
pub struct Evaluation<'a> {
    pub dataset: &'a Dataset,
    pub views: &'a [View],
    pub background: Vec3,
    /// Where to save each view's render beside its photo, if at all.
    pub pictures: &'a [PathBuf],
    pub predictor: Option<&'a Predictor>,
    pub lpips: Option<&'a Lpips>,
}

impl Evaluation<'_> {
    pub fn run(self, gpu: &Gpu, splats: &Splats, reporter: &Reporter) -> Result<Scores> {
        let Self { dataset, views, background, pictures, predictor, lpips } = self;
        let largest = views.iter().map(|view| view.camera.pixels()).max().unwrap_or(0);
        let mut renderer =
            Renderer::sized(gpu, splats, dataset.profile(&dataset.views).extent, largest)?;
        let Renderer { model, pipeline, settings, .. } = &mut renderer;
        let pixels =
            largest.min(PhotometricLoss::max_pixels(gpu)).min(pipeline.pixels(Paint::Colour));
        let loss = &PhotometricLoss::new(gpu, pixels)?;
        let (totals, settings) = (gpu.alloc(4)?, *settings);
        let mut scorer =
            Scorer { gpu, model, pipeline, loss, totals, settings, background, predictor };
        let mut scores = scorer.score_all(views)?;
        dataset.ensure_usable(scores.views.len(), &scores.skipped)?;

        let is_scored = |view: &View| scores.skipped.iter().all(|it| it.name != view.name);
        let scored = views.iter().enumerate().filter(|it| is_scored(it.1));
        let mut scored: Vec<_> = scored.zip(&mut scores.views).collect();
        let (decoders, total) = (decoders(views.iter().map(|it| it.stored_size))?, scored.len());
        let mut done = 0;
        for batch in scored.chunks_mut(decoders.current_num_threads()) {
            let render = |view: &View| {
                let render = renderer.paint(&view.camera, Paint::Colour)?;
                Ok(picture::over(&exposure(predictor, view).apply(render), background))
            };
            let renders: Vec<_> =
                batch.iter().map(|it| it.0.1).map(render).collect::<Result<_>>()?;
            let pairs: Result<Vec<_>> = decoders.install(|| {
                let jobs = batch.par_iter().zip(renders);
                jobs.map(|(&((index, view), _), it)| {
                    compare(view, it, background, pictures.get(index))
                })
                .collect()
            });
            for ((_, score), (error, is_blurred, [render, photo])) in batch.iter_mut().zip(pairs?) {
                score.is_blurred = is_blurred;
                score.colour_corrected_psnr = Some(decibels(error));
                score.lpips = lpips.map(|it| it.distance([&render, &photo])).transpose()?;
                done += 1;
                reporter.progress("scoring", "photo", done, total)?;
            }
        }
        let mean = |of: fn(&ViewScore) -> Option<f64>| {
            Some(scores.views.iter().map(of).sum::<Option<f64>>()? / total as f64)
        };
        (scores.colour_corrected_psnr, scores.lpips) =
            (mean(|it| it.colour_corrected_psnr), mean(|it| it.lpips));
        Ok(scores)
    }
}

/// The squared error after a colour fit, whether the photo is blurred, and the render and the photo
/// with nothing under the mask.
fn compare(
    view: &View,
    mut render: RgbImage,
    background: Vec3,
    save: Option<&PathBuf>,
) -> Result<(f64, bool, [RgbImage; 2])> {
    let texels = view.load().with_context(|| view.name.clone())?;
    let (photo, counts) = (texels.to_rgb(background), texels.texels.iter().map(|it| it[3] > 0));
    if let Some(path) = save {
        let difference = picture::difference(&render, &photo);
        io::write_image(path, picture::side_by_side(&[&render, &photo, &difference]))?;
    }
    let pairs = render.as_chunks().0.iter().zip(photo.as_chunks().0).zip(counts.clone());
    let error = corrected_error(pairs.filter(|it| it.1).map(|((a, b), _)| [*a, *b]));
    render.pixels_mut().zip(counts).filter(|it| !it.1).for_each(|it| it.0.0 = [0; 3]);
    let [drawn, taken] =
        [&render, &photo].map(|it| picture::grey_sharpness(&image::imageops::grayscale(it)));
    Ok((error, taken < BLURRED * drawn, [render, photo]))
}

fn exposure(predictor: Option<&Predictor>, view: &View) -> Exposure {
    predictor.map_or(Exposure::NEUTRAL, |it| it.exposure(view))
}

fn decibels(squared_error: f64) -> f64 {
    -10.0 * squared_error.max(LEAST_SQUARED_ERROR).log10()
}

/// Scores with buffers that a renderer or a trainer lends.
pub struct Scorer<'a> {
    pub gpu: &'a Gpu,
    pub model: &'a Pages,
    pub pipeline: &'a mut Pipeline,
    pub loss: &'a PhotometricLoss,
    /// Four words. It is lent too, since a training may have left no memory.
    pub totals: Buffer,
    pub settings: RenderSettings,
    pub background: Vec3,
    pub predictor: Option<&'a Predictor>,
}

impl Scorer<'_> {
    pub fn score_all(&mut self, views: &[View]) -> Result<Scores> {
        let (mut scored, mut skipped) = (Vec::new(), Vec::new());
        let decoders = decoders(views.iter().map(|view| view.stored_size))?;
        for views in views.chunks(2 * decoders.current_num_threads()) {
            let photos: Vec<_> = decoders.install(|| views.par_iter().map(View::load).collect());
            for (view, photo) in views.iter().zip(photos) {
                match photo {
                    Ok(photo) => match self.score(view, &photo)? {
                        Some(score) => scored.push(score),
                        None => skipped.push(Skipped::new(
                            &view.name,
                            &anyhow::anyhow!("all of it is masked"),
                        )),
                    },
                    Err(error) => skipped.push(Skipped::new(&view.name, &error)),
                }
            }
        }
        let mean =
            |of: fn(&ViewScore) -> f64| scored.iter().map(of).sum::<f64>() / scored.len() as f64;
        let (psnr, ssim) = (mean(|view| view.psnr), mean(|view| view.ssim));
        Ok(Scores {
            psnr,
            ssim,
            colour_corrected_psnr: None,
            lpips: None,
            splats: self.model.splats(),
            views: scored,
            skipped,
        })
    }

    fn score(&mut self, view: &View, photo: &Photo) -> Result<Option<ViewScore>> {
        let totals = &self.totals;
        let (mut squared_error, mut ssim, mut samples) = (0.0, 0.0, 0.0);
        let (width, exposure) = (photo.size.x as usize, exposure(self.predictor, view));
        for rows in Rasterizer::bands(photo.size, self.loss.pixels) {
            let band = self.settings.uniforms(&view.camera).band(&rows);
            self.pipeline.draw_whole(self.model, &band, Paint::Colour)?;
            let texels = &photo.texels[rows.start as usize * width..rows.end as usize * width];
            let how = Comparison {
                quantise: 1,
                ..Comparison::of(band.size(), self.background, [0.0; 3])
                    .exposed(exposure, photo.size, rows.start)
            };
            let spare = self.loss.spare();
            self.gpu.write(spare, texels);
            self.loss.measure(&self.pipeline.rasterizer.image, &spare.clone().into(), how, totals);
            let band: Totals = self.gpu.read(totals)?[0];
            squared_error += f64::from(band.squared_error);
            ssim += f64::from(band.ssim);
            samples += f64::from(band.samples);
        }
        let psnr = decibels(squared_error / samples);
        Ok((samples > 0.0).then(|| ViewScore {
            name: view.name.clone(),
            psnr,
            ssim: ssim / samples,
            colour_corrected_psnr: None,
            lpips: None,
            is_blurred: false,
        }))
    }
}
