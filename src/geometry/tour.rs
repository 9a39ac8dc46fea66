//! A camera path that keeps to where the photos were taken.

use glam::{DMat3, DQuat, DVec3, UVec2};

use super::camera::Camera;
use super::layout::Extent;
use super::pose::Pose;
use crate::core::quantile;

/// A smooth flight past `cameras` in their order, at an even pace.
pub fn tour(cameras: &[Camera], frames: usize, size: UVec2) -> Vec<Camera> {
    let extent = Extent::of_cameras(cameras);
    let mut stops = cameras.to_vec();
    // The views of a panorama share their place, and the first looks ahead.
    if stops.iter().any(|it| it.position != stops[0].position) {
        stops.dedup_by_key(|it| it.position);
    }
    stops.retain(|it| it.position.distance(extent.centre) <= extent.radius);
    let attitude = |camera: &Camera| DQuat::from_mat3(&camera.rotation).normalize();
    let effort = |pair: &[Camera]| {
        let travel = pair[0].position.distance(pair[1].position) / extent.radius.max(1e-12);
        travel + 0.5 * attitude(&pair[0]).angle_between(attitude(&pair[1])) + 1e-9
    };
    let mut times = vec![0.0];
    for pair in stops.windows(2) {
        times.push(times[times.len() - 1] + effort(pair));
    }
    let total = times[times.len() - 1];
    // A Gaussian as wide as the longer hops smooths a walker's shake and bridges the gaps.
    let width =
        quantile(times.windows(2).map(|pair| pair[1] - pair[0]), 0.9).max(total / 200.0).max(1e-9);
    let along = |time: f64| {
        let next =
            times.partition_point(|&it| it <= time).clamp(1, stops.len()).min(stops.len() - 1);
        let before = next.saturating_sub(1);
        let share =
            ((time - times[before]) / (times[next] - times[before]).max(1e-12)).clamp(0.0, 1.0);
        let (from, to) = (&stops[before], &stops[next]);
        (from.position.lerp(to.position, share), attitude(from).slerp(attitude(to), share))
    };
    let fov = quantile(stops.iter().map(Camera::fov), 0.5);
    let frame = |index: usize| {
        let time = total * index as f64 / (frames - 1).max(1) as f64;
        let (middle, facing) = along(time);
        let (mut offsets, mut attitudes, mut weights) = (DVec3::ZERO, facing * 0.0, 0.0);
        for tap in (-12..=12).map(|tap| f64::from(tap) / 4.0) {
            let ((position, attitude), weight) =
                (along(time + tap * width), (-0.5 * tap * tap).exp());
            offsets += weight * (position - middle);
            attitudes += attitude * weight.copysign(attitude.dot(facing));
            weights += weight;
        }
        let (rotation, position) =
            (DMat3::from_quat(attitudes.normalize()), middle + offsets / weights);
        Camera::with_fov(Pose { rotation, position }, size, fov)
    };
    (0..frames).map(frame).collect()
}

#[test]
fn a_tour_is_smooth_and_passes_the_cameras() {
    let size = UVec2::new(64, 48);
    let place = |index: i32| (3.0 * glam::DVec2::from_angle(f64::from(index) / 6.0)).extend(1.0);
    let cameras = Vec::from_iter(
        (0..24).map(|it| Camera::look_at(place(it), DVec3::ZERO, DVec3::Z, size, 0.9)),
    );
    let frames = tour(&cameras, 200, size);
    assert!(frames.windows(2).all(|it| it[0].position.distance(it[1].position) < 0.07));
    assert!(
        cameras
            .iter()
            .all(|it| frames.iter().any(|frame| frame.position.distance(it.position) < 0.25))
    );
    assert_eq!(tour(&cameras[..1], 1, size)[0].position, cameras[0].position);
}
