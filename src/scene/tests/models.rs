use std::fs;

use glam::{DVec2, DVec3};

use super::*;
use crate::geometry::LensModel;
use crate::scene::discover::choose::read_models;
use crate::scene::points::Track;
use crate::scene::{Point, Split};
use crate::testing::{as_editors_save, damage, in_repository, message};

#[test]
fn lenses_agree_with_pycolmap() {
    let table = fs::read_to_string(in_repository("tests/data/lenses.txt")).unwrap();
    assert_eq!(table.lines().count(), 17);
    for line in table.lines() {
        let words: Vec<_> = line.split(' ').collect();
        let numbers: Vec<f64> = words[2..].iter().map(|word| word.parse().unwrap()).collect();
        let model = LensModel::with_id(words[0].parse().unwrap()).unwrap();
        let (parameters, rays) = numbers.split_at(model.parameters());
        let lens = model.lens(DVec2::ONE, parameters).unwrap();
        assert_eq!(lens.model, words[1]);
        for ray in rays.chunks(4) {
            let pixel = lens.distortion.apply(DVec2::from_slice(ray)) * lens.focal + lens.centre;
            assert!(
                pixel.abs_diff_eq(DVec2::from_slice(&ray[2..]), 1e-6),
                "{}: {pixel} for {ray:?}",
                lens.model
            );
        }
    }
    assert_eq!(message(LensModel::with_id(18)), "unknown camera model 18");
}

#[test]
fn reads_a_binary_model_from_pycolmap() {
    let scene =
        Dataset::open_with(in_repository("assets/tiny"), &DatasetOptions::default()).unwrap();
    let camera = scene.views[0].camera;
    assert_eq!(
        (scene.views.len(), scene.points.len(), scene.split(Split::Test).len()),
        (40, 4000, 5)
    );
    assert_eq!((camera.focal, camera.centre), (DVec2::splat(370.0), DVec2::new(160.0, 120.0)));
    assert!(
        camera
            .position
            .abs_diff_eq(DVec3::new(4.1 * 0.52f64.cos(), 0.0, 4.1 * 0.52f64.sin() + 0.1), 1e-5)
    );
    assert!(
        crate::geometry::up::from_cameras(
            &scene.views.iter().map(|it| it.camera).collect::<Vec<_>>(),
            0.0
        )
        .z > 0.999
    );
}

#[test]
fn text_models_read_the_same_however_they_were_saved() {
    let project = Project::new();
    project.photos("images", &["a b.png", "1 2.png"]).model(
        "sparse",
        PINHOLE,
        &["a b.png", "1 2.png"],
    );
    let files =
        ["cameras", "images", "points3D"].map(|stem| project.path(&format!("sparse/{stem}.txt")));
    let texts = files.each_ref().map(|path| fs::read_to_string(path).unwrap());
    for observations in ["1.5 2.5 -1\n", "\n", ""] {
        for (encoding, ending) in [(0, "\n"), (0, "\r"), (1, "\n"), (2, "\n")] {
            for (path, text) in files.iter().zip(&texts) {
                let text = text.replace("1.5 2.5 -1\n", observations).replace('\n', ending);
                put(path, &as_editors_save(&text)[encoding]);
            }
            let scene = project.open().unwrap();
            let views: Vec<_> =
                scene.views.iter().map(|it| (it.name.as_str(), it.camera.position.x)).collect();
            assert_eq!(views, [("1 2.png", -1.0), ("a b.png", 0.0)]);
            assert_eq!(
                scene.points,
                [Point { track: Track::of(vec![0]), ..Point::new([1.0, 1.0, 3.0], [40, 50, 60]) }]
            );
        }
    }
}

