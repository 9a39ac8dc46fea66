//! A rendered flight through a strong lens that nothing names, held by control points or by RTK.

use std::fmt::Write;

use gausplat::{Camera, Gpu, Renderer};
use glam::{DVec2, DVec3};

use super::poses::SPECKS;
use super::*;

const SIZE: DVec2 = DVec2::new(208.0, 156.0);
const FOCAL: f64 = 190.0;
/// Metres to one of the floor's units, and where its zero lies in zone 32.
const METRES: f64 = 20.0;
const ZERO: DVec3 = DVec3::new(500_000.0, 4_982_950.4, 200.0);
/// Five for control, and four to check by.
const POINTS: [[f64; 2]; 9] = [
    [-2.0, -2.0],
    [2.0, -2.0],
    [2.0, 2.0],
    [-2.0, 2.0],
    [0.0, 0.0],
    [1.0, -1.0],
    [-1.5, 0.0],
    [0.0, 1.6],
    [1.8, 0.5],
];

fn bent(slope: DVec2) -> DVec2 {
    let (rr, decentring) = (slope.length_squared(), DVec2::new(0.006, -0.004));
    slope * (1.0 + rr * (-0.25 + rr * (0.2 - 0.1 * rr)))
        + decentring * rr
        + 2.0 * slope * slope.dot(decentring)
}

/// Four lines of four, aimed a little outward and inward in turn.
fn flight() -> impl Iterator<Item = Camera> {
    (0..16).map(|index: u32| {
        let heading = if (index / 4).is_multiple_of(2) { 1.0 } else { -1.0 };
        let [x, y] = [f64::from(index / 4) - 1.5, heading * (f64::from(index % 4) - 1.5)];
        let fov = 2.0 * (SIZE.y * 0.7 / FOCAL).atan();
        Camera::looking_at(
            [x, y, 4.5],
            [x, y + 0.8 * heading, 0.0],
            [0.0, heading, 0.0],
            [582, 437],
            fov,
        )
    })
}

/// Writes the photos, and a geo.txt of their RTK fixes beside their folder.
fn fly(desk: &Desk) -> String {
    let mut renderer = Renderer::new(&Gpu::open(None).unwrap(), &SPECKS).unwrap();
    let mut fixes = "EPSG:32632\n".to_owned();
    std::fs::create_dir(desk.path("photos")).unwrap();
    for (index, camera) in flight().enumerate() {
        let pixels = renderer.render(&camera).unwrap().to_rgb8([0.0; 3]).into_flattened();
        let (wide, [focal, ..]) =
            (image::RgbImage::from_raw(582, 437, pixels).unwrap(), camera.intrinsics());
        let photo = image::RgbImage::from_fn(208, 156, |x, y| {
            let target = (DVec2::new(x.into(), y.into()) + 0.5 - SIZE / 2.0) / FOCAL;
            let slope = (0..20).fold(target, |it, _| it + target - bent(it));
            let at = (focal * slope + DVec2::new(290.5, 218.0)).as_vec2();
            image::imageops::interpolate_bilinear(&wide, at.x, at.y).unwrap()
        });
        photo.save(desk.path(format!("photos/&{index:02}&.png"))).unwrap();
        let DVec3 { x, y, z } = ZERO + METRES * DVec3::from(camera.position());
        writeln!(fixes, "&{index:02}&.png {x} {y} {z} 0 0 0 0.02 0.03").unwrap();
    }
    fixes
}

fn list(control: usize) -> String {
    let mut list = "EPSG:32632\n".to_owned();
    for (number, &[x, y]) in POINTS.iter().enumerate() {
        for (index, camera) in flight().enumerate() {
            let point = DVec3::new(x, y, 0.0);
            let local = DVec3::from(
                camera.axes().map(|it| DVec3::from(it).dot(point - DVec3::from(camera.position()))),
            );
            let (slope, DVec3 { x, y, z }) = (local.truncate() / local.z, ZERO + METRES * point);
            let pixel = FOCAL * bent(slope) + SIZE / 2.0;
            if slope.length() < 0.75 && pixel.min(SIZE - pixel).min_element() > 0.0 {
                let role = if number < control { "<b>" } else { "chk-" };
                writeln!(
                    list,
                    "{x} {y} {z} {:.1} {:.1} &{index:02}&.png {role}point {number}",
                    pixel.x, pixel.y
                )
                .unwrap();
            }
        }
    }
    list
}

/// In pixels on the ground.
fn assert_checks_hold(residuals: &serde_json::Value) {
    let checks: Vec<_> =
        residuals.as_array().unwrap().iter().filter(|it| it["check"] == true).collect();
    for check in &checks {
        let error = serde_json::from_value::<DVec3>(check["error_m"].clone()).unwrap()
            / (4.5 * METRES / FOCAL);
        assert!(error.truncate().length() < 1.5 && error.z.abs() < 3.0, "{check}");
    }
    assert!(checks.len() >= 4);
}

#[test]
fn five_control_points_or_rtk_alone_hold_a_survey_with_an_unknown_lens() {
    let desk = Desk::new();
    desk.write("photos/geo.txt", fly(&desk));
    desk.write("checks.txt", list(0));
    let report = desk.json("poses photos -o scene --gcp checks.txt");
    assert_checks_hold(&report["control"]);
    assert!(
        report["geo"]["accuracy"]["east_m"].as_f64().unwrap() < 0.2
            && report["gps"][15].is_object(),
        "{report}"
    );

    desk.write("gcp_list.txt", list(5));
    desk.run("train photos -o run --gcp gcp_list.txt --no-gps --steps 100 --max-splats 3000 --downscale 4");
    let findings: serde_json::Value =
        serde_json::from_slice(&desk.read("run/poses/sparse/0/gausplat-solve.json")).unwrap();
    assert_checks_hold(&findings["control"]);
    let page = String::from_utf8(desk.read("run/report.html")).unwrap();
    assert!(
        page.contains("&lt;b&gt;point 4")
            && page.contains("&amp;15&amp;.png")
            && !page.contains("<b>")
    );
    assert!(
        page.contains("data:image/jpeg")
            && !page.contains(&*desk.path("").to_string_lossy())
            && !page.contains("http")
    );

    assert_eq!(desk.json("ortho run/splats.ply -o map.tif")["epsg"], 32632);
    let map = desk.json("ortho run/splats.ply -o map.tif --crs EPSG:3003");
    assert!(
        map["epsg"] == 3003 && (map["corner"][0].as_f64().unwrap() - 1_500_000.0).abs() < 200.0,
        "{map}"
    );
    assert!(
        desk.fails("ortho run/splats.ply -o map.tif --crs EPSG:3857").contains("true to scale")
    );
    assert!(desk.fails("train scene --gcp gcp_list.txt").contains("has its poses already"));
}
