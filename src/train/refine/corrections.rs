//! The corrections so far.

use std::collections::BTreeMap;

use glam::{DVec2, DVec3};
use serde::{Deserialize, Serialize};

use super::blur::{BLUR_WORDS, first_taps};
use super::grid::Grid;
use crate::geometry::{Camera, Exposure, Pose, Shutter, rotation_from};

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Correction {
    pub log_gain: DVec3,
    #[serde(rename = "shift")]
    pub translation: DVec3,
    /// A rotation vector, in the world's frame.
    #[serde(rename = "turn")]
    pub rotation: DVec3,
    /// The cells that are not trained on, if any.
    #[serde(rename = "veil")]
    pub transient_mask: Option<Grid>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shutter: Option<Shutter>,
}

impl Correction {
    pub fn is_transient(&self, cell: usize) -> bool {
        self.transient_mask.is_some_and(|it| it.has(cell))
    }

    pub fn is_moved(&self) -> bool {
        self.rotation != DVec3::ZERO
    }

    pub fn is_translated(&self) -> bool {
        self.translation != DVec3::ZERO
    }

    pub fn posed(&self, camera: &Camera) -> Camera {
        let rotation = camera.rotation * rotation_from(-self.rotation);
        camera.with_pose(Pose { rotation, position: camera.position + self.translation })
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Corrections {
    pub photos: Vec<Correction>,
    pub vignetting: f64,
    /// What the capture turned out to need.
    pub needs_exposure: bool,
    pub needs_poses: bool,
    /// Blurs are fitted on suspicion before this is known.
    #[serde(default)]
    pub needs_blur: bool,
    /// The direction in which the photos were read out, if their shutter rolled.
    #[serde(default)]
    pub sweep: Option<DVec2>,
    /// Each photo's taps, if the capture is blurred.
    #[serde(default)]
    pub blurs: Vec<Vec<f32>>,
}

impl Corrections {
    /// The corrections of these photos, in this order, with refinement switched off. `None` gives
    /// no correction.
    pub fn of(&self, photos: impl Iterator<Item = Option<usize>>) -> Self {
        let photos: Vec<_> = photos.collect();
        let blur = |&photo: &Option<usize>| {
            photo.and_then(|it| self.blurs.get(it)).cloned().unwrap_or_else(first_taps)
        };
        let blurs = photos.iter().filter(|_| !self.blurs.is_empty()).map(blur).collect();
        let find = |photo: Option<usize>| self.photos.get(photo?).copied();
        let photos = photos.into_iter().map(|it| find(it).unwrap_or_default()).collect();
        Self { photos, blurs, vignetting: self.vignetting, ..Self::default() }
    }

    /// By the names of the photos that have one.
    pub fn transient_masks<'a>(
        &self,
        names: impl Iterator<Item = &'a str>,
    ) -> BTreeMap<String, Grid> {
        names
            .zip(&self.photos)
            .filter_map(|(name, it)| Some((name.into(), it.transient_mask?)))
            .collect()
    }

    /// Subtracts the mean of all pose corrections. The loss hardly depends on it, so the model
    /// would otherwise drift from the frame of its points and of the held-out poses.
    pub fn hold_frame(&mut self, cameras: &[Camera]) {
        let (both, count) = (|| self.photos.iter().zip(cameras), cameras.len() as f64);
        let rotation =
            both().map(|(it, camera)| camera.rotation * it.rotation).sum::<DVec3>() / count;
        let translation = both().map(|it| it.0.translation).sum::<DVec3>() / count;
        for (photo, camera) in self.photos.iter_mut().zip(cameras) {
            photo.rotation -= camera.rotation.transpose() * rotation;
            photo.translation -= if photo.is_translated() { translation } else { DVec3::ZERO };
        }
    }

    /// The faces of a panorama or a fisheye were taken at once. `faces` has the number of views of
    /// each photo.
    pub fn join_faces(&mut self, faces: &[usize]) {
        let mut rest = &mut self.photos[..];
        for &count in faces {
            let views = rest.split_off_mut(..count).expect("each view has a correction");
            let mean =
                |of: fn(&Correction) -> DVec3| views.iter().map(of).sum::<DVec3>() / count as f64;
            let (log_gain, translation, rotation) =
                (mean(|it| it.log_gain), mean(|it| it.translation), mean(|it| it.rotation));
            views
                .iter_mut()
                .for_each(|it| *it = Correction { log_gain, translation, rotation, ..*it });
        }
    }

    pub fn exposure(&self, photo: usize) -> Exposure {
        let gain = self.photos[photo].log_gain.exp().as_vec3();
        Exposure::balanced(gain, self.vignetting as f32)
    }

    /// Whether exposures, poses, transients, blur and rolling shutter were found to need
    /// correcting.
    pub fn faults(&self) -> [bool; 5] {
        [
            self.needs_exposure,
            self.needs_poses,
            self.photos_with_transients() > 0,
            self.needs_blur,
            self.has_shutters(),
        ]
    }

    /// Whether the photos show the splats blurred or skewed.
    pub fn is_steadied(&self) -> bool {
        !self.blurs.is_empty() || self.has_shutters()
    }

    fn has_shutters(&self) -> bool {
        self.photos.iter().any(|it| it.shutter.is_some())
    }

    pub fn has_whole_blurs(&self) -> bool {
        [0, self.photos.len()].contains(&self.blurs.len())
            && self.blurs.iter().all(|it| it.len() == BLUR_WORDS)
    }

    pub fn photos_with_transients(&self) -> usize {
        self.photos.iter().filter(|it| it.transient_mask.is_some()).count()
    }
}

#[test]
fn the_faces_of_a_photo_share_its_exposure_and_pose() {
    let all = |it: f64| {
        let [log_gain, translation, rotation] =
            [DVec3::X, DVec3::Y, DVec3::Z].map(|axis| it * axis);
        Correction { log_gain, translation, rotation, ..Correction::default() }
    };
    let photos = [1.0, 2.0, 4.0].map(all).into();
    let mut corrections = Corrections { photos, ..Corrections::default() };
    let values = |it: &Corrections| {
        it.photos.iter().map(|it| it.log_gain + it.translation + it.rotation).collect::<Vec<_>>()
    };
    corrections.join_faces(&[1, 1, 1]);
    assert_eq!(values(&corrections), [1.0, 2.0, 4.0].map(DVec3::splat));
    corrections.join_faces(&[1, 2]);
    assert_eq!(values(&corrections), [1.0, 3.0, 3.0].map(DVec3::splat));
}
