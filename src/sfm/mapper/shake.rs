//! A rolling shutter in a shaky hand, whose motion the neighbouring frames do not show.
//!
//! Each photo's pose is taken to change steadily from its first row to its last, at rates of its
//! own. Those and the bundle are adjusted in turn.

use anyhow::Result;
use glam::{DVec2, DVec3};
use nalgebra::{SMatrix, SVector, Vector2};
use rayon::prelude::*;

use super::bundle::Adjustment;
use super::deskew::{deskew, deskew_tracks, time};
use super::model::{Cameras, Observation, Point, Track};
use super::residual::Objective;
use super::tracks::{self, MOST_ERROR};
use crate::core::quantile;
use crate::geometry::Shutter;
use crate::sfm::progress::Watch;

/// A shutter rolls if that explains this share of most photos' squared error.
const WORTH: f64 = 0.22;
/// The bundle has absorbed what neighbouring photos share of their skew, and gives that up slowly.
const ROUNDS: usize = 20;
const PROBE_ROUNDS: usize = 3;
const QUOTA: usize = 400;
const FEWEST_OBSERVATIONS: usize = 60;
const DAMPING: f64 = 3e-3;
/// The points absorb part of each photo's skew, so a step goes further than it seems to need.
const PACE: f64 = 1.6;
const ROBUST: Objective = Objective { by_angle: false, scale: 1.5 };

/// Changes the cameras and the tracks' keypoints if the photos show a rolling shutter.
pub fn fit_shake(cameras: &mut Cameras, all: &mut [Track], watch: &Watch) -> Result<()> {
    let mut sweep = None;
    for _ in 0..ROUNDS {
        let some = tracks::thin(all, cameras.poses.len(), QUOTA);
        let mut points = tracks::triangulate(cameras, &some, MOST_ERROR);
        if sweep.is_some() {
            Adjustment::BRIEF.run(cameras, &mut points, watch)?;
        }
        let Some(shutters) = step(cameras, &points, &mut sweep) else { break };
        deskew_tracks(cameras, all, &shutters);
    }
    Ok(())
}

/// The cost that a bundle would have with its skew taken out, if it shows any.
pub fn cost_without_skew(
    cameras: &Cameras,
    points: &[Point],
    watch: &Watch,
) -> Result<Option<f64>> {
    let (mut cameras, mut points) = (cameras.clone(), points.to_vec());
    let (mut sweep, mut cost) = (None, None);
    for _ in 0..PROBE_ROUNDS {
        let Some(shutters) = step(&cameras, &points, &mut sweep) else { break };
        deskew(&cameras, &mut points, &shutters);
        cost = Some(Adjustment::BRIEF.run(&mut cameras, &mut points, watch)?);
    }
    Ok(cost)
}

/// The shutters to add. The first step also settles the `sweep`, and is none if they save too
/// little.
fn step(
    cameras: &Cameras,
    points: &[Point],
    sweep: &mut Option<DVec2>,
) -> Option<Vec<Option<Shutter>>> {
    let saving = |rates: &[Rate]| quantile(rates.iter().flatten().map(|it| it.1), 0.5);
    let axes = DVec2::AXES.into_iter().filter(|&it| sweep.is_none_or(|sweep| sweep == it));
    let fits = axes.map(|it| (it, rates(cameras, points, it)));
    let (axis, rates) = fits.max_by(|a, b| saving(&a.1).total_cmp(&saving(&b.1)))?;
    (sweep.is_some() || saving(&rates) >= WORTH).then(|| {
        *sweep = Some(axis);
        rates.iter().map(|it| Some((*it)?.0)).collect()
    })
}

/// A photo's shutter, and the share of the error that it saves.
type Rate = Option<(Shutter, f64)>;

/// By Gauss-Newton, for each photo's pose and rate together, with the points held. A photo
/// that has a shutter keeps its sweep.
fn rates(cameras: &Cameras, points: &[Point], sweep: DVec2) -> Vec<Rate> {
    let mut sightings = vec![Vec::new(); cameras.poses.len()];
    for point in points {
        point.track.iter().for_each(|seen| sightings[seen.photo()].push((point.position, seen)));
    }
    let of_photo = |(photo, sightings): (usize, &Vec<(_, &Observation)>)| {
        let sweep = cameras.shutter(photo).map_or(sweep, |it| it.sweep);
        let (mut hessian, mut side, mut error) =
            (SMatrix::<f64, 12, 12>::zeros(), SVector::<f64, 12>::zeros(), 0.0);
        for &(position, seen) in sightings {
            let Some(it) = ROBUST.linearise(cameras, position, seen) else { continue };
            let factors = [1.0, time(cameras, seen, sweep)];
            let transposed = SMatrix::<f64, 12, 2>::from_fn(|term, row| {
                it.jacobians[0][row][term % 6] * factors[term / 6]
            });
            let residual = Vector2::from(it.residual);
            hessian += transposed * transposed.transpose();
            side -= transposed * residual;
            error += residual.norm_squared();
        }
        (6..12).for_each(|it| hessian[(it, it)] *= 1.0 + DAMPING);
        let (step, own) = (hessian.cholesky()?.solve(&side), side.fixed_rows::<6>(0).into_owned());
        let by_pose = hessian.fixed_view::<6, 6>(0, 0).cholesky()?.solve(&own).dot(&own);
        // Six more unknowns save this much of any noise.
        let chance = 3.0 / sightings.len() as f64;
        let [rotation, translation] = [6, 9].map(|it| DVec3::from_slice(&step.as_slice()[it..]));
        let velocity = cameras.poses[photo]?.rotation * translation;
        let shutter = Shutter { sweep, spin: -rotation, velocity }.times(PACE);
        (sightings.len() >= FEWEST_OBSERVATIONS)
            .then(|| (shutter, (step.dot(&side) - by_pose) / error - chance))
    };
    sightings.par_iter().enumerate().map(of_photo).collect()
}
