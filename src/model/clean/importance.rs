//! A model on the GPU, before the cameras and photos that it is judged by.

use anyhow::{Result, ensure};
use glam::{DMat3, EulerRot, Vec3};
use rayon::prelude::*;

use super::observations::Observations;
use super::probe::{Backdrop, Influence, Probe, Prober};
use crate::core::random::Random;
use crate::core::statistics::sample;
use crate::geometry::{Camera, Extent};
use crate::gpu::{Buffer, Gpu};
use crate::render::{GpuSplats, Paint, Renderer};
use crate::scene::Photo;
use crate::splats::{Splat, Splats};
use crate::train::Distillation;
use crate::train::loss::{Comparison, PhotometricLoss, Totals, to_texels};

/// The views on which an error is measured.
const TRIALS: usize = 12;
const FEWEST_STEPS: usize = 200;
/// How far a stray view steps aside, in distances from the subject, and turns, in radians.
const STRAY_STEP: f64 = 0.5;
const STRAY_ANGLE: f64 = 0.8;
const FEWEST_STRAYS: usize = 50;
/// An opacity logit that is never drawn.
const CLEAR: f32 = -30.0;

/// Views near the cameras that no photo was taken from, as a visitor would find them.
fn strays(cameras: &[Camera], distance: f64) -> Vec<Camera> {
    let mut random = Random::new(&[]);
    let stray = |camera: &Camera| {
        let [side, yaw, pitch] = [(); 3].map(|()| random.between(-1.0, 1.0));
        let rotation =
            DMat3::from_euler(EulerRot::XYZ, STRAY_ANGLE * pitch / 2.0, STRAY_ANGLE * yaw, 0.0);
        let position = camera.position + STRAY_STEP * distance * side * camera.rotation.row(0);
        Camera { position, rotation: rotation * camera.rotation, ..camera.shrunk(2.0) }
    };
    sample(cameras, (cameras.len() / 3).max(FEWEST_STRAYS)).map(stray).collect()
}

fn logits(splats: &[Splat]) -> Vec<f32> {
    splats.par_iter().map(|it| it.opacity).collect()
}

/// A view, and the texels of what it should show.
pub type Trial = (Camera, Buffer);

pub struct Importance<'a> {
    gpu: &'a Gpu,
    renderer: Renderer,
    /// The opacities of the splats shown.
    logits: Vec<f32>,
    prober: Prober,
    /// The views probed so far, so that each has random signs of its own.
    probed: u32,
    loss: PhotometricLoss,
    pub observations: &'a Observations,
    /// The cameras, and smaller views away from them.
    views: Vec<Camera>,
    extent: Extent,
    report: Box<dyn FnMut(usize, usize) + 'a>,
}

impl<'a> Importance<'a> {
    /// It is shown the `splats`. `report` gets the views done and their total, for each time that they
    /// are gone through.
    pub fn new(
        gpu: &'a Gpu,
        splats: &Splats,
        observations: &'a Observations,
        report: impl FnMut(usize, usize) + 'a,
    ) -> Result<Self> {
        let most = GpuSplats::max_len(gpu);
        ensure!(splats.len() <= most, "{} can judge {most} splats at most", gpu.name());
        let cameras = observations.cameras.iter().chain(observations.photos.iter().map(|it| &it.0));
        let pixels = cameras.map(Camera::pixels).max().unwrap_or(1);
        let orbit = splats.orbit(&observations.cameras);
        let extent = orbit.extent();
        let renderer = Renderer::sized(gpu, splats, extent, pixels)?;
        let views =
            [observations.cameras.clone(), strays(&observations.cameras, orbit.distance)].concat();
        let (colour, alpha) = (
            observations.background.unwrap_or_default().into(),
            observations.background.is_none().into(),
        );
        let prober = Prober::new(
            gpu,
            splats.len(),
            pixels,
            Backdrop { colour, alpha, white: observations.white },
        )?;
        let loss = PhotometricLoss::new(gpu, pixels)?;
        Ok(Self {
            gpu,
            renderer,
            logits: logits(&splats.rows),
            prober,
            probed: 0,
            loss,
            observations,
            views,
            extent,
            report: Box::new(report),
        })
    }

    /// Judges these from now on, which are no more than the first.
    pub fn show(&mut self, splats: &[Splat]) {
        self.renderer.model.0[0].fill(self.gpu, splats);
        self.logits = logits(splats);
    }

    /// Leaves these out of the splats that were last shown, and no others. They keep their numbers.
    pub fn hide(&mut self, hidden: &[usize]) -> Result<()> {
        self.alter(hidden, |_| CLEAR)
    }

    /// As [`Self::hide`], but they keep a `share` of their opacity.
    pub fn dim(&mut self, dimmed: &[usize], share: f32) -> Result<()> {
        self.alter(dimmed, |logit| (share / (1.0 - share + (-logit).exp())).ln().max(CLEAR))
    }

