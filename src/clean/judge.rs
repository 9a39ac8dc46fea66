//! A model on the GPU, before the cameras and photos that it is judged by.

use anyhow::{Result, ensure};
use glam::{DMat3, EulerRot, UVec2, Vec3};
use image::RgbImage;
use rayon::prelude::*;

use super::influence::{Backdrop, Influence, Probe, Prober};
use crate::camera::{Camera, Exposure};
use crate::dataset::{Photo, View, decoders};
use crate::gpu::Gpu;
use crate::picture;
use crate::random::Random;
use crate::render::{GpuSplats, Paint, Renderer};
use crate::splats::{Splat, Splats};
use crate::statistics::sample;

/// Views are drawn no larger, and no more photos are kept than hold the second.
const MOST_PIXELS: usize = 1_500_000;
const MOST_PHOTO_PIXELS: usize = 400_000_000;
/// The views on which a change is tried out.
const TRIALS: usize = 8;
/// How far a stray view steps aside, in distances from the subject, and turns, in radians.
const STRAY_STEP: f64 = 0.5;
const STRAY_TURN: f64 = 0.8;
/// An opacity logit that is never drawn.
const CLEAR: f32 = -30.0;

pub struct Evidence {
    pub cameras: Vec<Camera>,
    /// The photos that were trained on, if they are at hand. Their cameras are among the others.
    pub photos: Vec<(Camera, Photo)>,
    /// None where the splats stand on nothing.
    pub background: Option<Vec3>,
}

fn shrinkage(camera: &Camera) -> f64 {
    (camera.pixels() as f64 / MOST_PIXELS as f64).sqrt()
}

/// The photo at the model's own exposure.
fn neutral(mut photo: Photo, size: UVec2, exposure: Exposure) -> Photo {
    if exposure != Exposure::NEUTRAL {
        for (texel, index) in photo.texels.iter_mut().zip(0..) {
            let gain = exposure.at(UVec2::new(index % size.x, index / size.x), size);
            (0..3).for_each(|it| texel[it] = (f32::from(texel[it]) / gain[it]).round() as u8);
        }
    }
    photo
}

/// Views near the cameras that no photo was taken from, as a visitor would find them.
fn strays(cameras: &[Camera], distance: f64) -> Vec<Camera> {
    let mut random = Random::new(&[]);
    let stray = |camera: &Camera| {
        let [side, yaw, pitch] = [(); 3].map(|()| random.between(-1.0, 1.0));
        let turn =
            DMat3::from_euler(EulerRot::XYZ, STRAY_TURN * pitch / 2.0, STRAY_TURN * yaw, 0.0);
        let position = camera.position + STRAY_STEP * distance * side * camera.rotation.row(0);
        Camera { position, rotation: turn * camera.rotation, ..camera.shrunk(2.0) }
    };
    cameras.iter().map(stray).collect()
}

impl Evidence {
    pub fn new(
        cameras: &[Camera],
        views: &[View],
        background: Option<Vec3>,
        exposure: impl Fn(&View) -> Exposure + Sync,
    ) -> Result<Self> {
        let views: Vec<_> =
            views.iter().map(|it| it.clone().downscaled(shrinkage(&it.camera))).collect();
        let pixels = views.iter().map(|it| it.camera.pixels()).max().unwrap_or(1);
        let views: Vec<_> = sample(&views, MOST_PHOTO_PIXELS / pixels).collect();
        let load = || {
            views
                .par_iter()
                .filter_map(|it| {
                    Some((it.camera, neutral(it.load().ok()?, it.camera.size, exposure(it))))
                })
                .collect::<Vec<_>>()
        };
        let photos = decoders(views.iter().map(|it| it.stored_size))?.install(load);
        let background = background.filter(|_| !photos.iter().any(|it| it.1.has_transparency()));
        Ok(Self {
            cameras: cameras.iter().map(|it| it.shrunk(shrinkage(it))).collect(),
            photos,
            background,
        })
    }

    pub fn has_masks(&self) -> bool {
        // A lens leaves pixels that do not count too, but only a few.
        let is_masked = |photo: &Photo| {
            5 * photo.texels.iter().filter(|it| it[3] < 128).count() > photo.texels.len()
        };
        2 * self.photos.iter().filter(|it| is_masked(&it.1)).count() > self.photos.len()
    }
}

