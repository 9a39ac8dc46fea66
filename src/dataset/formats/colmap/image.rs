//! A registered photo, as both encodings describe it.

use std::collections::HashMap;

use glam::{DMat3, DQuat, DVec3};

use crate::dataset::lens::Lens;
use crate::dataset::reconstruction::Image;

/// By camera id.
pub type Lenses = HashMap<u32, Lens>;

pub fn image(name: &str, pose: [f64; 7], camera: u32, lenses: &Lenses) -> Image {
    let [w, x, y, z, translation @ ..] = pose;
    let quaternion = DQuat::from_xyzw(x, y, z, w);
    let rotation = DMat3::from_quat(quaternion / quaternion.length());
    let name = name.replace('\\', "/");
    Image {
        file: name.clone(),
        name,
        mask: None,
        lens: lenses
            .get(&camera)
            .copied()
            .ok_or_else(|| format!("the model has no camera {camera}")),
        rotation,
        position: -(rotation.transpose() * DVec3::from(translation)),
        held_out: None,
    }
}
