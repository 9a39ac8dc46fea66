//! Trains into a folder, or goes on with the run that is there; then cleans, saves and meshes.
//!
//! `cargo run --release --example model -- SCENE RUN [SETTING…]`, with settings such as `steps=500`

use std::ops::ControlFlow;
use std::path::Path;

use anyhow::{Result, bail};
use gausplat::{Clean, Config, Dataset, Event, Gpu, MeshOptions, Reporter, Run};

fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [scene, folder, settings @ ..] = &arguments[..] else { bail!("usage: SCENE RUN") };
    let config = Config::default().with_toml(&settings.join("\n"))?;
    let reporter = Reporter::new(|event| {
        if let Event::Note(line) | Event::Warning(line) = event {
            eprintln!("{line}");
        }
        ControlFlow::Continue(())
    });

    let gpu = Gpu::open(None)?;
    let run = Run::new(&gpu, Dataset::open(scene)?, config).in_folder(folder).resume();
    let model = run.reporting_to(reporter).train(|_| ControlFlow::Continue(()))?;
    let model = model.clean(&gpu, Clean::default())?;
    model.save(Path::new(folder).join("clean.sog"))?;
    model.mesh(&gpu, MeshOptions::default())?.save(Path::new(folder).join("mesh.glb"))?;
    Ok(())
}
