//! The mapper's view of the photos: their keypoints in its pixels, and which share a lens.

use glam::DVec2;

use super::features::Features;
use super::input::Frame;
use super::mapper::{Keypoint, LensGroup, Photo, Timing};
use super::shot::Shot;
use crate::geometry::Lens;

/// Keypoints up to this scale, in pixels, are placed equally well.
const FINE: f32 = 2.0;
/// Sizes that fewer photos have may be crops, down to this share of the longest side.
const USUAL_SIZE: usize = 3;
const TIGHTEST_CROP: f64 = 0.5;

pub fn photo(shot: &Shot, features: &Features) -> Photo {
    let size = shot.size.as_dvec2() / shot.reduction;
    let ratio = size / shot.working_size.as_dvec2();
    let keypoints = features.keypoints.iter().map(|it| Keypoint {
        pixel: (it.position.as_dvec2() * ratio - size / 2.0).as_vec2(),
        weight: (FINE / (it.scale * ratio.x as f32)).min(1.0).sqrt(),
    });
    Photo { size, keypoints: keypoints.collect(), timing: None }
}

/// Gives each photo its time, if its video or its EXIF has one.
pub fn set_timings(photos: &mut [Photo], shots: &[Shot], lenses: &[LensGroup]) {
    for group in lenses.iter().filter(|it| !it.is_panorama) {
        for &photo in &group.photos {
            let (Shot { source, tags, .. }, size) = (&shots[photo], photos[photo].size);
            // A sensor is read along its shorter side, however the picture has been turned since.
            let rows = if size.x < size.y { size * DVec2::X } else { size * DVec2::Y };
            let seconds = source.frame.as_ref().map(Frame::seconds).or(tags.time);
            photos[photo].timing =
                seconds.map(|seconds| Timing { camera: group.photos[0], seconds, rows });
        }
    }
}

/// Whether the camera, the zoom and the video are the same. With no EXIF, the folder stands for
/// them.
fn share_a_camera(a: &Shot, b: &Shot) -> bool {
    let is_near = |a: Option<f64>, b: Option<f64>| {
        a.zip(b).map_or(a == b, |(a, b)| (a / b - 1.0).abs() < 0.03)
    };
    let video = |it: &Shot| it.source.frame.as_ref().map(|frame| frame.video.id);
    let [first, second] = [a, b].map(|it| it.source.name.rsplit_once('/').map(|it| it.0));
    (&a.tags.camera, video(a)) == (&b.tags.camera, video(b))
        && is_near(a.tags.focal_length, b.tags.focal_length)
        && (a.tags.focal_length.is_some() || is_near(a.tags.focal, b.tags.focal))
        && (first == second || a.tags.focal.or(a.tags.focal_length).is_some())
}

/// Photos share a lens if they share a camera, and have one size or have each been cropped. The
/// photos of a lens get one reduction, so that they have one focal length in the mapper's pixels.
pub fn lens_groups(shots: &mut [Shot]) -> Vec<LensGroup> {
    let sorted = |items: Vec<usize>, are_alike: &dyn Fn(&Shot, &Shot) -> bool| {
        let mut sets = Vec::<Vec<usize>>::new();
        for photo in items {
            match sets.iter_mut().find(|set| are_alike(&shots[set[0]], &shots[photo])) {
                Some(set) => set.push(photo),
                None => sets.push(vec![photo]),
            }
        }
        sets
    };
    let same_size = |a: &Shot, b: &Shot| {
        let zooms = a.tags.focal.zip(b.tags.focal).is_some_and(|(a, b)| (a / b - 1.0).abs() > 0.03);
        !zooms && (a.size.as_dvec2() / b.size.as_dvec2()).abs_diff_eq(DVec2::ONE, 0.02)
    };
    let mut sets = Vec::new();
    for camera in sorted((0..shots.len()).collect(), &share_a_camera) {
        let side = |photo: usize| f64::from(shots[photo].size.max_element());
        let longest = camera.iter().map(|&it| side(it)).fold(0.0, f64::max);
        let is_odd =
            |set: &Vec<usize>| set.len() < USUAL_SIZE && side(set[0]) > TIGHTEST_CROP * longest;
        let (odd, usual): (Vec<_>, Vec<_>) =
            sorted(camera, &same_size).into_iter().partition(is_odd);
        sets.extend(usual);
        let mut cropped = odd.concat();
        cropped.sort_unstable();
        sets.extend(if odd.len() >= USUAL_SIZE { vec![cropped] } else { odd });
    }
    sets.sort();
    let group = |photos: Vec<usize>| {
        let largest =
            photos.iter().map(|&it| &shots[it]).max_by_key(|it| it.size.element_product());
        let Shot { size, reduction, tags, .. } = largest.expect("a set has a photo");
        let (focal, reduction) =
            (tags.focal.map(|it| it * size.as_dvec2().length() / reduction), *reduction);
        // The EXIF's focal length is a share of the whole frame, which no crop has.
        let is_cropped = photos.iter().any(|&it| {
            !shots[it]
                .size
                .as_dvec2()
                .abs_diff_eq(size.as_dvec2(), 0.03 * f64::from(size.max_element()))
        });
        let (focal, uncropped_focal) = if is_cropped { (None, tags.focal) } else { (focal, None) };
        let factory = tags.factory_lens.map(|it| Lens {
            focal: it.focal / reduction,
            centre: it.centre / reduction,
            ..it
        });
        let votes = photos.iter().filter(|&&photo| shots[photo].is_panorama).count();
        photos.iter().for_each(|&photo| shots[photo].reduction = reduction);
        LensGroup { focal, uncropped_focal, factory, is_panorama: 2 * votes > photos.len(), photos }
    };
    sets.into_iter().map(group).collect()
}
