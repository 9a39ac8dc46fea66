use glam::{DVec2, DVec3};

use super::*;
use crate::scene::{Point, Split, read_point_cloud};
use crate::testing::{as_editors_save, damage, message};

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
        assert_eq!(scene.points, [Point::new([465_000.001, 2.0, 3.0], [255, 51, 0])]);
    }
    put(&project.path("transforms.json"), transforms(r#""fl_x": 60,"#, &[]));
    assert!(message(project.open()).contains("transforms.json: key must be a string at line 1"));
    put(
        &project.path("transforms.json"),
        transforms(r#""camera_model": "ORTHOPHOTO""#, &["a.png"]),
    );
    assert!(message(project.open()).contains("ORTHOPHOTO"));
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
fn damaged_files_never_panic() {
    let project = Project::new();
    let (json, cloud) = (project.path("json/transforms.json"), project.path("cloud.ply"));
    project.photos("json", &["a.png"]);
    put(&json, transforms(r#""fl_x": 30, "w": 32, "h": 24, "k1": 0.1"#, &["a.png"]));
    damage(&json, "transforms.json", || {
        project.open_at("json", &DatasetOptions::default())?.views[0].load().map(drop)
    });
    put(&cloud, CLOUD);
    damage(&cloud, "cloud.ply", || read_point_cloud(&cloud).map(drop));
}

fn open(top: &str, options: &DatasetOptions) -> crate::scene::View {
    let project = Project::new();
    put(&project.photos(".", &["a.png"]).path("transforms.json"), transforms(top, &["a.png"]));
    project.open_at("", options).unwrap().views.remove(0)
}

#[test]
fn k4_multiplies_unless_the_lens_is_opencvs() {
    let gain = |terms: &str, options: &DatasetOptions| {
        open(&format!(r#""fl_x": 30, "w": 32, "h": 24, {terms}"#), options)
            .distortion
            .apply(DVec2::X * 0.5)
            .x
            / 0.5
    };
    let (usual, polynomial, rational) = (DatasetOptions::default(), 1.0 + 2.0 / 256.0, 1.0 / 1.5);
    assert_eq!(gain(r#""k4": 2"#, &usual), polynomial);
    assert_eq!(gain(r#""k1": 9, "distortion_params": [0, 0, 0, 2, 0, 0]"#, &usual), polynomial);
    assert_eq!(gain(r#""distortion_params": [0, 0, 0, 0, 0, 0.5]"#, &usual), 1.75);
    assert_eq!(gain(r#""k4": 2, "camera_model": "FULL_OPENCV""#, &usual), rational);
}

#[test]
fn without_a_size_the_photo_gives_it() {
    for (top, intrinsics) in [
        (r#""fl_x": 30, "fl_y": 31"#, [30.0, 31.0, 16.0, 12.0]),
        (r#""fl_x": 30, "cx": 18, "cy": 11"#, [30.0, 30.0, 18.0, 11.0]),
        (r#""fl_x": 120, "cx": 64, "cy": 48"#, [30.0, 30.0, 16.0, 12.0]),
        (r#""camera_angle_y": 1.5707963267948966"#, [12.0, 12.0, 16.0, 12.0]),
    ] {
        let got = glam::DVec4::from(open(top, &DatasetOptions::default()).camera.intrinsics());
        assert!(got.abs_diff_eq(intrinsics.into(), 1e-9), "{top}: {got}");
    }
}

#[test]
fn frames_that_are_not_finite_are_left_out_of_a_file_of_any_name() {
    let project = Project::new();
    project.photos(".", &["a.png", "b.png"]);
    let whole = transforms(r#""fl_x": 30"#, &["a.png", "b.png"]);
    for word in ["NaN", "-Infinity", "null", "\"nan\"", "-nan(ind)", "1e999"] {
        put(&project.path("poses v2.json"), whole.replacen("0,0,5", &format!("0,0,{word}"), 1));
        let scene = project.open().unwrap();
        assert_eq!([&scene.skipped[0].name, &scene.views[0].name], ["a.png", "b.png"], "{word}");
    }
}

#[test]
fn test_poses_without_photos_leave_the_usual_split() {
    let project = Project::new();
    project.photos("train", &["1.png", "2.png"]);
    put(
        &project.path("transforms_train.json"),
        transforms(r#""fl_x": 30"#, &["train/1.png", "train/2.png"]),
    );
    for test in
        [transforms(r#""fl_x": 30"#, &["test/2.png", "test/3.png"]), r#"{"fl_x": 30}"#.into()]
    {
        put(&project.path("transforms_test.json"), test);
        let scene = project.open().unwrap();
        assert_eq!(scene.views.iter().map(|it| it.held_out).collect::<Vec<_>>(), [true, false]);
        assert!(scene.skipped.is_empty() && scene.warnings[0].contains("has no photos"));
    }
}

#[test]
fn an_edited_file_wins_over_its_colmap_model_and_gets_its_points() {
    let (project, names) = (Project::new(), ["a.png", "b.png", "c.png", "deleted.png"]);
    project.photos("images", &names).model("colmap/sparse/0", PINHOLE, &names);
    put(&project.path("colmap/sparse/0/points3D.txt"), "1 -1 0.5 8 9 9 9 0");
    // COLMAP's (x, y, z) is at (2x + 5, 2z, −2y).
    let frame = |(index, name): (usize, &&str)| {
        let matrix = [[1, 0, 0, 5 - 2 * index as i32], [0, 0, -1, 0], [0, 1, 0, 0]];
        serde_json::json!({"file_path": format!("images/{name}"), "transform_matrix": matrix})
    };
    let frames: Vec<_> = names[..3].iter().enumerate().map(frame).collect();
    put(
        &project.path("transforms.json"),
        serde_json::json!({"fl_x": 30, "frames": frames}).to_string(),
    );
    let scene = project.open().unwrap();
    assert_eq!((scene.source.format, scene.views.len()), ("transforms.json", 3));
    assert!(scene.points[0].position.abs_diff_eq(DVec3::new(3.0, 16.0, -1.0), 1e-9));
}
