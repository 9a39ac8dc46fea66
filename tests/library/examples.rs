//! The programs in docs/examples, and the files that must stay as they were released.

use std::process::Command;

use super::*;

/// `cargo test` builds the examples beside the tests; with `--test`, add `--examples`.
fn run(example: &str, arguments: &[&Path]) -> String {
    let program =
        Path::new(env!("CARGO_BIN_EXE_gausplat")).with_file_name("examples").join(example);
    let output = Command::new(&program).args(arguments).output().expect("the example is not built");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn last_number(line: &str) -> f64 {
    line.split_whitespace().last().unwrap().parse().unwrap()
}

#[test]
fn released_files_are_unchanged() {
    for (path, checksum) in [
        ("docs/examples/fit.rs", 0xa46b_210f),
        ("tests/data/run-v1", 0xe215_8861),
        ("assets/tiny", 0x9726_519c),
    ] {
        let mut crc = flate2::Crc::new();
        files(&in_repository(path))
            .iter()
            .for_each(|file| crc.update(&std::fs::read(file).unwrap()));
        assert_eq!(crc.sum(), checksum, "{path}");
    }
}

#[test]
fn the_released_example_still_fits_its_picture() {
    let losses: Vec<_> = run("fit", &[]).lines().map(last_number).collect();
    assert!(losses.len() == 6 && losses[5] < 0.4 * losses[0], "{losses:?}");
}

#[test]
fn the_examples_train_and_render() {
    let folder = tempfile::tempdir().unwrap();
    let [splats, other, picture] = ["a.sog", "b.ply", "c.png"].map(|it| folder.path().join(it));
    let scene = in_repository("assets/tiny");
    let psnr = |steps: &str| last_number(&run("train", &[&scene, &splats, steps.as_ref()]));
    assert!(psnr("1") + 0.3 < psnr("8"));
    run("render", &[&splats, &picture]);
    let picture = image::open(picture).unwrap().into_luma8();
    assert!(picture[(320, 240)][0] > 30 && picture[(0, 0)][0] < 30);
    let folder = folder.path().join("run");
    let settings = ["steps=8", "max_splats=2000", "downscale=8"].map(Path::new);
    run("model", &[&[scene.as_path(), &folder], &settings[..]].concat());
    assert!(folder.join("clean.sog").is_file() && folder.join("mesh.glb").is_file());
    run("custom_loss", &[&scene, &other, "2".as_ref()]);
    assert!(gausplat::Splats::load(other).unwrap().len() > 3000);
}
