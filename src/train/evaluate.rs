//! Scoring a model against photos, on 8-bit renders, with the loss's own kernel.

use anyhow::Result;
use glam::Vec3;
use rayon::prelude::*;
use serde::Serialize;

use super::album::decoders;
use super::loss::{Comparison, Loss, Totals};
use crate::gpu::Gpu;
use crate::render::{Framing, Model, Paint, Rasterizer, Renderer};
use crate::scene::{Photo, Shot, Skipped};

/// Identical pictures score 120 dB.
const LEAST_SQUARED_ERROR: f64 = 1e-12;

#[derive(Clone, Serialize)]
pub struct ViewScore {
    pub name: String,
    pub psnr: f64,
    pub ssim: f64,
}

#[derive(Clone, Serialize)]
pub struct Scores {
    pub psnr: f64,
    pub ssim: f64,
    pub splats: usize,
    pub views: Vec<ViewScore>,
}

pub struct Evaluator<'a> {
    pub gpu: &'a Gpu,
    pub model: &'a Model,
    pub renderer: &'a mut Renderer,
    pub loss: &'a Loss,
    pub framing: Framing,
    pub background: Vec3,
}

impl Evaluator<'_> {
    /// Also returns the photos that could not be scored.
    pub fn score_all(&mut self, shots: &[Shot]) -> Result<(Scores, Vec<Skipped>)> {
        let (mut views, mut skipped) = (Vec::new(), Vec::new());
        let decoders = decoders(shots)?;
        for shots in shots.chunks(2 * decoders.current_num_threads()) {
            let photos: Vec<_> = decoders.install(|| shots.par_iter().map(Shot::load).collect());
            for (shot, photo) in shots.iter().zip(photos) {
                match photo {
                    Ok(photo) => match self.score(shot, &photo)? {
                        Some(score) => views.push(score),
                        None => skipped.push(Skipped::new(
                            &shot.name,
                            &anyhow::anyhow!("all of it is masked"),
                        )),
                    },
                    Err(error) => skipped.push(Skipped::new(&shot.name, &error)),
                }
            }
        }
        let mean =
            |of: fn(&ViewScore) -> f64| views.iter().map(of).sum::<f64>() / views.len() as f64;
        let (psnr, ssim) = (mean(|view| view.psnr), mean(|view| view.ssim));
        Ok((Scores { psnr, ssim, splats: self.model.len, views }, skipped))
    }

    fn score(&mut self, shot: &Shot, photo: &Photo) -> Result<Option<ViewScore>> {
        let (gain, totals) = (self.gpu.upload(&[1f32; 4])?, self.gpu.alloc(4)?);
        let (mut squared_error, mut ssim, mut samples) = (0.0, 0.0, 0.0);
        let width = photo.size.x as usize;
        for rows in Rasterizer::bands(photo.size, self.loss.pixels) {
            let view = self.framing.view(&shot.camera).band(&rows);
            self.renderer.draw_whole(self.model, &view, Paint::Colour)?;
            let texels = &photo.texels[rows.start as usize * width..rows.end as usize * width];
            let how = Comparison {
                quantise: 1,
                ..Comparison::of(view.size(), self.background, [0.0; 3])
            };
            let spare = self.loss.spare();
            self.gpu.write(spare, texels);
            self.loss.measure(&self.renderer.rasterizer.image, &gain, spare, how, &totals);
            let band: Totals = self.gpu.read(&totals)?[0];
            squared_error += f64::from(band.squared_error);
            ssim += f64::from(band.ssim);
            samples += f64::from(band.samples);
        }
        let psnr = -10.0 * (squared_error / samples).max(LEAST_SQUARED_ERROR).log10();
        Ok((samples > 0.0).then(|| ViewScore {
            name: shot.name.clone(),
            psnr,
            ssim: ssim / samples,
        }))
    }
}
