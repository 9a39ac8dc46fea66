//! Moving keypoints to where a global shutter would have put them.

use glam::{DVec2, DVec3};
use nalgebra::{Matrix6x2, Vector6};
use rayon::prelude::*;

use super::model::{Cameras, Observation, Point, Track};
use super::residual::{Linearised, Objective};
use super::tracks::{MOST_ERROR, point_of};
use crate::geometry::Shutter;

/// When a keypoint was read: from −½ to ½ across a picture of one focal length.
pub fn time(cameras: &Cameras, seen: &Observation, sweep: DVec2) -> f64 {
    seen.keypoint.pixel.as_dvec2().dot(sweep) / cameras.lens(seen.photo()).focal.x
}

/// How far a shutter moves an observation, in the units of its residual.
pub fn skew(cameras: &Cameras, seen: &Observation, at: &Linearised, shutter: &Shutter) -> DVec2 {
    let rotation = cameras.poses[seen.photo()].expect("it has been linearised").rotation;
    let rate: [DVec3; 2] = [-shutter.spin, rotation.transpose() * shutter.velocity];
    let rate = Vector6::from(bytemuck::cast::<_, [f64; 6]>(rate));
    DVec2::from(Matrix6x2::from(at.jacobians[0]).tr_mul(&rate).data.0[0])
        * time(cameras, seen, shutter.sweep)
}

/// `shutters` are by photo, or empty.
pub fn deskew(cameras: &Cameras, points: &mut [Point], shutters: &[Option<Shutter>]) {
    points.par_iter_mut().for_each(|it| correct(cameras, it.position, &mut it.track, shutters));
}

/// Takes the skew out of all of a model's tracks, and adds `shutters` to the cameras' own.
pub fn deskew_tracks(cameras: &mut Cameras, all: &mut [Track], shutters: &[Option<Shutter>]) {
    all.par_iter_mut().for_each(|track| {
        if let Some(point) = point_of(cameras, track, 4.0 * MOST_ERROR) {
            correct(cameras, point.position, track, shutters);
        }
    });
    cameras.shutters.resize(shutters.len(), None);
    for (total, more) in cameras.shutters.iter_mut().zip(shutters) {
        *total = more.map(|it| it.plus(&total.unwrap_or_default())).or(*total);
    }
}

fn correct(cameras: &Cameras, position: DVec3, track: &mut Track, shutters: &[Option<Shutter>]) {
    const PLAIN: Objective = Objective { by_angle: false, scale: f64::INFINITY };
    for seen in track {
        if let Some(Some(shutter)) = shutters.get(seen.photo())
            && let Some(at) = PLAIN.linearise(cameras, position, seen)
        {
            let weighted = skew(cameras, seen, &at, shutter).as_vec2();
            seen.keypoint.pixel -= weighted / seen.keypoint.weight;
        }
    }
}
