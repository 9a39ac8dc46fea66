//! Making placed cameras exact: tracks from every match that fits them, and bundle adjustment.

use anyhow::Result;
use glam::DVec2;

use super::bundle::Adjustment;
use super::graph::consistent_matches;
use super::model::{Calibration, Cameras, Capture, Model, Point};
use super::residual::Objective;
use super::tracks;
use crate::core::{quantile, sample};
use crate::geometry::{Lens, Projection};
use crate::sfm::progress::Watch;

/// The most that an observation may be off, in pixels.
pub const MOST_ERROR: f64 = 4.0;
/// Tracks for each photo, in intermediate adjustments and in the last.
const QUOTA: usize = 500;
const FINAL_QUOTA: usize = 2000;
const MOST_FINAL_OBSERVATIONS: usize = 1_500_000;
/// Each photo gets a focal length of its own if that saves this share of the cost.
const WORTH_ZOOM: f64 = 0.2;
const TRIED_FOR_ZOOM: usize = 80;
/// A lens that bends no pixel by more than this is a pinhole, whose photos need no resampling.
const UNSEEN_BEND: f64 = 0.5;
/// A principal point this near the middle, in pixels, is there.
const UNSEEN_SHIFT: f64 = 1.0;
/// The last adjustments trust this share of the observations, and any within so many pixels.
const TRUSTED_SHARE: f64 = 0.3;
const LEAST_NOISE: f64 = 0.1;

pub fn refine(capture: &Capture, mut cameras: Cameras, watch: &Watch) -> Result<Model> {
    let pairs = consistent_matches(capture, &cameras);
    let all = tracks::join(capture, pairs.iter().map(|pair| (pair.photos, &pair.matches[..])));
    drop(pairs);
    let some = tracks::thin(&all, capture.photos.len(), QUOTA);
    let mut points = tracks::triangulate(&cameras, &some, 2.0 * MOST_ERROR);
    Adjustment::USUAL.run(&mut cameras, &mut points, watch)?;
    Ok(Model { points: tracks::triangulate(&cameras, &all, MOST_ERROR), cameras })
}

/// The last adjustment, which also settles what kind of lens each photo had.
pub fn finish(capture: &Capture, model: Model, watch: &Watch) -> Result<Model> {
    let (Model { mut cameras, points }, photos) = (model, capture.photos.len());
    let all: Vec<_> = points.into_iter().map(|point| point.track).collect();
    let mut points = tracks::triangulate(&cameras, &tracks::thin(&all, photos, QUOTA), MOST_ERROR);
    exact(&cameras, &points, 1e-3).run(&mut cameras, &mut points, watch)?;
    if has_zoomed(Model { cameras: cameras.clone(), points }, watch)? {
        cameras = with_own_focals(&cameras);
    }
    for calibration in 0..cameras.calibrations.len() {
        let Some(photo) = cameras.calibration_of.iter().position(|&it| it == calibration) else {
            continue;
        };
        simplify(&mut cameras.calibrations[calibration], capture.photos[photo].size);
    }

    let quota = FINAL_QUOTA.min(MOST_FINAL_OBSERVATIONS / photos).max(QUOTA);
    let mut points = tracks::triangulate(&cameras, &tracks::thin(&all, photos, quota), MOST_ERROR);
    exact(&cameras, &points, 3e-4).run(&mut cameras, &mut points, watch)?;
    Ok(Model { points: tracks::triangulate(&cameras, &all, MOST_ERROR), cameras })
}

/// A feature's position drifts a little with the viewpoint, so only the observations with the least
/// error count in full.
fn exact(cameras: &Cameras, points: &[Point], tolerance: f64) -> Adjustment<'static> {
    let errors = sample(points, 10_000)
        .flat_map(|it| it.track.iter().map(|seen| cameras.error(it.position, seen)));
    let scale = quantile(errors, TRUSTED_SHARE).max(LEAST_NOISE);
    let objective = Objective { by_angle: false, scale };
    Adjustment { objective, lens_terms: 6, tolerance, ..Adjustment::USUAL }
}

/// Zooming and focusing change the focal length from photo to photo, and EXIF may not say so.
fn has_zoomed(mut model: Model, watch: &Watch) -> Result<bool> {
    let placed: Vec<_> = model.cameras.placed().map(|it| it.0).collect();
    let first = placed.len().saturating_sub(TRIED_FOR_ZOOM) / 2;
    let tried = &placed[first..placed.len().min(first + TRIED_FOR_ZOOM)];
    model.retain(|photo| tried.binary_search(&photo).is_ok());
    let Model { mut cameras, mut points } = model;
    let brief = Adjustment { most_steps: 2, ..Adjustment::USUAL };
    let shared = brief.run(&mut cameras, &mut points, watch)?;
    let own = brief.run(&mut with_own_focals(&cameras), &mut points, watch)?;
    Ok(own < (1.0 - WORTH_ZOOM) * shared)
}

fn with_own_focals(cameras: &Cameras) -> Cameras {
    let own = |&shared: &usize| {
        let Calibration { lens, .. } = cameras.calibrations[shared];
        let mut own = Calibration::new(lens, true);
        own.free[1..].fill(false);
        own
    };
    Cameras {
        calibrations: cameras.calibration_of.iter().map(own).collect(),
        calibration_of: (0..cameras.poses.len()).collect(),
        poses: cameras.poses.clone(),
    }
}

/// Drops the terms that are too slight to be more than noise.
fn simplify(calibration: &mut Calibration, size: DVec2) {
    let lens = calibration.lens;
    let radii = (1..=8).map(|step| f64::from(step) / 8.0 * 0.45 * size.length() / lens.focal.x);
    let bent = |radius: f64| {
        radius * (1.0 + radius.powi(2) * (lens.radial().x + radius.powi(2) * lens.radial().y))
    };
    let gain = radii.clone().map(|it| it * bent(it)).sum::<f64>()
        / radii.clone().map(|it| it * it).sum::<f64>();
    let bend = radii.map(|it| (bent(it) - gain * it).abs()).fold(0.0, f64::max) * lens.focal.x;
    if lens.projection() == Projection::Perspective && bend < UNSEEN_BEND {
        calibration.lens = Lens { focal: lens.focal * gain, ..lens.with_radial(DVec2::ZERO) };
        calibration.free[1..3].fill(false);
    }
    if lens.centre.length() + lens.stretch().abs() * size.y / 2.0 < UNSEEN_SHIFT {
        let lens = &mut calibration.lens;
        (lens.centre, lens.focal.y) = (DVec2::ZERO, lens.focal.x);
        calibration.free[3..].fill(false);
    }
}
