use std::process::{Child, Stdio};
use std::time::Duration;

use super::*;

#[test]
fn trains_the_bundled_scene_and_renders_its_checkpoint() {
    let desk = Desk::new();
    let summary = desk.run("train TINY --eval --steps 300 --max-splats 6000 --downscale 4");
    assert!(
        summary.contains(Path::new("output").join("tiny").join("splats.ply").to_str().unwrap())
    );
    assert_eq!(
        desk.list("output/tiny"),
        [
            "cameras.json",
            "checkpoints",
            "config.toml",
            "curve.csv",
            "previews",
            "report.html",
            "report.json",
            "run.json",
            "splats.ply"
        ]
    );
    assert_eq!(desk.list("output/tiny/previews").len(), 12);

    let scores = desk.json("eval output/tiny/splats.ply --scene TINY --downscale 4 --save compare");
    let report: Value = serde_json::from_slice(&desk.read("output/tiny/report.json")).unwrap();
    let psnr = scores["psnr"].as_f64().unwrap();
    assert!(psnr > 27.0 && scores["ssim"].as_f64().unwrap() > 0.95, "{scores}");
    assert!((psnr - report["held_out"]["psnr"].as_f64().unwrap()).abs() < 0.01);
    assert_eq!((&scores["views"][1]["name"], &scores["splats"]), (&"08.jpg".into(), &6000.into()));
    assert_eq!(image::image_dimensions(desk.path("compare/08.png")).unwrap(), (240, 60));

    desk.run("render output/tiny/checkpoints/step_000150.ply -o orbit --frames 3 --size 96x64");
    assert_eq!(desk.list("orbit").len(), 3);
    for frame in desk.list("orbit") {
        let frame = image::open(desk.path("orbit").join(frame)).unwrap().into_luma8();
        let lit = |rows: &[u8]| rows.iter().filter(|&&it| it > 40).count();
        let (top, bottom) = frame.split_at(frame.len() / 2);
        assert!(
            lit(bottom) > 1000 && lit(bottom) > lit(top),
            "the plinth should lie in the lower half"
        );
    }
    let bench = desk.json("bench output/tiny/splats.ply --scene TINY --steps 1");
    assert!(
        bench["splats"] == 6000
            && bench["stages"]["blend backward"].is_f64()
            && bench["step_ms"].is_f64()
    );
}

const SHORT: &str = "train TINY --steps 60 --max-splats 1500 --downscale 8 --checkpoint-every 3";

/// Starts or resumes a run, and returns once it has saved another checkpoint.
fn under_way(desk: &Desk, folder: &str) -> Child {
    once_saved(desk, folder, desk.command(&format!("{SHORT} -o {folder} --resume")))
}

fn once_saved(desk: &Desk, folder: &str, mut command: Command) -> Child {
    let newest = || desk.list(&format!("{folder}/checkpoints")).pop();
    let before = newest();
    let mut run = command.stderr(Stdio::piped()).spawn().unwrap();
    while newest() == before {
        assert!(run.try_wait().unwrap().is_none(), "the run ended too soon");
        std::thread::sleep(Duration::from_millis(1));
    }
    run
}

#[test]
fn a_run_that_is_killed_or_interrupted_ends_with_the_same_bytes() {
    let desk = Desk::new();
    for delay in [0, 2, 17, 60] {
        let mut run = under_way(&desk, "broken");
        std::thread::sleep(Duration::from_millis(delay));
        run.kill().unwrap();
        run.wait().unwrap();
    }
    for signals in if cfg!(unix) { &["INT", "TERM", "HUP TERM"][..] } else { &[] } {
        let run = under_way(&desk, "broken");
        let output = stop(run, signals);
        assert!(
            output.status.code() == Some(130) && stderr(&output).contains("-o broken --resume"),
            "{}",
            stderr(&output)
        );
    }
    // The run's own config.toml supplies the settings, both to resume it and to repeat it.
    desk.run("train TINY -o broken --resume");
    desk.run("train TINY -o whole --config broken/config.toml");
    assert!(desk.read("broken/splats.ply") == desk.read("whole/splats.ply"));
}

#[cfg(unix)]
#[test]
fn a_run_under_nohup_outlives_its_terminal() {
    let desk = Desk::new();
    let train = desk.command(&format!("{SHORT} -o run"));
    let mut nohup = Command::new("nohup");
    nohup.current_dir(desk.path("")).arg(train.get_program()).args(train.get_args());
    let output = stop(once_saved(&desk, "run", nohup), "HUP");
    assert!(output.status.success(), "{}", stderr(&output));
    assert!(desk.path("run/splats.ply").exists());
}

#[test]
fn broken_photos_get_one_warning_and_held_out_ones_have_no_influence() {
    let desk = Desk::new();
    let train = |scene: &str| {
        desk.copy_tiny(scene);
        std::fs::remove_file(desk.path(scene).join("images/03.jpg")).unwrap();
        std::fs::write(
            desk.path(scene).join("images/05.jpg"),
            &desk.read(&format!("{scene}/images/05.jpg"))[..4000],
        )
        .unwrap();
        if scene == "swapped" {
            std::fs::copy(desk.path("swapped/images/21.jpg"), desk.path("swapped/images/08.jpg"))
                .unwrap();
        }
        desk.command(&format!("train {scene} --eval --steps 3 --downscale 8")).output().unwrap()
    };
    let warning = "skipped 2 photos: 03.jpg (not found), 05.jpg (the file ends too soon)";
    assert_eq!(stderr(&train("plain")).matches(warning).count(), 1);
    train("swapped");
    assert!(desk.read("output/plain/splats.ply") == desk.read("output/swapped/splats.ply"));
    let info = desk.json("info plain --steps 77");
    assert_eq!(
        (&info["photos"], &info["skipped"][1]["name"], &info["training"]["steps"]),
        (&38.into(), &"05.jpg".into(), &77.into())
    );
    desk.run("train plain --steps 1 --downscale 8");
    assert_eq!(desk.list("output"), ["plain", "plain-2", "swapped"]);
}

#[test]
fn a_run_keeps_its_curve_and_eval_follows_it() {
    let desk = Desk::new();
    let train = "train TINY --steps 20 --max-splats 1500 --downscale 8";
    desk.run(&format!("{train} -o run --hold-out sector --eval-every 10 --set rates.scale=0.005"));
    assert!(String::from_utf8(desk.read("run/config.toml")).unwrap().contains("scale = 0.005"));
    let curve = String::from_utf8(desk.read("run/curve.csv")).unwrap();
    let scored: Vec<Vec<_>> =
        curve.lines().filter(|it| !it.ends_with(',')).map(|it| it.split(',').collect()).collect();
    assert_eq!(scored.iter().map(|it| it[0]).collect::<Vec<_>>(), ["step", "10", "20"]);
    let scores = desk.json("eval run/splats.ply");
    assert!((scores["psnr"].as_f64().unwrap() - scored[2][4].parse::<f64>().unwrap()).abs() < 0.01);
    assert!(scores["colour_corrected_psnr"].as_f64() > scores["psnr"].as_f64());
    assert!(!desk.says("eval run/splats.ply").contains("trained on"));
    assert!(desk.says("eval run/splats.ply --hold-out eighth").contains("the run trained on"));
    assert!(desk.fails(&format!("{train} --set rates.scales=1")).contains("scales"));
}
