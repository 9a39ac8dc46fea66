//! A rolling shutter on a camera that moves steadily, as a drone's or a gimbal's does. Each photo's
//! velocities come from its neighbours in time, which leaves one unknown for each camera: the
//! time that its rows take to be read.

use anyhow::Result;
use glam::{DVec2, DVec3};
use rayon::prelude::*;

use super::bundle::Adjustment;
use super::deskew::{deskew, deskew_tracks, skew};
use super::model::{Cameras, Point, Timing, Track};
use super::residual::Objective;
use super::tracks::MOST_ERROR;
use crate::geometry::{Pose, Shutter, rotation_vector};
use crate::sfm::progress::Watch;

/// In seconds: a usual readout time, and more than any sensor takes.
const USUAL: f64 = 0.02;
const SLOWEST: f64 = 0.1;
/// A readout time must save this share of its camera's squared error.
const WORTH: f64 = 0.03;
/// Outliers hide some of a strong skew from the first estimate.
const ROUNDS: usize = 3;
const PROBE_STEPS: usize = 5;
/// In seconds. The camera's motion is unknown between photos that are further apart.
const LONGEST_GAP: f64 = 10.0;

/// Finds each camera's readout time. If one is worth it, its skew is taken out of the `points`,
/// which are adjusted again, and out of `all` tracks.
///
/// Poses and points absorb nearly all of a steady skew, so the time cannot be fitted with them
/// held. The bundle is adjusted at two readout times instead, and the secant of the cost's two
/// slopes gives the minimum (variable projection).
pub fn fit_readout(
    cameras: &mut Cameras,
    (points, all): (&mut [Point], &mut [Track]),
    adjustment: Adjustment,
    watch: &Watch,
) -> Result<()> {
    let motions = motions(cameras);
    if motions.iter().all(Option::is_none) {
        return Ok(());
    }
    let timings = cameras.timings.clone();
    let over = |seconds: &dyn Fn(usize) -> Option<f64>| -> Vec<_> {
        let of_photo = |(motion, timing): (&Option<Shutter>, &Option<Timing>)| {
            Some((*motion)?.times(seconds((*timing)?.camera)?))
        };
        motions.iter().zip(&timings).map(of_photo).collect()
    };
    // Under a narrow robust loss the cost is no parabola.
    let objective = Objective { scale: MOST_ERROR, ..adjustment.objective };
    let wide = Adjustment { objective, most_steps: PROBE_STEPS, ..adjustment };
    for _ in 0..ROUNDS {
        let (mut probed, mut moved) = (cameras.clone(), points.to_vec());
        let mut probe = |seconds: f64| {
            deskew(&probed, &mut moved, &over(&|_| Some(seconds)));
            wide.run(&mut probed, &mut moved, watch)?;
            anyhow::Ok(slopes(&probed, &moved, &motions, wide))
        };
        let (here, there) = (probe(0.0)?, probe(USUAL)?);
        let shutters = over(&|camera| {
            let ([slope, error], [further, _]) = (here[camera].into(), there[camera].into());
            let seconds = USUAL * slope / (slope - further);
            (seconds.abs() < SLOWEST && slope * seconds > WORTH * error).then_some(seconds)
        });
        if shutters.iter().all(Option::is_none) {
            break;
        }
        deskew(cameras, points, &shutters);
        deskew_tracks(cameras, all, &shutters);
        adjustment.run(cameras, points, watch)?;
    }
    Ok(())
}

/// For each camera, half the rate at which its squared error falls with its readout time, and that
/// error.
fn slopes(
    cameras: &Cameras,
    points: &[Point],
    motions: &[Option<Shutter>],
    adjustment: Adjustment,
) -> Vec<DVec2> {
    let of_point = |(index, point): (usize, &Point)| {
        let objective = adjustment.anchors.objective(index, adjustment.objective);
        let terms = point.track.iter().filter_map(|seen| {
            let (motion, timing) = (motions[seen.photo()]?, cameras.timings[seen.photo()]?);
            let it = objective.linearise(cameras, point.position, seen)?;
            let residual = DVec2::from(it.residual);
            let slope = -residual.dot(skew(cameras, seen, &it, &motion));
            Some((timing.camera, DVec2::new(slope, residual.length_squared())))
        });
        Vec::from_iter(terms)
    };
    let mut sums = vec![DVec2::ZERO; cameras.poses.len()];
    // Summed in order, so that the number of threads does not change the result.
    for (camera, term) in points.par_iter().enumerate().flat_map(of_point).collect::<Vec<_>>() {
        sums[camera] += term;
    }
    sums
}

/// Each photo's shutter if its readout took a second, where it has a neighbour in time.
fn motions(cameras: &Cameras) -> Vec<Option<Shutter>> {
    let timed = |(photo, pose)| Some((photo, pose, (*cameras.timings.get(photo)?)?));
    let mut order: Vec<(usize, &Pose, Timing)> = cameras.placed().filter_map(timed).collect();
    order.sort_by(|a, b| a.2.camera.cmp(&b.2.camera).then(a.2.seconds.total_cmp(&b.2.seconds)));
    let mut motions = vec![None; cameras.poses.len()];
    for (index, &(photo, pose, timing)) in order.iter().enumerate() {
        let rates = |index: usize| {
            let (_, other, then) = order.get(index)?;
            let gap = then.seconds - timing.seconds;
            let spin = rotation_vector(pose.rotation * other.rotation.transpose());
            (then.camera == timing.camera && gap != 0.0 && gap.abs() < LONGEST_GAP)
                .then(|| [spin / gap, pose.local(other.position) / gap])
        };
        let [before, after] = [index.wrapping_sub(1), index + 1].map(rates);
        motions[photo] = before.or(after).zip(after.or(before)).map(|(before, after)| {
            let [spin, velocity] = [0, 1].map(|it| steady(before[it], after[it]));
            let (rows, sweep) = (timing.rows.length(), timing.rows.normalize());
            Shutter { sweep, spin, velocity }.times(cameras.lens(photo).focal.x / rows)
        });
    }
    motions
}

/// The mean of two rates if they agree, and less of it as they differ, as at the end of a flight
/// line (van Albada's limiter).
fn steady(before: DVec3, after: DVec3) -> DVec3 {
    let agreement = before.dot(after) / (before.length_squared() + after.length_squared());
    (before + after) * agreement.max(0.0)
}
