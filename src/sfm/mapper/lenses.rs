//! Settling how much freedom the lenses need. A term is kept only if the photos show it.

use anyhow::Result;
use glam::{DVec2, DVec3};

use super::bundle::Adjustment;
use super::calibration::{Calibration, FROM_EXIF, Freedom, GUESSED};
use super::model::{Cameras, Capture, Model, Point};
use super::shake::cost_without_skew;
use super::tracks;
use crate::core::quantile;
use crate::geometry::{Lens, Projection};
use crate::sfm::progress::Watch;

/// Tracks for each photo in a trial.
const QUOTA: usize = 250;
/// Each photo gets a focal length or a principal point of its own if that saves this share of the
/// cost, or half as much in the first few steps. One of the two is enough if it saves nearly all
/// that both do.
const WORTH_OWN: f64 = 0.2;
const NEARLY_ALL: f64 = 0.8;
/// Principal points must also differ by this share of the focal length. A phone's optical
/// stabiliser moves them by less, and a slight turn of the camera explains that nearly as well.
const LEAST_SHIFT: f64 = 0.025;
/// Crops that suggest a focal length further than this share from the fitted one fill no frame.
const FRAME_FILLED: f64 = 0.15;
/// Focal lengths that differ by less than this share, from each to the next, are one lens's.
const SAME_FOCAL: f64 = 0.015;
/// A lens needs this many photos for more than its focal length and two radial terms.
const FEWEST_PHOTOS: usize = 8;
/// k₃ and the tangential terms must save this share of the cost. Many programs cannot read k₃.
const WORTH_FINE: f64 = 0.03;
/// A lens that bends no pixel by more than this is a pinhole, whose photos need no resampling.
const UNSEEN_BEND: f64 = 0.5;
/// A principal point this near the middle, in pixels, is there.
const UNSEEN_SHIFT: f64 = 1.0;

/// A zoom changes the focal length from photo to photo, and a crop the principal point, and EXIF
/// may say nothing of either. Returns cameras that allow for that, if the model needs them.
pub fn individual(model: &Model, watch: &Watch) -> Result<Option<Cameras>> {
    let mut cameras = model.cameras.clone();
    let all: Vec<_> = model.points.iter().map(|point| point.track.clone()).collect();
    let mut points = tracks::some_points(&cameras, &all, QUOTA);
    let shared = Adjustment::BRIEF.run(&mut cameras, &mut points, watch)?;
    let trial = |zoom: bool, centre: bool, adjustment: Adjustment| -> Result<_> {
        let mut own = with_own(&cameras, zoom, centre);
        Ok((1.0 - adjustment.run(&mut own, &mut points.clone(), watch)? / shared, own))
    };
    if trial(true, true, Adjustment::BRIEF)?.0 < WORTH_OWN / 2.0 {
        return Ok(None);
    }
    let [zoomed, shifted, both] = [(true, false), (false, true), (true, true)]
        .map(|(zoom, centre)| trial(zoom, centre, Adjustment::USUAL));
    let (zoomed, mut trials) = (zoomed?, vec![shifted?, both?]);
    trials.retain(|it| shift(&it.1) > LEAST_SHIFT);
    trials.insert(0, zoomed);
    let best = trials.iter().map(|it| it.0).fold(0.0, f64::max);
    let Some((saving, own)) = trials.into_iter().find(|it| it.0 > WORTH_OWN.max(NEARLY_ALL * best))
    else {
        return Ok(None);
    };
    // Over flat ground, a lens for each photo also absorbs most of a rolling shutter's skew.
    let by_shutter =
        cost_without_skew(&cameras, &points, watch)?.map_or(0.0, |it| 1.0 - it / shared);
    Ok((saving > by_shutter).then_some(own))
}

