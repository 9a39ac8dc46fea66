//! Fits splats to a picture with the library's autodiff operations and a few lines of RMSprop.
//!
//! `cargo run --release --example fit`

use anyhow::{Context, Result};
use gausplat::burn::tensor::{Distribution, Gradients, Tensor};
use gausplat::ops::{self, Options, SplatTensors};
use gausplat::{Camera, Gpu};

const SIDE: u32 = 48;
const SPLATS: usize = 200;
const STEPS: usize = 100;

/// A tensor that is being fitted, and the running mean square of its gradient.
struct Parameter<const D: usize> {
    value: Tensor<D>,
    mean_square: Tensor<D>,
    rate: f32,
}

impl<const D: usize> Parameter<D> {
    fn random(gpu: &Gpu, shape: [usize; D], [low, high]: [f64; 2], rate: f32) -> Self {
        let value = Tensor::random(shape, Distribution::Uniform(low, high), &gpu.device());
        Self { mean_square: value.clone().inner().zeros_like(), value: value.require_grad(), rate }
    }

    fn step(&mut self, gradients: &Gradients) -> Result<()> {
        let gradient = self.value.grad(gradients).context("the parameter is not in the graph")?;
        self.mean_square = self.mean_square.clone() * 0.9 + gradient.clone().square() * 0.1;
        let step = gradient / (self.mean_square.clone().sqrt() + 1e-12) * self.rate;
        self.value = Tensor::from_inner(self.value.clone().inner() - step).require_grad();
        Ok(())
    }
}

fn main() -> Result<()> {
    let gpu = Gpu::open(None)?;
    let middle = f64::from(SIDE) / 2.0;
    let camera =
        Camera::new([1.0, 0.0, 0.0, 0.0], [0.0, 0.0, 4.0], [SIDE; 2], [96.0, 96.0, middle, middle]);
    let chequer =
        |x: u32, y: u32| [(5 * x) as u8, (5 * y) as u8, 255 * ((x / 16 + y / 16) % 2) as u8];
    let photo: Vec<_> = (0..SIDE * SIDE).map(|pixel| chequer(pixel % SIDE, pixel / SIDE)).collect();

    let mut positions = Parameter::random(&gpu, [SPLATS, 3], [-1.0, 1.0], 0.005);
    let mut log_scales = Parameter::random(&gpu, [SPLATS, 3], [-2.5, -2.0], 0.02);
    let mut rotations = Parameter::random(&gpu, [SPLATS, 4], [-1.0, 1.0], 0.02);
    let mut opacities = Parameter::random(&gpu, [SPLATS], [-1.0, 0.0], 0.05);
    let mut harmonics = Parameter::random(&gpu, [SPLATS, 3, 1], [-0.1, 0.1], 0.05);

    for step in 0..=STEPS {
        let splats = SplatTensors {
            positions: positions.value.clone(),
            log_scales: log_scales.value.clone(),
            rotations: rotations.value.clone(),
            opacities: opacities.value.clone(),
            harmonics: harmonics.value.clone(),
        };
        let projected = ops::project(&gpu, &splats, &camera, Options::default())?;
        let picture = ops::rasterize(&gpu, projected, &camera, Options::default())?;
        // Ordinary tensor operations join the same graph: this one favours small splats.
        let loss =
            ops::photometric_loss(&gpu, picture, &photo)? + splats.log_scales.exp().mean() * 0.01;
        if step % 20 == 0 {
            println!("step {step:3}: loss {:.4}", loss.clone().into_scalar::<f32>());
        }
        let gradients = loss.backward();
        positions.step(&gradients)?;
        log_scales.step(&gradients)?;
        rotations.step(&gradients)?;
        opacities.step(&gradients)?;
        harmonics.step(&gradients)?;
    }
    Ok(())
}
