//! Short whole runs on assets/tiny, with the limits lowered.

use std::fs;
use std::ops::ControlFlow;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;

use super::active::{ActiveRun, Outcome};
use super::{Existing, Folder, Request, RunSummary};
use crate::core::{Event, Reporter};
use crate::gpu::Gpu;
use crate::model::run_files::{RESULT, states};
use crate::splats::Splats;
use crate::testing::{damage, in_repository, message, put};
use crate::train::Config;
use crate::train::checkpoint::Checkpoint;

const SHORT: &str = "steps = 16\nmax_splats = 1200\ndownscale = 8\neval = true\ngrowth.every = 4";

fn request(output: &Path, settings: &str) -> Request {
    let layer = |config: Config, text| config.with(toml::from_str(text).unwrap()).unwrap();
    let config = [SHORT, settings].into_iter().fold(Config::default(), layer);
    Request::new(in_repository("assets/tiny"), output.into(), Existing::Resume, config, 1 << 30)
}

fn with_memory(bytes: u64) -> Gpu {
    let gpu = Gpu::for_tests();
    gpu.limit_memory(bytes);
    gpu
}

/// The result's bytes, unless `between_rounds` stopped the run, and all that the run said.
fn train_with(
    request: Request,
    gpu: Gpu,
    mut between_rounds: impl FnMut(&mut ActiveRun) -> bool,
) -> Result<(Vec<u8>, String)> {
    let ((sender, said), result) = (std::sync::mpsc::channel(), request.output.join(RESULT));
    let reporter = Reporter::new(move |event| {
        if let Event::Note(line) | Event::Warning(line) = event {
            sender.send(line.to_owned()).unwrap();
        }
        ControlFlow::Continue(())
    });
    let pace = |goes_on| {
        if goes_on { ControlFlow::Continue(Duration::ZERO) } else { ControlFlow::Break(()) }
    };
    match ActiveRun::start(request, || Ok(gpu), &reporter)?
        .train(|run| Ok(pace(between_rounds(run))))?
    {
        Outcome::Stopped => return Ok(Default::default()),
        Outcome::Trained(report) => assert_eq!(report.splats, Splats::read(&result)?.0.rows.len()),
        Outcome::WasFinished => {}
    }
    Ok((fs::read(result)?, said.try_iter().collect()))
}

fn train(request: Request) -> Result<(Vec<u8>, String)> {
    train_with(request, Gpu::for_tests(), |_| true)
}

fn folder() -> tempfile::TempDir {
    tempfile::tempdir().unwrap()
}

#[test]
fn a_resumed_run_ends_as_an_unbroken_one_even_past_a_damaged_checkpoint() {
    let (whole, broken) = (folder(), folder());
    let settings = "steps = 116\nfit_exposure = true\nrefine_poses = true\ngrowth.every = 20\nbackground = 'random'";
    for stop in [21, 50, 54] {
        train_with(request(broken.path(), settings), Gpu::for_tests(), |run| {
            run.progress().step < stop
        })
        .unwrap();
    }
    let states =
        fs::read_dir(broken.path().join("checkpoints")).unwrap().map(|entry| entry.unwrap().path());
    let newest = states.filter(|path| crate::core::io::extension(path) == "state").max().unwrap();
    let mut bytes = fs::read(&newest).unwrap();
    *bytes.last_mut().unwrap() ^= 1;
    put(&newest, bytes);
    let (resumed, said) = train(request(broken.path(), settings)).unwrap();
    assert!(said.contains("it is damaged") && said.contains("resuming from step 5"), "{said}");
    assert!(resumed == train(request(whole.path(), settings)).unwrap().0);
}

#[test]
fn damaged_states_of_later_steps_never_displace_a_whole_one() {
    let output = folder();
    let go_on = || train_with(request(output.path(), ""), Gpu::for_tests(), |_| false).unwrap();
    go_on();
    let claim = Folder::claim(output.path(), Existing::Resume).unwrap();
    for step in [14, 15] {
        put(&claim.enter(&Folder::checkpoint_name(step, "state")).unwrap(), "cut short");
    }
    drop(claim);
    go_on();
    go_on();
    let whole = states(output.path()).into_iter().flat_map(|it| Checkpoint::read(&it));
    assert_eq!(whole.map(|it| it.state.counters.step).collect::<Vec<_>>(), [6, 4]);
}

