//! What keeps a thin capture from fitting each photo in a way that no other view bears out.

use glam::Vec3;
use serde::{Deserialize, Serialize};

use super::or_auto;
use crate::dataset::ImageCache;

/// At a strength of 1.
const DROPOUT: f64 = 0.1;
const FALLOFF: f64 = 0.5;
const BACKGROUND: f64 = 0.5;
/// Photos with this share of pixels this dark show a thing in a void, which must stay empty.
const VOID: (f64, u8) = (0.05, 4);

/// `None` is chosen from the scene.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Restraint {
    #[serde(with = "or_auto")]
    pub dropout: Option<f64>,
    #[serde(with = "or_auto")]
    pub falloff: Option<f64>,
    #[serde(with = "or_auto")]
    pub background: Option<f64>,
}

impl Restraint {
    /// Chooses what was left open.
    pub fn at(self, strength: f64) -> Self {
        Self {
            dropout: self.dropout.or(Some(DROPOUT * strength)),
            falloff: self.falloff.or(Some(FALLOFF.powf(strength))),
            background: self.background.or(Some((BACKGROUND * strength).min(1.0))),
        }
    }

    /// The rates of the harmonics of degrees 1 to 3.
    pub fn harmonics(&self, rate: f32) -> Vec3 {
        let falloff = self.falloff.unwrap_or(1.0) as f32;
        rate * Vec3::new(1.0, falloff, falloff * falloff)
    }
}

pub fn shows_void(cache: &ImageCache) -> bool {
    let texels = || cache.entries.iter().flat_map(|it| &it.thumbnail.texels);
    let is_black = |it: &&[u8; 4]| it[3] > 0 && it[..3].iter().all(|&level| level <= VOID.1);
    texels().filter(is_black).count() as f64 > VOID.0 * texels().count() as f64
}
