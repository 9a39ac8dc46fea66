//! What releases have offered to programs. These lists only ever grow.

use super::*;

const SCENE_FLAGS: &str = "--model --images --masks --mask-means --alpha-means";
const SETTING_FLAGS: &str = "--preset --config --steps --max-splats --sh-degree --downscale --eval \
    --seed --checkpoint-every --antialias --background --init --fit-exposure --no-fit-exposure \
    --refine-poses --no-refine-poses";

#[test]
fn every_released_flag_is_still_there() {
    let train = "-o --output --resume --overwrite --view --host --port --memory --photo-cache";
    let render = "-o --output --scene --split --tour --path --frames --size --fps --format \
        --background --transparent --depth --far --up";
    let convert =
        "--crop --min-opacity --sh-degree --recentre --upright --up --spz-version --spz-y-up";
    let commands: [(&str, &[&str]); 9] = [
        ("train", &[train, SETTING_FLAGS, SCENE_FLAGS, "--device"]),
        ("view", &["--scene --background --up --host --port --device", SCENE_FLAGS]),
        ("render", &[render, SCENE_FLAGS, "--device"]),
        ("convert", &[convert]),
        ("eval", &["--scene --split --downscale --background --save --json --device", SCENE_FLAGS]),
        ("info", &["--json", SETTING_FLAGS, SCENE_FLAGS]),
        ("bench", &["--scene --steps --json --device", SCENE_FLAGS]),
        ("devices", &["--check --device"]),
        ("completions", &[]),
    ];
    let desk = Desk::new();
    for (command, flags) in commands {
        let help = desk.run(&format!("{command} --help"));
        let lines = help.lines().map(str::trim).filter(|line| line.starts_with('-'));
        let offered: Vec<_> = lines.flat_map(|line| line.split([' ', ',']).take(3)).collect();
        for flag in flags.iter().flat_map(|flags| flags.split(' ')) {
            assert!(offered.contains(&flag), "{command} has lost {flag}");
        }
    }
    for values in [
        "--preset fast --mask-means ignore --alpha-means transparent --background random",
        "--preset balanced --mask-means transparent --alpha-means off --background #8090a0",
        "--preset quality --mask-means off --alpha-means ignore --background white",
    ] {
        assert_eq!(desk.json(&format!("info TINY {values}"))["photos"], 40);
    }
}

#[test]
fn every_released_config_key_is_still_read() {
    let keys = "steps max_splats downscale sh_degree seed checkpoint_every auto.steps \
        auto.pixels_a_splat auto.l2 auto.thin_steps auto.thin_pixels_a_splat auto.thin_l2 \
        auto.most_splats auto.longest_side loss.l1 loss.l2 loss.ssim schedule.sh_every \
        schedule.coarse schedule.cool_down schedule.final_rate rates.position rates.final_position \
        rates.scale rates.rotation rates.opacity rates.colour rates.harmonics rates.exposure \
        rates.pose floaters.clearing floaters.caution seeds.fill growth.every \
        growth.until growth.fade growth.min_opacity";
    let others = [
        "seeds.opacity = 0.5",
        "floaters.clearance = 0.5",
        "eval = true",
        "antialias = true",
        "fit_exposure = true",
        "refine_poses = true",
        "background = 'random'",
        "init = 'points.ply'",
        "scene.model = 'a'",
        "scene.images = 'a'",
        "scene.masks = 'a'",
        "scene.mask_means = 'transparent'",
        "scene.alpha_means = 'off'",
    ];
    let defaults = gausplat::Config::default();
    for line in keys.split(' ').map(|key| format!("{key} = 1")).chain(others.map(Into::into)) {
        assert_ne!(defaults.with_toml(&line).unwrap(), defaults, "{line}");
    }
}

/// Each key is a path, then a letter for its type: number, string, boolean, array or object.
fn assert_has(json: &Value, keys: &str) {
    for (path, kind) in keys.split(' ').map(|key| key.split_once(':').unwrap()) {
        let found = match json.pointer(&format!("/{path}")) {
            Some(Value::Number(_)) => "n",
            Some(Value::String(_)) => "s",
            Some(Value::Bool(_)) => "b",
            Some(Value::Array(_)) => "a",
            Some(Value::Object(_)) => "o",
            _ => "missing",
        };
        assert_eq!(found, kind, "{path} of {json}");
    }
}

