//! A registered photo, as both encodings describe it.

use std::collections::HashMap;

use glam::DQuat;

use crate::geometry::{Lens, Pose};
use crate::scene::reconstruction::Image;

/// By camera id.
pub type Lenses = HashMap<u32, Lens>;

pub fn image(id: u32, name: &str, pose: [f64; 7], camera: u32, lenses: &Lenses) -> Image {
    let [w, x, y, z, translation @ ..] = pose;
    let quaternion = DQuat::from_xyzw(x, y, z, w);
    let lens =
        lenses.get(&camera).copied().ok_or_else(|| format!("the model has no camera {camera}"));
    let pose = Pose::from_colmap(quaternion / quaternion.length(), translation.into());
    Image { id: Some(id), ..Image::new(name, lens, pose) }
}
