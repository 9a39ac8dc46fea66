//! Depth maps of a sloping floor, as sensors and networks give them.

use glam::DVec2;

use crate::core::Random;
use crate::geometry::Camera;
use crate::scene::{DepthKind, DepthMap, Point, fit_depths};

const SIDE: u32 = 64;

/// What the maps were taken as, and their worst error in the end. `value` gets a photo's number
/// and the true depth.
fn fitted(value: impl Fn(f64, f64) -> f64) -> (DepthKind, f64) {
    let camera = |it: u32| {
        let (x, height) = (f64::from(it) - 2.0, 3.0 + f64::from(it % 3));
        Camera::looking_at([x, -3.0, height], [0.0; 3], [0.0, 0.0, 1.0], [SIDE; 2], 0.7)
    };
    let pixels =
        || (0..SIDE * SIDE).map(|it| DVec2::new((it % SIDE).into(), (it / SIDE).into()) + 0.5);
    let depth = |camera: &Camera, pixel| {
        camera.position.z / (camera.position.z - camera.unproject(pixel, 1.0).z)
    };
    let map = |number: u32| {
        let camera = camera(number);
        let value = |it| value(number.into(), depth(&camera, it)) as f32;
        DepthMap { camera, values: pixels().map(value).collect(), is_whole: false }
    };
    let mut maps: Vec<_> = (0..5).map(map).collect();
    let mut random = Random::new(&[1]);
    let point = |it: usize| {
        let [x, y] = [(); 2].map(|()| random.between(-6.0, 6.0));
        let noise = if it.is_multiple_of(10) { 1.0 } else { 0.01 };
        Point::new([x, y, random.between(-noise, noise)], [0; 3])
    };
    let points: Vec<_> = (0..4000).map(point).collect();
    let fit = fit_depths(maps.iter_mut().collect(), &points).unwrap();
    let errors = maps.iter().flat_map(|map| {
        pixels().map(move |it| (map.at(it).unwrap() / depth(&map.camera, it)).ln().abs())
    });
    (fit.kind, errors.fold(0.0, f64::max))
}

#[test]
fn a_sensors_maps_share_one_scale() {
    let (kind, error) = fitted(|_, depth| 1000.0 * depth);
    assert!(matches!(kind, DepthKind::Metric(scale) if (scale - 1e-3).abs() < 2e-6), "{kind:?}");
    assert!(error < 0.002, "{error}");
}

#[test]
fn a_networks_maps_are_each_scaled_and_shifted() {
    let (kind, error) = fitted(|photo, depth| (1.0 + photo) * depth + 3.0 - photo);
    assert!(kind == DepthKind::Relative && error < 0.02, "{kind:?} {error}");
    let (kind, error) = fitted(|photo, depth| (9.0 + photo) / depth + 0.3 * photo);
    assert!(kind == DepthKind::Disparity && error < 0.02, "{kind:?} {error}");
}
