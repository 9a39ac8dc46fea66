//! Knowing a turntable by its poses and its photos, and masking its subject.

use std::path::Path;

use anyhow::Result;
use fast_image_resize::PixelType;
use glam::DVec3;
use rayon::prelude::*;

use super::geodesic::beyond;
use super::hull::Hull;
use super::preview::Preview;
use crate::core::kd_tree::nearest;
use crate::core::{io, quantile, sample};
use crate::geometry::{Pose, rotation_vector};
use crate::scene::{decoders, resize};
use crate::sfm::mapper::{Capture, Model};
use crate::sfm::progress::{Stage, Watch};
use crate::sfm::shot::Shot;

/// A tripod's photos turn about one axis, to within this angle. No hand is so steady.
const AXIS_TOLERANCE: f64 = 2.5f64.to_radians();
const LEAST_STEP: f64 = 1f64.to_radians();
/// Pairs of photos that are compared, of which more than half must have the same backdrop.
const PAIRS: usize = 9;
/// The same backdrop changes by at most this many levels, in nine of its pixels out of ten.
const SAME: f64 = 12.0;
/// It also fills this share of the photo.
const LEAST_BACKDROP: f64 = 0.1;
/// In longer sides. Pixels this far from every point are backdrop, for that test and for masking.
const CLEAR: [f32; 2] = [0.1, 0.25];
/// The last segmentation may move the hull's outline inward by this share of the longer side.
const MARGIN: f32 = 0.012;
/// A point is a stray if its seventh neighbour is this many times further than is usual.
const STRAY: f64 = 3.0;
const MOST_CARVING: usize = 120;

/// If the capture is of a turntable, writes a mask into `folder` for each placed photo, gives it to
/// the photo's source, and returns true.
pub fn mask_subject(
    capture: &Capture,
    model: &Model,
    shots: &mut [Shot],
    folder: &Path,
    watch: &Watch,
) -> Result<bool> {
    let placed: Vec<(usize, Pose)> =
        model.cameras.placed().map(|(photo, pose)| (photo, *pose)).collect();
    if shots.iter().any(|it| it.is_masked) || !turns_about_one_axis(&placed) {
        return Ok(false);
    }
    let points = subject_points(model);
    let preview = |&(photo, pose): &(usize, Pose)| {
        Preview::new(&shots[photo], pose, *model.cameras.lens(photo), capture.photos[photo].size)
    };
    let decoders = decoders(shots.iter().map(|it| it.size))?;
    let pairs: Vec<_> = placed.windows(2).filter(|it| step(it).length() > LEAST_STEP).collect();
    let is_still =
        |pair: &&[_]| Ok(has_same_backdrop([&preview(&pair[0])?, &preview(&pair[1])?], &points));
    let votes: Vec<bool> = decoders.install(|| {
        Vec::from_iter(sample(&pairs, PAIRS)).into_par_iter().map(is_still).collect::<Result<_>>()
    })?;
    if 2 * votes.iter().filter(|&&it| it).count() <= votes.len() {
        return Ok(false);
    }

    watch.begin(Stage::Masking, placed.len())?;
    let previews: Vec<_> =
        decoders.install(|| placed.par_iter().map(preview).collect::<Result<_>>())?;
    let rough = |index: usize| {
        let (own, subject) = (&previews[index], previews[index].raster(&points));
        let backdrop = beyond(&subject, own.width(), own.span(CLEAR[0]));
        let (changes, far) = (
            changes(&previews, index, &backdrop),
            beyond(&subject, own.width(), own.span(CLEAR[1])),
        );
        // A subject that fills most of the frame leaves nothing so far off.
        let seeds = if far.contains(&true) { far } else { backdrop };
        watch.check().map(|()| (own, own.segment([&subject, &seeds], &changes)))
    };
    let indices =
        (0..previews.len()).into_par_iter().step_by(previews.len().div_ceil(MOST_CARVING));
    let hull = Hull::carve(&points, &indices.map(rough).collect::<Result<Vec<_>>>()?);
    let write = |(index, (own, &(photo, _))): (usize, (&Preview, &(usize, Pose)))| {
        let [subject, backdrop] = hull.seeds(own, own.span(MARGIN));
        let mask = own.segment([&subject, &backdrop], &changes(&previews, index, &backdrop));
        let path = folder.join(format!("subject-{photo}.png"));
        io::write_image(&path, enlarged(&mask, own, &shots[photo])?)?;
        watch.advance(1).map(|()| (photo, path))
    };
    let masks: Vec<_> = decoders.install(|| {
        previews.par_iter().zip(&placed).enumerate().map(write).collect::<Result<_>>()
    })?;
    masks.into_iter().for_each(|(photo, path)| shots[photo].source.mask = Some(path));
    Ok(true)
}

