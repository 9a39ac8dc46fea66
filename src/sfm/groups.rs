//! The mapper's view of the photos: their keypoints in its pixels, and which share a lens.

use glam::DVec2;

use super::extract::Shot;
use super::features::{Extractor, Features};
use super::mapper::{Keypoint, LensGroup, Photo};

const LONGEST_SIDE: f64 = 2000.0;
/// Keypoints up to this scale, in pixels, are placed equally well.
const FINE: f32 = 2.0;

/// A photo's pixels to one of the mapper's.
pub fn reduction(shot: &Shot) -> f64 {
    (f64::from(shot.size.max_element()) / LONGEST_SIDE)
        .max(Extractor::enlargement(shot.size).recip())
}

pub fn photo(shot: &Shot, features: &Features) -> Photo {
    let size = shot.size.as_dvec2() / reduction(shot);
    let ratio = size / shot.working_size.as_dvec2();
    let keypoints = features.keypoints.iter().map(|it| Keypoint {
        pixel: (it.position.as_dvec2() * ratio - size / 2.0).as_vec2(),
        weight: (FINE / (it.scale * ratio.x as f32)).min(1.0).sqrt(),
    });
    Photo { size, keypoints: keypoints.collect() }
}

/// Photos share a lens if their camera, their zoom, their video and about their size are the same.
pub fn lens_groups(shots: &[Shot]) -> Vec<LensGroup> {
    let is_near = |a: Option<f64>, b: Option<f64>| {
        a.zip(b).map_or(a == b, |(a, b)| (a / b - 1.0).abs() < 0.03)
    };
    let are_alike = |a: &Shot, b: &Shot| {
        (&a.tags.camera, a.source.video) == (&b.tags.camera, b.source.video)
            && (a.size.as_dvec2() / b.size.as_dvec2()).abs_diff_eq(DVec2::ONE, 0.02)
            && is_near(a.tags.focal, b.tags.focal)
            && is_near(a.tags.focal_length, b.tags.focal_length)
    };
    let mut groups = Vec::<LensGroup>::new();
    for (photo, shot) in shots.iter().enumerate() {
        match groups.iter_mut().find(|group| are_alike(&shots[group.photos[0]], shot)) {
            Some(group) => group.photos.push(photo),
            None => {
                let diagonal = shot.size.as_dvec2().length() / reduction(shot);
                groups.push(LensGroup {
                    photos: vec![photo],
                    focal: shot.tags.focal.map(|it| it * diagonal),
                    is_panorama: false,
                });
            }
        }
    }
    for group in &mut groups {
        let votes = group.photos.iter().filter(|&&photo| shots[photo].is_panorama).count();
        group.is_panorama = 2 * votes > group.photos.len();
    }
    groups
}
