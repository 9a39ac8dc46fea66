//! Standing a model upright; and with GPS, giving it metres and north.

use std::f64::consts::FRAC_PI_2;

use anyhow::Result;
use glam::{DMat2, DMat3, DQuat, DVec2, DVec3};

use super::input::Tags;
use super::mapper::{Model, Point};
use crate::core::{Random, quantile};
use crate::geometry::{Camera, GeoReference, Geodetic, Pose, Similarity, up};

/// A GPS position further than this from its camera is wrong, in metres.
const GPS_TOLERANCE: f64 = 30.0;
/// The cameras must spread this many times the GPS's error for it to give a scale, and across
/// their path by this many for it to give the tilt.
const FOR_SCALE: f64 = 3.0;
const FOR_TILT: f64 = 8.0;
/// In metres. A phone repeats one position for as long as it has moved less.
const LEAST_SPREAD: f64 = 2.0;

/// Without a reference, −y is up and a usual point is one unit from its cameras. The error says
/// why GPS gave none, if there was any.
pub fn align(model: &mut Model, tags: &[&Tags], seed: u64) -> Result<Option<GeoReference>, String> {
    model.transform(&upright(model, tags));
    let fixes: Vec<_> = model
        .cameras
        .placed()
        .filter_map(|(photo, pose)| Some((pose.position, tags[photo].place?)))
        .collect();
    if fixes.len() < 3 {
        return Ok(None);
    }
    let has_altitudes = tags.iter().all(|it| it.place.is_none() || it.has_altitude);
    let (similarity, reference) = fit_gps(&fixes, has_altitudes, seed)?;
    model.transform(&similarity);
    Ok(Some(reference))
}

fn upright(model: &Model, tags: &[&Tags]) -> Similarity {
    let as_held = |(photo, pose): (usize, &Pose)| {
        let [forward, up] = [DVec3::Z, tags[photo].up].map(|it| pose.rotation.transpose() * it);
        Camera::look_at(pose.position, pose.position + forward, up, glam::UVec2::ONE, 1.0)
    };
    let cameras: Vec<_> = model.cameras.placed().map(as_held).collect();
    let mean =
        |of: fn(&Camera) -> DVec3| cameras.iter().map(of).sum::<DVec3>() / cameras.len() as f64;
    let distance = |point: &Point| {
        Some(point.position.distance(model.cameras.poses[point.track[0].photo()]?.position))
    };
    let depth = quantile(model.points.iter().filter_map(distance), 0.5);
    let (up, looks_down) =
        (up::from_cameras(&cameras, depth), up::looking_down(&cameras, depth).is_some());
    let heading = cameras[0].forward() + 0.5 * cameras[0].up();
    let level = |up: DVec3| {
        Camera::look_at(DVec3::ZERO, heading.reject_from(up), up, glam::UVec2::ONE, 1.0).rotation
    };

    let points: Vec<_> = model.points.iter().map(|point| level(up) * point.position).collect();
    // A plane that is tilted far from the cameras' up is a hillside or a wall.
    // A gimbal knows down better than the ground does.
    let has_gimbal = looks_down && mean(Camera::forward).length() > 0.9995;
    let floor = up::from_floors(&points)
        .filter(|floor| !has_gimbal && -floor.y > if looks_down { 0.7 } else { 0.97 });
    let rotation =
        DMat3::from_quat(DQuat::from_rotation_arc(floor.unwrap_or(DVec3::NEG_Y), DVec3::NEG_Y))
            * level(up);
    let scale = 1.0 / depth.max(1e-30);
    Similarity {
        rotation,
        scale,
        translation: -scale * (rotation * mean(|camera| camera.position)),
    }
}

