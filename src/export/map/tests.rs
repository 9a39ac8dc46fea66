use glam::DVec3;

use super::drawn::plan;
use super::sheet::Wishes;
use crate::geometry::crs::Crs;
use crate::geometry::{GeoReference, Geodetic, Placement, Similarity};
use crate::splats::{Splat, Splats};

#[test]
fn a_geo_reference_turns_by_the_grids_convergence() {
    // 45° north is 4,982,950.4 m up a zone's middle; 2° east of that, grid north is 1.414° off.
    let at = |longitude| {
        let geo = GeoReference::new(Geodetic { latitude: 45.0, longitude, altitude: 0.0 }, None);
        Placement::on_earth(
            &geo,
            &Similarity::IDENTITY,
            DVec3::ZERO,
            &Crs::parse("EPSG:32632").unwrap(),
        )
        .unwrap()
    };
    let (middle, east) = (at(9.0), at(11.0).to_map.rotation * DVec3::Y);
    assert!(middle.to_map.translation.distance(DVec3::new(500_000.0, 4_982_950.4, 0.0)) < 0.1);
    assert!((middle.to_map.scale - 0.9996).abs() < 1e-6);
    assert!((east.x.asin().to_degrees() + 1.414).abs() < 0.002, "{east}");
}

#[test]
fn a_backdrop_far_below_the_ground_is_left_out_and_a_ditch_is_not() {
    let at = |x, y, z| Splat::new([x, y, z], [-3.0; 3], [1.0; 4], [0.5; 3], 0.9);
    let ground = (0..2500).map(|it| at((it % 50) as f32, (it / 50) as f32, (it % 3) as f32));
    let backdrop =
        (0..100).map(|it| Splat { log_scale: [-2.5; 3], ..at(it as f32 / 2.0, 9.0, -40.0) });
    let mut splats =
        Splats::from(Vec::from_iter(ground.chain([at(9.0, 9.0, -3.0)]).chain(backdrop)));
    plan(&mut splats, Placement::level(DVec3::Z), &Wishes::default()).unwrap();
    assert_eq!((splats.len(), splats.rows[2500].position[2]), (2501, -3.0));
}
