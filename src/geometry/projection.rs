//! Projecting through a lens with the Jacobians that bundle adjustment needs, and back to a ray.
//! Only the terms that it fits count: the focal lengths, the principal point, and Brown's first
//! three radial and two tangential terms.

use glam::{DVec2, DVec3};

use super::distortion::{Distortion, Projection};
use super::lens::{Lens, Measure};
use crate::geometry::sphere::{angles_of, ray_at};

/// The log focal length, k₁, k₂, k₃, the two tangential terms, the principal point and fy / fx − 1.
pub const LENS_TERMS: usize = 9;

/// A pixel and its Jacobians.
pub struct ImagePoint {
    pub pixel: DVec2,
    /// Of its x and of its y.
    pub jacobian_point: [DVec3; 2],
    /// With respect to each term.
    pub jacobian_lens: [DVec2; LENS_TERMS],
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

    /// The coefficients of r², r⁴ and r⁶.
    pub fn radial(&self) -> DVec3 {
        DVec3::from_slice(&self.distortion.radial)
    }

    pub fn with_radial(mut self, radial: DVec3) -> Self {
        radial.write_to_slice(&mut self.distortion.radial);
        self
    }

    /// fy / fx − 1.
    pub fn stretch(&self) -> f64 {
        self.focal.y / self.focal.x - 1.0
    }

    pub fn terms(&self) -> [f64; LENS_TERMS] {
        let ([k1, k2, k3], tangential) = (self.radial().to_array(), self.distortion.tangential);
        let (focal, centre) = (self.focal.x.ln(), self.centre);
        [focal, k1, k2, k3, tangential.x, tangential.y, centre.x, centre.y, self.stretch()]
    }

    /// With `step` added to its terms.
    pub fn moved(&self, step: [f64; LENS_TERMS]) -> Self {
        let mut lens = self.with_radial(self.radial() + DVec3::from_slice(&step[1..]));
        lens.focal =
            self.focal.x * step[0].exp() * DVec2::new(1.0, 1.0 + (self.stretch() + step[8]));
        lens.distortion.tangential += DVec2::from_slice(&step[4..]);
        lens.centre += DVec2::from_slice(&step[6..]);
        lens
    }

    /// The tangential distortion of an undistorted point.
    #[inline]
    fn decentring(&self, plain: DVec2) -> DVec2 {
        let terms = self.distortion.tangential;
        terms * plain.length_squared() + 2.0 * plain * plain.dot(terms)
    }

    /// Nothing for a point behind a perspective lens. It is inlined so that a caller pays only for
    /// the Jacobians that it uses.
    #[inline(always)]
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
        let (rr, DVec3 { x: k1, y: k2, z: k3 }) = (plain.length_squared(), self.radial());
        let (terms, gain) = (self.distortion.tangential, 1.0 + rr * (k1 + rr * (k2 + rr * k3)));
        let gain_slope = k1 + rr * (2.0 * k2 + 3.0 * rr * k3);
        let jacobian_rr = 2.0 * (plain.x * jacobian_x + plain.y * jacobian_y);
        let jacobian_dot = 2.0 * (terms.x * jacobian_x + terms.y * jacobian_y);
        let bent = plain * gain + self.decentring(plain);
        let (spread, slopes) = (gain + 2.0 * plain.dot(terms), plain * gain_slope + terms);
        let jacobian_point = [
            self.focal.x * (spread * jacobian_x + slopes.x * jacobian_rr + plain.x * jacobian_dot),
            self.focal.y * (spread * jacobian_y + slopes.y * jacobian_rr + plain.y * jacobian_dot),
        ];
        let (offset, by_k1) = (self.focal * bent, self.focal * plain * rr);
        let jacobian_lens = [
            offset,
            by_k1,
            by_k1 * rr,
            by_k1 * rr * rr,
            self.focal * (DVec2::X * rr + 2.0 * plain.x * plain),
            self.focal * (DVec2::Y * rr + 2.0 * plain.y * plain),
            DVec2::X,
            DVec2::Y,
            DVec2::Y * self.focal.x * bent.y,
        ];
        Some(ImagePoint { pixel: offset + self.centre, jacobian_point, jacobian_lens })
    }

    /// The unit ray through a pixel.
    pub fn ray(&self, pixel: DVec2) -> DVec3 {
        let bent = (pixel - self.centre) / self.focal;
        let mut plain = self.without_radial(bent);
        if self.distortion.tangential != DVec2::ZERO {
            // These terms are slight, so a fixed-point iteration settles at once.
            (0..5).for_each(|_| plain = self.without_radial(bent - self.decentring(plain)));
        }
        match self.projection() {
            Projection::Equidistant => {
                (plain.normalize_or_zero() * plain.length().sin()).extend(plain.length().cos())
            }
            Projection::Equirectangular => ray_at(plain),
            _ => plain.extend(1.0).normalize(),
        }
    }

    /// Undoes the radial distortion, by Newton's method.
    fn without_radial(&self, bent: DVec2) -> DVec2 {
        if self.radial() == DVec3::ZERO {
            return bent;
        }
        let (target, DVec3 { x: k1, y: k2, z: k3 }) = (bent.length(), self.radial());
        let mut radius = target;
        for _ in 0..12 {
            let rr = radius * radius;
            let excess = radius * (1.0 + rr * (k1 + rr * (k2 + rr * k3))) - target;
            if excess.abs() < 1e-10 {
                break;
            }
            // The floor keeps a pixel beyond the fold of the polynomial from flying off.
            radius -= excess / (1.0 + rr * (3.0 * k1 + rr * (5.0 * k2 + 7.0 * rr * k3))).max(0.2);
            radius = radius.clamp(0.0, 2.0 * target);
        }
        bent * (radius / target.max(f64::MIN_POSITIVE))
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
