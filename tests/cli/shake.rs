//! Photos that are shaken, out of focus or skewed, each made of true renders.

use gausplat::{Camera, Gpu, Renderer, Splats};
use glam::{DAffine3, DMat3, DQuat, DVec2, DVec3, Vec4};

use super::stage::{level_disc, random};
use super::*;

const SIDE: u32 = 64;
const MOMENTS: usize = 16;

/// A speckled floor that slopes away from the cameras, with a step in it.
fn floor() -> Splats {
    let mut random = random();
    let disc = |cell: usize| {
        let [x, y] = [cell % 60, cell / 60].map(|it| 0.08 * it as f32 - 2.4);
        let height = if x.abs().max(y.abs()) < 0.4 { 0.4 } else { 0.0 };
        let grey = 0.15 + 0.6 * random();
        level_disc([x, y, height], 0.05, [grey, grey, 0.3 + 0.3 * random()])
    };
    Splats::from((0..3600).map(disc).collect::<Vec<_>>())
}

fn camera(index: u32) -> Camera {
    let (sine, cosine) = (0.26 * f64::from(index)).sin_cos();
    let reach = 1.2 + 0.4 * f64::from(index % 3);
    Camera::looking_at(
        [reach * cosine, reach * sine, 2.2],
        [0.0; 3],
        [0.0, 0.0, 1.0],
        [SIDE; 2],
        0.7,
    )
}

/// A camera's turn and its move in its own frame, the shift of its picture, and the rows that it
/// adds to.
type Moment = (DVec3, DVec3, DVec2, std::ops::Range<u32>);

/// Writes the scene `name`. Each photo that is trained on is the mean of its moments, which are
/// given their number and a direction that is the photo's own.
fn photograph(desk: &Desk, name: &str, moment: impl Fn(usize, DVec2) -> Moment) {
    let (cameras, mut random) = (Vec::from_iter((0..24).map(camera)), random());
    desk.photograph(name, &floor(), &cameras, DAffine3::IDENTITY);
    let mut renderer = Renderer::new(&Gpu::open(None).unwrap(), &floor()).unwrap();
    for (index, camera) in cameras.iter().enumerate().filter(|it| it.0 % 8 > 0) {
        let direction = DVec2::from_angle(2.4 * index as f64) * f64::from(0.4 + 0.6 * random());
        let (to_world, [fx, fy, cx, cy]) =
            (DMat3::from_cols_array_2d(&camera.axes()), camera.intrinsics());
        let mut sums = vec![Vec4::ZERO; (SIDE * SIDE) as usize];
        for (turn, shift, slide, rows) in (0..MOMENTS).map(|it| moment(it, direction)) {
            let rotation = DQuat::from_scaled_axis(turn) * DQuat::from_mat3(&to_world.transpose());
            let (position, [x, y, z, w]) =
                (DVec3::from(camera.position()) + to_world * shift, rotation.to_array());
            let lens = [fx, fy, cx + fx * slide.x, cy + fy * slide.y];
            let moved = Camera::new([w, x, y, z], (rotation * -position).into(), [SIDE; 2], lens);
            let picture = renderer.render(&moved).unwrap();
            let pixels = (rows.start * SIDE) as usize..(rows.end * SIDE) as usize;
            for (sum, &pixel) in sums[pixels.clone()].iter_mut().zip(&picture.pixels()[pixels]) {
                *sum += Vec4::from(pixel).with_w(1.0);
            }
        }
        let levels = sums
            .iter()
            .flat_map(|it| (255.0 * it.truncate() / it.w).round().as_u8vec3().to_array());
        let photo = image::RgbImage::from_raw(SIDE, SIDE, levels.collect()).unwrap();
        photo.save(desk.path(format!("{name}/images/{index:02}.png"))).unwrap();
    }
}

fn time(moment: usize) -> f64 {
    (moment as f64 + 0.5) / MOMENTS as f64 - 0.5
}

