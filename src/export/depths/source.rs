//! What depths and colours are taken from: a model's splats, its cameras and any photos.

use anyhow::Result;
use glam::{DVec3, UVec2};
use rayon::prelude::*;

use crate::core::Reporter;
use crate::geometry::orbit::Orbit;
use crate::geometry::{Camera, Horizon};
use crate::gpu::Gpu;
use crate::model::{Model, Photos};
use crate::render::Renderer;
use crate::scene::{Photo, decoders};

/// Photos are matched at no more pixels than this. Past the second number, a depth serves four.
const MOST_PIXELS: f64 = 2.8e6;
const HALVED_PIXELS: usize = 600_000;
/// The share of the GPU's free memory that one picture may take, at the bytes of a surface's pixel.
const A_PICTURE: f64 = 1.0 / (12.0 * 32.0);

pub struct Source {
    pub gpu: Gpu,
    pub renderer: Renderer,
    /// If there are any, each camera has one.
    pub photos: Photos,
    /// At the size for matching.
    pub cameras: Vec<Camera>,
    pub horizon: Horizon,
    pub reporter: Reporter,
}

impl Source {
    pub fn of(model: &Model, gpu: &Gpu) -> Result<Self> {
        gpu.ensure_memory_limit();
        let (orbit, reporter) = (model.orbit(), model.reporter.clone());
        let photos = Photos::of(model, model.scene_if_at_hand().as_deref());
        let mut cameras: Vec<_> = photos.views.iter().map(|it| it.camera).collect();
        if cameras.is_empty() {
            cameras = model.cameras();
            if !cameras.is_empty() {
                reporter.warn("no photos are at hand, so the depths are the splats' own, which may be far off: give --scene");
            }
        }
        let most = MOST_PIXELS.min(A_PICTURE * gpu.bytes_free() as f64);
        let fitted = |it: &Camera| it.shrunk((it.pixels() as f64 / most).sqrt());
        let stand_ins = if cameras.is_empty() { all_around(&orbit) } else { Vec::new() };
        let pixels = cameras.iter().chain(&stand_ins).map(|it| grid_of(&fitted(it)).pixels()).max();
        // A pixel of depths and normals takes the room of two of colour.
        let mut renderer =
            Renderer::of_any_size(gpu, &model.splats, orbit.extent(), 2 * pixels.unwrap_or(0))?;
        if cameras.is_empty() {
            reporter.note("these splats have no cameras: looking from all around them (--scene gives the photos' own)");
            cameras = all_around(&renderer.unblocked(orbit)?);
        }
        let (horizon, cameras) =
            (model.splats.horizon(&cameras), cameras.iter().map(fitted).collect());
        Ok(Self { gpu: gpu.clone(), renderer, photos, cameras, horizon, reporter })
    }

    /// Where points count from.
    pub fn origin(&self) -> DVec3 {
        self.renderer.settings.origin
    }

    /// The camera of a view's depth map.
    pub fn grid(&self, view: usize) -> Camera {
        grid_of(&self.cameras[view])
    }

    /// The camera of a view's photo at its full size.
    pub fn full(&self, view: usize) -> Camera {
        self.photos.views.get(view).map_or(self.cameras[view], |it| it.camera)
    }

    /// Decodes photos on all cores, each reduced by its factor, and hands them to `take` in order.
    /// A photo that is missing or broken is none.
    pub fn each_photo<T: Send>(
        &mut self,
        wanted: &[(usize, f64)],
        prepare: impl Fn(Photo) -> T + Sync,
        mut take: impl FnMut(&mut Self, usize, Option<(Camera, T)>) -> Result<()>,
    ) -> Result<()> {
        let pool = decoders(self.photos.views.iter().map(|it| it.stored_size))?;
        for some in wanted.chunks(2 * pool.current_num_threads()) {
            let photos = &self.photos;
            let load = |&(index, factor): &(usize, f64)| {
                let view = photos.views.get(index)?.clone().downscaled(factor);
                Some((view.camera, prepare(photos.load(&view, 1.0)?)))
            };
            let loaded: Vec<_> = pool.install(|| some.par_iter().map(load).collect());
            some.iter().zip(loaded).try_for_each(|(it, photo)| take(self, it.0, photo))?;
        }
        Ok(())
    }
}

fn grid_of(camera: &Camera) -> Camera {
    camera.shrunk(if camera.pixels() > HALVED_PIXELS { 2.0 } else { 1.0 })
}

/// Stands in for the photos of a bare model: rings from a little below it to nearly overhead.
fn all_around(orbit: &Orbit) -> Vec<Camera> {
    const RINGS: [(f64, u32); 5] = [(-15.0, 12), (10.0, 24), (30.0, 24), (50.0, 16), (75.0, 8)];
    const SIZE: UVec2 = UVec2::new(880, 660);
    let ring = |(degrees, count): (f64, u32)| {
        let ring = Orbit { pitch: degrees.to_radians(), swing: None, ..*orbit };
        (0..count).map(move |index| ring.camera(f64::from(index) / f64::from(count), SIZE))
    };
    RINGS.into_iter().flat_map(ring).collect()
}
