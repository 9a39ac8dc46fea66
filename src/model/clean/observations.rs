//! The cameras and the photos that a model is judged by.

use anyhow::Result;
use glam::{UVec2, Vec3};
use rayon::prelude::*;

use crate::core::statistics::sample;
use crate::geometry::{Camera, Exposure};
use crate::scene::{Photo, View, decoders};
use crate::train::refine::Predictor;

/// Views are drawn no larger, and no more photos are kept than hold the second.
const MOST_PIXELS: usize = 1_500_000;
const MOST_PHOTO_PIXELS: usize = 400_000_000;
/// Past this, the photos would keep too few levels.
const BRIGHTEST: f32 = 3.0;

pub struct Observations {
    pub cameras: Vec<Camera>,
    /// The photos that were trained on, if they are at hand. Their cameras are among the others.
    pub photos: Vec<(Camera, Photo)>,
    /// None where the splats stand on nothing.
    pub background: Option<Vec3>,
    /// The model's colour at the photos' top level. It is over 1 where dark photos have shown more.
    pub white: f32,
}

fn shrinkage(camera: &Camera) -> f64 {
    (camera.pixels() as f64 / MOST_PIXELS as f64).sqrt()
}

/// The photo with its exposure undone.
fn neutral(mut photo: Photo, size: UVec2, exposure: Exposure) -> Photo {
    if exposure != Exposure::NEUTRAL {
        for (texel, index) in photo.texels.iter_mut().zip(0..) {
            let gain = exposure.at(UVec2::new(index % size.x, index / size.x), size);
            (0..3).for_each(|it| texel[it] = (f32::from(texel[it]) / gain[it]).round() as u8);
        }
    }
    photo
}

impl Observations {
    pub fn new(
        cameras: &[Camera],
        views: &[View],
        background: Option<Vec3>,
        exposures: Option<&Predictor>,
    ) -> Result<Self> {
        let white = exposures.map_or(1.0, |it| it.least_gain().recip().clamp(1.0, BRIGHTEST));
        let exposure = |view: &View| {
            let own = exposures.map_or(Exposure::NEUTRAL, |it| it.exposure(view));
            Exposure { gain: own.gain * white, ..own }
        };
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
            white,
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
