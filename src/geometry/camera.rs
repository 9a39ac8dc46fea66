//! The pinhole camera.

use std::ops::Range;

use anyhow::Result;
use glam::{DMat3, DQuat, DVec2, DVec3, UVec2};

use super::pose::Pose;
use crate::core::Error;

/// A pinhole camera that looks along its +z, with +x right and +y down, as in COLMAP.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Camera {
    /// These two are its [`Pose`].
    pub(crate) rotation: DMat3,
    pub(crate) position: DVec3,
    pub(crate) size: UVec2,
    pub(crate) focal: DVec2,
    /// The centre of the top left pixel is (0.5, 0.5).
    pub(crate) centre: DVec2,
}

impl Camera {
    /// The longest side of a picture, in pixels.
    pub(crate) const MAX_SIDE: u32 = 16_384;

    /// A camera from COLMAP's values: the world-to-camera rotation as a quaternion (w, x, y, z)
    /// and translation, the size in pixels, and (fx, fy, cx, cy).
    pub fn new(rotation: [f64; 4], translation: [f64; 3], size: [u32; 2], lens: [f64; 4]) -> Self {
        let [w, x, y, z] = rotation;
        let Pose { rotation, position } =
            Pose::from_colmap(DQuat::from_xyzw(x, y, z, w).normalize(), translation.into());
        Self {
            rotation,
            position,
            size: size.into(),
            focal: DVec2::new(lens[0], lens[1]),
            centre: DVec2::new(lens[2], lens[3]),
        }
    }

    /// A camera at `position` that looks at `target`, with a vertical field of view in radians.
    pub fn looking_at(
        position: [f64; 3],
        target: [f64; 3],
        up: [f64; 3],
        size: [u32; 2],
        fov: f64,
    ) -> Self {
        Self::look_at(position.into(), target.into(), up.into(), size.into(), fov)
    }

    /// The picture's width and height in pixels.
    pub fn size(&self) -> [u32; 2] {
        self.size.into()
    }

    /// Where the camera stands in the world.
    pub fn position(&self) -> [f64; 3] {
        self.position.into()
    }

    /// The camera's right, down and forward in the world: the rows of its rotation.
    pub fn axes(&self) -> [[f64; 3]; 3] {
        self.rotation.transpose().to_cols_array_2d()
    }

    /// (fx, fy, cx, cy) in pixels.
    pub fn intrinsics(&self) -> [f64; 4] {
        [self.focal.x, self.focal.y, self.centre.x, self.centre.y]
    }

    pub(crate) fn pose(&self) -> Pose {
        Pose { rotation: self.rotation, position: self.position }
    }

    pub(crate) fn with_pose(&self, Pose { rotation, position }: Pose) -> Self {
        Self { rotation, position, ..*self }
    }

    /// A centred camera with square pixels and a vertical field of view in radians.
    pub(crate) fn with_fov(Pose { rotation, position }: Pose, size: UVec2, fov: f64) -> Self {
        Self {
            rotation,
            position,
            size,
            focal: DVec2::splat(0.5 * f64::from(size.y) / (0.5 * fov).tan()),
            centre: size.as_dvec2() / 2.0,
        }
    }

    pub(crate) fn look_at(
        position: DVec3,
        target: DVec3,
        up: DVec3,
        size: UVec2,
        fov: f64,
    ) -> Self {
        let forward = (target - position).normalize_or(DVec3::Z);
        let right = forward.cross(up).normalize_or(forward.any_orthonormal_vector());
        let rotation = DMat3::from_cols(right, forward.cross(right), forward).transpose();
        Self::with_fov(Pose { rotation, position }, size, fov)
    }

    /// The same field of view at another resolution.
    pub(crate) fn resized(&self, size: UVec2) -> Self {
        let ratio = size.as_dvec2() / self.size.as_dvec2();
        Self { size, focal: self.focal * ratio, centre: self.centre * ratio, ..*self }
    }

    /// The same field of view with sides `factor` times shorter, if that is over 1.
    pub(crate) fn shrunk(&self, factor: f64) -> Self {
        self.resized((self.size.as_dvec2() / factor.max(1.0)).as_uvec2().max(UVec2::ONE))
    }

    /// The same vertical field of view in a picture of another size and shape.
    pub(crate) fn reframed(&self, size: UVec2) -> Self {
        let ratio = f64::from(size.y) / f64::from(self.size.y);
        let off_centre = self.centre - self.size.as_dvec2() / 2.0;
        Self {
            size,
            focal: self.focal * ratio,
            centre: size.as_dvec2() / 2.0 + off_centre * ratio,
            ..*self
        }
    }

    /// The camera of a photo averaged over squares of `factor` pixels, less any partial squares.
    pub(crate) fn reduced(&self, factor: u32) -> Self {
        Self {
            size: self.size / factor,
            focal: self.focal / f64::from(factor),
            centre: self.centre / f64::from(factor),
            ..*self
        }
    }

    /// Whether a picture can be drawn with this camera.
    pub(crate) fn is_sound(&self) -> bool {
        let has_size = self.size.min_element() > 0 && self.size.max_element() <= Self::MAX_SIDE;
        let has_lens = self.focal.min_element() > 0.0 && (self.focal + self.centre).is_finite();
        let has_place = self.position.abs().cmplt(DVec3::splat(1e15)).all();
        has_size && has_lens && has_place && (self.rotation.determinant() - 1.0).abs() < 0.1
    }

    pub(crate) fn ensure_sound(&self) -> Result<(), Error> {
        let impossible = || Error::Input("the camera's size, lens or pose is impossible".into());
        self.is_sound().then_some(()).ok_or_else(impossible)
    }

    /// The camera of some rows of the picture.
    pub(crate) fn band(&self, rows: &Range<u32>) -> Self {
        let size = UVec2::new(self.size.x, rows.end - rows.start);
        Self { size, centre: self.centre - DVec2::Y * f64::from(rows.start), ..*self }
    }

    pub(crate) fn forward(&self) -> DVec3 {
        self.rotation.row(2)
    }

    pub(crate) fn up(&self) -> DVec3 {
        -self.rotation.row(1)
    }

    /// The vertical field of view in radians.
    pub(crate) fn fov(&self) -> f64 {
        2.0 * (0.5 * f64::from(self.size.y) / self.focal.y).atan()
    }

    pub(crate) fn pixels(&self) -> usize {
        self.size.x as usize * self.size.y as usize
    }

    /// The pixel position and depth of a point in the picture.
    pub(crate) fn sees(&self, point: DVec3) -> Option<(DVec2, f64)> {
        let local = self.pose().local(point);
        let pixel = local.truncate() / local.z * self.focal + self.centre;
        let inside = pixel.cmpge(DVec2::ZERO).all() && pixel.cmplt(self.size.as_dvec2()).all();
        (local.z > 0.0 && inside).then_some((pixel, local.z))
    }

    /// The point at `depth` behind a pixel position.
    pub(crate) fn unproject(&self, pixel: DVec2, depth: f64) -> DVec3 {
        let ray = ((pixel - self.centre) / self.focal).extend(1.0);
        self.position + self.rotation.transpose() * ray * depth
    }
}