/// With a principal point for each photo, little fixes the focal length. EXIF gives it as a share
/// of the whole frame, which different crops nearly fill once they are laid on each other.
pub fn frame_crops(capture: &Capture, photos: &[usize], share: f64, cameras: &mut Cameras) {
    let placed = || photos.iter().filter(|&&it| cameras.poses[it].is_some());
    let reach = |sign: f64| {
        let corner = |&it: &usize| capture.photos[it].size / 2.0 + sign * cameras.lens(it).centre;
        placed().map(corner).fold(DVec2::ZERO, DVec2::max)
    };
    let focal = share * (reach(1.0) + reach(-1.0)).length();
    for &photo in photos {
        let it = &mut cameras.calibrations[cameras.calibration_of[photo]];
        if (it.lens.focal.x / focal).ln().abs() < FRAME_FILLED {
            (it.prior.focal, it.trust) = (DVec2::splat(focal), FROM_EXIF);
        }
    }
}

/// How far the principal points lie apart, in focal lengths.
fn shift(cameras: &Cameras) -> f64 {
    let centres = || cameras.placed().map(|it| cameras.lens(it.0)).map(|it| it.centre / it.focal);
    let range = |axis: usize| {
        quantile(centres().map(|it| it[axis]), 0.85) - quantile(centres().map(|it| it[axis]), 0.15)
    };
    range(0).max(range(1))
}

fn with_own(cameras: &Cameras, zoom: bool, centre: bool) -> Cameras {
    let own = |&shared: &usize| {
        let it = cameras.calibrations[shared];
        let [zoom, centre] =
            [zoom || it.free.zoom, centre || it.free.centre].map(|own| own && it.free.focal);
        Calibration {
            free: Freedom { zoom, centre, ..it.free },
            trust: if zoom { GUESSED } else { it.trust },
            ..it
        }
    };
    Cameras {
        calibrations: cameras.calibration_of.iter().map(own).collect(),
        calibration_of: (0..cameras.poses.len()).collect(),
        ..cameras.clone()
    }
}

/// Makes one lens of the zoomed photos whose focal lengths agree, as those of one camera do.
pub fn regroup(cameras: &mut Cameras) {
    let of = |photo: usize| cameras.calibrations[cameras.calibration_of[photo]];
    let zoomed = cameras.placed().map(|it| (it.0, of(it.0)));
    let mut zoomed: Vec<_> = zoomed.filter(|(_, it)| it.free.zoom && !it.free.centre).collect();
    zoomed.sort_by(|(_, a), (_, b)| {
        a.family.cmp(&b.family).then(a.lens.focal.x.total_cmp(&b.lens.focal.x))
    });
    let gap = |a: &Calibration, b: &Calibration| (b.lens.focal.x / a.lens.focal.x).ln();
    for alike in zoomed.chunk_by(|(_, a), (_, b)| a.family == b.family && gap(a, b) < SAME_FOCAL) {
        let [low, middle, high] = [1, 3, 5].map(|it| alike[it * alike.len() / 6].1);
        if 2 * alike.len() >= FEWEST_PHOTOS && gap(&low, &high) < SAME_FOCAL {
            let photos: Vec<_> = alike.iter().map(|it| it.0).collect();
            cameras.set_apart(&photos, Calibration::new(middle.lens, false, cameras.new_family()));
        }
    }
}

/// A fisheye may fit best while a zoom is yet unknown, and then bend until it is a pinhole. This
/// makes it a perspective lens if that fits as well.
pub fn unbend(cameras: &mut Cameras, points: &mut [Point], watch: &Watch) -> Result<()> {
    let mut plain = cameras.clone();
    for it in
        plain.calibrations.iter_mut().filter(|it| it.lens.projection() == Projection::Equidistant)
    {
        // tan θ = θ·(1 + θ²/3 + …), and real fisheyes have a k₁ under 0.1.
        let k1 = it.lens.radial().x - 1.0 / 3.0;
        if k1 > -1.0 / 6.0 {
            it.lens = it.lens.with_radial(DVec3::X * k1);
            it.lens.distortion.projection = Projection::Perspective;
            it.prior =
                Lens { focal: it.prior.focal, ..Lens::centred(1.0, Projection::Perspective) };
        }
    }
    if plain != *cameras {
        let bent = Adjustment::USUAL.run(cameras, points, watch)?;
        let mut moved = points.to_vec();
        if Adjustment::USUAL.run(&mut plain, &mut moved, watch)? * (1.0 - WORTH_FINE) < bent {
            *cameras = plain;
            points.swap_with_slice(&mut moved);
        }
    }
    Ok(())
}

