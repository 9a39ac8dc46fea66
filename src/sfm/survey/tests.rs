//! GPS and control points on a made-up flight, with the flaws that real ones have.

use glam::{DQuat, DVec2, DVec3, UVec2};

use super::fit::{Tie, fit};
use super::*;
use crate::core::Random;
use crate::geometry::crs::Crs;
use crate::geometry::{Camera, Geodetic, Similarity};
use crate::scene::View;
use crate::testing::{as_editors_save, damage, message, put};

/// From a model to the world.
fn truth() -> Similarity {
    let rotation =
        Similarity::from_rotation(DQuat::from_rotation_z(2.0) * DQuat::from_rotation_x(1.2));
    Similarity { scale: 37.0, translation: DVec3::new(5.0, -9.0, 30.0), ..rotation }
}

/// Six lines of eight fixes, each spoilt by `flaw`. Returns the errors of the fit's level in
/// degrees and of its scale.
fn fitted(
    size: DVec2,
    hint: (f64, bool),
    flaw: impl Fn(usize, DVec3, &mut Tie),
) -> (f64, f64, fit::Fit) {
    let mut random = Random::new(&[1]);
    let tie = |index: usize| {
        let world =
            (DVec2::new((index / 8) as f64 / 5.0, (index % 8) as f64 / 7.0) * size).extend(0.0);
        let noise = DVec3::from([(); 3].map(|()| random.between(-1.0, 1.0)));
        let mut tie = Tie {
            model: truth().inverse().apply(world),
            world: world + 0.5 * noise,
            deviation: DVec3::splat(0.01),
            flight: 0,
        };
        flaw(index, noise, &mut tie);
        tie
    };
    let up = truth().rotation.transpose() * DVec3::Z.rotate_x(hint.0.to_radians());
    let fit = fit(
        &Vec::from_iter((0..48).map(tie)),
        &[Hint { up, degrees: 1.0, is_guess: hint.1 }],
        12.0,
    )
    .unwrap();
    let level = (fit.similarity.rotation * truth().rotation.row(2)).angle_between(DVec3::Z);
    (level.to_degrees(), (fit.similarity.scale / 37.0 - 1.0).abs(), fit)
}

#[test]
fn good_fixes_outvote_a_wrong_guess_a_stray_a_missing_height_and_a_second_flight() {
    let (level, scale, fit) =
        fitted(DVec2::new(100.0, 140.0), (80.0, true), |index, _, tie| match index {
            3 => tie.world.x += 5000.0,
            9 => tie.world.z = f64::NAN,
            32.. => (tie.world.z, tie.flight) = (tie.world.z + 10.0, 1),
            _ => {}
        });
    assert!(
        level < 0.4 && scale < 0.003 && (fit.offsets[1] - 10.0).abs() < 0.4,
        "{level}, {scale}"
    );
    assert!((20.0..45.0).contains(&fit.factors.x), "the noise is 0.29 m");
}

#[test]
fn the_hint_levels_a_single_line_and_a_receiver_that_drifts() {
    let (level, scale, _) = fitted(DVec2::new(0.0, 300.0), (0.0, true), |_, _, _| {});
    assert!(level < 0.2 && scale < 0.003, "{level}, {scale}");
    let (level, scale, fit) =
        fitted(DVec2::new(100.0, 140.0), (0.0, false), |index, noise, tie| {
            tie.world += 17.0 * noise.with_z(0.0) + DVec3::Z * 110.0 * index as f64 / 48.0;
        });
    assert!(
        level < 1.5 && scale < 2.0 * fit.scale_error && fit.scale_error < 0.1,
        "{level}, {scale}"
    );
}

#[test]
fn a_list_is_read_as_editors_save_it() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("gcp_list.txt");
    let text = "# site\nWGS84 UTM 32N\n1 2 3 10 20 a b.JPG old gate 7\n\n1\t2\t3\t11.5\t21\tc.jpg\told gate\n4 5 6 7 8 a.png\n7 8 9 1 2 a.png Chk-1\n";
    for bytes in as_editors_save(text) {
        put(&path, bytes);
        let points = GcpList::read(&path, &["2".into()]).unwrap().points;
        assert_eq!(
            Vec::from_iter(points.iter().map(|it| (it.name.as_str(), it.is_check))),
            [("old gate", false), ("2", true), ("Chk-1", true)]
        );
        assert_eq!(
            points[0].marks,
            [("a b.JPG".into(), DVec2::new(10.0, 20.0)), ("c.jpg".into(), DVec2::new(11.5, 21.0))]
        );
    }
    assert!(message(GcpList::read(&path, &["old".into()])).contains("has no point old"));
    put(&path, text);
    damage(&path, "gcp_list.txt", || GcpList::read(&path, &[]).map(drop));
}

const SITE: [[f64; 3]; 7] = [
    [0.0, 0.0, 5.0],
    [10.0, 10.0, 0.0],
    [-10.0, 10.0, 2.0],
    [10.0, -10.0, 1.0],
    [-10.0, -10.0, 0.0],
    [0.0, 9.0, 3.0],
    [8.0, 1.0, 0.0],
];
/// 45° north and 9° east, in zone 32.
const ZERO: DVec3 = DVec3::new(500_000.0, 4_982_950.4, 200.0);