#[test]
fn a_run_is_summed_up_at_each_stage_of_its_life() {
    let output = folder();
    let summary = |path: &Path| {
        assert!(RunSummary::applies_to(path));
        let it = RunSummary::read(path).unwrap();
        (it.finished, it.step, it.steps, it.held_out.is_some(), it.scene)
    };
    let scene = Some(in_repository("assets/tiny").display().to_string());
    train_with(request(output.path(), ""), Gpu::for_tests(), |_| false).unwrap();
    assert_eq!(summary(output.path()), (false, 2, 16, false, scene.clone()));
    train(request(output.path(), "")).unwrap();
    assert_eq!(summary(output.path()), (true, 16, 16, true, scene.clone()));
    train_with(request(output.path(), "steps = 30"), Gpu::for_tests(), |_| false).unwrap();
    assert_eq!(summary(output.path()), (false, 18, 30, false, scene));
    assert_eq!(summary(&in_repository("tests/data/run-v1")), (true, 4, 4, false, None));
    let record =
        crate::model::run_files::Record::read(&in_repository("tests/data/record-v1")).unwrap();
    assert_eq!(record.unwrap().location.scene, Path::new("/captures/garden"));
}

#[test]
fn neither_watching_nor_where_the_photos_live_changes_the_result() {
    let settings = "downscale = 1\nsteps = 8\nschedule.coarse = 0.75";
    let (expected, said) = train(request(folder().path(), settings)).unwrap();
    assert!(!said.contains("streamed"));
    for photo_cache in [1 << 30, 0] {
        let output = folder();
        let tight = Request { photo_cache, ..request(output.path(), settings) };
        let watch = |run: &mut ActiveRun| {
            run.trainer.render(&run.trainer.cameras()[3].resized((90, 70).into())).is_ok()
        };
        let (bytes, said) = train_with(tight, with_memory(30_500_000), watch).unwrap();
        assert!(said.contains("views are streamed") && !said.contains("fewer"), "{said}");
        assert!(bytes == expected);
    }
}

#[test]
fn short_of_memory_a_run_goes_on_with_fewer_splats() {
    let (output, gpu) = (folder(), with_memory(8_000_000));
    let train = |gpu| train_with(request(output.path(), "max_splats = 900_000"), gpu, |_| true);
    assert!(message(train(with_memory(200_000))).contains("raise --memory"));
    let (_, said) = train(gpu.clone()).unwrap();
    assert!(said.contains("not 900000: going on with fewer"), "{said}");
    assert!(gpu.peak_bytes() <= 6_000_000);
}

#[test]
fn when_the_pairs_cannot_grow_splats_are_shed() {
    let (output, gpu) = (folder(), Gpu::for_tests());
    let request =
        request(output.path(), "steps = 6\ndownscale = 2\nmax_splats = 4000\nschedule.coarse = 0");
    let mut run = ActiveRun::start(request, || Ok(gpu.clone()), &Reporter::default()).unwrap();
    let initial = run.progress().splats;
    gpu.set_budget(gpu.peak_bytes() - 35 * 160 * 120 * 4 + 2 * 160 * 120 * 4);
    run.train(|_| Ok(ControlFlow::Continue(Duration::ZERO))).unwrap();
    assert!(run.progress().splats < initial && run.progress().max_splats < initial);
}

#[test]
fn photos_past_the_binding_limit_are_trained_in_bands() {
    let output = folder();
    let gpu = Gpu::for_tests().with_binding_limit(300_000);
    let (_, said) = train_with(
        request(output.path(), "downscale = 2\nmax_splats = 5000\nsteps = 4\nseeds.fill = 0.03"),
        gpu,
        |_| true,
    )
    .unwrap();
    assert!(!said.contains("allow"), "{said}");
    let report: serde_json::Value =
        crate::core::io::read_json(&output.path().join("report.json")).unwrap();
    assert!(report["held_out"]["psnr"].as_f64().unwrap() > 12.0);
}

