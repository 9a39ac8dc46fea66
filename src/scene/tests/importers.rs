//! Each program's file for one camera, which stands at (1, 2, 3) and looks along +y with z up.

use glam::{DVec2, DVec3};
use serde_json::json;

use super::*;
use crate::scene::View;
use crate::testing::{as_editors_save, damage, message};

/// World to camera, by rows.
const ROTATION: &str = "1 0 0 0 0 -1 0 1 0";
const PLACE: DVec3 = DVec3::new(1.0, 2.0, 3.0);
/// The slope (0.3, 0.2), bent by k1 = 0.1, k2 = 0.2 and OpenCV's p1 = 0.01, then with f = 40 and
/// the centre at (18, 11).
const BENT: DVec2 = DVec2::new(30.24456, 19.21504);

fn pixel(view: &View, point: DVec3) -> DVec2 {
    let local = view.source.rotation * (point - view.source.position);
    view.distortion.apply_to_ray(local) * view.source.focal + view.source.centre
}

fn assert_is_the_camera(view: &View) {
    let got = pixel(view, PLACE + DVec3::new(0.6, 2.0, -0.4));
    assert!(got.abs_diff_eq(BENT, 1e-6), "{}: {got}", view.name);
}

fn reasons(scene: &Dataset) -> Vec<(&str, &str)> {
    scene.skipped.iter().map(|it| (it.name.as_str(), it.reason.as_str())).collect()
}

/// Opens a project by its folder and by its file, however that was saved, and then damages it.
fn check(project: &Project, name: &str, text: &str) -> Dataset {
    let usual = DatasetOptions::default();
    for bytes in as_editors_save(text) {
        put(&project.path(name), bytes);
        assert_is_the_camera(&project.open().unwrap().views[0]);
    }
    put(&project.path(name), text);
    damage(&project.path(name), "", || project.open_at(name, &usual).map(drop));
    project.open().unwrap()
}

#[test]
fn realityscan_csv_in_old_and_new_versions_and_from_a_spreadsheet() {
    let project = Project::new();
    project.photos("images/day 2", &["a, b.jpg"]);
    put(&project.path("site.ply"), cloud("1 9 3"));
    let row = "\"a, b.jpg\",1,2,3,0,90,0,45,0.0625,-0.03125,0.1,0.2,0,0,0,0.01\n";
    for text in [
        format!("#name,x,y,alt,heading,pitch,roll,f,px,py,k1,k2,k3,k4,t1,t2\n{row}"),
        format!("#cameras 1\n#name,x,y,alt,yaw,pitch,roll,f_35mm,px_norm,py_norm,k1,k2,k3,k4,t1,t2\n\n{row}"),
        "#name;x;y;alt;heading;pitch;roll;f;px;py;k1;k2;t2\na, b.jpg;1;2;3;0;90;0;45;0,0625;-0,03125;0,1;0,2;0,01\n;;;;\n".into(),
"#name,tx,ty,tz,R00,R01,R02,R10,R11,R12,R20,R21,R22,f_pix,px_pix,py_pix,k1,k2,t2,t1,k3,k4\n\"a, b.jpg\",-1,3,-2,1,0,0,0,0,-1,0,1,0,40,18,11,0.1,0.2,0.01,0,0,0\n".into(),
] { assert_eq!(check(&project, "site.csv", &text).points.len(), 1);
    }
    put(&project.path("site.csv"), "#name,x,y,alt,heading,pitch,roll,f\r\na.jpg,1,2,high,0,0,0,9");
    assert!(message(project.open()).ends_with("site.csv: line 2: alt is high, not a number"));
}

#[test]
fn realityscan_degrees_become_metres() {
    let project = Project::new();
    project.photos("images", &["a.jpg", "b.jpg"]);
    let rows = "a.jpg,10,45,100,90,90,0,36\nb.jpg,10,45.0001,100,0,0,0,36";
    put(&project.path("a.csv"), format!("#name,x,y,alt,heading,pitch,roll,f\n{rows}"));
    let scene = project.open().unwrap();
    let [a, b] = [0, 1].map(|it| scene.views[it].camera);
    assert!((b.position - a.position).abs_diff_eq(DVec3::new(0.0, 11.113, 0.0), 1e-3));
    assert!(a.forward().abs_diff_eq(DVec3::X, 1e-9) && scene.geo.unwrap().origin.longitude == 10.0);
}