/// The first point is a check point. `list` spoils the place and the pixel of each mark, by point
/// and photo.
fn controlled(
    heading: &str,
    has_gps: bool,
    points: &[[f64; 3]],
    list: impl Fn([usize; 2], &mut DVec3, &mut DVec2),
) -> anyhow::Result<(Control, Vec<Residual>)> {
    let view = |index: u32| {
        let place = (10.0 * DVec2::from_angle(index.into())).extend(50.0);
        let camera = Camera::look_at(place, DVec3::ZERO, DVec3::Y, UVec2::splat(400), 1.0);
        View::from_rgb(&format!("{index}.jpg"), camera, &vec![[0; 3]; 400 * 400]).unwrap()
    };
    let (views, folder): (Vec<_>, _) = ((0..3).map(view).collect(), tempfile::tempdir().unwrap());
    let mut text = format!("{heading}\n");
    for (number, &point) in points.iter().enumerate() {
        for (photo, view) in views.iter().enumerate() {
            let (mut place, mut pixel) =
                (ZERO + DVec3::from(point), view.camera.sees(point.into()).unwrap().0);
            list([number, photo], &mut place, &mut pixel);
            text += &format!(
                "{} {} {} {} {} {} p{number}\n",
                place.x, place.y, place.z, pixel.x, pixel.y, view.name
            );
        }
    }
    put(&folder.path().join("gcp.txt"), text);
    let mut control =
        Control::in_views(&GcpList::read(&folder.path().join("gcp.txt"), &["p0".into()])?, &views);
    let by_gps = |point| Geodetic { latitude: 45.0, longitude: 9.0, altitude: 0.0 }.moved(point);
    control.site(has_gps.then_some(&by_gps))?;
    let to_world = |crs: &Crs, point: DVec3| {
        Ok(point * DVec2::splat(crs.metres()).extend(crs.height_metres()))
    };
    // The model was taken to lie on its side.
    let hints = [Hint { up: DVec3::X, degrees: 3.0, is_guess: true }];
    let setting = Setting {
        to_world: &to_world,
        hints: &hints,
        by_gps: has_gps.then_some(Similarity::from_translation(ZERO + 3.0)),
        dome: 0.0,
    };
    let fit = control.fit(&setting, DVec3::Z)?;
    let residuals = control.residuals(&control.ties(&setting)?, &fit);
    Ok((control, residuals))
}

#[test]
fn wrong_marks_and_mistyped_points_are_named_and_move_nothing() {
    let (control, residuals) =
        controlled("EPSG:32632", false, &SITE, |mark, place, pixel| match mark {
            [0, _] => place.x += 0.25,
            [1, 1] => pixel.x -= 90.0,
            [2, _] => place.z = f64::NAN,
            [3, _] => place.y += 27.0,
            [6, _] => place.z -= 1.0,
            _ => {}
        })
        .unwrap();
    assert_eq!(
        Vec::from_iter(residuals.iter().map(Residual::role)),
        ["check", "control", "control", "aside", "control", "control", "aside"]
    );
    assert!(
        residuals[0].error().distance(-0.25 * DVec3::X) < 1e-3 && residuals[2].error_m[2].is_none()
    );
    assert!(
        control.warnings.len() == 3 && control.warnings[0].contains("p1: its mark in 1.jpg"),
        "{:?}",
        control.warnings
    );
}

#[test]
fn rough_points_are_all_kept() {
    let rough = |[point, _]: [usize; 2], place: &mut DVec3, _: &mut DVec2| {
        let mut random = Random::new(&[point as u64]);
        *place += DVec3::from([(); 3].map(|()| random.between(-1.0, 1.0)));
    };
    assert!(
        controlled("EPSG:32632", false, &SITE, rough).unwrap().1.iter().all(|it| !it.set_aside)
    );
}

#[test]
fn a_list_is_read_in_the_only_way_that_fits_or_refused_with_its_cause() {
    let (right, swapped) = (
        |_, _: &mut DVec3, _: &mut DVec2| {},
        |_, it: &mut DVec3, _: &mut DVec2| (it.x, it.y) = (it.y, it.x),
    );
    let is_exact = |outcome: anyhow::Result<(Control, Vec<Residual>)>| {
        outcome.unwrap().1.iter().all(|it| it.error().length() < 1e-3)
    };
    assert!(
        is_exact(controlled("WGS84 UTM 32S", true, &SITE, right))
            && is_exact(controlled("EPSG:32632", true, &SITE, swapped))
    );
    assert!(
        message(controlled("WGS84 UTM 33N", true, &SITE, right))
            .contains("GPS. Its numbers fit WGS84 UTM 32N")
    );
    assert!(
        message(controlled("+proj=tmerc +lon_0=9 +x_0=4900000", false, &SITE, swapped))
            .contains("swapped")
    );

    for unit in [1.0, 0.3048] {
        let in_feet = |_, it: &mut DVec3, _: &mut DVec2| *it /= DVec3::new(0.3048, 0.3048, unit);
        let outcome = controlled("+proj=utm +zone=32 +units=ft", false, &SITE, in_feet);
        assert!(outcome.as_ref().unwrap().0.crs.height_metres() == unit && is_exact(outcome));
    }

    let line = [[0.0, 10.0, 0.0], [-10.0, 0.0, 0.0], [0.0, 0.1, 0.0], [10.0, 0.0, 0.0]];
    assert!(message(controlled("EPSG:32632", false, &line, right)).contains("on a line"));
    assert!(message(controlled("EPSG:32632", false, &SITE[..3], right)).contains("3 are needed"));
    assert!(
        is_exact(controlled("EPSG:32632", true, &SITE[..2], right)),
        "one point corrects the GPS"
    );
}
