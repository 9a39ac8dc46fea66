//! The cameras and the photos by which splats' importance is measured.

use anyhow::Result;
use glam::Vec3;
use rayon::prelude::*;

use crate::core::sample;
use crate::geometry::Camera;
use crate::model::definition::Model;
use crate::model::photos::Photos;
use crate::scene::{Dataset, FreeSpace, Photo, Visibility, decoders};
use crate::train::Background;

/// The most pixels in one view, and in all the photos that are kept.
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
    pub free_space: Option<FreeSpace>,
}

fn shrinkage(camera: &Camera) -> f64 {
    (camera.pixels() as f64 / MOST_PIXELS as f64).sqrt()
}

impl Observations {
    /// The model's cameras, and those photos of `scene` that its run trained on, at the size at
    /// which it did.
    pub fn of(model: &Model, scene: Option<&Dataset>) -> Result<Self> {
        let config = model.provenance.config.clone().unwrap_or_default();
        let trained = Photos::of(model, scene);
        let downscale = trained.downscale;
        // A run's cameras have that size already.
        let cameras = model
            .cameras()
            .into_iter()
            .map(|it| it.shrunk(if model.given_scene.is_some() { downscale } else { 1.0 }));
        let background = (config.background != Some(Background::Random)).then(|| config.backdrop());
        let white = trained
            .exposures
            .as_ref()
            .map_or(1.0, |it| it.least_gain().recip().clamp(1.0, BRIGHTEST));
        let views = trained.views.iter().map(|it| it.clone().downscaled(downscale));
        let views: Vec<_> = views.map(|it| it.clone().downscaled(shrinkage(&it.camera))).collect();
        let free_space = scene.and_then(|scene| {
            FreeSpace::carve(
                &Visibility::of(&scene.points, &views, |it| views[it].load().ok().map(Into::into)),
                None,
            )
        });
        let pixels = views.iter().map(|it| it.camera.pixels()).max().unwrap_or(1);
        let views: Vec<_> = sample(&views, MOST_PHOTO_PIXELS / pixels).collect();
        let load = || {
            views
                .par_iter()
                .filter_map(|it| Some((it.camera, trained.load(it, white)?)))
                .collect::<Vec<_>>()
        };
        let photos = decoders(views.iter().map(|it| it.stored_size))?.install(load);
        let background = background.filter(|_| !photos.iter().any(|it| it.1.has_transparency()));
        Ok(Self {
            cameras: cameras.map(|it| it.shrunk(shrinkage(&it))).collect(),
            photos,
            background,
            white,
            free_space,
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