/// Frees the further terms of each lens that has enough photos, and keeps those that matter.
pub fn settle(
    capture: &Capture,
    cameras: &mut Cameras,
    points: &mut [Point],
    watch: &Watch,
) -> Result<()> {
    let mut photos = vec![0; cameras.calibrations.len()];
    let mut sizes = vec![DVec2::ZERO; photos.len()];
    for (photo, _) in cameras.placed() {
        let index = cameras.calibration_of[photo];
        photos[index] += 1;
        sizes[index] = capture.photos[photo].size;
    }
    for (it, &photos) in cameras.calibrations.iter_mut().zip(&photos) {
        it.free.stretch = it.free.focal && photos >= FEWEST_PHOTOS;
        it.free.centre |= it.free.stretch;
    }
    let adjustment = Adjustment::exact(cameras, points, 1e-3);
    let plain = adjustment.run(cameras, points, watch)?;
    let (mut fine, mut moved) = (cameras.clone(), points.to_vec());
    free_fine_terms(&mut fine);
    let saving =
        1.0 - Adjustment { most_steps: 4, ..adjustment }.run(&mut fine, &mut moved, watch)? / plain;
    if saving > WORTH_FINE || cameras.calibrations.iter().any(|it| it.free.fine) {
        *cameras = fine;
        return Ok(());
    }
    let mut bends = vec![0f64; cameras.new_family()];
    for (it, &size) in cameras.calibrations.iter().zip(&sizes) {
        bends[it.family] = bends[it.family].max(straightened(&it.lens, size).1);
    }
    for (it, &size) in cameras.calibrations.iter_mut().zip(&sizes) {
        if it.lens.projection() == Projection::Perspective && bends[it.family] < UNSEEN_BEND {
            (it.lens, it.free.radial) = (straightened(&it.lens, size).0, false);
        }
        let lens = &mut it.lens;
        if lens.centre.length() + lens.stretch().abs() * size.y / 2.0 < UNSEEN_SHIFT {
            (lens.centre, lens.focal.y) = (DVec2::ZERO, lens.focal.x);
            (it.free.centre, it.free.stretch) = (false, false);
        }
    }
    Ok(())
}

/// Frees all the distortion of each perspective lens that has enough photos.
pub fn free_fine_terms(cameras: &mut Cameras) {
    let mut members = vec![0; cameras.new_family()];
    cameras.placed().for_each(|(photo, _)| {
        members[cameras.calibrations[cameras.calibration_of[photo]].family] += 1
    });
    for it in &mut cameras.calibrations {
        it.free.fine |=
            it.lens.projection() == Projection::Perspective && members[it.family] >= FEWEST_PHOTOS;
        it.free.radial |= it.free.fine;
    }
}

/// The pinhole that is nearest to a lens, and the most pixels by which they differ.
fn straightened(lens: &Lens, size: DVec2) -> (Lens, f64) {
    let radii =
        (1..=8).map(|step| f64::from(step) / 8.0 * 0.45 * size.length().max(1.0) / lens.focal.x);
    let bent = |radius: f64| {
        radius * (1.0 + radius.powi(2) * (lens.radial().x + radius.powi(2) * lens.radial().y))
    };
    let gain = radii.clone().map(|it| it * bent(it)).sum::<f64>()
        / radii.clone().map(|it| it * it).sum::<f64>();
    let bend = radii.map(|it| (bent(it) - gain * it).abs()).fold(0.0, f64::max) * lens.focal.x;
    (Lens { focal: lens.focal * gain, ..lens.with_radial(DVec3::ZERO) }, bend)
}
