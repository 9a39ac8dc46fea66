//! Measuring each splat's importance: a model on the GPU, drawn from its cameras.

use anyhow::{Result, ensure};
use glam::{DMat3, EulerRot, Vec3};
use rayon::prelude::*;

use super::observations::Observations;
use super::probe::{Backdrop, Influence, Probe, Prober};
use crate::core::{Random, Reporter, sample};
use crate::geometry::{Camera, Extent};
use crate::gpu::{Buffer, Gpu, Reading};
use crate::render::{GpuSplats, Paint, Renderer};
use crate::scene::Photo;
use crate::splats::{Splat, Splats};
use crate::train::Distillation;
use crate::train::loss::{Comparison, PhotometricLoss, Totals, to_texels};

const FEWEST_STEPS: usize = 200;
/// The pictures for distillation wait in RAM, and are drawn smaller past this many pixels in all.
const MOST_TARGET_PIXELS: f64 = 1e9;
/// How far a novel view steps aside, in distances from the subject, and rotates, in radians.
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

/// A view, and what it should show.
pub type Target = (Camera, Photo);

pub struct Importance<'a> {
    gpu: &'a Gpu,
    renderer: Renderer,
    /// The opacities of the splats shown.
    logits: Vec<f32>,
    /// For each, whether it is far background, which must stay whole where no photo shows it.
    pub is_far: Vec<bool>,
    prober: Prober,
    /// The views probed so far, so that each has random signs of its own.
    probed: u32,
    loss: PhotometricLoss,
    pub observations: &'a Observations,
    /// The cameras, and smaller views away from them.
    views: Vec<Camera>,
    extent: Extent,
    reporter: &'a Reporter,
}

impl<'a> Importance<'a> {
    pub fn new(
        gpu: &'a Gpu,
        splats: &Splats,
        observations: &'a Observations,
        reporter: &'a Reporter,
    ) -> Result<Self> {
        let most = GpuSplats::max_len(gpu);
        ensure!(splats.len() <= most, "{} can measure {most} splats at most", gpu.name());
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
            is_far: splats.far_background(&observations.cameras),
            prober,
            probed: 0,
            loss,
            observations,
            views,
            extent,
            reporter,
        })
    }

    /// Leaves out these splats, and shows all others. The splats keep their numbers.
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

    /// Each splat's `blend_weight`, summed over the cameras.
    pub fn influence(&mut self) -> Result<Vec<Influence>> {
        self.probe(self.observations.cameras.iter().map(|it| (it, None)), &[Probe::BlendWeight])
    }

    /// The splats' indices in ascending order of `sensitivity`, over the cameras and the novel
    /// views.
    pub fn least_missed(&mut self) -> Result<Vec<usize>> {
        let views = self.views.clone();
        let influence = self.probe(views.iter().map(|it| (it, None)), &[Probe::Sensitivity])?;
        let mut ranked: Vec<_> = influence
            .iter()
            .zip(&self.is_far)
            .map(|(it, &is_far)| if is_far { f32::MAX } else { it.sensitivity })
            .zip(0..)
            .collect();
        ranked.par_sort_by(|a, b| a.0.total_cmp(&b.0));
        Ok(ranked.into_iter().map(|it| it.1).collect())
    }

    /// Every field of each splat's influence, over the views that have photos.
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
            self.reporter.progress("measuring importance", "view", index + 1, total)?;
        }
        self.prober.take(model.splats())
    }

    /// Fits `splats` to the pictures of those shown, in passes over the cameras and the novel
    /// views. It gives up its own memory first, so the two models are never on the GPU together.
    pub fn distil(mut self, splats: &mut Splats, passes: usize) -> Result<()> {
        let pixels: usize = self.views.iter().map(Camera::pixels).sum();
        let views: Vec<_> = self
            .views
            .iter()
            .map(|it| it.shrunk((pixels as f64 / MOST_TARGET_PIXELS).sqrt()))
            .collect();
        let (targets, steps) = (self.pictures(&views)?, (passes * views.len()).max(FEWEST_STEPS));
        let Self { gpu, reporter, observations, extent, .. } = { self };
        Distillation { targets, white: observations.white, scene_size: extent.radius, steps }
            .fit(gpu, splats, reporter)
    }

    /// Of the splats shown. Each picture travels to the host while the next is drawn.
    pub fn pictures(&mut self, cameras: &[Camera]) -> Result<Vec<Target>> {
        let (mut pictures, mut pending) = (Vec::new(), None);
        let receive = |(camera, reading): (Camera, Reading)| {
            let texels = reading.wait_with(|bytes| bytes[0].as_chunks().0.to_vec())?;
            anyhow::Ok((camera, Photo { size: camera.size, texels, remainders: Vec::new() }))
        };
        for (index, camera) in cameras.iter().enumerate() {
            let texels = self.prober.photo.part(0, camera.pixels());
            to_texels(
                self.gpu,
                &self.renderer.draw(camera, Paint::Colour)?,
                camera.pixels(),
                self.observations.white,
                &texels,
            );
            let reading = self.gpu.start_read(&[&texels], &self.renderer.pipeline.staging);
            pictures.extend(pending.replace((*camera, reading)).map(receive).transpose()?);
            self.reporter.progress("drawing", "view", index + 1, cameras.len())?;
        }
        pictures.extend(pending.map(receive).transpose()?);
        Ok(pictures)
    }

    /// The mean squared error of the splats shown.
    pub fn error(&mut self, trials: &[&Target]) -> Result<f64> {
        // Grey shows a hole in anything, be it black or white.
        let background = self.observations.background.unwrap_or(Vec3::splat(0.5));
        let totals = self.gpu.alloc(trials.len() * Buffer::ALIGNMENT)?;
        for (index, (camera, photo)) in trials.iter().enumerate() {
            self.gpu.write(&self.prober.photo, &photo.texels);
            let how =
                Comparison::of(camera.size, background, [0.0; 3]).up_to(self.observations.white);
            let picture = self.renderer.draw(camera, Paint::Colour)?;
            let slot = totals.part(index * Buffer::ALIGNMENT, 4);
            self.loss.measure(&picture, &self.prober.photo.clone().into(), how, &slot);
        }
        let totals: Vec<[Totals; Buffer::ALIGNMENT / 4]> = self.gpu.read(&totals)?;
        let sum =
            |of: fn(&Totals) -> f32| totals.iter().map(|it| f64::from(of(&it[0]))).sum::<f64>();
        let scale = f64::from(self.observations.white).powi(2);
        Ok(scale * sum(|it| it.squared_error) / sum(|it| it.samples).max(1.0))
    }
}
