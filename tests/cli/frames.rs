//! Models that are moved, renamed or merged, or that outlive their run.

use gausplat::{Camera, Model, Splats};
use glam::{DAffine3, DVec3};

use super::stage::{level_disc, random};
use super::*;

const SMALL: &str = "--steps 30 --max-splats 1500 --downscale 8 --eval";

fn psnr(output: Output) -> f64 {
    assert!(output.status.success(), "{}", stderr(&output));
    serde_json::from_slice::<Value>(&output.stdout).unwrap()["psnr"].as_f64().unwrap()
}

fn place(desk: &Desk, latitude: f64, longitude: f64) {
    let origin =
        format!(r#"{{"latitude": {latitude}, "longitude": {longitude}, "altitude": 200}}"#);
    desk.write(
        "scene/sparse/0/gausplat-geo.json",
        format!(r#"{{"format": 1, "origin": {origin}}}"#),
    );
}

#[test]
fn a_moved_model_keeps_its_frame_under_any_name_and_anywhere() {
    let desk = Desk::new();
    desk.copy_tiny("scene");
    desk.run(&format!("train scene -o run {SMALL}"));
    let expected = psnr(desk.elsewhere("eval run/splats.ply --json"));
    let assert_scores =
        |output, what: &str| assert!((psnr(output) - expected).abs() < 0.3, "{what}");
    for format in ["ply", "compressed.ply", "sog", "glb", "spz", "splat"] {
        desk.run(&format!("convert run/splats.ply run/moved.{format} --rotate 0,40,0 --scale 2"));
        desk.rename(&format!("run/moved.{format}"), &format!("run/final.{format}"));
        assert_scores(desk.elsewhere(&format!("eval run/final.{format} --json")), format);
        // Without its sidecar, the cache knows it, or its own mark does.
        desk.rename(&format!("run/final.{format}"), &format!("away/a.{format}"));
        assert_scores(
            desk.command(&format!("eval away/a.{format} --json")).output().unwrap(),
            format,
        );
        if !format.starts_with("sp") {
            assert_scores(
                desk.elsewhere(&format!("eval away/a.{format} --scene scene --downscale 8 --json")),
                format,
            );
        }
    }
    // A move that was saved over the result does not outlive it.
    desk.run("convert run/splats.ply run/splats.ply --scale 3 --overwrite");
    desk.run(&format!("train scene -o run {SMALL} --overwrite"));
    assert_scores(desk.elsewhere("eval run/splats.ply --json"), "trained again");
}

#[test]
fn a_model_outlives_its_run_and_is_not_taken_for_the_next_ones() {
    let desk = Desk::new();
    desk.copy_tiny("scene");
    place(&desk, 41.5, -83.25);
    desk.run(&format!("train scene -o run {SMALL}"));
    desk.run("convert run/splats.ply maps/ohio.sog --upright");
    desk.run("convert run/splats.ply web/lod-meta.json");
    desk.write("run/kept.ply", desk.read("run/splats.ply"));
    place(&desk, 48.1, 11.6);
    desk.run(&format!("train scene -o run {SMALL} --overwrite"));
    let epsg = |model: &str| {
        let output = desk.elsewhere(&format!("ortho {model} -o map.tif --pixel-size 0.1 --json"));
        serde_json::from_slice::<Value>(&output.stdout).unwrap()["epsg"].as_u64()
    };
    assert_eq!(
        ["maps/ohio.sog", "run/kept.ply", "run/splats.ply"].map(epsg),
        [Some(32617), None, Some(32632)]
    );

    let text = |name| String::from_utf8_lossy(&desk.read(name)).into_owned();
    let home = desk.path("").file_name().unwrap().to_string_lossy().into_owned();
    for shared in ["maps/ohio.sog", "web/lod-meta.json", "web/lod-meta.json.frame.json"] {
        assert!(!text(shared).contains("latitude") && !text(shared).contains(&home), "{shared}");
    }
    assert!(
        !text("maps/ohio.sog.frame.json").contains(&home)
            && !text("maps/ohio.sog.frame.json").contains("..")
    );
}

/// A mottled field, photographed from straight above at one heading, in a map's coordinates.
fn survey(desk: &Desk, scene: &str, frame: DAffine3) {
    let mut random = random();
    let disc = |cell: usize| {
        let [x, y] = [cell % 100, cell / 100].map(|it| 0.3 * it as f32 - 15.0);
        level_disc([x, y, 0.0], 0.2, [(); 3].map(|()| 0.1 + 0.8 * random()))
    };
    let camera = |index: u32| {
        let [x, y] = [index % 7, index / 7].map(|it| 3.0 * f64::from(it) - 9.0);
        Camera::looking_at([x, y, 5.0], [x, y, 0.0], [0.0, 1.0, 0.0], [64, 64], 1.3)
    };
    let field = Splats::from(Vec::from_iter((0..10_000).map(disc)));
    desk.photograph(scene, &field, &Vec::from_iter((0..49).map(camera)), frame);
}

#[test]
fn a_survey_with_no_points_is_still_a_survey() {
    let desk = Desk::new();
    survey(&desk, "site", DAffine3::IDENTITY);
    let settings = |run: &str| {
        desk.run(&format!("train site -o {run} --steps 1"));
        let config: toml::Table =
            String::from_utf8(desk.read(&format!("{run}/config.toml"))).unwrap().parse().unwrap();
        let up = desk.json(&format!("info {run}/splats.ply"))["up"][2].as_f64().unwrap();
        [
            config["restraint"]["largest"].as_float().unwrap(),
            config["loss"]["faintest"].as_float().unwrap(),
            up,
        ]
    };
    let with_points = settings("with");
    desk.write("site/sparse/0/points3D.txt", "");
    let without = settings("without");
    assert!(
        DVec3::from(with_points).abs_diff_eq(DVec3::new(0.3, 0.02, 1.0), 1e-3),
        "{with_points:?}"
    );
    assert!(DVec3::from(without).abs_diff_eq(with_points.into(), 0.01), "{without:?}");
    let splats = Splats::load(desk.path("without/splats.ply")).unwrap();
    assert!(
        2 * splats.as_slice().iter().filter(|it| it.position[2].abs() < 0.5).count() > splats.len()
    );
}

#[test]
fn a_recentred_file_does_not_tell_where_on_the_map_it_was() {
    let desk = Desk::new();
    survey(&desk, "site", DAffine3::from_translation(DVec3::new(465_000.0, 5_430_000.0, 0.0)));
    desk.run("train site -o run --steps 1 --eval");
    desk.run("convert run/splats.ply web/a.ply --recentre");
    let header = String::from_utf8_lossy(&desk.read("web/a.ply")[..600]).into_owned();
    assert!(
        header.contains("gausplat frame") && !header.contains("5430") && !header.contains("5429"),
        "{header}"
    );
    let expected = psnr(desk.elsewhere("eval run/splats.ply --json"));
    assert!((psnr(desk.elsewhere("eval web/a.ply --scene site --json")) - expected).abs() < 0.05);
    std::fs::remove_file(desk.path("web/a.ply.frame.json")).unwrap();
    assert!(stderr(&desk.elsewhere("eval web/a.ply --scene site")).contains("has been moved"));
}

#[test]
fn a_scene_whose_poses_have_changed_is_not_taken_for_the_runs() {
    let desk = Desk::new();
    survey(&desk, "site", DAffine3::IDENTITY);
    desk.run("train site -o run --steps 1 --eval");
    survey(&desk, "site", DAffine3::from_rotation_z(1.0));
    assert!(desk.fails("eval run/splats.ply").contains("no longer has the poses"));
}

#[test]
fn cameras_that_face_away_from_their_points_do_not_train() {
    let desk = Desk::new();
    survey(&desk, "site", DAffine3::IDENTITY);
    desk.write("site/sparse/0/points3D.txt", "1 0 0 10 9 9 9 0\n2 1 1 10 9 9 9 0\n");
    assert!(desk.fails("train site").contains("face away from its points"));
}

#[test]
fn models_in_unrelated_frames_or_of_two_kinds_are_not_merged() {
    let desk = Desk::new();
    for (run, angle) in [("a", 0.0), ("b", 1.0)] {
        survey(&desk, "site", DAffine3::from_rotation_z(angle));
        desk.run(&format!("train site -o given-{run} --steps 1"));
        desk.write("site/sparse/0/.gausplat-solved", "");
        desk.run(&format!("train site -o solved-{run} --steps 1"));
        std::fs::remove_file(desk.path("site/sparse/0/.gausplat-solved")).unwrap();
    }
    desk.run("merge given-a/splats.ply given-b/splats.ply -o both.ply");
    desk.run("merge solved-a/splats.ply solved-a/splats.ply -o both.ply");
    let unrelated = "merge solved-a/splats.ply solved-b/splats.ply -o both.ply";
    assert!(desk.fails(unrelated).contains("a frame of their own"));
    desk.run(&format!("{unrelated} --as-placed"));
    assert_eq!(Model::load(desk.path("both.ply")).unwrap().cameras().len(), 98);
    desk.run("train site -o smooth --steps 1 --antialias");
    assert!(
        desk.fails("merge given-b/splats.ply smooth/splats.ply -o both.ply")
            .contains("--antialias")
    );
}

#[test]
fn every_version_of_the_sidecar_is_read() {
    let cameras = |name: &str| {
        Model::load(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data").join(name))
            .unwrap()
            .cameras()
    };
    for name in ["frame-v1/moved.splat", "frame-v3/moved.splat"] {
        let camera = cameras(name)[0];
        assert_eq!(
            (camera.position(), camera.axes()[2]),
            ([1.0, 12.0, 3.0], [0.0, -1.0, 0.0]),
            "{name}"
        );
    }
    let merged = cameras("frame-v2/merged.splat");
    assert_eq!(
        Vec::from_iter(merged.iter().map(Camera::position)),
        [[0.0, 0.0, -5.0], [7.0, 0.0, -5.0]]
    );
}