#[test]
fn resuming_names_what_changed_and_a_finished_run_goes_further() {
    let output = folder();
    train_with(request(output.path(), ""), Gpu::for_tests(), |_| false).unwrap();
    let refusal = |settings| message(train(request(output.path(), settings)));
    assert!(refusal("rates.scale = 0.5").ends_with("and is now 0.5"));
    assert!(refusal("steps = 20").ends_with("steps was 16 and is now 20"));
    let fewer = folder();
    for name in (0..40).filter(|&it| it != 7).map(|it| format!("{it:02}.jpg")) {
        fs::copy(in_repository("assets/tiny/images").join(&name), fewer.path().join(name)).unwrap();
    }
    assert!(
        refusal(&format!("scene.images = {:?}", fewer.path()))
            .ends_with("the photo 07.jpg is gone")
    );

    let finished = train(request(output.path(), "")).unwrap().0;
    assert!(train(request(output.path(), "")).unwrap().0 == finished);
    let (further, said) = train(request(output.path(), "steps = 20")).unwrap();
    assert!(said.contains("resuming from step 16") && further != finished);
}

#[test]
fn resuming_needs_the_same_pictures_but_not_the_same_files_or_its_init() {
    let (output, inputs) = (folder(), folder());
    let (photos, init) = (inputs.path().join("images"), inputs.path().join("start.ply"));
    for entry in in_repository("assets/tiny/images").read_dir().unwrap().flatten() {
        put(&photos.join(entry.file_name()), fs::read(entry.path()).unwrap());
    }
    fs::copy(in_repository("tests/data/splats/original.ply"), &init).unwrap();
    let settings = format!("init = {init:?}\nscene.images = {photos:?}");
    let resume = || train_with(request(output.path(), &settings), Gpu::for_tests(), |_| false);
    resume().unwrap();

    fs::remove_file(&init).unwrap();
    let mut tagged = fs::read(photos.join("07.jpg")).unwrap();
    tagged.splice(2..2, *b"\xff\xfe\x00\x06note");
    put(&photos.join("07.jpg"), tagged);
    resume().unwrap();

    fs::copy(photos.join("06.jpg"), photos.join("07.jpg")).unwrap();
    assert!(message(resume()).ends_with("the photo 07.jpg, its mask or its camera has changed"));
}

#[test]
fn a_folder_is_not_shared_and_only_its_own_files_are_deleted() {
    let output = folder();
    let with = |existing| Request { existing, ..request(output.path(), "checkpoint_every = 2") };
    let theirs = ["notes.txt", "checkpoints/step_000001.ply", "previews/mine.png"]
        .map(|name| output.path().join(name));
    theirs.iter().for_each(|path| put(path, "theirs"));
    train(with(Existing::Refuse)).unwrap();
    let listed = || {
        let names = fs::read_dir(output.path().join("checkpoints"))
            .unwrap()
            .map(|it| it.unwrap().file_name().into_string().unwrap());
        names.collect::<std::collections::BTreeSet<_>>().into_iter().collect::<Vec<_>>().join(" ")
    };
    assert_eq!(
        listed(),
        "step_000001.ply step_000010.ply step_000012.ply step_000014.ply step_000014.state step_000016.state"
    );
    assert!(
        message(train(with(Existing::Refuse))).contains("--resume to continue it or --overwrite")
    );

    let claim = Folder::claim(output.path(), Existing::Resume).unwrap();
    assert!(message(train(with(Existing::Overwrite))).contains("another run is using"));
    drop(claim);
    assert!(
        train_with(with(Existing::Overwrite), with_memory(1000), |_| true).is_err()
            && output.path().join(RESULT).exists()
    );
    train_with(with(Existing::Overwrite), Gpu::for_tests(), |_| false).unwrap();
    assert_eq!(listed(), "step_000001.ply step_000002.ply step_000002.state");
    assert!(theirs.iter().all(|path| path.exists()) && !output.path().join(RESULT).exists());
}

#[test]
fn losing_every_splat_is_an_error_and_learning_nothing_a_warning() {
    assert!(
        message(train(request(folder().path(), "growth.min_opacity = 1.0")))
            .contains("every splat was lost")
    );
    let blind = "steps = 200\ndownscale = 20\nmax_splats = 40\ngrowth.until = 0\nloss = { l1 = 0, l2 = 0, ssim = 0 }";
    assert!(train(request(folder().path(), blind)).unwrap().1.contains("the loss never fell"));
}