#[test]
fn broken_cameras_are_skipped_and_broken_lines_are_named() {
    let project = Project::new();
    project.photos("images", &["a.png", "b.png", "c.png"]).model("sparse", PINHOLE, &[]);
    put(
        &project.path("sparse/images.txt"),
        "1 1 0 0 0 0 0 0 1 a.png\n2 0 0 0 0 0 0 0 1 b.png\n3 1 0 0 0 0 0 0 9 c.png",
    );
    let reasons: Vec<_> = project.open().unwrap().skipped.into_iter().map(|it| it.reason).collect();
    assert_eq!(reasons, ["its pose is impossible", "the model has no camera 9"]);
    for ending in ["\n", "\r\n", "\r"] {
        let lines = ["# a comment", "", "1 PINHOLE 32 24 30,5 30 16 12"];
        put(&project.path("sparse/cameras.txt"), lines.join(ending));
        assert!(
            message(project.open())
                .ends_with("cameras.txt: line 3: 30,5 is not the kind of number expected")
        );
    }
}

#[test]
fn damaged_models_never_panic() {
    let project = Project::new();
    project.model("text", "OPENCV 32 24 30 30 16 12 0.1 0 0 0", &["a.png", "b.png"]);
    for stem in ["cameras", "images", "points3D"] {
        let name = format!("{stem}.bin");
        let mut bytes = fs::read(in_repository("assets/tiny/sparse/0").join(&name)).unwrap();
        if stem == "points3D" {
            bytes = [&5u64.to_le_bytes(), &bytes[8..8 + 5 * 51]].concat();
        }
        put(&project.path("binary").join(name), bytes);
    }
    for (folder, extension) in [("text", "txt"), ("binary", "bin")] {
        for name in ["cameras", "images", "points3D"].map(|stem| format!("{stem}.{extension}")) {
            damage(&project.path(folder).join(&name), &name, || {
                let cloud = &read_models(&project.path(folder))?.read[0].clouds[0];
                (cloud.read)(&cloud.path).map(drop)
            });
        }
    }
}

#[test]
fn what_is_not_finite_is_left_out_however_it_is_spelled() {
    let project = Project::new();
    project.photos("images", &["a.png", "b.png", "c.png"]).model("sparse", PINHOLE, &[]);
    put(
        &project.path("sparse/cameras.txt"),
        format!("1 {PINHOLE}\n2 PINHOLE 32 24 1.#INF 30 16 12"),
    );
    let images = "1 1 0 0 0 0 0 0 1 a.png\n1 -nan(ind) -1\n2 -1.#IND 0 0 0 0 0 0 1 b.png\n\n3 1 0 0 0 0 0 0 2 c.png";
    put(&project.path("sparse/images.txt"), images);
    put(
        &project.path("sparse/points3D.txt"),
        "1 0 0 3 9 9 9 0\n2 -nan(ind) 0 3 9 9 9 0\n3 0 inf 3 9 9 9 0",
    );
    let scene = project.open().unwrap();
    assert_eq!((scene.views.len(), scene.skipped.len(), scene.points.len()), (1, 2, 1));
    assert!(
        scene.warnings.concat().starts_with("left out 2 of the points"),
        "{:?}",
        scene.warnings
    );
}

#[test]
fn a_cloud_stands_in_for_an_empty_list_if_the_cameras_see_it() {
    let project = Project::new();
    project.photos("images", &["a.png"]).model("sparse", PINHOLE, &["a.png"]);
    put(&project.path("sparse/points3D.txt"), "# none");
    for (point, used, warning) in
        [("0 0 3", 1, ""), ("9 0 3", 0, "another coordinate system"), ("0 0 -3", 0, "face away")]
    {
        put(&project.path("sparse/fused.ply"), cloud(point));
        let scene = project.open().unwrap();
        assert_eq!((scene.points.len(), scene.warnings.len()), (used, 1 - used));
        assert!(scene.warnings.concat().contains(warning));
    }
    put(&project.path("sparse/points3D.txt"), "1 0 0 -3 9 9 9 0");
    let scene = project.open().unwrap();
    assert!(scene.points.len() == 1 && scene.warnings[0].contains("axis convention"));
}
