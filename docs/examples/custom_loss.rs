//! Trains with a further loss, written in ordinary Burn tensors.
//!
//! `cargo run --release --example custom_loss -- SCENE out.ply [STEPS]`

use std::ops::ControlFlow;

use anyhow::{Result, bail};
use gausplat::burn::tensor::Tensor;
use gausplat::{Config, Dataset, Gpu, Render, Trainer, View};

/// Asks that the picture change from each pixel to the next as the photo does.
fn edges(render: &Render, _: &View) -> Tensor<1> {
    let error = (render.colour() - render.photo()) * render.mask();
    let change = |axis: usize| {
        let len = error.dims()[axis] - 1;
        (error.clone().narrow(axis, 1, len) - error.clone().narrow(axis, 0, len)).abs().mean()
    };
    (change(0) + change(1)) * 0.5
}

fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [scene, output, steps @ ..] = &arguments[..] else { bail!("usage: SCENE OUT [STEPS]") };

    let mut config = Config::default();
    config.steps = steps.first().map(|steps| steps.parse()).transpose()?;
    let mut trainer = Trainer::new(&Gpu::open(None)?, &Dataset::open(scene)?, config)?;
    trainer.add_loss(edges);
    let progress = trainer.train(|_| ControlFlow::Continue(()))?;
    trainer.splats()?.save(output)?;
    println!("Trained {} splats", progress.splats);
    Ok(())
}
