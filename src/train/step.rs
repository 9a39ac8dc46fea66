//! One training step: project, rasterise, compare, `backward()`, update. It never waits.

use anyhow::Result;
use burn::tensor::Tensor;

use super::loss::{Comparison, PhotometricLoss, SurfaceTerms, Texels};
use super::optimiser::Update;
use super::parameters::Parameters;
use super::refine::BlurFit;
use super::surface::SurfaceStage;
use crate::gpu::{Buffer, Gpu, Graph, Operand, Sorter};
use crate::render::device::{PROJECTED_WORDS, TRANSMITTANCE_MIN};
use crate::render::{
    BlendGradient, CameraUniforms, Pages, Paging, Pipeline, Precision, Rasterizer, SavedBlends,
};
use crate::splats::Splat;

/// The forward pass's transmittance cutoff is this share of the backward pass's. Splats that are
/// too hidden to get a gradient must still be drawn, or those in front would make up for them.
const DRAWN_FAINTER: f32 = 0.05;

/// What one step trains on.
pub struct StepInput {
    pub camera: CameraUniforms,
    pub photo: Texels,
    pub how: Comparison,
    /// Splats get no gradient from a block where they show through less than this.
    pub transmittance_cutoff: f32,
    pub surface: SurfaceTerms,
    pub blur: Option<BlurFit>,
    pub update: Update,
    /// Where the loss goes.
    pub totals: Buffer,
}

/// Makes terms to add to the loss, from the premultiplied picture.
pub type Terms<'a> = &'a mut dyn FnMut(&Tensor<3>) -> Vec<Tensor<1>>;

/// The model and every buffer that a step uses, sized ahead.
pub struct Stepper {
    gpu: Gpu,
    pub pages: Vec<Parameters>,
    pub pipeline: Pipeline,
    pub loss: PhotometricLoss,
    pub gradient: BlendGradient,
    saved: SavedBlends,
    /// Only if steps will have such terms.
    pub surface: Option<SurfaceStage>,
    /// The picture as the photo would show it, in a step that has a blur.
    pub blurred: Buffer,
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

    pub const BYTES_A_PIXEL: u64 = PhotometricLoss::BYTES_A_PIXEL + 32 + Sorter::BYTES_A_PAIR;

    pub fn new(gpu: &Gpu, paging: Paging, pixels: usize, precision: Precision) -> Result<Self> {
        let pages = (0..paging.count).map(|_| Parameters::new(gpu, paging.rows, precision));
        let (pages, pipeline) =
            (pages.collect::<Result<_>>()?, Pipeline::new(gpu, paging, pixels)?);
        let gradient = BlendGradient::new(gpu, pipeline.projected_len(paging.rows))?;
        Ok(Self {
            gpu: gpu.clone(),
            pages,
            pipeline,
            loss: PhotometricLoss::new(gpu, pixels)?,
            gradient: BlendGradient { converts: false, ..gradient },
            saved: SavedBlends::new(gpu, pixels)?,
            surface: None,
            blurred: gpu.alloc(4 * pixels)?,
            tally: gpu.alloc(4)?,
            one: gpu.upload(&[1f32])?,
        })
    }

    pub fn model(&self) -> Pages {
        Pages(self.pages.iter().map(|page| page.model.clone()).collect())
    }

    pub fn fill(&mut self, splats: &[Splat]) {
        let paging = Paging::in_pages(self.pages.len(), splats.len());
        for (index, page) in self.pages.iter_mut().enumerate() {
            page.model.fill(&self.gpu, &paging.deal(splats, index));
        }
    }

    pub fn step(&self, input: &StepInput, further: Option<Terms>) -> Result<()> {
        let (Self { gpu, pipeline, loss, gradient, .. }, model) = (self, self.model());
        let (len, camera) = (pipeline.projected_len(model[0].len), &input.camera);
        let transmittance_cutoff =
            [input.transmittance_cutoff * DRAWN_FAINTER, input.transmittance_cutoff]
                .map(|it| it.max(TRANSMITTANCE_MIN));
        let bins = pipeline.draw_for_training(&model, camera, transmittance_cutoff[0], &self.saved);
        let surface = self.surface.as_ref().filter(|_| !input.surface.is_empty());
        if let Some(surface) = surface {
            let drawn = (&model[..], pipeline.culler.as_ref(), camera);
            surface.sum(gpu, drawn, &bins, &input.surface, transmittance_cutoff);
        }

        if let Some(fit) = &input.blur {
            bins.inverse_depths(gpu, &pipeline.projected, &fit.blur.inverse_depths);
        }
        let status = bins.status.clone();
        let graph = if further.is_some() { Graph::Open } else { Graph::Closed(self.one.clone()) };
        // The projected splats are the leaf: the optimiser takes it from there.
        let projected = gpu.tensor(&pipeline.projected, [len, PROJECTED_WORDS]).require_grad();
        let mut gradient = gradient.clone();
        gradient.scores = input.update.scores != 0;
        gradient.transmittance_cutoff = transmittance_cutoff[1];
        let image = pipeline.rasterizer.record(
            &graph,
            Operand::new(gpu, projected.clone())?,
            len,
            bins,
            gradient,
        );
        let terms = further.map_or(Vec::new(), |further| further(&image));
        let image = match &input.blur {
            Some(fit) => fit.record(
                (gpu, &graph),
                image,
                (&input.photo, &status),
                [&self.blurred, loss.spent()],
            )?,
            None => image,
        };
        let photometric = loss.record(&graph, image, &input.photo, input.how, &input.totals)?;
        let mut gradients = terms.into_iter().fold(photometric, |sum, term| sum + term).backward();

        let grad_projected = gpu.gradient_buffer(projected.grad_remove(&mut gradients))?;
        self.update(input, &grad_projected, surface);
        Ok(())
    }

    fn update(&self, input: &StepInput, sums: &Buffer, surface: Option<&SurfaceStage>) {
        let (gpu, camera) = (&self.gpu, &input.camera);
        for (index, page) in self.pages.iter().enumerate() {
            let own = |sums, has_peak| match &self.pipeline.culler {
                Some(culler) => culler.take_sums(index, page.model.len, sums, has_peak),
                None => sums,
            };
            let grad_geometry = surface.map(|SurfaceStage { gradient, .. }| {
                gradient.convert(gpu, (&page.model, camera), own(&gradient.sums, false));
                &gradient.table
            });
            page.step(gpu, camera, (own(sums, true), grad_geometry), input.update);
        }
    }
}