/// From the upright model to metres east, north and up.
fn fit_gps(
    fixes: &[(DVec3, Geodetic)],
    has_altitudes: bool,
    seed: u64,
) -> Result<(Similarity, GeoReference), String> {
    let median = |of: fn(&Geodetic) -> f64| quantile(fixes.iter().map(|fix| of(&fix.1)), 0.5);
    let origin = Geodetic {
        latitude: median(|it| it.latitude),
        longitude: median(|it| it.longitude),
        altitude: median(|it| it.altitude),
    };
    let z_up = DMat3::from_rotation_x(-FRAC_PI_2);
    let pairs: Vec<_> =
        fixes.iter().map(|(centre, place)| [z_up * *centre, place.seen_from(&origin)]).collect();
    let fit = |keeps_up: bool| {
        let (similarity, inliers) =
            Similarity::fit(&pairs, GPS_TOLERANCE, keeps_up, &mut Random::new(&[seed]))?;
        let miss = |&[from, to]: &[DVec3; 2]| {
            (similarity.apply(from) - to) * DVec3::new(1.0, 1.0, f64::from(has_altitudes))
        };
        let error = quantile(
            pairs
                .iter()
                .map(|it| if keeps_up { miss(it).truncate().length() } else { miss(it).length() }),
            0.5,
        );
        let spreads =
            spreads(&inliers.iter().map(|&it| pairs[it][1].truncate()).collect::<Vec<_>>());
        Some((similarity, quantile(pairs.iter().map(|it| miss(it).length()), 0.5), error, spreads))
    };
    let tilted = fit(false).filter(|(.., error, spreads)| {
        has_altitudes && spreads.y > (FOR_TILT * error).max(LEAST_SPREAD)
    });
    let is_spread =
        spreads(&pairs.iter().map(|it| it[1].truncate()).collect::<Vec<_>>()).x > LEAST_SPREAD;
    match tilted.or_else(|| fit(true)) {
        Some((similarity, distance, error, spreads))
            if spreads.x > (FOR_SCALE * error).max(LEAST_SPREAD) =>
        {
            Ok((
                Similarity { rotation: similarity.rotation * z_up, ..similarity },
                GeoReference::new(origin, Some(distance)),
            ))
        }
        None if is_spread => Err("the photos' GPS positions do not fit their poses".into()),
        _ => Err("the photos lie too close together for their GPS to give a scale".into()),
    }
}

/// The standard deviations along the longest and the shortest direction.
fn spreads(points: &[DVec2]) -> DVec2 {
    let mean = points.iter().sum::<DVec2>() / points.len() as f64;
    let squares =
        points.iter().map(|it| it - mean).map(|it| DMat2::from_cols(it * it.x, it * it.y));
    let covariance = squares.sum::<DMat2>() / points.len() as f64;
    let half = (covariance.x_axis.x + covariance.y_axis.y) / 2.0;
    let gap = (half * half - covariance.determinant()).max(0.0).sqrt();
    DVec2::new(half + gap, half - gap).max(DVec2::ZERO).map(f64::sqrt)
}

#[test]
fn gps_gives_metres_and_north_to_a_survey_and_a_straight_road_but_not_to_a_table_top() {
    let mut random = Random::new(&[1]);
    let mut fit = |size: DVec2| {
        let fix = |index: i32| {
            let truth = (glam::ivec2(index % 8, index / 8).as_dvec2() / 7.0 * size).extend(0.0);
            let off = if index == 9 { 5000.0 } else { 1.0 };
            let noisy = truth + DVec3::from([(); 3].map(|()| random.between(-off, off)));
            let place = Geodetic {
                latitude: noisy.y / 110_574.0,
                longitude: 30.0 + noisy.x / 111_319.0,
                altitude: 90.0 + noisy.z,
            };
            (DMat3::from_rotation_y(1.0) * DVec3::new(truth.x, -truth.z, truth.y) / 37.0, place)
        };
        fit_gps(&(0..64).map(fix).collect::<Vec<_>>(), true, 0)
    };
    for size in [DVec2::new(300.0, 200.0), DVec2::new(300.0, 0.0)] {
        let (similarity, reference) = fit(size).unwrap();
        let [east, up] = [DMat3::from_rotation_y(1.0) * DVec3::X, DVec3::NEG_Y]
            .map(|it| similarity.rotation * it);
        assert!(east.distance(DVec3::X) < 0.01 && up.distance(DVec3::Z) < 0.01);
        assert!((similarity.scale - 37.0).abs() < 0.2 && reference.gps_error_m.unwrap() < 1.3);
    }
    assert!(fit(DVec2::ONE).unwrap_err().contains("too close together"));
}
