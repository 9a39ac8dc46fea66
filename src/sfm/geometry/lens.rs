//! The lens that is fitted: perspective or equidistant, with two radial terms. These are COLMAP's
//! OPENCV and OPENCV_FISHEYE with their other terms at zero. A panorama has nothing to fit.

use glam::{DVec2, DVec3};

use crate::camera::sphere::{angles_of, panorama_focal, ray_at};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LensKind {
    Perspective,
    Fisheye,
    Panorama,
}

/// Pixels count from the middle of the photo.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Lens {
    pub kind: LensKind,
    pub focal: f64,
    /// fy / fx − 1.
    pub stretch: f64,
    /// The principal point.
    pub centre: DVec2,
    /// The coefficients of r² and r⁴.
    pub radial: DVec2,
}

/// A pixel, and the slopes of its x and of its y.
pub struct Projection {
    pub pixel: DVec2,
    pub by_point: [DVec3; 2],
    /// In the order of [`Lens::moved`].
    pub by_lens: [[f64; 6]; 2],
}

impl Lens {
    pub fn new(focal: f64, kind: LensKind) -> Self {
        Self { kind, focal, stretch: 0.0, centre: DVec2::ZERO, radial: DVec2::ZERO }
    }

    pub fn panorama(size: DVec2) -> Self {
        let focal = panorama_focal(size);
        Self { stretch: focal.y / focal.x - 1.0, ..Self::new(focal.x, LensKind::Panorama) }
    }

    /// The focal length changes by a factor, so that it stays positive.
    pub fn moved(&self, [log_focal, k1, k2, x, y, stretch]: [f64; 6]) -> Self {
        Self {
            focal: self.focal * log_focal.exp(),
            radial: self.radial + DVec2::new(k1, k2),
            centre: self.centre + DVec2::new(x, y),
            stretch: self.stretch + stretch,
            ..*self
        }
    }

    pub fn focals(&self) -> DVec2 {
        self.focal * DVec2::new(1.0, 1.0 + self.stretch)
    }

    /// Nothing for a point behind a perspective lens.
    #[inline]
    pub fn project(&self, point: DVec3) -> Option<Projection> {
        let (plain, [by_x, by_y]) = match self.kind {
            LensKind::Fisheye => equidistant(point),
            LensKind::Panorama => equirectangular(point),
            LensKind::Perspective if point.z > 0.0 => {
                let slope = point.truncate() / point.z;
                (
                    slope,
                    [
                        DVec3::new(1.0, 0.0, -slope.x) / point.z,
                        DVec3::new(0.0, 1.0, -slope.y) / point.z,
                    ],
                )
            }
            LensKind::Perspective => return None,
        };
        let (rr, DVec2 { x: k1, y: k2 }, focals) =
            (plain.length_squared(), self.radial, self.focals());
        let gain = 1.0 + rr * (k1 + rr * k2);
        let by_gain = 2.0 * (k1 + 2.0 * rr * k2) * (plain.x * by_x + plain.y * by_y);
        let (ideal, bent) = (focals * plain, focals * plain * gain);
        Some(Projection {
            pixel: bent + self.centre,
            by_point: [
                focals.x * gain * by_x + ideal.x * by_gain,
                focals.y * gain * by_y + ideal.y * by_gain,
            ],
            by_lens: [
                [bent.x, ideal.x * rr, ideal.x * rr * rr, 1.0, 0.0, 0.0],
                [bent.y, ideal.y * rr, ideal.y * rr * rr, 0.0, 1.0, self.focal * plain.y * gain],
            ],
        })
    }

    /// The unit ray through a pixel.
    pub fn ray(&self, pixel: DVec2) -> DVec3 {
        let bent = (pixel - self.centre) / self.focals();
        let (target, DVec2 { x: k1, y: k2 }) = (bent.length(), self.radial);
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
        match self.kind {
            LensKind::Fisheye => (direction * radius.sin()).extend(radius.cos()),
            LensKind::Panorama => ray_at(direction * radius),
            LensKind::Perspective => (direction * radius).extend(1.0).normalize(),
        }
    }
}

/// The angle from the z axis in the direction of (x, y), and the slopes of its two parts.
pub fn equidistant(point: DVec3) -> (DVec2, [DVec3; 2]) {
    let (aside, squared) =
        (point.truncate().length().max(1e-9 * point.z.abs()), point.length_squared());
    let (direction, angle) = (point.truncate() / aside, aside.atan2(point.z));
    let by_angle = (direction * point.z).extend(-aside) / squared;
    let sideways = |axis: DVec2, part: f64| (axis - direction * part).extend(0.0) * angle / aside;
    let slopes = [
        direction.x * by_angle + sideways(DVec2::X, direction.x),
        direction.y * by_angle + sideways(DVec2::Y, direction.y),
    ];
    (direction * angle, slopes)
}

/// The angles to the right and down, and their slopes.
fn equirectangular(point: DVec3) -> (DVec2, [DVec3; 2]) {
    let (DVec3 { x, y, z }, squared) = (point, point.length_squared());
    let level = x.hypot(z).max(1e-9 * y.abs());
    let by_down = DVec3::new(-x * y / level, level, -z * y / level) / squared;
    (angles_of(point), [DVec3::new(z, 0.0, -x) / (level * level), by_down])
}
