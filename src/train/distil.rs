//! Distillation: fitting what is left of a model to pictures of the whole. It needs no photos, so
//! it cannot undo what their run corrected or grow back what was cut away.

use anyhow::Result;

use super::config::Config;
use super::memory::Room;
use super::trainer::Trainer;
use crate::core::Reporter;
use crate::geometry::{Camera, Extent};
use crate::gpu::Gpu;
use crate::render::Precision;
use crate::scene::{ImageCache, Photo};
use crate::splats::Splats;

/// Low rates, since most splats are right already. A random background holds their coverage too.
const SETTINGS: &str = "
    background = 'random'
    loss = { l1 = 0.7, l2 = 3.0, ssim = 0.5, faintest = 0.02 }
    schedule = { sh_every = 0.0, coarse = 0.0, cool_down = 0.8 }
    rates = { position = 4e-4, final_position = 5e-5, scale = 0.005, rotation = 1.5e-3, opacity = 0.03 }
    floaters = { clearing = 0.0, caution = 0.0 }
    growth.until = 0.0
";
/// The splats are as large as antialiasing needs already, and a far view must not widen them.
const NO_FLOOR: f32 = 1e-6;

pub struct Distillation {
    /// Pictures of the whole model.
    pub targets: Vec<(Camera, Photo)>,
    /// The colour that their top level stands for.
    pub white: f32,
    pub scene_size: f64,
    pub steps: usize,
}

impl Distillation {
    pub fn fit(self, gpu: &Gpu, splats: &mut Splats, reporter: &Reporter) -> Result<()> {
        let mut config =
            Config { detect: Default::default(), ..Config::default().with_toml(SETTINGS)? };
        (config.sh_degree, config.antialias) = (splats.sh_degree, splats.antialiased);
        let extent = Extent { centre: splats.origin, radius: self.scene_size };
        let room = Room { budget: splats.len(), least: splats.len(), saved: Vec::new() };
        let (cache, precision) =
            (ImageCache::of_renders(self.targets)?, Precision::to_hold(&splats.rows));
        let rows = |_, _: &_| std::mem::take(&mut splats.rows);
        let mut trainer =
            Trainer::allocate(gpu, cache, config, extent, (self.steps, room), precision, rows)?;
        (trainer.white, trainer.variance_floor) = (self.white, NO_FLOOR);
        trainer.refit(splats, reporter)
    }
}
