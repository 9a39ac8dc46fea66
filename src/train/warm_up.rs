//! Compiling a training's kernels while its photos are still on their way.

use anyhow::Result;
use glam::Vec3;

use super::densify::split::Pruning;
use super::halve::halve_into;
use super::loss::{Comparison, Texels};
use super::optimiser::Update;
use super::schedule::Schedule;
use super::step::{StepInput, Stepper};
use crate::gpu::{self, Buffer, Gpu};
use crate::render::CameraUniforms;

impl Stepper {
    /// Launches every kernel of a step on an empty model. `any` stands in for each step's own
    /// buffers.
    pub fn warm_up(
        &mut self,
        gpu: &Gpu,
        schedule: &Schedule,
        is_deep: bool,
        any: &Buffer,
    ) -> Result<()> {
        let densifies = schedule.next_densify(0).is_some();
        let mut camera = CameraUniforms::default();
        (camera.x.size, camera.y.size) = (2, 2);
        let mut input = StepInput {
            camera,
            photo: Texels { words: any.clone(), is_deep },
            how: Comparison::of(camera.size(), Vec3::ZERO, [0.0; 3]).sparse(0),
            transmittance_cutoff: 0.0,
            surface: Default::default(),
            blur: None,
            update: Update::default(),
            totals: any.clone(),
        };
        gpu::warm_up(|| {
            halve_into(gpu, &input.photo, camera.size(), any);
            self.step(&input, None)?;
            // A large picture is blended by another kernel, which saves nothing.
            self.pipeline.draw(&self.model(), &camera);
            if densifies {
                input.update.scores = 1;
                self.step(&input, None)?;
                self.densify(gpu, Pruning::default(), 0)?;
            }
            Ok(())
        })
    }
}
