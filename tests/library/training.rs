//! Datasets from memory, callbacks, added losses and errors.

use std::ops::ControlFlow;
use std::sync::{Arc, LazyLock, Mutex};

use gausplat::{
    Camera, Config, Dataset, Error, EvalOptions, Gpu, Point, Renderer, Splat, Splats, Trainer,
    View, evaluate,
};

use super::*;

static GPU: LazyLock<Gpu> = LazyLock::new(|| Gpu::open(None).expect("the tests need an adapter"));
const SIZE: [u32; 2] = [40, 30];

/// Pictures of three coloured blobs from all round, and grey points near them.
fn dataset() -> Dataset {
    let axes = [[1.0, 0.0, 0.0], [0.0, 1.0, 0.0], [0.0, 0.0, 1.0f32]];
    let blob = |axis: [f32; 3]| Splat::new(axis.map(|it| it - 0.3), [-1.2; 3], [1.0; 4], axis, 0.9);
    let mut renderer = Renderer::new(&GPU, &Splats::from(axes.map(blob).to_vec())).unwrap();
    let view = |index: i32| {
        let (x, y) = (0.4 * f64::from(index)).sin_cos();
        let camera =
            Camera::looking_at([4.0 * x, 4.0 * y, 1.0], [0.0; 3], [0.0, 0.0, 1.0], SIZE, 0.7);
        let pixels = renderer.render(&camera).unwrap().to_rgb8([0.0; 3]);
        View::from_rgb(&format!("{index:02}"), camera, &pixels).unwrap()
    };
    let point = |index: usize| {
        let offset = |axis: usize| 0.3 * ((index * (axis + 2)) as f64).sin() - 0.3;
        Point::new([0, 1, 2].map(|it| f64::from(axes[index % 3][it]) + offset(it)), [128; 3])
    };
    Dataset::from_views((0..16).map(view).collect(), (0..60).map(point).collect()).unwrap()
}

fn trainer(steps: usize) -> Trainer {
    let mut config = Config::default().with_toml("rates.colour = 0.03").unwrap();
    (config.steps, config.max_splats, config.eval) = (Some(steps), Some(200), true);
    Trainer::new(&GPU, &dataset(), config).unwrap()
}

fn trained(mut trainer: Trainer) -> Splats {
    assert!(trainer.train(|_| ControlFlow::Continue(())).unwrap().is_finished());
    trainer.splats().unwrap()
}

#[test]
fn views_in_memory_are_learnt_and_cancelling_changes_nothing() {
    let mut stopped = trainer(120);
    assert_eq!(stopped.progress().loss, None);
    let first = stopped.train(|_| ControlFlow::Break(())).unwrap();
    // The first round overflows its buffers, and so has no loss to report.
    assert!((1..120).contains(&first.step) && first.loss.unwrap() > 0.01, "{first:?}");
    let psnr =
        |splats: &Splats| evaluate(&GPU, splats, &dataset(), &EvalOptions::default()).unwrap().psnr;
    let (early, splats) = (stopped.splats().unwrap(), trained(stopped));
    assert!(psnr(&splats) > 28.0 && psnr(&early) < 22.0, "{}, {}", psnr(&splats), psnr(&early));
    assert!(splats == trained(trainer(120)));

    let folder = tempfile::tempdir().unwrap();
    splats.save(folder.path().join("a.ply")).unwrap();
    assert_eq!(Splats::load(folder.path().join("a.ply")).unwrap().as_slice(), splats.as_slice());
}

#[test]
fn an_added_loss_steers_the_result() {
    let red = |splats: &Splats| -> f32 {
        let picture = Renderer::new(&GPU, splats).unwrap().render(dataset().views()[1].camera());
        picture.unwrap().pixels().iter().map(|pixel| pixel[0]).sum()
    };
    let mut shy = trainer(60);
    shy.add_loss(|render, _| render.colour().narrow(2, 0, 1).mean() * 50.0);
    assert!(red(&trained(shy)) < 0.3 * red(&trained(trainer(60))));
}

#[test]
fn an_added_loss_sees_the_picture_and_photo_that_the_built_in_one_does() {
    let settings = "steps = 1\nbackground = '#3060c0'\nloss = { l1 = 1, l2 = 0, ssim = 0 }";
    let camera = *dataset().views()[0].camera();
    let pixels: Vec<_> = (0..1200).map(|it| [it as u8, 200, 9, (7 * it) as u8]).collect();
    let view = View::from_rgba("only", camera, &pixels).unwrap();
    let dataset = Dataset::from_views(vec![view], dataset().points().to_vec()).unwrap();
    let mut trainer =
        Trainer::new(&GPU, &dataset, Config::default().with_toml(settings).unwrap()).unwrap();
    let seen = Arc::new(Mutex::new(0.0));
    let last = Arc::clone(&seen);
    trainer.add_loss(move |render, view| {
        assert_eq!((view.name(), render.camera().size(), render.step()), ("only", SIZE, 0));
        let error = ((render.colour() - render.photo()) * render.mask()).abs().mean();
        *last.lock().unwrap() = error.clone().into_scalar::<f32>().into();
        error
    });
    let loss = trainer.train(|_| ControlFlow::Continue(())).unwrap().loss.unwrap();
    assert!(loss > 0.05 && (loss - *seen.lock().unwrap()).abs() < 1e-5);
}

#[test]
fn errors_have_kinds() {
    let nowhere = in_repository("no/such.ply");
    assert!(matches!(Splats::load(&nowhere), Err(Error::Read { path, .. }) if path == nowhere));
    assert!(matches!(Dataset::open(&nowhere), Err(Error::Read { .. })));
    assert!(matches!(
        Splats::default().save(in_repository("Cargo.toml/a.ply")),
        Err(Error::Write { .. })
    ));
    assert!(matches!(Splats::default().save("a.obj"), Err(Error::Write { .. })));
    assert!(matches!(Config::default().with_toml("stepz = 1"), Err(Error::Config(_))));
    assert!(matches!(Gpu::open(Some("abacus")).map_err(Error::from), Err(Error::Gpu(_))));

    let (dataset, mut config) = (dataset(), Config::default());
    let camera = *dataset.views()[0].camera();
    assert!(matches!(View::from_rgb("a", camera, &[[0; 3]; 1201]), Err(Error::Input(_))));
    let blind = Camera::looking_at([0.0; 3], [1.0; 3], [0.0, 0.0, 1.0], [0, 0], 1.0);
    assert!(matches!(trainer(1).render(&blind), Err(Error::Input(_))));
    config.sh_degree = 4;
    assert!(matches!(Trainer::new(&GPU, &dataset, config), Err(Error::Config(_))));

    let small = Gpu::open(None).unwrap();
    small.limit_memory(1000);
    let error = Trainer::new(&small, &dataset, Config::default()).err().unwrap();
    assert!(matches!(error, Error::OutOfMemory(_)) && error.to_string().contains("MB"), "{error}");
}