#[test]
fn shake_defocus_and_skew_are_found_and_kept_out_of_the_splats() {
    let desk = Desk::new();
    let train = |scene: &str, flags: &str| {
        let usual =
            "--eval --steps 630 --max-splats 3500 --sh-degree 0 --background black --overwrite";
        let said =
            desk.says(&format!("train {scene} -o run {usual} --set rates.colour=0.02 {flags}"));
        let report: Value = serde_json::from_slice(&desk.read("run/report.json")).unwrap();
        (said, report["held_out"]["psnr"].as_f64().unwrap())
    };
    desk.photograph("clean", &floor(), &Vec::from_iter((0..24).map(camera)), DAffine3::IDENTITY);
    let (said, clean) = train("clean", "");
    assert!(!said.contains("blurred") && !said.contains("skewed"), "{said}");

    let turn = |moment: usize, direction: DVec2| (0.09 * time(moment) * direction).extend(0.0);
    photograph(&desk, "shaken", |moment, it| (turn(moment, it), DVec3::ZERO, DVec2::ZERO, 0..SIDE));
    photograph(&desk, "skewed", |moment, it| {
        let rows = SIDE / MOMENTS as u32;
        (
            turn(moment, it),
            DVec3::ZERO,
            DVec2::ZERO,
            moment as u32 * rows..(moment as u32 + 1) * rows,
        )
    });
    photograph(&desk, "defocused", |moment, it| {
        let on_the_lens =
            DVec2::from_angle(2.4 * moment as f64) * 0.55 * (time(moment) + 0.5).sqrt();
        (DVec3::ZERO, on_the_lens.extend(0.0), on_the_lens / (2.6 + 0.6 * it.x), 0..SIDE)
    });
    let cases = [
        ("skewed", "skewed", "rolling_shutter", 0.66),
        ("defocused", "blurred", "blur", 0.15),
        ("shaken", "blurred", "blur", 0.4),
    ];
    for (scene, note, key, regained) in cases {
        // Skew that is left in passes for blur.
        let (quiet, without) =
            train(scene, &format!("--set detect.{key}=false --set detect.blur=false"));
        let (said, with) = train(scene, "");
        assert!(said.contains(note) && !quiet.contains(note), "{said}");
        assert!(
            with - without > regained * (clean - without),
            "{scene}: {without} to {with} of {clean}"
        );
    }

    assert!(
        desk.says("eval run/splats.ply --split train").contains("more blurred than the splats")
    );
    desk.run("convert run/splats.ply thin.ply --max-splats 3300");
    let [whole, thin] = ["run/splats.ply", "thin.ply"]
        .map(|it| desk.json(&format!("eval {it}"))["psnr"].as_f64().unwrap());
    assert!(thin > whole - 0.5, "a refit blurs the splats again: {thin}, from {whole}");
}

#[test]
fn a_run_starts_with_the_shutters_that_solving_found() {
    let desk = Desk::new();
    desk.photograph("scene", &floor(), &Vec::from_iter((0..4).map(camera)), DAffine3::IDENTITY);
    let train = |flags: &str| {
        let said = desk.says(&format!("train scene -o run --steps 8 --overwrite {flags}"));
        let record: Value = serde_json::from_slice(&desk.read("run/run.json")).unwrap();
        let report: Value = serde_json::from_slice(&desk.read("run/report.json")).unwrap();
        assert_eq!(said.contains("skewed"), record["is_steadied"] == true, "{said}");
        (said.contains("skewed"), report["loss"].as_f64().unwrap())
    };
    let plain = train("");
    let write = |sweep: &str| {
        let shutter =
            format!(r#"{{"sweep": {sweep}, "spin": [0, 0.5, 0], "velocity": [0, 0, 0]}}"#);
        let file = format!(r#"{{"format": 1, "photos": {{"01.png": {shutter}}}}}"#);
        desk.write("scene/sparse/0/gausplat-shutters.json", file);
    };
    write("[0, 1]");
    let skewed = train("");
    assert!(skewed.0 && !plain.0 && skewed.1 != plain.1);
    assert_eq!(train("--set detect.rolling_shutter=false"), plain);
    write("[0, 0]");
    assert!(desk.fails("train scene -o other").contains("the sweep of 01.png"));
}
