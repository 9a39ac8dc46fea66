use glam::{DQuat, DVec2, DVec3, UVec2};

use super::sheet::{Sheet, Wishes};
use crate::geometry::crs::Crs;
use crate::geometry::{Camera, GeoReference, Geodetic, Placement, Similarity};
use crate::scene::View;
use crate::sfm::{Control, GcpList, root_mean_square};
use crate::splats::{Splat, Splats};
use crate::testing::{as_editors_save, damage, message, put};

#[test]
fn coordinate_systems_are_read_in_each_spelling_and_maps_get_the_right_zone() {
    let code = |text: &str, x, y| {
        Crs::parse(text).unwrap().for_a_map_at(DVec3::new(x, y, 0.0)).unwrap().code().unwrap()
    };
    for text in [
        "EPSG:32617",
        "epsg: 32617+5703",
        "WGS84 UTM 17N",
        "+proj=utm +zone=17 +datum=WGS84 +units=m",
    ] {
        assert_eq!(code(text, 1e5, 4.5e6), 32617, "{text}");
    }
    assert_eq!(
        [code("EPSG:4326", -83.3, 41.0), code("WGS84", 151.2, -33.9), code("EPSG:3857", 1e6, 6e6)],
        [32617, 32756, 32632]
    );
    assert_eq!(
        [
            code("EPSG:2056", 2.6e6, 1.2e6),
            code("EPSG:27700", 4e5, 3e5),
            code("EPSG:3734", 2e6, 6e5)
        ],
        [2056, 27700, 3734]
    );
    for text in ["EPSG:1", "EPSG:99999", "WGS84 UTM 61N", "+proj=flat", "metres"] {
        assert!(message(Crs::parse(text)).contains("unknown coordinate system"), "{text}");
    }
}

#[test]
fn a_geo_reference_turns_by_the_grids_convergence() {
    // 45° north is 4,982,950.4 m up a zone's middle; 2° east of that, grid north is 1.414° off.
    let at = |longitude| {
        let geo = GeoReference::new(Geodetic { latitude: 45.0, longitude, altitude: 0.0 }, None);
        Placement::on_earth(&geo, &Similarity::IDENTITY, DVec3::ZERO, None).unwrap()
    };
    let (middle, east) = (at(9.0), at(11.0).to_map.rotation * DVec3::Y);
    assert!(middle.to_map.translation.distance(DVec3::new(500_000.0, 4_982_950.4, 0.0)) < 0.1);
    assert!(middle.epsg == Some(32632) && (middle.to_map.scale - 0.9996).abs() < 1e-6);
    assert!((east.x.asin().to_degrees() + 1.414).abs() < 0.002, "{east}");
}

#[test]
fn a_list_is_read_as_editors_save_it() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("gcp_list.txt");
    let text = "# site\nWGS84 UTM 32N\n1 2 3 10 20 a b.JPG gate extra\n\n1\t2\t3\t11.5\t21\tc.jpg\tgate\n4 5 6 7 8 a.png\n";
    for bytes in as_editors_save(text) {
        put(&path, bytes);
        let points = GcpList::read(&path).unwrap().points;
        assert_eq!(points.iter().map(|it| it.name.as_str()).collect::<Vec<_>>(), ["gate", "2"]);
        assert_eq!(
            points[0].marks,
            [("a b.JPG".into(), DVec2::new(10.0, 20.0)), ("c.jpg".into(), DVec2::new(11.5, 21.0))]
        );
    }
    put(&path, text);
    damage(&path, "gcp_list.txt", || GcpList::read(&path).map(drop));
}

#[test]
fn control_points_give_the_placement_in_spite_of_a_wrong_mark_or_a_missing_height() {
    let rotation =
        Similarity::from_rotation(DQuat::from_rotation_z(2.0) * DQuat::from_rotation_x(0.1));
    let truth = Similarity { scale: 7.0, translation: DVec3::new(5e5, 4e6, 300.0), ..rotation };
    let view = |index: u32| {
        let place = DVec2::from_angle(index.into()).extend(5.0);
        let camera = Camera::look_at(place, DVec3::ZERO, DVec3::Y, UVec2::splat(200), 1.0);
        View::from_rgb(&format!("{index}.jpg"), camera, &vec![[0; 3]; 200 * 200]).unwrap()
    };
    let (views, folder): (Vec<_>, _) = ((0..6).map(view).collect(), tempfile::tempdir().unwrap());
    let fit = |points: &[[f64; 3]], spoil: fn(usize, &mut DVec3, &mut DVec2)| {
        let mut text = "EPSG:32617\n".to_owned();
        for (index, (&point, view)) in
            points.iter().flat_map(|it| views.iter().map(move |view| (it, view))).enumerate()
        {
            let (mut place, mut pixel) =
                (truth.apply(point.into()), view.camera.sees(point.into()).unwrap().0);
            spoil(index, &mut place, &mut pixel);
            text += &format!(
                "{} {} {} {} {} {}\n",
                place.x, place.y, place.z, pixel.x, pixel.y, view.name
            );
        }
        put(&folder.path().join("gcp.txt"), text);
        let list = GcpList::read(&folder.path().join("gcp.txt"))?;
        let control = Control::locate(&list, &views)?;
        control
            .fit(&Similarity::IDENTITY, &["1".into()])
            .map(|(_, residuals)| (residuals, control.warnings.len()))
    };
    let site =
        [[0.0, 0.0, 0.5], [1.0, 1.0, 0.0], [-1.0, 1.0, 0.2], [1.0, -1.0, 0.1], [-1.0, -1.0, 0.0]];
    let (residuals, warnings) = fit(&site, |index, place, pixel| match index {
        0..=5 => place.x += 0.25,
        7 => pixel.x -= 30.0,
        12..18 => place.z = f64::NAN,
        _ => {}
    })
    .unwrap();
    assert!(
        warnings == 1
            && residuals[0].check
            && residuals[0].error_m.distance(-0.25 * DVec3::X) < 1e-3
    );
    assert!(root_mean_square(residuals[1..].iter()).length() < 1e-3);

    let line = [[0.0, 1.0, 0.0], [-1.0, 0.0, 0.0], [0.0, 0.01, 0.0], [1.0, 0.0, 0.0]];
    assert!(message(fit(&line, |_, _, _| {})).contains("on a line"));
    assert!(message(fit(&site[..3], |_, _, _| {})).contains("3 are needed"));
    assert!(message(fit(&site, |_, it, _| (it.x, it.y) = (it.y, it.x))).contains("swapped"));
}

#[test]
fn a_backdrop_far_below_the_ground_is_left_out_and_a_ditch_is_not() {
    let at = |x, y, z| Splat::new([x, y, z], [-3.0; 3], [1.0; 4], [0.5; 3], 0.9);
    let ground = (0..2500).map(|it| at((it % 50) as f32, (it / 50) as f32, (it % 3) as f32));
    let backdrop =
        (0..100).map(|it| Splat { log_scale: [-2.5; 3], ..at(it as f32 / 2.0, 9.0, -40.0) });
    let mut splats =
        Splats::from(Vec::from_iter(ground.chain([at(9.0, 9.0, -3.0)]).chain(backdrop)));
    Sheet::plan(&mut splats, &[], Placement::level(DVec3::Z), &Wishes::default()).unwrap();
    assert_eq!((splats.len(), splats.rows[2500].position[2]), (2501, -3.0));
}