/// The rotation from one photo to the next, in the camera's frame.
fn step(pair: &[(usize, Pose)]) -> DVec3 {
    rotation_vector(pair[1].1.rotation * pair[0].1.rotation.transpose())
}

fn turns_about_one_axis(placed: &[(usize, Pose)]) -> bool {
    let steps: Vec<_> = placed.windows(2).map(step).filter(|it| it.length() > LEAST_STEP).collect();
    let bends =
        steps.windows(2).map(|it| it[0].normalize().cross(it[1].normalize()).length().asin());
    steps.len() > 2 && quantile(bends, 0.5) < AXIS_TOLERANCE
}

fn subject_points(model: &Model) -> Vec<DVec3> {
    let firm: Vec<_> = model
        .points
        .iter()
        .filter(|it| it.track.len() >= 3)
        .map(|it| it.position.as_vec3())
        .collect();
    let gaps: Vec<_> =
        nearest::<8>(&firm).into_iter().map(|it| f64::from(it[7].0).sqrt()).collect();
    let limit = STRAY * quantile(gaps.iter().copied(), 0.5);
    firm.into_iter().zip(gaps).filter(|it| it.1 < limit).map(|it| it.0.as_dvec3()).collect()
}

fn has_same_backdrop([first, second]: [&Preview; 2], points: &[DVec3]) -> bool {
    let [a, b] =
        [first, second].map(|it| beyond(&it.raster(points), it.width(), it.span(CLEAR[0])));
    let backdrop: Vec<_> = a.iter().zip(b).map(|(&a, b)| a && b).collect();
    let is_large =
        backdrop.iter().filter(|&&it| it).count() as f64 > LEAST_BACKDROP * a.len() as f64;
    let is_same = |changes: Vec<f32>| {
        quantile(changes.into_iter().zip(&backdrop).filter(|it| *it.1).map(|it| it.0.into()), 0.9)
            <= SAME
    };
    !points.is_empty()
        && is_large
        && !first.is_black(&backdrop)
        && first.changes(second, &backdrop).is_some_and(is_same)
}

/// How much each pixel differs in the photo before or the one after, whichever is less.
fn changes(previews: &[Preview], index: usize, backdrop: &[bool]) -> Vec<f32> {
    let others = [index.wrapping_sub(1), index + 1].into_iter().filter_map(|it| previews.get(it));
    let all = others.filter_map(|other| previews[index].changes(other, backdrop));
    all.fold(vec![f32::MAX; backdrop.len()], |least, it| {
        least.into_iter().zip(it).map(|(a, b)| a.min(b)).collect()
    })
}

/// At the photo's size. Halving it first smooths its outline.
fn enlarged(mask: &[bool], preview: &Preview, shot: &Shot) -> Result<image::GrayImage> {
    let (levels, half) =
        (mask.iter().map(|&it| u8::MAX * u8::from(it)).collect(), (preview.size + 1) / 2);
    let levels: Vec<u8> =
        resize(resize(levels, PixelType::U8, preview.size, half)?, PixelType::U8, half, shot.size)?;
    let levels = levels.into_iter().map(|it| u8::MAX * u8::from(it >= 128)).collect();
    Ok(image::GrayImage::from_raw(shot.size.x, shot.size.y, levels).expect("it has that size"))
}
