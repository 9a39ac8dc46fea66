//! Regularisation against overfitting: dropout, slower harmonics, a random background and lower
//! learning rates. Its settings are under `[restraint]`.

use glam::Vec3;
use serde::{Deserialize, Serialize};

use super::or_auto;
use crate::scene::{ImageCache, SceneProfile};

/// At a strength of 1.
const DROPOUT: f64 = 0.1;
const FALLOFF: f64 = 0.5;
const BACKGROUND: f64 = 0.5;
/// In a long run, dropout and falloff grow to this strength.
const STRONGEST: f64 = 2.0;
/// The largest standard deviation in a survey, as a share of the flying height.
const LARGEST: f64 = 0.06;
/// If this share of all pixels is this dark, the photos show a subject against black. A random
/// background would fill that with black splats.
const VOID: (f64, u8) = (0.05, 4);

/// `None` is chosen from the scene.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Regularisation {
    #[serde(with = "or_auto")]
    pub dropout: Option<f64>,
    #[serde(with = "or_auto")]
    pub falloff: Option<f64>,
    #[serde(with = "or_auto")]
    pub background: Option<f64>,
    #[serde(default, with = "or_auto", rename = "slowing")]
    pub rate_divisor: Option<f64>,
    #[serde(default, with = "or_auto")]
    pub largest: Option<f64>,
}

/// How readily a run would overfit.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Risk {
    /// From 0 for a dense capture to 1 for a thin one.
    pub thinness: f64,
    /// The run's steps and splats, as multiples of the usual.
    pub length: f64,
    pub room: f64,
}

impl Regularisation {
    /// Fills in the `auto` settings that depend on what the photos show.
    pub fn for_photos(
        self,
        cache: &ImageCache,
        profile: &SceneProfile,
        has_backdrop: bool,
    ) -> Self {
        // Each photo of a survey sees a small part of the ground. With no limit on size, a few huge
        // splats far below would give all the plain fields their colour, and the ground would turn
        // to glass.
        let largest = if profile.is_survey { LARGEST * profile.depth } else { 0.0 };
        Self {
            background: self.background.or((has_backdrop || shows_void(cache)).then_some(0.0)),
            largest: self.largest.or(Some(largest)),
            ..self
        }
    }

    /// Fills in the `auto` settings that depend on the risk of overfitting.
    pub fn against(self, Risk { thinness, length, room }: Risk, is_surface: bool) -> Self {
        // A short run or a small model cannot overfit, and loses by being held back.
        let need = thinness * room.min(1.0);
        let strength = need * length.sqrt().min(STRONGEST);
        Self {
            // A surface is one opaque layer, with nothing behind to make up for a splat left out.
            dropout: self.dropout.or(Some(if is_surface { 0.0 } else { DROPOUT * strength })),
            falloff: self.falloff.or(Some(FALLOFF.powf(strength))),
            background: self.background.or(Some(BACKGROUND * strength.min(need))),
            rate_divisor: self.rate_divisor.or(Some(length.max(1.0).powf(need))),
            largest: self.largest,
        }
    }

    /// The rates of the harmonics of degrees 1 to 3.
    pub fn harmonics(&self, rate: f32) -> Vec3 {
        let falloff = self.falloff.unwrap_or(1.0) as f32;
        rate * Vec3::new(1.0, falloff, falloff * falloff)
    }
}

fn shows_void(cache: &ImageCache) -> bool {
    let texels = || cache.entries.iter().flat_map(|it| &it.thumbnail.photo.texels);
    let is_black = |it: &&[u8; 4]| it[3] > 0 && it[..3].iter().all(|&level| level <= VOID.1);
    texels().filter(is_black).count() as f64 > VOID.0 * texels().count() as f64
}
