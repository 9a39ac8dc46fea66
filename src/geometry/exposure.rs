//! How bright a photo is beside the model.

use glam::{DVec2, UVec2, Vec3};
use image::Rgba32FImage;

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
