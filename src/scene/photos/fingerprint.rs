//! Recognising a photo and its camera again, also in a later release or on another system.

use anyhow::Result;
use glam::{DMat3, DVec2, DVec3};
use serde::{Deserialize, Serialize};

use super::photo::Photo;
use super::undistorter::Undistorter;
use super::view::View;
use crate::core::io::checksum;
use crate::geometry::Pose;

/// A ray off both axes, which every term of a lens model bends.
const PROBE: DVec2 = DVec2::new(0.3, 0.2);
/// The camera's first numbers are its rotation and its position.
const POSE_NUMBERS: usize = 12;
/// Systems differ in the last bits of their arithmetic.
const TOLERANCE: f64 = 1e-11;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Fingerprint {
    /// Checksums of the photo's file and of its mask's.
    files: Vec<u32>,
    pixels: u32,
    camera: Vec<f64>,
}

impl Fingerprint {
    /// Loads the views of one photo and takes their fingerprints, in one reading of its files.
    pub fn load(views: &[View], gpu: Option<&Undistorter>) -> Result<Vec<(Photo, Self)>> {
        let mut files = Vec::new();
        let distorted = views[0].load_distorted(|path| {
            std::fs::read(path).inspect(|file| files.push(checksum(file)))
        })?;
        let photos = views.iter().zip(distorted.into_photos(views, gpu));
        Ok(photos.map(|(view, photo)| Self::of(view, photo, files.clone())).collect())
    }

    fn of(view: &View, photo: Photo, files: Vec<u32>) -> (Photo, Self) {
        let (source, size) = (view.source, view.source.size.as_dvec2());
        let lens = [source.focal / size, source.centre / size, view.distortion.apply(PROBE)];
        let camera = source.rotation.to_cols_array().into_iter().chain(source.position.to_array());
        let camera = camera.chain(lens.into_iter().flat_map(|pair| pair.to_array()));
        // JSON has no word for a ray that the lens does not see.
        let camera = camera.map(|number| if number.is_finite() { number } else { 0.0 }).collect();
        let pixels = checksum(photo.texels.as_flattened());
        (photo, Self { files, pixels, camera })
    }

    /// Another decoder changes the pixels and a new tag the file; only a new picture changes both.
    pub fn matches(&self, other: &Self) -> bool {
        let is_close = |(a, b): (&f64, &f64)| (a - b).abs() <= TOLERANCE * (1.0 + a.abs());
        (self.files == other.files || self.pixels == other.pixels)
            && self.camera.iter().zip(&other.camera).all(is_close)
    }

    /// The same, whichever mask was found for it and however its lens was read.
    pub fn is_same_photo(&self, other: &Self) -> bool {
        let bare = |it: &Self| Self {
            files: it.files.iter().take(1).copied().collect(),
            camera: it.camera.iter().take(POSE_NUMBERS).copied().collect(),
            pixels: it.pixels,
        };
        bare(self).matches(&bare(other))
    }

    pub fn pose(&self) -> Option<Pose> {
        let (rotation, position) = self.camera.get(..POSE_NUMBERS)?.split_at(9);
        Some(Pose {
            rotation: DMat3::from_cols_slice(rotation),
            position: DVec3::from_slice(position),
        })
    }
}

#[test]
fn a_view_is_known_in_spite_of_rounding_and_another_decoder_but_not_when_moved() {
    let tiny = crate::testing::in_repository("assets/tiny");
    let mut view = crate::scene::Dataset::open(tiny).unwrap().views.remove(0);
    let take =
        |view: &View| Fingerprint::load(std::slice::from_ref(view), None).unwrap().remove(0).1;
    let mut first = take(&view);
    first.pixels ^= 1;
    for (shift, matches) in [(1e-14, true), (1e-6, false)] {
        view.source.position.x += shift;
        assert_eq!(take(&view).matches(&first), matches);
    }
}
