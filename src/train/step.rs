//! One training step: project, rasterise, compare, `backward()`, update. It never waits.

use anyhow::Result;
use glam::Vec3;

use super::loss::{Comparison, Loss};
use super::optimiser::{Parameters, Update};
use crate::gpu::{Buffer, Gpu, Operand, Sorter};
use crate::render::device::PROJECTED_WORDS;
use crate::render::{BlendGradient, Rasterizer, Renderer, View};

/// What one step trains on.
pub struct Lesson {
    pub view: View,
    pub photo: Buffer,
    pub background: Vec3,
    pub weights: [f32; 3],
    pub update: Update,
    /// The photo's exposure, as a factor for each channel.
    pub gain: Buffer,
    /// Where the loss goes, and where the gradients of the photo's corrections do if wanted.
    pub totals: Buffer,
    pub by_gain: Option<Buffer>,
    pub by_pose: Option<Buffer>,
}

/// The model and every buffer that a step uses, sized ahead.
pub struct Stepper {
    gpu: Gpu,
    pub parameters: Parameters,
    pub renderer: Renderer,
    pub loss: Loss,
    pub gradient: BlendGradient,
}

impl Stepper {
    /// With an allowance for the pair buffer, which grows as the scene needs.
    pub const BYTES_A_SPLAT: u64 = Parameters::BYTES_A_SPLAT
        + Rasterizer::BYTES_A_SPLAT
        + 8 * PROJECTED_WORDS as u64
        + 3 * Sorter::BYTES_A_PAIR;
    pub const BYTES_A_PIXEL: u64 = Loss::BYTES_A_PIXEL + 16 + Sorter::BYTES_A_PAIR;

    pub fn new(gpu: &Gpu, splats: usize, pixels: usize) -> Result<Self> {
        Ok(Self {
            gpu: gpu.clone(),
            parameters: Parameters::new(gpu, splats)?,
            renderer: Renderer::new(gpu, splats, pixels)?,
            loss: Loss::new(gpu, pixels)?,
            gradient: BlendGradient::new(gpu, splats)?,
        })
    }

    pub fn step(&self, lesson: &Lesson) -> Result<()> {
        let Self { gpu, parameters, renderer, loss, gradient } = self;
        let (len, view) = (parameters.model.len, &lesson.view);
        let bins = renderer.draw(&parameters.model, view);

        // The projected splats are the leaf: the optimiser takes it from there.
        let projected = gpu.tensor(&renderer.projected, [len, PROJECTED_WORDS]).require_grad();
        let gain = gpu.tensor(&lesson.gain, [4]).set_require_grad(lesson.by_gain.is_some());
        let mut gradient = gradient.clone();
        gradient.scores = lesson.update.scores != 0;
        let image =
            renderer.rasterizer.record(Operand::new(projected.clone())?, len, bins, gradient);
        let how = Comparison::of(view.size(), lesson.background, lesson.weights);
        let mut gradients =
            loss.record(image, gain.clone(), &lesson.photo, how, &lesson.totals)?.backward();

        if let Some(by_gain) = &lesson.by_gain {
            gpu.sum_rows(&Gpu::gradient_buffer(gain.grad_remove(&mut gradients))?, 1, by_gain);
        }
        let by_projected = Gpu::gradient_buffer(projected.grad_remove(&mut gradients))?;
        let status = &renderer.rasterizer.binner.status;
        parameters.step(gpu, view, &by_projected, lesson.update, status, lesson.by_pose.as_ref());
        Ok(())
    }
}