#[test]
fn a_device_lost_in_a_run_is_an_error_that_leaves_the_checkpoint() {
    let (output, gpu) = (folder(), Gpu::open(None).unwrap());
    let lose = |run: &mut ActiveRun| {
        if run.progress().step == 10 {
            gpu.lose_device();
        }
        true
    };
    assert!(
        message(train_with(request(output.path(), ""), gpu.clone(), lose))
            .contains("the GPU failed")
    );
    assert!(train(request(output.path(), "")).unwrap().1.contains("resuming from step 8"));
}

#[test]
fn a_run_starts_from_splats_and_tags_antialiasing() {
    let output = folder();
    let init = in_repository("tests/data/splats/original.ply");
    train(request(
        output.path(),
        &format!("init = {init:?}\nsteps = 1\nantialias = true\nsh_degree = 1"),
    ))
    .unwrap();
    let (start, end) =
        (Splats::read(&init).unwrap().0, Splats::read(&output.path().join(RESULT)).unwrap().0);
    assert_eq!((end.rows.len(), end.antialiased, end.sh_degree), (start.rows.len(), true, 1));
    assert!(end.bounds().unwrap()[0].abs_diff_eq(start.bounds().unwrap()[0], 0.01));
}

const STORED_STATE: &str = "tests/data/run-v1/checkpoints/step_000004.state";

#[test]
fn a_run_stored_in_any_version_is_restored_whole_and_goes_on() {
    ["run-v1", "run-v3"].into_iter().for_each(restore_and_go_on);
}

fn restore_and_go_on(run: &str) {
    let (output, state) = (folder(), "checkpoints/step_000004.state");
    let stored = |name: &str| in_repository("tests/data").join(run).join(name);
    put(&output.path().join(state), fs::read(stored(state)).unwrap());
    let config = Config::default().with_file(stored("config.toml")).unwrap();
    let resume = |steps| {
        let config = Config { steps: Some(steps), ..config.clone() };
        train(Request { config, ..request(output.path(), "") }).unwrap().1
    };
    resume(4);
    let read = |path: &Path| Splats { mark: None, ..Splats::read(path).unwrap().0 };
    assert_eq!(read(&output.path().join(RESULT)), read(&stored(RESULT)));
    assert!(resume(8).contains("resuming from step 4"));
}

#[test]
fn a_damaged_or_later_checkpoint_is_refused() {
    let output = folder();
    let path = output.path().join("step.state");
    let mut bytes = fs::read(in_repository(STORED_STATE)).unwrap();
    put(&path, &bytes);
    damage(&path, "step.state", || Checkpoint::read(&path).map(drop));
    bytes[8] = 5;
    put(&path, bytes);
    assert!(message(Checkpoint::read(&path)).contains("format version 5"));
}

#[test]
fn a_run_past_the_binding_limit_learns_as_well_and_resumes_to_the_same_bytes() {
    let settings = "steps = 48\nmax_splats = 10000\nsurface = true\nrefine_poses = true";
    let run = |limit, stops: &[usize]| {
        let output = folder();
        for stop in stops.iter().chain(&[usize::MAX]) {
            let gpu = Gpu::for_tests().with_binding_limit(limit);
            train_with(request(output.path(), settings), gpu, |it| it.progress().step < *stop)
                .unwrap();
        }
        let state = Checkpoint::read(&states(output.path())[0]).unwrap().state;
        let psnr = RunSummary::read(output.path()).unwrap().held_out.unwrap().psnr;
        (state.pages, psnr, fs::read(output.path().join(RESULT)).unwrap())
    };
    let (whole, paged) = (run(1 << 27, &[]), run(540_000, &[]));
    assert_eq!((whole.0, &paged.0), (vec![10_000], &vec![5000, 5000]));
    assert!((whole.1 - paged.1).abs() < 0.2, "{} and {}", whole.1, paged.1);
    assert!(run(540_000, &[7, 30]).2 == paged.2);
}
