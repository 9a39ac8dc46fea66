//! COLMAP's lens models: where a ray lands in a photo.

use anyhow::{Result, bail, ensure};
use glam::DVec2;

use crate::camera::Camera;

/// How a ray's slope becomes a radius, before any polynomial acts on it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Projection {
    #[default]
    Perspective,
    Equidistant,
    Fov {
        omega: f64,
    },
    Division {
        k: f64,
    },
    Unified {
        alpha: f64,
        beta: f64,
    },
}

/// The terms of all the models together. A model sets those that it has.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Distortion {
    projection: Projection,
    /// Coefficients of r², r⁴ and so on, above and below the fraction bar.
    radial: [f64; 6],
    rational: [f64; 3],
    /// Each pairs with r² + 2x² and r² + 2y² in turn.
    tangential: DVec2,
    /// Coefficients of r² and r⁴.
    prism: [DVec2; 2],
    /// Whether the tangential and prism terms act on the radially distorted point.
    in_sequence: bool,
}

impl Distortion {
    pub fn is_none(&self) -> bool {
        *self == Self::default()
    }

    /// From a ray's slope (x/z, y/z) to the same in the photo. Not finite where the lens has no image.
    pub fn apply(&self, slope: DVec2) -> DVec2 {
        let (r, rr) = (slope.length(), slope.length_squared());
        let point = slope
            * match self.projection {
                Projection::Equidistant if r > 1e-9 => r.atan() / r,
                Projection::Fov { omega } if omega.abs() > 1e-9 => {
                    let r = r.max(1e-9);
                    (2.0 * r * (omega / 2.0).tan()).atan() / (r * omega)
                }
                Projection::Division { k } => 2.0 / (1.0 + (1.0 - 4.0 * k * rr).sqrt()),
                Projection::Unified { alpha, beta } => {
                    1.0 / (alpha * (beta * rr + 1.0).sqrt() + 1.0 - alpha)
                }
                _ => 1.0,
            };
        let rr = point.length_squared();
        let series =
            |terms: &[f64]| 1.0 + terms.iter().rev().fold(0.0, |sum, term| (sum + term) * rr);
        let radial = point * series(&self.radial) / series(&self.rational);
        let point = if self.in_sequence { radial } else { point };
        let rr = point.length_squared();
        let tangential = self.tangential * rr + 2.0 * point * point.dot(self.tangential);
        radial + tangential + (self.prism[0] + self.prism[1] * rr) * rr
    }

    /// Where a ray lands in `photo`. Nowhere past the radius at which the formula folds back.
    pub fn pixel_in(&self, photo: &Camera, slope: DVec2) -> Option<DVec2> {
        let point = self.apply(slope);
        let outward = self.apply(slope * 1.001) - point;
        let pixel = point * photo.focal + photo.centre;
        let is_inside = pixel.cmpge(DVec2::ZERO).all() && pixel.cmple(photo.size.as_dvec2()).all();
        (is_inside && point.dot(slope) >= 0.0 && outward.dot(slope) >= 0.0).then_some(pixel)
    }

    /// A pinhole camera of the same focal length, widened by up to a quarter a side to take in
    /// what a barrel lens saw.
    pub fn canvas(&self, photo: &Camera) -> Camera {
        const STEPS: i32 = 64;
        if self.is_none() {
            return *photo;
        }
        let size = photo.size.as_dvec2();
        let (mut low, mut high) = (DVec2::ZERO, size);
        let steps = || -STEPS / 4..=STEPS + STEPS / 4;
        for (x, y) in steps().flat_map(|x| steps().map(move |y| (x, y))) {
            let pixel = (DVec2::new(x.into(), y.into()) * size / f64::from(STEPS)).round();
            if self.pixel_in(photo, (pixel - photo.centre) / photo.focal).is_some() {
                (low, high) = (low.min(pixel), high.max(pixel));
            }
        }
        Camera { size: (high - low).as_uvec2(), centre: photo.centre - low, ..*photo }
    }
}

/// A camera's intrinsics, at the size that the model describes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Lens {
    pub model: &'static str,
    pub size: DVec2,
    pub focal: DVec2,
    pub centre: DVec2,
    pub distortion: Distortion,
    /// Whether only the horizontal field of view is known: all of the above are then in photo
    /// widths, and the photo gives the height.
    pub takes_photo_shape: bool,
}

/// By COLMAP's id: the name, and how many focal lengths and further terms there are.
const MODELS: [(&str, usize, usize); 17] = [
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
];

#[derive(Clone, Copy)]
pub struct LensModel(usize);

impl LensModel {
    pub fn with_id(id: i32) -> Result<Self> {
        match usize::try_from(id) {
            Ok(id) if id < MODELS.len() => Ok(Self(id)),
            Ok(17) => Self::named("EQUIRECTANGULAR"),
            _ => bail!("unknown camera model {id}"),
        }
    }

    pub fn named(name: &str) -> Result<Self> {
        match MODELS.iter().position(|model| model.0.eq_ignore_ascii_case(name)) {
            Some(id) => Ok(Self(id)),
            None if ["EQUIRECTANGULAR", "SPHERICAL"].contains(&name) => bail!(
                "an {name} (360°) camera cannot be trained on: cut the panoramas into \
                 perspective views and run COLMAP on those"
            ),
            None => bail!("unknown camera model {name}"),
        }
    }

    pub fn parameters(self) -> usize {
        let (_, focals, terms) = MODELS[self.0];
        focals + 2 + terms
    }

    pub fn lens(self, size: DVec2, parameters: &[f64]) -> Result<Lens> {
        let (model, focals, _) = MODELS[self.0];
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
            takes_photo_shape: false,
        })
    }
}

impl Lens {
    pub fn is_sound(&self) -> bool {
        let positive = self.focal.min(self.size).min_element() > 0.0;
        let near_axis = self.distortion.apply(DVec2::splat(0.01));
        positive && (self.size + self.focal + self.centre + near_axis).is_finite()
    }
}
