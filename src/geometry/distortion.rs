//! Where a lens puts a ray, with the terms of all programs' models together.

use glam::{DVec2, DVec3};

use super::camera::Camera;
use super::sphere::angles_of;

/// How a ray's slope becomes a radius, before any polynomial acts on it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Projection {
    #[default]
    Perspective,
    Equidistant,
    Equisolid,
    Equirectangular,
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

/// A model sets the terms that it has.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Distortion {
    pub projection: Projection,
    /// Coefficients of r², r⁴ and so on, above and below the fraction bar.
    pub radial: [f64; 6],
    pub rational: [f64; 3],
    /// Each pairs with r² + 2x² and r² + 2y² in turn.
    pub tangential: DVec2,
    /// Coefficients of r² and r⁴ in a factor on those.
    pub tangential_growth: [f64; 2],
    /// Coefficients of r² and r⁴.
    pub prism: [DVec2; 2],
    /// Whether the tangential and prism terms act on the radially distorted point.
    pub in_sequence: bool,
    /// The share of y that is added to x at the end.
    pub skew: f64,
}

impl Distortion {
    /// Brown's model (1966), with up to six radial terms and OpenCV's tangential ones.
    pub fn brown(radial: &[f64], [p1, p2]: [f64; 2]) -> Self {
        let radial = std::array::from_fn(|index| radial.get(index).copied().unwrap_or(0.0));
        Self { radial, tangential: DVec2::new(p2, p1), ..Self::default() }
    }

    /// The same terms, on a ray's angle and not on its slope.
    pub fn fisheye(self) -> Self {
        Self { projection: Projection::Equidistant, ..self }
    }

    pub fn is_none(&self) -> bool {
        *self == Self::default()
    }

    /// From a ray's slope (x/z, y/z) to the same in the photo. Not finite where the lens has no
    /// image.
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
                Projection::Equisolid if r > 1e-9 => 2.0 * (r.atan() / 2.0).sin() / r,
                Projection::Equirectangular => return angles_of(slope.extend(1.0)),
                _ => 1.0,
            };
        self.bend(point)
    }

    /// As [`Self::apply`], for a ray that may point backward.
    pub fn apply_to_ray(&self, ray: DVec3) -> DVec2 {
        let (direction, aside) = (ray.truncate().normalize_or_zero(), ray.truncate().length());
        let radius = match self.projection {
            Projection::Equirectangular => return angles_of(ray),
            _ if ray.z > 1e-6 * aside => return self.apply(ray.truncate() / ray.z),
            Projection::Equidistant => aside.atan2(ray.z),
            Projection::Equisolid => 2.0 * (aside.atan2(ray.z) / 2.0).sin(),
            Projection::Fov { omega } => (2.0 * aside * (omega / 2.0).tan()).atan2(ray.z) / omega,
            Projection::Division { k } => {
                2.0 * aside / (ray.z + (ray.z * ray.z - 4.0 * k * aside * aside).sqrt())
            }
            Projection::Unified { alpha, beta } => {
                aside
                    / (alpha * (beta * aside * aside + ray.z * ray.z).sqrt()
                        + (1.0 - alpha) * ray.z)
            }
            Projection::Perspective => f64::NAN,
        };
        self.bend(direction * radius)
    }

    fn bend(&self, point: DVec2) -> DVec2 {
        let rr = point.length_squared();
        let series =
            |terms: &[f64]| 1.0 + terms.iter().rev().fold(0.0, |sum, term| (sum + term) * rr);
        let radial = point * series(&self.radial) / series(&self.rational);
        let point = if self.in_sequence { radial } else { point };
        let rr = point.length_squared();
        let tangential = self.tangential * rr + 2.0 * point * point.dot(self.tangential);
        let growth = 1.0 + (self.tangential_growth[0] + self.tangential_growth[1] * rr) * rr;
        let bent = radial + tangential * growth + (self.prism[0] + self.prism[1] * rr) * rr;
        bent + DVec2::X * self.skew * bent.y
    }

    /// Where a ray lands in `photo`. None past the radius at which the formula folds back.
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
