//! Slips that must cost no file.

use super::*;

const TRAIN: &str = "train scene -o run --steps 4 --max-splats 300 --downscale 8";

fn with_a_run() -> Desk {
    let desk = Desk::new();
    desk.copy_tiny("scene");
    desk.run(TRAIN);
    desk
}

fn assert_spares(desk: &Desk, file: &str, line: &str, saying: &str) {
    let (before, said) = (desk.read(file), desk.fails(line));
    assert!(said.contains(saying) && desk.read(file) == before, "{line}: {said}");
}

#[test]
fn photos_are_never_replaced_however_they_are_reached() {
    let desk = with_a_run();
    desk.run("convert run/splats.ply web/a.sog");
    for output in ["scene/images/00.jpg", "scene/sparse/../images/%02d.jpg --frames 2"] {
        for model in ["run/splats.ply", "web/a.sog", "SPLATS"] {
            let line = format!("render {model} --size 8x8 --overwrite -o {output}");
            assert_spares(&desk, "scene/images/00.jpg", &line, "never replaced");
        }
    }
    assert!(desk.fails("render run/splats.ply -o scene/images").contains("never replaced"));
    desk.write("other/00.jpg", desk.read("scene/images/01.jpg"));
    (1..3).for_each(|it| desk.write(&format!("other/0{it}.jpg"), desk.read("scene/images/02.jpg")));
    assert_spares(
        &desk,
        "scene/images/00.jpg",
        "poses other -o scene --overwrite",
        "another picture",
    );
}

#[test]
fn inputs_and_the_files_of_any_run_need_overwrite() {
    let desk = with_a_run();
    desk.run("convert SPLATS a.glb");
    desk.write("list.obj", "EPSG:32617\n");
    for (file, line) in [
        ("a.glb", "convert a.glb ./a.glb --scale 2"),
        ("a.glb", "render a.glb -o a.glb"),
        ("a.glb", "mesh a.glb -o a.glb"),
        ("a.glb", "merge SPLATS a.glb -o a.glb"),
        ("list.obj", "mesh a.glb -o list.obj --gcp list.obj"),
        ("run/splats.ply", "mesh SPLATS -o run/splats.ply"),
        ("run/checkpoints/step_000002.ply", "convert SPLATS run/checkpoints/step_000002.ply"),
        (
            "run/previews/step_000004_view_0.png",
            "render SPLATS -o run/previews/step_000004_view_0.png",
        ),
    ] {
        assert_spares(&desk, file, line, "--overwrite");
    }
    desk.run("convert run/splats.ply run/splats.ply --sh-degree 0 --overwrite");
    assert!(desk.run(&format!("{TRAIN} --resume")).contains("already finished"));
    assert_eq!(desk.json("info run/splats.ply")["sh_degree"], 0);
}

#[test]
fn files_that_the_command_does_not_name_need_overwrite() {
    let desk = Desk::new();
    for (file, line) in [
        ("a/index.html", "convert SPLATS a/lod-meta.json --page"),
        ("b/1_0/notes.txt", "convert SPLATS b/lod-meta.json"),
        ("c.ply.frame.json", "convert SPLATS c.ply"),
        ("d/curve.csv", "train TINY -o d"),
    ] {
        desk.write(file, "theirs");
        assert_spares(&desk, file, line, "--overwrite");
    }
    desk.run("convert SPLATS b/lod-meta.json --overwrite");
    let shot = "render SPLATS --size 8x8 --frames 1 -o e";
    desk.run(&format!("{shot} --depth"));
    assert_spares(&desk, "e/frame_0000.png", shot, "--overwrite");
}

#[cfg(unix)]
#[test]
fn a_named_output_is_written_again_and_keeps_its_permissions() {
    use std::os::unix::fs::PermissionsExt;
    let desk = Desk::new();
    for (file, line) in [
        ("a.sog", "convert SPLATS a.sog"),
        ("b/lod-meta.json", "convert SPLATS b/lod-meta.json"),
        ("c/frame_0000.png", "render SPLATS --size 8x8 --frames 1 -o c"),
        ("run/splats.ply", "train TINY -o run --steps 1 --downscale 8 --overwrite"),
    ] {
        desk.run(line);
        std::fs::set_permissions(desk.path(file), PermissionsExt::from_mode(0o600)).unwrap();
        desk.run(line);
        assert_eq!(
            desk.path(file).metadata().unwrap().permissions().mode() & 0o777,
            0o600,
            "{line}"
        );
    }
}

#[test]
fn an_old_run_stays_until_the_new_one_has_a_checkpoint() {
    let desk = with_a_run();
    let files = || {
        ["run/splats.ply", "run/config.toml", "run/checkpoints/step_000004.state"]
            .map(|it| desk.read(it))
    };
    let before = files();
    let long = "train scene -o run --init run/splats.ply --steps 9000 --downscale 8 --overwrite";
    let mut run = desk.command(long).stderr(Stdio::null()).spawn().unwrap();
    while !desk.path("run/.gausplat-next/cameras.json").exists() {
        assert!(run.try_wait().unwrap().is_none(), "the run ended too soon");
        std::thread::sleep(std::time::Duration::from_millis(2));
    }
    run.kill().and_then(|()| run.wait()).unwrap();
    assert!(
        files() == before && desk.run(&format!("{TRAIN} --resume")).contains("already finished")
    );
    desk.run("train scene -o run --steps 2 --downscale 8 --overwrite");
    assert_eq!(
        desk.list("run/checkpoints"),
        ["step_000001.ply", "step_000001.state", "step_000002.state"]
    );
    assert!(!desk.path("run/.gausplat-next").exists());
}

#[test]
fn a_runs_warnings_are_in_its_report_even_after_a_resumption() {
    let desk = Desk::new();
    desk.copy_tiny("scene");
    desk.write("scene/masks/stray.png", "");
    desk.run(TRAIN);
    std::fs::remove_dir_all(desk.path("scene/masks")).unwrap();
    desk.run("train scene -o run --resume --steps 6");
    let report: Value = serde_json::from_slice(&desk.read("run/report.json")).unwrap();
    assert!(report["warnings"].to_string().contains("stray.png"), "{report}");
    assert_eq!(desk.json("info run")["warnings"], report["warnings"]);
}