pub struct Judge<'a> {
    gpu: &'a Gpu,
    renderer: Renderer,
    prober: Prober,
    pub evidence: &'a Evidence,
    strays: Vec<Camera>,
    report: Box<dyn FnMut(usize, usize) + 'a>,
}

impl<'a> Judge<'a> {
    /// `report` gets the views done and their total, for each time that they are gone through.
    pub fn new(
        gpu: &'a Gpu,
        splats: &Splats,
        evidence: &'a Evidence,
        report: impl FnMut(usize, usize) + 'a,
    ) -> Result<Self> {
        let most = GpuSplats::max_len(gpu);
        ensure!(splats.len() <= most, "{} can judge {most} splats at most", gpu.name());
        let cameras = evidence.cameras.iter().chain(evidence.photos.iter().map(|it| &it.0));
        let pixels = cameras.map(Camera::pixels).max().unwrap_or(1);
        let orbit = splats.orbit(&evidence.cameras);
        let renderer = Renderer::sized(gpu, splats, orbit.extent(), pixels)?;
        let strays = strays(&evidence.cameras, orbit.distance);
        let (colour, alpha) =
            (evidence.background.unwrap_or_default().into(), evidence.background.is_none().into());
        let prober = Prober::new(gpu, splats.len(), pixels, Backdrop { colour, alpha })?;
        Ok(Self { gpu, renderer, prober, evidence, strays, report: Box::new(report) })
    }

    /// Judges these from now on, which are no more than the first.
    pub fn show(&mut self, splats: &[Splat]) {
        self.renderer.model.0[0].fill(self.gpu, splats);
    }

    /// Leaves these out of the `splats` that were last shown, and no others. They keep their numbers.
    pub fn hide(&mut self, splats: &[Splat], hidden: &[usize]) -> Result<()> {
        let mut logits: Vec<_> = splats.par_iter().map(|it| it.opacity).collect();
        hidden.iter().for_each(|&it| logits[it] = CLEAR);
        self.renderer.model.0[0].set_opacities(self.gpu, &logits)
    }

    /// Its `cover` in every camera.
    pub fn influence(&mut self) -> Result<Vec<Influence>> {
        self.probe(self.evidence.cameras.iter().map(|it| (it, None)), &[Probe::Cover])
    }

    /// Its `change`, in every camera and in as many smaller views away from them.
    pub fn changes(&mut self) -> Result<Vec<f32>> {
        let cameras = [&self.evidence.cameras[..], &self.strays].concat();
        let influence = self.probe(cameras.iter().map(|it| (it, None)), &[Probe::Change])?;
        Ok(influence.iter().map(|it| it.change).collect())
    }

    /// All of it, in the photos alone.
    pub fn influence_on_photos(&mut self) -> Result<Vec<Influence>> {
        self.probe(
            self.evidence.photos.iter().map(|it| (&it.0, Some(&it.1))),
            &[Probe::Change, Probe::Blame, Probe::Cover],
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
            let salt = (index as u32).wrapping_mul(0x0101_3579);
            probes
                .iter()
                .for_each(|&probe| self.prober.add(probe, pipeline, &bins, model.splats(), salt));
            (self.report)(index + 1, total);
        }
        self.prober.take(model.splats())
    }

    fn draw(&mut self, camera: &Camera) -> Result<RgbImage> {
        // Grey shows a hole in anything, be it black or white.
        let background = self.evidence.background.unwrap_or(Vec3::splat(0.5));
        Ok(picture::over(&self.renderer.paint(camera, Paint::Colour)?, background))
    }

    /// From a few of the cameras.
    pub fn trial_pictures(&mut self) -> Result<Vec<RgbImage>> {
        sample(&self.evidence.cameras, TRIALS).map(|it| self.draw(it)).collect()
    }

    /// The mean squared error on a few of the photos, if there are any.
    pub fn error(&mut self) -> Result<Option<f64>> {
        let (evidence, mut errors) = (self.evidence, Vec::new());
        for (camera, photo) in sample(&evidence.photos, TRIALS) {
            let mut render = self.draw(camera)?;
            render
                .pixels_mut()
                .zip(&photo.texels)
                .filter(|it| it.1[3] == 0)
                .for_each(|it| it.0.0 = [0; 3]);
            errors.push(picture::squared_error(
                &render,
                &photo.to_rgb(evidence.background.unwrap_or(Vec3::splat(0.5))),
            ));
        }
        Ok((!errors.is_empty()).then(|| errors.iter().sum::<f64>() / errors.len() as f64))
    }
}