#[test]
fn realityscan_xmp_as_attributes_or_elements_in_several_folders() {
    let xmp = |attributes: &str, elements: &str| {
        format!(
            r#"<x:xmpmeta xmlns:x="x"><rdf:Description xmlns:rdf="r" xmlns:xcr="c" xcr:FocalLength35mm="45"
            xcr:PrincipalPointU="0.0625" xcr:PrincipalPointV="-0.03125" {attributes}>{elements}
            <xcr:DistortionCoeficients>0.1 0.2 0 0 0 0.01</xcr:DistortionCoeficients></rdf:Description></x:xmpmeta>"#
        )
    };
    let project = Project::new();
    project.photos("images/left", &["a.jpg", "b.jpg"]).photos("images/right", &["a.jpg", "c.jpg"]);
    let posed = format!(r#"xcr:Rotation="{ROTATION}" xcr:Position="1 2 3""#);
    put(&project.path("images/right/a.xmp"), xmp(&posed, ""));
    put(&project.path("images/left/b.xmp"), xmp("", ""));
    put(&project.path("images/right/c.xmp"), xmp(&format!(r#"{posed} xcr:ComponentId="2""#), ""));
    let elements =
        format!("<xcr:Rotation>{ROTATION}</xcr:Rotation><xcr:Position>1 2 3</xcr:Position>");
    put(&project.path("images/left/a.xmp"), xmp("", &elements));
    let scene = project.open().unwrap();
    assert_eq!(
        scene.views.iter().map(View::name).collect::<Vec<_>>(),
        ["left/a.jpg", "right/a.jpg"]
    );
    scene.views.iter().for_each(assert_is_the_camera);
    assert_eq!(reasons(&scene)[0], ("left/b.jpg", "it was not aligned"));
    assert!(reasons(&scene)[1].1.contains("smaller part"));
}

fn metashape(cameras: &str, transform: &str) -> String {
    let size = r#"<resolution width="32" height="24"/>"#;
    let lens = format!(
        r#"{size}<calibration class="initial"><f>9</f></calibration><calibration class="adjusted">{size}
        <f>40</f><cx>2</cx><cy>-1</cy><k1>0.1</k1><k2>0.2</k2><p2>0.01</p2></calibration>"#
    );
    format!(
        r#"<?xml version="1.0" encoding="UTF-8"?>
        <document><chunk><sensors><sensor id="0" type="frame">{lens}</sensor>
        <sensor id="1" master_id="0">{lens}<rotation>0 0 1 0 1 0 -1 0 0</rotation><location>0.5 0 0</location></sensor>
        <sensor id="2" type="spherical"><resolution width="64" height="32"/></sensor></sensors>
        <components><component id="0"><transform>{transform}</transform></component></components>
        <cameras>{cameras}</cameras><transform>{transform}</transform></chunk></document>"#
    )
}

#[test]
fn metashape_with_groups_a_rig_a_spherical_sensor_and_a_moved_component() {
    let project = Project::new();
    project
        .photos("photos", &["a.JPG", "b.JPG", "c.JPG"])
        .save("photos/360/d.png", picture(64, 32));
    let matrix = "<transform>1 0 0 0.5 0 1 0 0 0 0 1 0 0 0 0 1</transform>";
    let cameras = format!(
        r#"<group label="day"><camera id="0" sensor_id="0" component_id="0" label="a">{matrix}</camera></group>
        <camera id="1" sensor_id="1" master_id="0" label="b"/><camera id="2" sensor_id="0" label="c"/>
        <camera id="3" sensor_id="2" component_id="0" label="d">{matrix}</camera>"#
    );
    let moved =
        "<rotation>1 0 0 0 0 1 0 -1 0</rotation><translation>0 2 3</translation><scale>2</scale>";
    let scene = check(&project, "export.xml", &metashape(&cameras, moved));
    assert_eq!((scene.views.len(), reasons(&scene)), (8, vec![("c", "it was not aligned")]));
    let second = scene.views[1].camera;
    assert!(
        second.position.abs_diff_eq(PLACE + DVec3::X, 1e-9)
            && second.forward().abs_diff_eq(DVec3::X, 1e-9)
    );

    put(&project.path("export.xml"), format!("<chunk><sensor>{}", "<a>".repeat(100_000)));
    assert!(message(project.open()).contains("128 elements deep"));
}

#[test]
fn metashape_on_the_earth_keeps_its_place_and_only_a_cloud_of_that_frame() {
    let project = Project::new();
    project.photos("photos", &["a.jpg"]);
    // On the equator at 90° east, looking down.
    let camera = r#"<camera sensor_id="0" label="a.jpg"><transform>1 0 0 0 0 0 -1 0 0 1 0 0 0 0 0 1</transform></camera>"#;
    put(&project.path("a.xml"), metashape(camera, "<translation>0 6378237 0</translation>"));
    put(&project.path("a.ply"), cloud("500000 12 0"));
    put(&project.path("b.ply"), cloud("-3 6378137 4"));
    let scene = project.open().unwrap();
    let origin = scene.geo.unwrap().origin;
    assert!(
        DVec3::new(origin.latitude, origin.longitude, origin.altitude)
            .abs_diff_eq(DVec3::new(0.0, 90.0, 100.0), 1e-6)
    );
    assert!(scene.views[0].camera.forward().abs_diff_eq(DVec3::NEG_Z, 1e-9));
    assert!(scene.points[0].position.abs_diff_eq(DVec3::new(3.0, 4.0, -100.0), 1e-6));
    assert!(scene.warnings[0].contains("a.ply, so they are not used"));
}

#[test]
fn opendronemap_gives_its_largest_part_its_points_and_its_origin() {
    let project = Project::new();
    project.photos("images", &["a.jpg", "b.jpg", "c.jpg"]);
    let camera = json!({"projection_type": "brown", "width": 64, "height": 48, "focal_x": 1.25, "focal_y": 1.25,
        "c_x": 0.0625, "c_y": -0.03125, "k1": 0.1, "k2": 0.2, "p1": 0.01, "p2": 0, "k3": 0});
    let shot = json!({"camera": "v2", "rotation": [std::f64::consts::FRAC_PI_2, 0, 0], "translation": [-1, 3, -2], "gps_position": [1, 2, 5]});
    let parts = json!([
        {"cameras": {"v2": camera}, "shots": {"c.jpg": shot}},
        {"cameras": {"v2": camera}, "shots": {"a.jpg": shot, "b.jpg": shot},
         "points": {"7": {"coordinates": [1, 9, 3], "color": [40.0, 50.0, 60.0]}},
         "reference_lla": {"latitude": 41.5, "longitude": -83.25, "altitude": 0}},
    ]);
    put(&project.path("opensfm/reconstruction.json"), "in the map's grid");
    put(&project.path("opensfm/undistorted/reconstruction.json"), "and a copy of that");
    let scene = check(&project, "opensfm/reconstruction.topocentric.json", &parts.to_string());
    assert_eq!(
        (scene.views.len(), scene.skipped.len(), scene.points[0].colour),
        (2, 1, [40, 50, 60])
    );
    let geo = scene.geo.unwrap();
    assert!(geo.origin.latitude == 41.5 && (geo.gps_error_m.unwrap() - 2.0).abs() < 1e-9);

    // Alone, reconstruction.json is in the grid. The origin is at 312,202.79 east and 4,596,708.23
    // north in zone 17, where grid north is 1.491° west of true north.
    std::fs::remove_file(project.path("opensfm/reconstruction.topocentric.json")).unwrap();
    put(&project.path("opensfm/reconstruction.json"), parts.to_string());
    put(&project.path("opensfm/reports/reconstruction.json"), "{}");
    for coords in as_editors_save("WGS84 UTM 17N\n312202 4596708\n1 2 3\n") {
        put(&project.path("odm_georeferencing/coords.txt"), coords);
        let scene = project.open().unwrap();
        let (camera, place) = (scene.views[0].camera, DVec3::new(0.161, 1.773, 3.0));
        assert!(
            camera.position.abs_diff_eq(place, 0.01) && scene.source.other_models.is_empty(),
            "{camera:?}"
        );
        assert!((camera.forward().x.asin().to_degrees() + 1.491).abs() < 0.002);
        assert!(
            (scene.points[0].position - camera.position)
                .normalize()
                .abs_diff_eq(camera.forward(), 1e-9)
        );
    }
}

#[test]
fn metashape_on_a_national_datum_is_placed_in_wgs84_and_on_an_unknown_one_nowhere() {
    let project = Project::new();
    project.photos("images", &["a.jpg"]);
    let camera = r#"<camera id="0" sensor_id="0" label="a"><transform>1 0 0 0 0 1 0 0 0 0 1 0 0 0 0 1</transform></camera>"#;
    // 52.5° north and 1.5° west on Airy's ellipsoid.
    let document =
        metashape(camera, "<translation>3889318.169 -101845.381 5036573.871</translation>");
    let geo = |code: u32| {
        let reference = format!(
            r#"<reference>PROJCS["a grid",AUTHORITY["EPSG","{code}"]]</reference></chunk>"#
        );
        put(&project.path("cameras.xml"), document.replace("</chunk>", &reference));
        project.open().unwrap().geo
    };
    let origin = geo(27700).unwrap().origin;
    assert!((origin.latitude - 52.50037).abs() + (origin.longitude + 1.50149).abs() < 5e-5);
    assert_eq!(geo(1), None);
}

#[test]
fn meshroom_in_three_versions_with_a_rig() {
    let project = Project::new();
    project.photos("images", &["a.jpg", "b.jpg", "c.jpg"]);
    let words = |text: &str| json!(text.split(' ').collect::<Vec<_>>());
    let view = |name: &str, pose: &str| json!({"viewId": "1", "poseId": pose, "intrinsicId": "4", "path": format!("D:\\scan\\images\\{name}")});
    let mut rigged = view("b.jpg", "5");
    (rigged["rigId"], rigged["subPoseId"], rigged["isPoseIndependant"]) =
        (json!("0"), json!("0"), json!("false"));
    for (version, mut lens) in [
        (
            "1 0 0",
            json!({"type": "brown", "pxFocalLength": "40", "principalPoint": words("18 11")}),
        ),
        (
            "1 2 6",
            json!({"type": "brown", "focalLength": "8", "sensorWidth": "6.4", "principalPoint": words("2 -1")}),
        ),
        (
            "1 2 11",
            json!({"type": "pinhole", "distortionType": "brown", "undistortionType": "none", "pixelRatio": "1",
            "focalLength": "45", "sensorWidth": "36", "principalPoint": words("2 -1")}),
        ),
    ] {
        (lens["intrinsicId"], lens["width"], lens["height"]) =
            (json!("4"), json!("32"), json!("24"));
        lens["distortionParams"] = words("0.1 0.2 0 0.01 0");
        let file = json!({
            "version": words(version),
            "views": [view("a.jpg", "5"), rigged, view("c.jpg", "6")],
            "intrinsics": [lens],
            "poses": [{"poseId": "5", "pose": {"transform": {"rotation": words("1 0 0 0 0 1 0 -1 0"), "center": words("1 2 3")}}}],
            "rigs": [{"rigId": "0", "subPoses": [{"pose": {"rotation": words("1 0 0 0 1 0 0 0 1"), "center": words("0 0 2")}}]}],
            "structure": [{"X": words("1 9 3"), "color": words("40 50 60")}],
        });
        let scene = check(&project, "cameras.sfm", &file.to_string());
        assert_eq!(
            (reasons(&scene), scene.points.len()),
            (vec![("c.jpg", "it was not aligned")], 1)
        );
        assert_eq!(scene.views[1].camera.position, PLACE + 2.0 * DVec3::Y);
    }
}

#[test]
fn polycam_takes_corrected_cameras_if_there_are_any_and_ignores_their_rim() {
    let project = Project::new();
    for (prefix, x) in [("", 7.0), ("corrected_", 1.0)] {
        let mut camera = json!({"fx": 40, "fy": 40, "cx": 18, "cy": 11, "width": 32, "height": 24});
        let matrix = [[1.0, 0.0, 0.0, x], [0.0, 0.0, -1.0, 2.0], [0.0, 1.0, 0.0, 3.0]];
        for (row, column) in (0..12).map(|it| (it / 4, it % 4)) {
            camera[format!("t_{row}{column}")] = json!(matrix[row][column]);
        }
        put(&project.path(&format!("keyframes/{prefix}cameras/81.json")), camera.to_string());
        project.photos(&format!("keyframes/{prefix}images"), &["81.jpg"]);
        let view = project.open().unwrap().views.remove(0);
        assert_eq!(project.local(view.path().unwrap()), format!("keyframes/{prefix}images/81.jpg"));
        assert_eq!(pixel(&view, DVec3::new(x + 0.5, 4.0, 2.5)), DVec2::new(28.0, 21.0));
        let counted = view.load().unwrap().texels.iter().filter(|texel| texel[3] != 0).count();
        assert_eq!(counted, if prefix.is_empty() { 32 * 24 } else { 22 * 14 });
    }
    put(&project.path("room.ply"), cloud("9 -1 13"));
    let turned = json!({"alignmentTransform": [0, -1, 0, 0, 1, 0, 0, 0, 0, 0, 1, 0, 0, 0, 10, 1]});
    put(&project.path("mesh_info.json"), turned.to_string());
    assert_eq!(project.open().unwrap().points[0].position, DVec3::new(1.0, 9.0, 3.0));
}
