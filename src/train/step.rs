//! One training step: project, rasterise, compare, `backward()`, update. It never waits.

use anyhow::Result;
use burn::tensor::Tensor;
use glam::Vec3;

use super::optimiser::Update;
use super::parameters::Parameters;
use super::surface::SurfaceStage;
use crate::gpu::{Buffer, Gpu, Graph, Operand, Sorter};
use crate::loss::{Comparison, PhotometricLoss, SurfaceTerms, Texels};
use crate::render::device::{PROJECTED_WORDS, TRANSMITTANCE_MIN};
use crate::render::{BlendGradient, CameraUniforms, Pipeline, Precision, Rasterizer};

/// Splats too hidden to learn must still be drawn, or those in front would make up for them.
const DRAWN_FAINTER: f32 = 0.05;

/// What one step trains on.
pub struct StepInput {
    pub camera: CameraUniforms,
    pub photo: Texels,
    pub background: Vec3,
    pub weights: [f32; 3],
    /// Splats get no gradient from a block where they show through less than this.
    pub faintest: f32,
    pub surface: SurfaceTerms,
    pub update: Update,
    /// The photo's exposure, as a factor for each channel.
    pub gain: Buffer,
    /// Where the loss goes, and where the gradients of the photo's corrections do if wanted.
    pub totals: Buffer,
    pub by_gain: Option<Buffer>,
    pub by_pose: Option<Buffer>,
}

/// Makes terms to add to the loss, from the premultiplied picture.
pub type Terms<'a> = &'a mut dyn FnMut(&Tensor<3>) -> Vec<Tensor<1>>;

/// The model and every buffer that a step uses, sized ahead.
pub struct Stepper {
    gpu: Gpu,
    pub parameters: Parameters,
    pub pipeline: Pipeline,
    pub loss: PhotometricLoss,
    pub gradient: BlendGradient,
    /// Only if steps will have such terms.
    pub surface: Option<SurfaceStage>,
    /// What densification counts.
    pub tally: Buffer,
    one: Buffer,
}

impl Stepper {
    /// With an allowance for the pair buffer, which grows as the scene needs.
    pub const fn bytes_a_splat(precision: Precision) -> u64 {
        Parameters::bytes_a_splat(precision)
            + Rasterizer::BYTES_A_SPLAT
            + 8 * PROJECTED_WORDS as u64
            + 3 * Sorter::BYTES_A_PAIR
    }

    pub const BYTES_A_PIXEL: u64 = PhotometricLoss::BYTES_A_PIXEL + 16 + Sorter::BYTES_A_PAIR;

    pub fn new(gpu: &Gpu, splats: usize, pixels: usize, precision: Precision) -> Result<Self> {
        Ok(Self {
            gpu: gpu.clone(),
            parameters: Parameters::new(gpu, splats, precision)?,
            pipeline: Pipeline::new(gpu, splats, pixels)?,
            loss: PhotometricLoss::new(gpu, pixels)?,
            gradient: BlendGradient { converts: false, ..BlendGradient::new(gpu, splats)? },
            surface: None,
            tally: gpu.alloc(4)?,
            one: gpu.upload(&[1f32])?,
        })
    }

    pub fn step(&self, input: &StepInput, further: Option<Terms>) -> Result<()> {
        let Self { gpu, parameters, pipeline, loss, gradient, .. } = self;
        let (len, camera) = (parameters.model.len, &input.camera);
        let faintest =
            [input.faintest * DRAWN_FAINTER, input.faintest].map(|it| it.max(TRANSMITTANCE_MIN));
        let bins = pipeline.draw_roughly(&parameters.model, camera, faintest[0]);
        let surface = self.surface.as_ref().filter(|_| !input.surface.is_empty());
        let by_geometry = surface.map(|it| {
            it.gradient(gpu, (&parameters.model, camera), &bins, &input.surface, faintest)
        });

        let graph = if further.is_some() { Graph::Open } else { Graph::Closed(self.one.clone()) };
        // The projected splats are the leaf: the optimiser takes it from there.
        let projected = gpu.tensor(&pipeline.projected, [len, PROJECTED_WORDS]).require_grad();
        let gain = gpu.tensor(&input.gain, [4]).set_require_grad(input.by_gain.is_some());
        let mut gradient = gradient.clone();
        gradient.scores = input.update.scores != 0;
        gradient.faintest = faintest[1];
        let image = pipeline.rasterizer.record(
            &graph,
            Operand::new(gpu, projected.clone())?,
            len,
            bins,
            gradient,
        );
        let how = Comparison::of(camera.size(), input.background, input.weights);
        let terms = further.map_or(Vec::new(), |further| further(&image));
        let photometric =
            loss.record(&graph, image, gain.clone(), &input.photo, how, &input.totals)?;
        let mut gradients = terms.into_iter().fold(photometric, |sum, term| sum + term).backward();

        if let Some(by_gain) = &input.by_gain {
            gpu.sum_rows(&gpu.gradient_buffer(gain.grad_remove(&mut gradients))?, 1, by_gain);
        }
        let by_projected = gpu.gradient_buffer(projected.grad_remove(&mut gradients))?;
        parameters.step(
            gpu,
            camera,
            (&by_projected, by_geometry),
            input.update,
            input.by_pose.as_ref(),
        );
        Ok(())
    }
}
