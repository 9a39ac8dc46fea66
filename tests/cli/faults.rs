//! Captures with faults: each is found, said and corrected, and a clean one is left alone.

use gausplat::{Camera, Splats};
use glam::{DAffine3, DVec3};
use image::{Rgb, RgbImage};

use super::stage::{level_disc, random};
use super::*;

const PHOTOS: u32 = 24;

/// Photos of a mottled floor with a step in it. Cameras that are trained on aim off by `shake`.
fn photograph(desk: &Desk, scene: &str, shake: f64) {
    let mut random = random();
    let disc = |cell: usize| {
        let [x, y] = [cell % 40, cell / 40].map(|it| 0.15 * it as f32 - 3.0);
        let height = if x.abs().max(y.abs()) < 0.5 { 0.4 } else { 0.0 };
        level_disc([x, y, height], 0.1, [(); 3].map(|()| 0.2 + 0.4 * random()))
    };
    let splats = Splats::from((0..1600).map(disc).collect::<Vec<_>>());
    let camera = |index: u32| {
        let (sine, cosine) = (0.26 * f64::from(index)).sin_cos();
        let off = DVec3::from([(); 3].map(|()| f64::from(random()) - 0.5));
        let target = if index.is_multiple_of(8) { DVec3::ZERO } else { shake * off };
        Camera::looking_at(
            [1.5 * cosine, 1.5 * sine, 2.5],
            target.into(),
            [0.0, 0.0, 1.0],
            [64, 64],
            0.7,
        )
    };
    let cameras: Vec<_> = (0..PHOTOS).map(camera).collect();
    desk.photograph(scene, &splats, &cameras, DAffine3::IDENTITY);
}

fn retouch(desk: &Desk, edit: impl Fn(u32, &mut RgbImage)) {
    for index in 0..PHOTOS {
        let path = desk.path(format!("scene/images/{index:02}.png"));
        let mut photo = image::open(&path).unwrap().to_rgb8();
        edit(index, &mut photo);
        photo.save(path).unwrap();
    }
}

/// What the run says, and its held-out PSNR.
fn train(desk: &Desk, flags: &str) -> (String, f64) {
    let usual = "--eval --steps 504 --max-splats 2500 --sh-degree 0 --background black --overwrite";
    let said = desk.says(&format!("train scene -o run {usual} --set rates.colour=0.02 {flags}"));
    let report: Value = serde_json::from_slice(&desk.read("run/report.json")).unwrap();
    (said, report["held_out"]["psnr"].as_f64().unwrap())
}

fn assert_helps(desk: &Desk, note: &str, flag: &str) -> f64 {
    let ((quiet, without), (said, with)) = (train(desk, flag), train(desk, ""));
    assert!(said.contains(note) && !quiet.contains(note), "{said}");
    assert!(with > without + 0.5, "{with} and {without}");
    with
}

/// A refit keeps what the run corrected, also when it is given the scene.
fn assert_survives_thinning(desk: &Desk) {
    desk.run("convert run/splats.ply thin.ply --max-splats 2400 --scene scene");
    let [whole, thin] = ["run/splats.ply", "thin.ply"]
        .map(|it| desk.json(&format!("eval {it}"))["psnr"].as_f64().unwrap());
    assert!(thin > whole - 0.4, "{thin}, from {whole}");
}

#[test]
fn a_clean_capture_is_left_alone() {
    let desk = Desk::new();
    photograph(&desk, "scene", 0.0);
    train(&desk, "--no-fit-exposure --no-refine-poses --set detect.passers_by=false");
    let untouched = desk.read("run/splats.ply");
    train(&desk, "--refine-poses");
    assert!(desk.read("run/splats.ply") == untouched);
}

#[test]
fn drifting_exposure_and_vignetting_are_fitted_and_predicted() {
    let desk = Desk::new();
    photograph(&desk, "scene", 0.0);
    retouch(&desk, |index, photo| {
        for (x, y, pixel) in photo.enumerate_pixels_mut() {
            let radius = (x as f32 - 31.5).hypot(y as f32 - 31.5) / 45.0;
            let gain =
                (0.25 * (0.52 * index as f32 + 1.0).sin()).exp() * (1.0 - 0.3 * radius * radius);
            pixel.0 = pixel.0.map(|it| (f32::from(it) * gain).round() as u8);
        }
    });
    let psnr = assert_helps(&desk, "exposures differ", "--no-fit-exposure");
    let fitted: Value = serde_json::from_slice(&desk.read("run/exposures.json")).unwrap();
    // All cameras aim at one spot, so a floor that darkens outward explains a part.
    assert!((-0.35..-0.15).contains(&fitted["vignetting"].as_f64().unwrap()), "{fitted}");
    let score =
        |flags| desk.json(&format!("eval run/splats.ply {flags}"))["psnr"].as_f64().unwrap();
    assert!((score("") - psnr).abs() < 0.01 && score("--no-exposures") < psnr - 1.0);
    assert_survives_thinning(&desk);
}

#[test]
fn shaken_poses_are_refined() {
    let desk = Desk::new();
    photograph(&desk, "scene", 0.0);
    photograph(&desk, "shaken", 0.2);
    desk.write("scene/sparse/0/images.txt", desk.read("shaken/sparse/0/images.txt"));
    let psnr = assert_helps(&desk, "poses are off", "--no-refine-poses");
    assert!(psnr > 30.0, "they were taken for blur: {psnr}");
    assert_survives_thinning(&desk);
}

#[test]
fn passers_by_leave_no_ghosts() {
    let desk = Desk::new();
    photograph(&desk, "scene", 0.0);
    retouch(&desk, |index, photo| {
        let figure = RgbImage::from_pixel(14, 30, Rgb([250, 240, 20]));
        if [1, 7, 9, 15, 17].contains(&index) {
            image::imageops::replace(photo, &figure, (5 + 2 * index).into(), 20);
        }
    });
    assert_helps(&desk, "pass through 5 of the photos", "--set detect.passers_by=false");
    assert_survives_thinning(&desk);
}
