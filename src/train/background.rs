//! The colour behind the splats.

use std::fmt;
use std::str::FromStr;

use glam::Vec3;
use serde::{Deserialize, Serialize};

/// What shows where no splat does.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
#[non_exhaustive]
pub enum Background {
    /// One sRGB colour.
    Colour([u8; 3]),
    /// Another colour at every step, which forces the splats' alpha to match the photos'.
    Random,
}

impl Background {
    /// The default for photos with no alpha.
    pub const BLACK: Self = Self::Colour([0; 3]);

    /// The colour for scores and previews.
    pub(crate) fn fixed(self) -> Vec3 {
        match self {
            Self::Colour(colour) => glam::U8Vec3::from(colour).as_vec3() / 255.0,
            Self::Random => Vec3::ZERO,
        }
    }
}

impl FromStr for Background {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let hex = match text.to_lowercase().as_str() {
            "random" => return Ok(Self::Random),
            "black" => Some(0),
            "white" => Some(0xff_ffff),
            hex => Some(hex.trim_start_matches('#'))
                .filter(|it| it.len() == 6)
                .and_then(|it| u32::from_str_radix(it, 16).ok()),
        };
        let [_, colour @ ..] = hex
            .ok_or_else(|| format!("{text:?} is not a colour such as white, black or #8090a0"))?
            .to_be_bytes();
        Ok(Self::Colour(colour))
    }
}

impl fmt::Display for Background {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Colour([red, green, blue]) => write!(f, "#{red:02x}{green:02x}{blue:02x}"),
            Self::Random => f.write_str("random"),
        }
    }
}

impl TryFrom<String> for Background {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Background> for String {
    fn from(background: Background) -> Self {
        background.to_string()
    }
}
