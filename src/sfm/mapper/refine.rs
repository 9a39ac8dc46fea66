//! Making placed cameras exact: tracks from every match that fits them, and bundle adjustment.

use anyhow::Result;

use super::anchors::Anchors;
use super::bundle::Adjustment;
use super::calibration::Calibration;
use super::deskew::deskew;
use super::graph::consistent_matches;
use super::lenses;
use super::model::{Cameras, Capture, Model, Point};
use super::readout::fit_readout;
use super::residual::Objective;
use super::shake::fit_shake;
use super::tracks::{self, MOST_ERROR, some_points};
use crate::geometry::Pose;
use crate::sfm::progress::Watch;

/// Tracks for each photo, in intermediate adjustments and in the last.
const QUOTA: usize = 500;
const EXACT_ROUNDS: usize = 3;
const FINAL_QUOTA: usize = 2000;
const MOST_FINAL_OBSERVATIONS: usize = 1_500_000;

pub fn refine(capture: &Capture, mut cameras: Cameras, watch: &Watch) -> Result<Model> {
    let pairs = consistent_matches(capture, &cameras);
    let all = tracks::join(capture, pairs.iter().map(|pair| (pair.photos, &pair.matches[..])));
    drop(pairs);
    let some = tracks::thin(&all, capture.photos.len(), QUOTA);
    let mut points = tracks::triangulate(&cameras, &some, 2.0 * MOST_ERROR);
    Adjustment::USUAL.run(&mut cameras, &mut points, watch)?;
    Ok(Model { points: tracks::triangulate(&cameras, &all, MOST_ERROR), cameras })
}

/// Gives some photos these poses, and fits the other photos, the lenses and the points to them.
pub fn hold(model: &mut Model, held: &[Option<Pose>], watch: &Watch) -> Result<()> {
    let all: Vec<_> = model.points.iter().map(|point| point.track.clone()).collect();
    let mut points = some_points(&model.cameras, &all, QUOTA);
    let (cameras, moving) = (&mut model.cameras, Vec::from_iter(held.iter().map(Option::is_none)));
    cameras.poses.iter_mut().zip(held).for_each(|(pose, held)| *pose = held.or(*pose));
    for scale in [4.0 * MOST_ERROR, 1.0] {
        let objective = Objective { by_angle: false, scale };
        Adjustment { objective, moving: Some(&moving), ..Adjustment::USUAL }.run(
            cameras,
            &mut points,
            watch,
        )?;
    }
    model.points = tracks::triangulate(cameras, &all, MOST_ERROR);
    Ok(())
}

/// Bends a model towards its anchors. `control` has a point for each of the anchors' own. If they
/// `are_exact` they can tell a lens's finest terms from a dome, so those are freed.
pub fn anchor(
    model: &mut Model,
    control: &mut [Point],
    anchors: &Anchors,
    are_exact: bool,
    watch: &Watch,
) -> Result<()> {
    let mut all: Vec<_> = model.points.iter().map(|point| point.track.clone()).collect();
    let cameras = &mut model.cameras;
    let mut points = control.to_vec();
    deskew(cameras, &mut points, &cameras.shutters);
    points.extend(some_points(cameras, &all, QUOTA));
    if are_exact {
        lenses::free_fine_terms(cameras);
    }
    // A dome costs the observations little, so its flattening gains little in each step.
    let objective =
        Objective { by_angle: false, scale: 2.0 * cameras.usual_error(&points, 0.5).max(0.1) };
    let adjustment = Adjustment { objective, anchors, tolerance: 1e-4, ..Adjustment::USUAL };
    // A prior on a lens that was only guessed holds it back, so each round starts from the last.
    for _ in 0..if are_exact { EXACT_ROUNDS } else { 1 } {
        if are_exact {
            cameras.calibrations.iter_mut().for_each(Calibration::forget_guesses);
        }
        adjustment.run(cameras, &mut points, watch)?;
    }
    // Along parallel flight lines a rolling shutter only stretches the model, which no photo shows.
    if are_exact {
        fit_readout(cameras, (&mut points, &mut all), adjustment, watch)?;
    }
    control.clone_from_slice(&points[..control.len()]);
    model.points = tracks::triangulate(cameras, &all, MOST_ERROR);
    Ok(())
}

/// The last adjustment, which also settles what kind of lens each photo had.
pub fn finish(capture: &Capture, model: Model, watch: &Watch) -> Result<Model> {
    if model.points.is_empty() {
        return Ok(model);
    }
    let (Model { mut cameras, points }, photos) = (model, capture.photos.len());
    let mut all: Vec<_> = points.into_iter().map(|point| point.track).collect();
    cameras.timings = capture.photos.iter().map(|it| it.timing).collect();
    if cameras.timings.iter().any(Option::is_some) {
        let mut points = some_points(&cameras, &all, QUOTA);
        fit_readout(&mut cameras, (&mut points, &mut all), Adjustment::USUAL, watch)?;
    }
    fit_shake(&mut cameras, &mut all, watch)?;
    lenses::regroup(&mut cameras);
    let mut points = some_points(&cameras, &all, QUOTA);
    lenses::unbend(&mut cameras, &mut points, watch)?;
    lenses::settle(capture, &mut cameras, &mut points, watch)?;

    let quota = FINAL_QUOTA.min(MOST_FINAL_OBSERVATIONS / photos).max(QUOTA);
    let mut points = some_points(&cameras, &all, quota);
    Adjustment::exact(&cameras, &points, 3e-4).run(&mut cameras, &mut points, watch)?;
    let mut model = Model { points: tracks::triangulate(&cameras, &all, MOST_ERROR), cameras };
    let seen = model.sightings(2);
    model.retain(|photo| seen[photo] > 0);
    Ok(model)
}
