//! A camera's intrinsics, and COLMAP's names for them.

use anyhow::{Result, bail, ensure};
use glam::DVec2;

use super::distortion::{Distortion, Projection};
use super::sphere::panorama_focal;

const EQUIRECTANGULAR: &str = "EQUIRECTANGULAR";

/// A camera's intrinsics, at the size that the model describes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Lens {
    pub model: &'static str,
    pub size: DVec2,
    pub focal: DVec2,
    pub centre: DVec2,
    pub distortion: Distortion,
    pub measure: Measure,
}

/// What a lens is measured in, when its model does not give the photo's size. With all but the
/// first two, the centre counts from the photo's middle.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Measure {
    /// Pixels of its own size.
    Own,
    /// The same, but its size is only twice its centre.
    Guessed,
    Pixels,
    Width,
    Height,
    LongerSide,
}

/// By COLMAP's id: the name, and how many focal lengths and further terms there are.
const MODELS: [(&str, usize, usize); 18] = [
    ("SIMPLE_PINHOLE", 1, 0),
    ("PINHOLE", 2, 0),
    ("SIMPLE_RADIAL", 1, 1),
    ("RADIAL", 1, 2),
    ("OPENCV", 2, 4),
    ("OPENCV_FISHEYE", 2, 4),
    ("FULL_OPENCV", 2, 8),
    ("FOV", 2, 1),
    ("SIMPLE_RADIAL_FISHEYE", 1, 1),
    ("RADIAL_FISHEYE", 1, 2),
    ("THIN_PRISM_FISHEYE", 2, 8),
    ("RAD_TAN_THIN_PRISM_FISHEYE", 2, 12),
    ("SIMPLE_DIVISION", 1, 1),
    ("DIVISION", 2, 1),
    ("SIMPLE_FISHEYE", 1, 0),
    ("FISHEYE", 2, 0),
    ("EUCM", 2, 2),
    (EQUIRECTANGULAR, 0, 0),
];

#[derive(Clone, Copy)]
pub struct LensModel(usize);

impl LensModel {
    pub fn with_id(id: i32) -> Result<Self> {
        match usize::try_from(id) {
            Ok(id) if id < MODELS.len() => Ok(Self(id)),
            _ => bail!("unknown camera model {id}"),
        }
    }

    pub fn named(name: &str) -> Result<Self> {
        match MODELS.iter().position(|model| model.0.eq_ignore_ascii_case(name)) {
            Some(id) => Ok(Self(id)),
            None if name.eq_ignore_ascii_case("SPHERICAL") => Self::named(EQUIRECTANGULAR),
            None => bail!("unknown camera model {name:.40}"),
        }
    }

    pub fn parameters(self) -> usize {
        let (_, focals, terms) = MODELS[self.0];
        focals + 2 + terms
    }

    pub fn lens(self, size: DVec2, parameters: &[f64]) -> Result<Lens> {
        let (model, focals, _) = MODELS[self.0];
        // Its parameters repeat its size, or in one fork make up a focal length.
        if model == EQUIRECTANGULAR {
            return Ok(Lens::panorama(size));
        }
        let (expected, given) = (self.parameters(), parameters.len());
        ensure!(given == expected, "a {model} camera has {expected} parameters, not {given}");
        let (pinhole, terms) = parameters.split_at(focals + 2);
        let mut it = Distortion::default();
        if model.contains("FISHEYE") {
            it.projection = Projection::Equidistant;
        }
        match (model, terms) {
            ("FOV", &[omega]) => it.projection = Projection::Fov { omega },
            ("SIMPLE_DIVISION" | "DIVISION", &[k]) => it.projection = Projection::Division { k },
            ("EUCM", &[alpha, beta]) => it.projection = Projection::Unified { alpha, beta },
            ("OPENCV" | "FULL_OPENCV" | "THIN_PRISM_FISHEYE", &[k1, k2, p1, p2, ref rest @ ..]) => {
                it.radial[..2].copy_from_slice(&[k1, k2]);
                it.tangential = DVec2::new(p2, p1);
                match (model, rest) {
                    ("FULL_OPENCV", &[k3, k4, k5, k6]) => {
                        (it.radial[2], it.rational) = (k3, [k4, k5, k6])
                    }
                    (_, &[k3, k4, sx, sy]) => {
                        (it.radial[2], it.radial[3], it.prism[0]) = (k3, k4, DVec2::new(sx, sy))
                    }
                    _ => {}
                }
            }
            ("RAD_TAN_THIN_PRISM_FISHEYE", &[ref radial @ .., p0, p1, s0, s1, s2, s3]) => {
                it.radial.copy_from_slice(radial);
                it.tangential = DVec2::new(p0, p1);
                it.prism = [DVec2::new(s0, s2), DVec2::new(s1, s3)];
                it.in_sequence = true;
            }
            (_, radial) => it.radial[..radial.len()].copy_from_slice(radial),
        }
        Ok(Lens {
            model,
            size,
            focal: DVec2::new(pinhole[0], pinhole[focals - 1]),
            centre: DVec2::from_slice(&pinhole[focals..]),
            distortion: it,
            measure: Measure::Own,
        })
    }
}

impl Lens {
    pub fn new(size: DVec2, focal: DVec2, centre: DVec2, distortion: Distortion) -> Self {
        let model = match distortion.projection {
            _ if distortion.is_none() => "PINHOLE",
            Projection::Perspective => "BROWN",
            Projection::Equirectangular => EQUIRECTANGULAR,
            _ => "FISHEYE",
        };
        Self { model, size, focal, centre, distortion, measure: Measure::Own }
    }

    /// One that takes its size from the photo.
    pub fn measured(measure: Measure, focal: DVec2, offset: DVec2, distortion: Distortion) -> Self {
        Self { measure, ..Self::new(DVec2::ONE, focal, offset, distortion) }
    }

    pub fn panorama(size: DVec2) -> Self {
        let distortion =
            Distortion { projection: Projection::Equirectangular, ..Default::default() };
        Self::new(size, panorama_focal(size), size / 2.0, distortion)
    }

    /// In pixels, given the size of its photo.
    pub fn sized_by(self, photo: DVec2) -> Self {
        /// A principal point lies within this share of the size from the middle.
        const OFF_CENTRE: f64 = 0.125;
        let unit = match self.measure {
            Measure::Guessed
                if (self.centre / photo).abs_diff_eq(DVec2::splat(0.5), OFF_CENTRE) =>
            {
                return Self { size: photo, ..self };
            }
            Measure::Own | Measure::Guessed => return self,
            Measure::Pixels => 1.0,
            Measure::Width => photo.x,
            Measure::Height => photo.y,
            Measure::LongerSide => photo.max_element(),
        };
        let (focal, centre) = (self.focal * unit, photo / 2.0 + self.centre * unit);
        Self { size: photo, focal, centre, measure: Measure::Own, ..self }
    }

    pub fn is_sound(&self) -> bool {
        let positive = self.focal.min(self.size).min_element() > 0.0;
        let near_axis = self.distortion.apply(DVec2::splat(0.01));
        positive && (self.size + self.focal + self.centre + near_axis).is_finite()
    }
}
