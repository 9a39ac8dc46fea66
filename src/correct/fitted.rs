//! The corrections so far.

use glam::{DMat3, DQuat, DVec3};
use serde::{Deserialize, Serialize};

use super::grid::Grid;
use crate::camera::{Camera, Exposure};

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Correction {
    pub log_gain: DVec3,
    pub shift: DVec3,
    pub turn: DVec3,
    /// The cells that are not trained on, if any.
    pub veil: Option<Grid>,
}

impl Correction {
    pub fn is_veiled(&self, cell: usize) -> bool {
        self.veil.is_some_and(|it| it.has(cell))
    }

    pub fn is_moved(&self) -> bool {
        self.turn != DVec3::ZERO
    }

    pub fn is_shifted(&self) -> bool {
        self.shift != DVec3::ZERO
    }

    pub fn posed(&self, camera: &Camera) -> Camera {
        let rotation = camera.rotation * DMat3::from_quat(DQuat::from_scaled_axis(-self.turn));
        Camera { rotation, position: camera.position + self.shift, ..*camera }
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Fitted {
    pub photos: Vec<Correction>,
    pub vignetting: f64,
    /// What the capture turned out to need.
    pub needs_exposure: bool,
    pub needs_poses: bool,
}

impl Fitted {
    /// Those of some photos, in that order, to be kept as they are. One that has none gets none.
    pub fn of(&self, photos: impl Iterator<Item = Option<usize>>) -> Self {
        let find = |photo: Option<usize>| self.photos.get(photo?).copied();
        let photos = photos.map(|it| find(it).unwrap_or_default()).collect();
        Self { photos, vignetting: self.vignetting, ..Self::default() }
    }

    /// Takes out what all photos' moves share. The photos hardly resist that, and the model would
    /// drift from the frame of its points and of the held-out poses.
    pub fn hold_frame(&mut self, cameras: &[Camera]) {
        let (both, count) = (|| self.photos.iter().zip(cameras), cameras.len() as f64);
        let turn = both().map(|(it, camera)| camera.rotation * it.turn).sum::<DVec3>() / count;
        let shift = both().map(|it| it.0.shift).sum::<DVec3>() / count;
        for (photo, camera) in self.photos.iter_mut().zip(cameras) {
            photo.turn -= camera.rotation.transpose() * turn;
            photo.shift -= if photo.is_shifted() { shift } else { DVec3::ZERO };
        }
    }

    /// The faces of a panorama or a fisheye were taken at once. `faces` has the number of views of each photo.
    pub fn join_faces(&mut self, faces: &[usize]) {
        let mut rest = &mut self.photos[..];
        for &count in faces {
            let views = rest.split_off_mut(..count).expect("each view has a correction");
            let mean =
                |of: fn(&Correction) -> DVec3| views.iter().map(of).sum::<DVec3>() / count as f64;
            let (log_gain, shift, turn) =
                (mean(|it| it.log_gain), mean(|it| it.shift), mean(|it| it.turn));
            views.iter_mut().for_each(|it| *it = Correction { log_gain, shift, turn, ..*it });
        }
    }

    pub fn exposure(&self, photo: usize) -> Exposure {
        let gain = self.photos[photo].log_gain.exp().as_vec3();
        Exposure::balanced(gain, self.vignetting as f32)
    }

    /// Whether exposures, poses and passers-by were found to need correcting.
    pub fn faults(&self) -> [bool; 3] {
        [self.needs_exposure, self.needs_poses, self.veiled_photos() > 0]
    }

    pub fn veiled_photos(&self) -> usize {
        self.photos.iter().filter(|it| it.veil.is_some()).count()
    }
}

#[test]
fn the_faces_of_a_photo_share_its_exposure_and_pose() {
    let all = |it: f64| {
        let [log_gain, shift, turn] = [DVec3::X, DVec3::Y, DVec3::Z].map(|axis| it * axis);
        Correction { log_gain, shift, turn, veil: None }
    };
    let photos = [1.0, 2.0, 4.0].map(all).into();
    let mut fitted = Fitted { photos, ..Fitted::default() };
    let values = |it: &Fitted| {
        it.photos.iter().map(|it| it.log_gain + it.shift + it.turn).collect::<Vec<_>>()
    };
    fitted.join_faces(&[1, 1, 1]);
    assert_eq!(values(&fitted), [1.0, 2.0, 4.0].map(DVec3::splat));
    fitted.join_faces(&[1, 2]);
    assert_eq!(values(&fitted), [1.0, 3.0, 3.0].map(DVec3::splat));
}
