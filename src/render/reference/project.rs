//! Projection.

use glam::{DMat2, DMat3, DQuat, DVec2, DVec3};

use crate::geometry::Camera;
use crate::render::uniforms::RenderSettings;
use crate::splats::{Splat, harmonics};

const NEAR: f64 = 0.01;
/// Has the GPU project as [`project`] does.
pub const SETTINGS: RenderSettings =
    RenderSettings { origin: DVec3::ZERO, near: NEAR as f32, antialias: false };

/// A splat's 59 parameters, in the order of [`Splat`].
pub type Row = [f64; 59];

pub fn rows(splats: &[Splat]) -> Vec<Row> {
    splats.iter().map(|splat| bytemuck::cast::<_, [f32; 59]>(*splat).map(f64::from)).collect()
}

#[derive(Clone, Copy)]
pub struct Ellipse {
    pub depth: f64,
    pub centre: DVec2,
    conic: DMat2,
    opacity: f64,
    pub colour: DVec3,
}

impl Ellipse {
    /// Nothing where it is too faint to be drawn.
    pub fn alpha_at(&self, pixel: DVec2) -> Option<f64> {
        let offset = pixel - self.centre;
        let alpha = (self.opacity * (-0.5 * offset.dot(self.conic * offset)).exp()).min(0.99);
        (alpha >= 1.0 / 255.0).then_some(alpha)
    }
}

/// The words of a projected splat on the GPU, whose shape is the Cholesky factor of half the conic.
#[cfg(test)]
pub type Words = [f64; 12];

#[cfg(test)]
impl Ellipse {
    pub fn words(&self) -> Words {
        let a = (0.5 * self.conic.x_axis.x).sqrt();
        let b = 0.5 * self.conic.x_axis.y / a;
        let d = (0.5 * self.conic.y_axis.y - b * b).sqrt();
        let (DVec2 { x, y }, [red, green, blue]) = (self.centre, self.colour.to_array());
        [x, y, self.opacity, self.depth, a, b, d, 0.0, red, green, blue, 0.0]
    }

    pub fn from_words([x, y, opacity, depth, a, b, d, _, red, green, blue, _]: Words) -> Self {
        let conic = 2.0 * DMat2::from_cols_array(&[a * a, a * b, a * b, b * b + d * d]);
        let (centre, colour) = (DVec2::new(x, y), DVec3::new(red, green, blue));
        Self { depth, centre, conic, opacity, colour }
    }
}

/// The principal axes in the world, each one standard deviation long.
pub fn axes(row: &Row) -> DMat3 {
    DMat3::from_quat(DQuat::from_xyzw(row[8], row[9], row[10], row[7]).normalize())
        * DMat3::from_diagonal(DVec3::from_slice(&row[4..]).exp())
}

/// Of the pixel position, by a point in the camera's frame.
pub fn jacobian(local: DVec3, camera: &Camera) -> DMat3 {
    let (slope, size) = (local.truncate() / local.z * camera.focal, camera.size.as_dvec2());
    let held = slope.clamp(-0.15 * size - camera.centre, 1.15 * size - camera.centre);
    DMat3::from_cols(DVec3::X * camera.focal.x, DVec3::Y * camera.focal.y, -held.extend(0.0))
        / local.z
}

pub fn project(row: &Row, camera: &Camera, antialias: bool) -> Option<Ellipse> {
    let offset = DVec3::from_slice(row) - camera.position;
    let local = camera.rotation * offset;
    if local.z <= NEAR {
        return None;
    }
    let slope = local.truncate() / local.z * camera.focal;
    let axes = jacobian(local, camera) * camera.rotation * axes(row);
    let sharp = DMat2::from_mat3(axes * axes.transpose());
    let covariance = sharp + DMat2::IDENTITY * 0.3;
    let fade =
        if antialias { (sharp.determinant() / covariance.determinant()).sqrt() } else { 1.0 };
    let basis = harmonics::basis(offset.normalize());
    let shade = |channel: usize| {
        0.5 + basis.iter().zip(&row[11 + 16 * channel..]).map(|(a, b)| a * b).sum::<f64>()
    };
    Some(Ellipse {
        depth: local.z,
        centre: slope + camera.centre,
        conic: covariance.inverse(),
        opacity: fade / (1.0 + (-row[3]).exp()),
        colour: DVec3::from([0, 1, 2].map(shade)).max(DVec3::ZERO),
    })
}
