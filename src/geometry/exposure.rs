//! How bright a photo is beside the model.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Result, ensure};
use glam::{DVec2, DVec3, UVec2, Vec3};
use image::Rgba32FImage;
use serde::{Deserialize, Serialize};

use crate::core::io;

/// Factors on the splats' sRGB colours.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Exposure {
    pub gain: Vec3,
    /// The corners get 1 + this, and other pixels less by the square of their radius.
    pub vignetting: f32,
}

impl Exposure {
    pub const NEUTRAL: Self = Self { gain: Vec3::ONE, vignetting: 0.0 };

    /// With `gain` as the mean over a picture, whose mean squared radius is a third.
    pub fn balanced(gain: Vec3, vignetting: f32) -> Self {
        Self { gain: gain / (1.0 + vignetting / 3.0), vignetting }
    }

    /// From 0 in the middle of a picture to 1 in its corners.
    pub fn squared_radius(place: DVec2, size: UVec2) -> f64 {
        (2.0 * place - size.as_dvec2()).length_squared() / size.as_dvec2().length_squared()
    }

    pub fn at(&self, pixel: UVec2, size: UVec2) -> Vec3 {
        let radius = Self::squared_radius(pixel.as_dvec2() + 0.5, size) as f32;
        self.gain * (1.0 + self.vignetting * radius)
    }

    pub fn apply(&self, mut picture: Rgba32FImage) -> Rgba32FImage {
        let size = picture.dimensions().into();
        for (x, y, pixel) in picture.enumerate_pixels_mut() {
            (Vec3::from_slice(&pixel.0) * self.at(UVec2::new(x, y), size))
                .write_to_slice(&mut pixel.0);
        }
        picture
    }
}

/// The exposures that a run fitted, as its `exposures.json` holds them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Exposures {
    format: u32,
    pub vignetting: f64,
    /// By the views' names.
    pub gains: BTreeMap<String, DVec3>,
}

impl Exposures {
    const FORMAT: u32 = 1;

    pub fn new(vignetting: f64, gains: impl Iterator<Item = (String, DVec3)>) -> Self {
        Self { format: Self::FORMAT, vignetting, gains: gains.collect() }
    }

    pub fn read(path: &Path) -> Result<Self> {
        let exposures: Self = io::read_json(path)?;
        exposures.validate(path).map(|()| exposures)
    }

    pub fn validate(&self, path: &Path) -> Result<()> {
        io::ensure_format(self.format, Self::FORMAT, path)?;
        let is_sound =
            self.gains.values().all(|it| it.min_element() > 0.0 && it.max_element() < 1e6);
        ensure!(
            is_sound && self.vignetting.abs() < 1.0,
            "{} holds an impossible exposure",
            path.display()
        );
        Ok(())
    }
}

#[test]
fn version_1_of_the_file_is_read() {
    let path = crate::testing::in_repository("tests/data/exposures-v1/exposures.json");
    let read = Exposures::read(&path).unwrap();
    assert_eq!((read.vignetting, read.gains["b.jpg"]), (-0.125, DVec3::new(0.8, 0.8, 1.0)));
}