    fn alter(&mut self, splats: &[usize], logit: impl Fn(f32) -> f32) -> Result<()> {
        let mut logits = self.logits.clone();
        splats.iter().for_each(|&it| logits[it] = logit(self.logits[it]));
        self.renderer.model.0[0].set_opacities(self.gpu, &logits)
    }

    /// Its `blend_weight` in every camera.
    pub fn influence(&mut self) -> Result<Vec<Influence>> {
        self.probe(self.observations.cameras.iter().map(|it| (it, None)), &[Probe::BlendWeight])
    }

    /// The splats by their `sensitivity` in the cameras and the views beside, from the least.
    pub fn least_missed(&mut self) -> Result<Vec<usize>> {
        let views = self.views.clone();
        let influence = self.probe(views.iter().map(|it| (it, None)), &[Probe::Sensitivity])?;
        let mut ranked: Vec<_> = influence.iter().map(|it| it.sensitivity).zip(0..).collect();
        ranked.par_sort_by(|a, b| a.0.total_cmp(&b.0));
        Ok(ranked.into_iter().map(|it| it.1).collect())
    }

    /// All of it, in the photos alone.
    pub fn influence_on_photos(&mut self) -> Result<Vec<Influence>> {
        self.probe(
            self.observations.photos.iter().map(|it| (&it.0, Some(&it.1))),
            &[Probe::Sensitivity, Probe::LossGradient, Probe::BlendWeight],
        )
    }

    fn probe<'b>(
        &mut self,
        views: impl ExactSizeIterator<Item = (&'b Camera, Option<&'b Photo>)>,
        probes: &[Probe],
    ) -> Result<Vec<Influence>> {
        let (Renderer { model, pipeline, settings, .. }, total) = (&mut self.renderer, views.len());
        for (index, (camera, photo)) in views.enumerate() {
            photo.inspect(|it| self.gpu.write(&self.prober.photo, &it.texels));
            let bins = pipeline.draw_whole(model, &settings.uniforms(camera), Paint::Colour)?;
            self.probed += 1;
            let salt = self.probed.wrapping_mul(0x0101_3579);
            probes
                .iter()
                .for_each(|&probe| self.prober.add(probe, pipeline, &bins, model.splats(), salt));
            (self.report)(index + 1, total);
        }
        self.prober.take(model.splats())
    }

    /// Fits `splats` to the pictures of those shown, in passes over the cameras and the views beside.
    pub fn distil(&mut self, splats: &mut Splats, passes: usize) -> Result<()> {
        let steps = (passes * self.views.len()).max(FEWEST_STEPS);
        Distillation {
            gpu: self.gpu,
            original: &mut self.renderer,
            cameras: &self.views,
            extent: self.extent,
            white: self.observations.white,
            steps,
        }
        .fit(splats, &mut self.report)
    }

    /// Some of the photos, if there are any.
    pub fn photos(&self) -> Result<Vec<Trial>> {
        let upload =
            |(camera, photo): &(Camera, Photo)| Ok((*camera, self.gpu.upload(&photo.texels)?));
        sample(&self.observations.photos, TRIALS).map(upload).collect()
    }

    /// From some of the cameras.
    pub fn pictures(&mut self) -> Result<Vec<Trial>> {
        let picture = |camera: &Camera| {
            let texels = self.gpu.alloc(camera.pixels())?;
            let picture = self.renderer.draw(camera, Paint::Colour)?;
            to_texels(self.gpu, picture, camera.pixels(), self.observations.white, &texels);
            Ok((*camera, texels))
        };
        sample(&self.observations.cameras, TRIALS).map(picture).collect()
    }

    /// The mean squared error of the splats shown.
    pub fn error(&mut self, trials: &[Trial]) -> Result<f64> {
        // Grey shows a hole in anything, be it black or white.
        let background = self.observations.background.unwrap_or(Vec3::splat(0.5));
        let totals = self.gpu.alloc(trials.len() * Buffer::ALIGNMENT)?;
        for (index, (camera, texels)) in trials.iter().enumerate() {
            let how =
                Comparison::of(camera.size, background, [0.0; 3]).up_to(self.observations.white);
            let picture = self.renderer.draw(camera, Paint::Colour)?;
            let slot = totals.part(index * Buffer::ALIGNMENT, 4);
            self.loss.measure(picture, &texels.clone().into(), how, &slot);
        }
        let totals: Vec<[Totals; Buffer::ALIGNMENT / 4]> = self.gpu.read(&totals)?;
        let sum =
            |of: fn(&Totals) -> f32| totals.iter().map(|it| f64::from(of(&it[0]))).sum::<f64>();
        let scale = f64::from(self.observations.white).powi(2);
        Ok(scale * sum(|it| it.squared_error) / sum(|it| it.samples).max(1.0))
    }
}