#[test]
fn every_released_json_key_is_still_written() {
    let desk = Desk::new();
    desk.copy_tiny("scene");
    std::fs::remove_file(desk.path("scene/images/03.jpg")).unwrap();
    desk.run("train scene -o run --eval --steps 2 --downscale 8");
    let file = |name: &str| serde_json::from_slice(&desk.read(name)).unwrap();
    let scores = "psnr:n ssim:n splats:n views/0/name:s views/0/psnr:n views/0/ssim:n";
    assert_has(&desk.json("eval run/splats.ply --scene scene --downscale 8"), scores);
    let report: Value = file("run/report.json");
    assert_has(&report["held_out"], scores);
    assert_has(&report, "device:s splats:n steps:n loss:n non_finite_splats:n peak_gpu_bytes:n");
    assert_has(
        &report["seconds"],
        "start:n compiling:n steps:n growth:n checkpoints:n previews:n finish:n total:n",
    );
    assert_has(
        &file("run/cameras.json")[0],
        "id:n img_name:s width:n height:n position/2:n rotation/2/2:n fx:n fy:n cx:n cy:n",
    );
    let scene = desk.json("info scene");
    assert_has(
        &scene,
        "model:s other_models:a photo_folder:s photos:n held_out:n masks:n points:n \
         sizes/320x240:n lenses/PINHOLE:n skipped/0/name:s skipped/0/reason:s",
    );
    assert_has(
        &scene["training"],
        "steps:n max_splats:n downscale:n checkpoint_every:n l2:n resolution/1:n",
    );
    assert_has(
        &desk.json("info run/splats.ply"),
        "splats:n non_finite:n sh_degree:n antialiased:b up/2:n origin/2:n bounds/1/2:n",
    );
    assert_has(
        &desk.json("bench run/splats.ply --scene scene --steps 1"),
        "device:s splats:n step_ms:n render_ms:n gpu_bytes:n stages:o",
    );
    assert_has(&desk.json("info run"), "scene:s gausplat:s finished:b step:n held_out/psnr:n");
}

#[test]
fn a_released_run_resumes_by_its_own_command_though_the_preset_has_changed() {
    let desk = Desk::new();
    desk.copy_data("run-v1", &["config.toml", "checkpoints/step_000004.state"], "run");
    let resume = "train TINY -o run --resume --steps 6 --max-splats 16 --downscale 16 --eval";
    let refused = desk.command(&format!("{resume} --preset fast")).output().unwrap();
    assert!(stderr(&refused).contains("cannot resume"));
    assert!(desk.run(&format!("{resume} --preset balanced")).contains("in 6 steps"));
}

#[test]
fn a_run_of_the_first_release_keeps_its_model_though_more_is_now_found() {
    let desk = Desk::new();
    desk.copy_tiny("scene");
    desk.copy_data("run-v1", &["config.toml", "checkpoints/step_000004.state"], "run");
    // That release found no such mask, and chose no larger model in another frame.
    image::GrayImage::from_pixel(320, 240, [255].into())
        .save(desk.path("scene/images/01_mask.png"))
        .unwrap();
    desk.write("scene/images/40.jpg", desk.read("scene/images/00.jpg"));
    let images = (0..41).map(|it| format!("{} 1 0 0 0 {it} 0 9 1 {it:02}.jpg\n\n", it + 1));
    desk.write("scene/sparse/1/images.txt", String::from_iter(images));
    desk.write("scene/sparse/1/cameras.txt", "1 PINHOLE 320 240 300 300 160 120\n");
    assert!(desk.json("info scene")["model"].as_str().unwrap().ends_with('1'));
    for steps in [4, 6, 8] {
        assert!(
            desk.says(&format!("train scene -o run --resume --steps {steps}"))
                .contains("resuming from step")
        );
    }
    let record: Value = serde_json::from_slice(&desk.read("run/run.json")).unwrap();
    assert_eq!(Path::new(record["model"].as_str().unwrap()), Path::new("sparse/0"));
    let expected = desk.json("info run")["held_out"]["psnr"].as_f64().unwrap();
    std::fs::remove_file(desk.path("run/run.json")).unwrap();
    assert!(
        (desk.json("eval run/splats.ply --scene scene")["psnr"].as_f64().unwrap() - expected).abs()
            < 0.01
    );
    desk.write("scene/images/07.jpg", desk.read("scene/images/06.jpg"));
    assert!(desk.fails("train scene -o run --resume --steps 10").contains("the photo 07.jpg"));
}

#[test]
fn a_run_of_the_second_release_and_one_of_this_open_and_resume() {
    for (fixture, record) in [("run-v3", "record-v1"), ("run-v3", "record-v2")] {
        let desk = Desk::new();
        desk.copy_data(
            fixture,
            &["config.toml", "splats.ply", "checkpoints/step_000004.state"],
            "run",
        );
        desk.copy_data(record, &["run.json"], "run");
        assert_eq!(desk.json("info run")["scene"], "/captures/garden");
        assert!(desk.run("train TINY -o run --resume --steps 6").contains("in 6 steps"));
    }
}

#[test]
fn a_run_that_stopped_within_a_pass_resumes() {
    for fixture in ["run-v3-midway", "run-v4"] {
        let desk = Desk::new();
        desk.copy_data(fixture, &["config.toml", "checkpoints/step_000036.state"], "run");
        let said = desk.says("train TINY -o run --resume");
        assert!(said.contains("resuming from step 36"), "{fixture}: {said}");
        assert_eq!(desk.json("info run")["step"], 72);
    }
}
