//! Choosing the points that a model's training starts from, and checking them against its cameras.

use std::collections::HashMap;
use std::path::PathBuf;

use anyhow::Result;
use glam::{DAffine3, DVec3};

use crate::core::{median_point, quantile, sample};
use crate::geometry::Camera;
use crate::scene::names::stem;
use crate::scene::photos::view::View;
use crate::scene::points::Point;
use crate::scene::reconstruction::{Cloud, Image, Reconstruction};

/// Of a cloud in the cameras' frame, at least this share is in some photo.
const SEEN: f64 = 0.25;
/// In metres. A cloud in a map's grid, taken as geocentric, lies deep below cameras that look down.
const SITE: f64 = 100_000.0;
/// Two models agree if their cameras lie within this share of their spread.
const AGREEMENT: f64 = 0.02;

/// The first points that there are, and their file: the model's own, or else another's.
pub fn choose_points(
    (model, others): (&Reconstruction, &[Reconstruction]),
    views: &[View],
    warnings: &mut Vec<String>,
) -> Result<(Vec<Point>, Option<PathBuf>)> {
    let borrowed = others.iter().flat_map(|other| {
        let frame = similarity(&other.images, &model.images);
        let moved = move |cloud: &Cloud| {
            Some(Cloud { to_model: frame? * cloud.to_model, is_guess: true, ..cloud.clone() })
        };
        other.clouds.iter().filter_map(moved)
    });
    for cloud in model.clouds.iter().cloned().chain(borrowed) {
        let name = cloud.path.display();
        let mut points = match (cloud.read)(&cloud.path) {
            Err(error) if cloud.is_guess => {
                warnings.push(format!("passing over some points: {error:#}"));
                continue;
            }
            points => points?,
        };
        let all = points.len();
        points.retain(|point| point.position.is_finite());
        if points.len() < all {
            warnings.push(format!(
                "left out {} of the points in {name}: they are not finite",
                all - points.len()
            ));
        }
        // Another model's tracks name that model's images.
        if cloud.is_guess {
            points.iter_mut().for_each(|it| it.track = Default::default());
        }
        if cloud.to_model != DAffine3::IDENTITY {
            points
                .iter_mut()
                .for_each(|it| it.position = cloud.to_model.transform_point3(it.position));
        }
        if points.is_empty() {
            continue;
        }
        let reach = if model.geo.is_some() { SITE } else { f64::INFINITY };
        let ahead = sightings(&points, views, 1.0, reach);
        let seen = ahead.iter().filter(|&&it| it > 0).count() as f64 / ahead.len() as f64;
        if let Some(advice) = faces_away(&points, views, reach) {
            warnings.push(format!(
                "the cameras of {} face away from the points in {name}: {advice}",
                model.path.display()
            ));
        } else if seen < SEEN {
            let outcome = if cloud.is_guess { ", so they are not used" } else { "" };
            warnings.push(format!(
                "the photos see few of the points in {name}{outcome}: they may be in another coordinate system"
            ));
        }
        if seen >= SEEN || !cloud.is_guess {
            return Ok((points, Some(cloud.path)));
        }
    }
    Ok((Vec::new(), None))
}

/// The likely cause, if the points within `reach` lie behind the cameras far more often than before
/// them.
pub fn faces_away(points: &[Point], views: &[View], reach: f64) -> Option<&'static str> {
    let [ahead, behind] =
        [1.0, -1.0].map(|side| sightings(points, views, side, reach).iter().sum::<usize>());
    (behind > 5 * ahead).then_some(
        "one of them has the wrong axis convention. Cameras look along +z with y down in COLMAP and \
         OpenCV, and along -z with y up in transforms.json; COLMAP's poses are world to camera",
    )
}

/// For each of a sample of points, how many photos have it in their frustum and within `reach`.
/// With a `side` of −1, the cameras are taken to look backward.
fn sightings(points: &[Point], views: &[View], side: f64, reach: f64) -> Vec<usize> {
    let sees = |camera: &Camera, point: DVec3| {
        camera
            .sees(camera.position + (point - camera.position) * side)
            .is_some_and(|it| it.1 < reach)
    };
    let count = |point: &Point| views.iter().filter(|it| sees(&it.camera, point.position)).count();
    sample(points, 200).map(count).collect()
}

/// From the frame of one model to that of another, if their photos agree on one.
fn similarity(from: &[Image], to: &[Image]) -> Option<DAffine3> {
    let is_posed = |image: &&Image| image.is_posed();
    let known: HashMap<_, _> =
        from.iter().filter(is_posed).map(|it| (stem(&it.name), it)).collect();
    let pairs = to
        .iter()
        .filter(is_posed)
        .filter_map(|to| Some([known.get(stem(&to.name))?.pose, to.pose]));
    let pairs: Vec<_> = pairs.collect();
    let [before, after] = [0, 1].map(|side| {
        let apart = pairs.iter().zip(&pairs[pairs.len() / 2..]);
        quantile(apart.map(|(a, b)| a[side].position.distance(b[side].position)), 0.5)
    });
    sample(&pairs, 8).find_map(|[from, to]| {
        let matrix = to.rotation.transpose() * from.rotation * (after / before);
        let translations: Vec<_> =
            pairs.iter().map(|[from, to]| to.position - matrix * from.position).collect();
        let translation = median_point(&translations);
        let miss = quantile(translations.iter().map(|it| it.distance(translation)), 0.5);
        (miss < AGREEMENT * after).then(|| DAffine3::from_mat3_translation(matrix, translation))
    })
}
