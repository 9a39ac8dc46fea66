//! A run and its model, from start to end.

use std::ops::ControlFlow;

use gausplat::{
    Clean, Config, Dataset, Error, EvalOptions, Event, Gpu, MapOptions, Merge, MeshOptions, Model,
    Region, Reporter, Run, Trainer, evaluate,
};

use super::*;

#[test]
fn a_run_is_stopped_resumed_and_made_into_everything_that_the_command_makes() {
    let (gpu, folder) = (Gpu::open(None).unwrap(), tempfile::tempdir().unwrap());
    let (path, dataset) = (
        |name: &str| folder.path().join(name),
        Dataset::open(in_repository("assets/tiny")).unwrap(),
    );
    let config = Config::default()
        .with_toml(
            "steps = 150\nmax_splats = 1500\ndownscale = 8\neval = true\nfit_exposure = true",
        )
        .unwrap();
    let run = || Run::new(&gpu, dataset.clone(), config.clone()).in_folder(path("run"));
    assert!(matches!(run().train(|_| ControlFlow::Break(())), Err(Error::Cancelled(_))));
    assert!(run().train(|_| ControlFlow::Continue(())).is_err());
    let model = run().resume().train(|_| ControlFlow::Continue(())).unwrap();

    // The report, the model and a bare trainer's splats all score at the fitted exposures.
    let report: serde_json::Value =
        serde_json::from_slice(&std::fs::read(path("run/report.json")).unwrap()).unwrap();
    let mut trainer = Trainer::new(&gpu, &dataset, config.clone()).unwrap();
    trainer.train(|_| ControlFlow::Continue(())).unwrap();
    let score = |options: &EvalOptions| {
        evaluate(&gpu, &trainer.splats().unwrap(), &dataset, options).unwrap().psnr
    };
    let mut options = model.eval_options();
    let expected = report["held_out"]["psnr"].as_f64().unwrap();
    assert!(
        (model.evaluate(&gpu, &options).unwrap().psnr - expected).abs() < 1e-3
            && (score(&options) - expected).abs() < 1e-3
    );
    options.exposures = false;
    assert!((score(&options) - expected).abs() > 1e-3);

    let stop = Reporter::new(|event| {
        if let Event::Progress { .. } = event {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    });
    assert!(matches!(
        model.clone().reporting_to(stop).clean(&gpu, Clean::default()),
        Err(Error::Cancelled(_))
    ));
    let clean = model.clone().clean(&gpu, Clean::default()).unwrap();
    assert!(clean.splats().len() < model.splats().len());
    assert!(matches!(clean.save(path("run/splats.ply")), Err(Error::Write { .. })));

    let half = |side: f64| {
        clean.clone().crop(Region::between([0.0, -99.0, -99.0], [side, 99.0, 99.0])).unwrap()
    };
    let whole = half(99.0).merge(half(-99.0), Merge::default()).unwrap();
    assert_eq!(whole.save(path("out.sog")).unwrap().splats, clean.splats().len());
    std::fs::remove_dir_all(path("run")).unwrap();
    let saved = Model::load(path("out.sog")).unwrap();
    assert_eq!(saved.cameras(), model.cameras());

    let mesh = saved.mesh(&gpu, MeshOptions::default()).unwrap();
    mesh.save(path("out.glb")).unwrap();
    assert!(
        mesh.faces().len() > 100 && std::fs::read(path("out.glb")).unwrap().starts_with(b"glTF")
    );
    assert!(saved.map(&gpu, path("map.tif"), &MapOptions::default()).unwrap().covered > 0.2);
}
