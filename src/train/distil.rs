//! Fitting what is left of a model to the pictures of the whole. That takes no photos, so it cannot
//! undo what their run corrected, and it holds views that no photo was taken from.

use anyhow::Result;

use super::config::Config;
use super::loss::{Comparison, to_texels};
use super::optimiser::Update;
use super::schedule::Schedule;
use super::state::Exporter;
use super::step::{StepInput, Stepper};
use crate::geometry::{Camera, Extent};
use crate::gpu::Gpu;
use crate::render::{Paging, Paint, Precision, Renderer};
use crate::splats::Splats;

/// Low rates, since most splats are right already. A random background holds their coverage too.
const SETTINGS: &str = "
background = 'random'
loss = { l1 = 0.7, l2 = 3.0, ssim = 0.5, faintest = 0.02 }
schedule = { cool_down = 0.8 }
rates = { position = 4e-4, final_position = 5e-5, scale = 0.005, rotation = 1.5e-3, opacity = 0.03 }
floaters = { clearing = 0.0, caution = 0.0 }
";
/// The splats are as large as antialiasing needs already, and a far view must not widen them.
const NO_FLOOR: f32 = 1e-6;

pub struct Distillation<'a> {
    pub gpu: &'a Gpu,
    pub original: &'a mut Renderer,
    /// None is larger than the original is drawn at once.
    pub cameras: &'a [Camera],
    pub extent: Extent,
    /// The brightest colour that is kept.
    pub white: f32,
    pub steps: usize,
}

impl Distillation<'_> {
    /// `report` gets the steps done and their total.
    pub fn fit(self, splats: &mut Splats, report: &mut dyn FnMut(usize, usize)) -> Result<()> {
        let Self { gpu, original, cameras, extent, white, steps } = self;
        let config = Config::default().with_toml(SETTINGS)?;
        let schedule = Schedule { config, steps, frames: cameras.len(), scene_size: extent.radius };
        let (config, precision) = (&schedule.config, Precision::to_hold(&splats.rows));
        let pixels = cameras.iter().map(Camera::pixels).max().unwrap_or(1);
        let mut stepper = Stepper::new(gpu, Paging::of(gpu, splats.len()), pixels, precision)?;
        stepper.fill(&splats.rows);
        let (texels, totals) = (gpu.alloc(pixels)?, gpu.alloc(4)?);

        for (step, frame) in schedule.frames(0..steps).into_iter().enumerate() {
            let picture = original.draw(&cameras[frame], Paint::Colour)?;
            to_texels(gpu, picture, cameras[frame].pixels(), white, &texels);
            let mut camera = original.settings.uniforms(&cameras[frame]);
            camera.sh_degree = splats.sh_degree as u32;
            // A step that overflowed changed nothing, and is not missed.
            let rasterizer = &mut stepper.pipeline.rasterizer;
            let status = rasterizer.binner.take_status()?;
            if status.overflowed {
                rasterizer.make_room(status.most_pairs)?;
            }
            let input = StepInput {
                camera,
                photo: texels.clone().into(),
                how: Comparison::of(
                    camera.size(),
                    schedule.background(step),
                    config.loss_weights(),
                )
                .up_to(white),
                transmittance_cutoff: config.loss.transmittance_cutoff.unwrap_or(0.0) as f32,
                surface: Default::default(),
                update: Update { variance_floor: NO_FLOOR, ..schedule.update(step) },
                totals: totals.clone(),
            };
            stepper.step(&input, None)?;
            report(step + 1, steps);
        }
        let template = Splats { rows: Vec::new(), ..*splats };
        *splats = Exporter { template, file_origin: splats.origin, precision }
            .read(gpu, &stepper.model())?;
        Ok(())
    }
}
