//! Trains splats on a scene, scores them and saves them.
//!
//! `cargo run --release --example train -- SCENE out.sog [STEPS]`

use std::ops::ControlFlow;

use anyhow::{Result, bail};
use gausplat::{Config, Dataset, EvalOptions, Gpu, Preset, Trainer, evaluate};

fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [scene, output, steps @ ..] = &arguments[..] else { bail!("usage: SCENE OUT [STEPS]") };

    let gpu = Gpu::open(None)?;
    let dataset = Dataset::open(scene)?;
    let mut config = Config::preset(Preset::Fast);
    config.steps = steps.first().map(|steps| steps.parse()).transpose()?;
    config.eval = true;

    let mut trainer = Trainer::new(&gpu, &dataset, config)?;
    trainer.train(|progress| {
        eprintln!("step {} of {}: {} splats", progress.step, progress.steps, progress.splats);
        // `Break` would stop here, with the splats as they are.
        ControlFlow::Continue(())
    })?;
    let splats = trainer.splats()?;
    splats.save(output)?;
    println!("PSNR {:.2}", evaluate(&gpu, &splats, &dataset, &EvalOptions::default())?.psnr);
    Ok(())
}
