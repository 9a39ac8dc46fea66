use super::*;

fn assert_fails(mut command: Command, code: i32, naming: &str) {
    let output = command.output().unwrap();
    let said = stderr(&output);
    assert!(
        output.status.code() == Some(code) && said.contains(naming) && output.stdout.is_empty(),
        "{command:?}: {said}"
    );
}

#[test]
fn a_missing_truncated_or_wrong_file_is_named() {
    let desk = Desk::new();
    desk.copy_tiny("cut");
    let model = desk.read("cut/sparse/0/images.bin");
    std::fs::write(desk.path("cut/sparse/0/images.bin"), &model[..model.len() - 20]).unwrap();
    std::fs::write(desk.path("half.ply"), &std::fs::read(SPLATS).unwrap()[..3000]).unwrap();
    std::fs::copy(desk.path("cut/images/00.jpg"), desk.path("photo.ply")).unwrap();
    std::fs::write(desk.path("typo.toml"), "stepz = 3").unwrap();
    for (line, naming) in [
        ("train nowhere", "nowhere"),
        ("train cut", "images.bin"),
        ("train TINY --config typo.toml", "stepz"),
        ("train TINY --init half.ply", "half.ply"),
        ("train TINY -o half.ply/run", "half.ply/run"),
        ("render gone.ply", "gone.ply"),
        ("render half.ply", "half.ply"),
        ("render SPLATS --path typo.toml", "typo.toml"),
        ("view SPLATS --port 0 --scene TINY --model cut/sparse/0", "images.bin"),
        ("eval photo.ply --scene TINY", "photo.ply"),
        ("convert SPLATS out.obj", "out.obj"),
        ("info half.ply", "half.ply"),
    ] {
        assert_fails(desk.command(line), 1, naming);
    }
    assert_eq!(desk.list(""), ["cut", "half.ply", "photo.ply", "typo.toml"]);
}

#[test]
fn pictures_are_not_saved_over_photos_or_masks() {
    let desk = Desk::new();
    desk.copy_tiny("scene");
    std::fs::create_dir(desk.path("scene/masks")).unwrap();
    let mask = image::GrayImage::from_pixel(32, 24, [255].into());
    mask.save(desk.path("scene/masks/00.png")).unwrap();
    let files = || ["scene/images/00.jpg", "scene/masks/00.png"].map(|name| desk.read(name));
    let before = files();
    for command in ["render SPLATS --format jpg -o", "eval SPLATS --downscale 8 --save"] {
        for folder in ["scene/images", "scene/sparse/../masks"] {
            let line = format!("{command} {folder} --scene scene");
            assert_fails(desk.command(&line), 1, "holds the scene's photos or masks");
        }
    }
    let still = "render SPLATS --scene scene -o scene/images/00.jpg";
    assert_fails(desk.command(still), 1, "holds the scene's photos or masks");
    assert!(files() == before && desk.list("scene/images").len() == 40);
}

#[test]
fn wrong_usage_exits_with_2() {
    for (line, naming) in [
        ("train", "SCENE"),
        ("train TINY --memory lots", "4GB"),
        ("render SPLATS --size 0x9", "1920x1080"),
        ("render SPLATS --up 0,0,0", "z or -y"),
        ("train TINY --port 9000", "--view"),
        ("render SPLATS --images photos", "--scene"),
        ("view SPLATS --model sparse/1", "--scene"),
        ("train TINY --downscale 0.5", "2 for half"),
        ("eval SPLATS --scene TINY --downscale 0.5", "2 for half"),
    ] {
        assert_fails(Desk::new().command(line), 2, naming);
    }
}

#[test]
fn a_flag_that_would_do_nothing_is_refused() {
    assert_fails(Desk::new().command("render SPLATS --fps 24"), 1, "--fps is for a film");
    assert_fails(Desk::new().command("render SPLATS --scene TINY --frames 3"), 1, "--tour");
}

#[test]
fn a_wrong_adapter_name_lists_the_adapters() {
    let desk = Desk::new();
    assert_fails(
        desk.command("render SPLATS --device abacus"),
        1,
        desk.run("devices").lines().next().unwrap(),
    );
}

#[test]
fn every_kernel_runs_within_what_webgpu_guarantees() {
    let output = Desk::new().command("devices --check").env("GAUSPLAT_MINIMAL_GPU", "1").output();
    let report = String::from_utf8(output.unwrap().stdout).unwrap();
    assert!(report.contains("no subgroups; 8 storage buffers") && report.contains("16 KiB"));
    assert!(report.trim_end().ends_with("is sound"), "{report}");
}

#[test]
fn rendering_keeps_to_the_memory_that_it_is_given() {
    assert_fails(Desk::new().command("render SPLATS -o a.png --memory 100KB"), 1, "--memory");
}

#[test]
fn a_film_without_ffmpeg_says_so() {
    let desk = Desk::new();
    let mut command = desk.command("render SPLATS -o film.mp4");
    command.env("PATH", "");
    assert_fails(command, 1, "needs ffmpeg");
    assert_eq!(desk.path("").read_dir().unwrap().count(), 0);
}

#[cfg(target_os = "linux")]
#[test]
fn without_an_adapter_training_says_what_to_install_and_info_works() {
    let desk = Desk::new();
    let without_drivers = |line| {
        let mut command = desk.command(line);
        command.env("VK_DRIVER_FILES", "none.json");
        command
    };
    assert_fails(without_drivers("train TINY"), 1, "mesa-vulkan-drivers");
    assert!(without_drivers("info TINY").output().unwrap().status.success());
}
