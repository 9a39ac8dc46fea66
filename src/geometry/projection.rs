//! Projecting through a lens with the Jacobians that bundle adjustment needs, and back to a ray.
//! Only the terms that it fits count: the focal lengths, the principal point and two radial terms.

use glam::{DVec2, DVec3};

use super::distortion::{Distortion, Projection};
use super::lens::{Lens, Measure};
use crate::geometry::sphere::{angles_of, ray_at};

/// A pixel, and the Jacobians of its x and of its y.
pub struct ImagePoint {
    pub pixel: DVec2,
    pub jacobian_point: [DVec3; 2],
    /// In the order of [`Lens::moved`].
    pub jacobian_lens: [[f64; 6]; 2],
}

impl Lens {
    /// With no distortion. Its pixels count from the middle of the photo.
    pub fn centred(focal: f64, projection: Projection) -> Self {
        let distortion = Distortion { projection, ..Distortion::default() };
        Self::measured(Measure::Pixels, DVec2::splat(focal), DVec2::ZERO, distortion)
    }

    pub fn projection(&self) -> Projection {
        self.distortion.projection
    }

    /// The coefficients of r² and r⁴.
    pub fn radial(&self) -> DVec2 {
        DVec2::from_slice(&self.distortion.radial)
    }

    pub fn with_radial(mut self, radial: DVec2) -> Self {
        radial.write_to_slice(&mut self.distortion.radial);
        self
    }

    /// fy / fx − 1.
    pub fn stretch(&self) -> f64 {
        self.focal.y / self.focal.x - 1.0
    }

    /// The focal length changes by a factor, so that it stays positive.
    pub fn moved(&self, [log_focal, k1, k2, x, y, stretch]: [f64; 6]) -> Self {
        let focal =
            self.focal.x * log_focal.exp() * DVec2::new(1.0, 1.0 + (self.stretch() + stretch));
        Self {
            focal,
            centre: self.centre + DVec2::new(x, y),
            ..self.with_radial(self.radial() + DVec2::new(k1, k2))
        }
    }

    /// Nothing for a point behind a perspective lens.
    #[inline]
    pub fn project(&self, point: DVec3) -> Option<ImagePoint> {
        let (plain, [jacobian_x, jacobian_y]) = match self.projection() {
            Projection::Equidistant => equidistant(point),
            Projection::Equirectangular => equirectangular(point),
            _ if point.z > 0.0 => {
                let slope = point.truncate() / point.z;
                (
                    slope,
                    [
                        DVec3::new(1.0, 0.0, -slope.x) / point.z,
                        DVec3::new(0.0, 1.0, -slope.y) / point.z,
                    ],
                )
            }
            _ => return None,
        };
        let (rr, DVec2 { x: k1, y: k2 }, focals) =
            (plain.length_squared(), self.radial(), self.focal);
        let gain = 1.0 + rr * (k1 + rr * k2);
        let jacobian_gain =
            2.0 * (k1 + 2.0 * rr * k2) * (plain.x * jacobian_x + plain.y * jacobian_y);
        let (ideal, bent) = (focals * plain, focals * plain * gain);
        Some(ImagePoint {
            pixel: bent + self.centre,
            jacobian_point: [
                focals.x * gain * jacobian_x + ideal.x * jacobian_gain,
                focals.y * gain * jacobian_y + ideal.y * jacobian_gain,
            ],
            jacobian_lens: [
                [bent.x, ideal.x * rr, ideal.x * rr * rr, 1.0, 0.0, 0.0],
                [bent.y, ideal.y * rr, ideal.y * rr * rr, 0.0, 1.0, focals.x * plain.y * gain],
            ],
        })
    }

    /// The unit ray through a pixel.
    pub fn ray(&self, pixel: DVec2) -> DVec3 {
        let bent = (pixel - self.centre) / self.focal;
        let (target, DVec2 { x: k1, y: k2 }) = (bent.length(), self.radial());
        let mut radius = target;
        for _ in 0..12 {
            let rr = radius * radius;
            let excess = radius * (1.0 + rr * (k1 + rr * k2)) - target;
            if excess.abs() < 1e-10 {
                break;
            }
            // The floor keeps a pixel beyond the fold of the polynomial from flying off.
            radius -= excess / (1.0 + rr * (3.0 * k1 + 5.0 * rr * k2)).max(0.2);
            radius = radius.clamp(0.0, 2.0 * target);
        }
        let direction = bent.normalize_or_zero();
        match self.projection() {
            Projection::Equidistant => (direction * radius.sin()).extend(radius.cos()),
            Projection::Equirectangular => ray_at(direction * radius),
            _ => (direction * radius).extend(1.0).normalize(),
        }
    }
}

/// The angle from the z axis in the direction of (x, y), and its Jacobian.
pub fn equidistant(point: DVec3) -> (DVec2, [DVec3; 2]) {
    let (aside, squared) =
        (point.truncate().length().max(1e-9 * point.z.abs()), point.length_squared());
    let (direction, angle) = (point.truncate() / aside, aside.atan2(point.z));
    let jacobian_angle = (direction * point.z).extend(-aside) / squared;
    let sideways = |axis: DVec2, part: f64| (axis - direction * part).extend(0.0) * angle / aside;
    let slopes = [
        direction.x * jacobian_angle + sideways(DVec2::X, direction.x),
        direction.y * jacobian_angle + sideways(DVec2::Y, direction.y),
    ];
    (direction * angle, slopes)
}

/// The angles to the right and down, and their Jacobian.
fn equirectangular(point: DVec3) -> (DVec2, [DVec3; 2]) {
    let (DVec3 { x, y, z }, squared) = (point, point.length_squared());
    let level = x.hypot(z).max(1e-9 * y.abs());
    let jacobian_down = DVec3::new(-x * y / level, level, -z * y / level) / squared;
    (angles_of(point), [DVec3::new(z, 0.0, -x) / (level * level), jacobian_down])
}
