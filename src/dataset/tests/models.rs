use std::fs;

use glam::{DVec2, DVec3};

use super::*;
use crate::dataset::lens::LensModel;
use crate::dataset::reconstruction::Importer;
use crate::dataset::{Point, Split, read_point_cloud};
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
    assert!(message(LensModel::with_id(17)).contains("EQUIRECTANGULAR"));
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
        crate::camera::upward(&scene.views.iter().map(|it| it.camera).collect::<Vec<_>>()).z
            > 0.999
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
                [Point { position: DVec3::new(1.0, 2.0, 3.0), colour: [40, 50, 60] }]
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

fn transforms(top: &str, files: &[&str]) -> String {
    let frame = |file| {
        format!(
            r#"{{"file_path": "{file}", "transform_matrix": [[2,0,0,5], [0,0,-2,6], [0,2,0,7]]}}"#
        )
    };
    format!("{{{top},\n\"frames\": [{}]}}", files.iter().map(frame).collect::<Vec<_>>().join(",\n"))
}

const CLOUD: &str = "ply\nformat ascii 1.0\nelement vertex 1\nproperty double x\nproperty double y\nproperty double z\n\
    property float red\nproperty float green\nproperty float blue\nend_header\n465000.001 2 3 1 0.2 0\n";

#[test]
fn reads_nerfstudio_transforms_however_they_were_saved() {
    let project = Project::new();
    project.photos("images_2", &["a.png"]);
    put(&project.path("seeds.ply"), CLOUD);
    let top = r#""fl_x": 60, "fl_y": 62.0, "cx": 30, "cy": 26, "w": 64.0, "h": 48, "k1": 0.1, "ply_file_path": "seeds.ply""#;
    for bytes in as_editors_save(&transforms(top, &[r".\\images\\a.png"])) {
        put(&project.path("transforms.json"), bytes);
        let scene = project.open().unwrap();
        let (view, camera) = (&scene.views[0], scene.views[0].camera);
        assert_eq!((view.name.as_str(), view.lens_model), ("a.png", "FULL_OPENCV"));
        assert_eq!((camera.focal, camera.centre), (DVec2::new(30.0, 31.0), DVec2::new(15.0, 13.0)));
        assert_eq!(
            (camera.position, camera.forward(), camera.up()),
            (DVec3::new(5.0, 6.0, 7.0), DVec3::Y, DVec3::Z)
        );
        assert_eq!(
            scene.points,
            [Point { position: DVec3::new(465_000.001, 2.0, 3.0), colour: [255, 51, 0] }]
        );
    }
    put(&project.path("transforms.json"), transforms(r#""fl_x": 60,"#, &[]));
    assert!(message(project.open()).contains("transforms.json: key must be a string at line 1"));
    put(
        &project.path("transforms.json"),
        transforms(r#""camera_model": "EQUIRECTANGULAR""#, &["a.png"]),
    );
    assert!(message(project.open()).contains("EQUIRECTANGULAR"));
}

#[test]
fn a_blender_scene_has_its_own_split() {
    let project = Project::new();
    project.photos("train", &["r_0.png", "r_1.png"]).photos("test", &["r_0.png"]);
    let top = format!(r#""camera_angle_x": {}"#, 2.0 * 0.5f64.atan());
    put(&project.path("transforms_train.json"), transforms(&top, &["./train/r_0", "./train/r_1"]));
    put(&project.path("transforms_test.json"), transforms(&top, &["./test/r_0"]));
    let scene = project.open().unwrap();
    let test = scene.split(Split::Test);
    assert_eq!(
        (scene.views.len(), test.len(), project.local(test[0].path().unwrap()).as_str()),
        (3, 1, "test/r_0.png")
    );
    assert!(test[0].camera.focal.abs_diff_eq(DVec2::splat(32.0), 1e-9));
    assert_eq!(test[0].camera.centre, DVec2::new(16.0, 12.0));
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
                let (importer, path) = &Importer::find_all(&project.path(folder))[0];
                (importer.read)(path)?.read_points().map(drop)
            });
        }
    }
    let (json, cloud) = (project.path("json/transforms.json"), project.path("cloud.ply"));
    project.photos("json", &["a.png"]);
    put(&json, transforms(r#""fl_x": 30, "w": 32, "h": 24, "k1": 0.1"#, &["a.png"]));
    damage(&json, "transforms.json", || {
        project.open_at("json", &DatasetOptions::default())?.views[0].load().map(drop)
    });
    put(&cloud, CLOUD);
    damage(&cloud, "cloud.ply", || read_point_cloud(&cloud).map(drop));
}
