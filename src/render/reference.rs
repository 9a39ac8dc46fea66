//! A plain renderer in f64 on the CPU, written from the textbook formulas, to check the GPU by.

use glam::{DMat2, DMat3, DQuat, DVec2, DVec3, DVec4, UVec2, Vec3};

use crate::camera::Camera;
use crate::random::Random;
use crate::splats::{Splat, harmonics};

const NEAR: f64 = 0.01;
/// Has the GPU draw as [`render`] does.
#[cfg(test)]
pub const FRAMING: super::Framing =
    super::Framing { origin: DVec3::ZERO, near: NEAR as f32, antialias: false };

/// A splat's 59 parameters, in the order of [`Splat`].
pub type Row = [f64; 59];

pub fn rows(splats: &[Splat]) -> Vec<Row> {
    splats.iter().map(|splat| bytemuck::cast::<_, [f32; 59]>(*splat).map(f64::from)).collect()
}

struct Ellipse {
    depth: f64,
    centre: DVec2,
    conic: DMat2,
    opacity: f64,
    colour: DVec3,
}

fn project(row: &Row, camera: &Camera, antialias: bool) -> Option<Ellipse> {
    let offset = DVec3::from_slice(row) - camera.position;
    let local = camera.rotation * offset;
    if local.z <= NEAR {
        return None;
    }
    let (slope, size) = (local.truncate() / local.z * camera.focal, camera.size.as_dvec2());
    let held = slope.clamp(-0.15 * size - camera.centre, 1.15 * size - camera.centre);
    let jacobian =
        DMat3::from_cols(DVec3::X * camera.focal.x, DVec3::Y * camera.focal.y, -held.extend(0.0))
            / local.z;
    let rotation = DMat3::from_quat(DQuat::from_xyzw(row[8], row[9], row[10], row[7]).normalize());
    let axes = jacobian
        * camera.rotation
        * rotation
        * DMat3::from_diagonal(DVec3::from_slice(&row[4..]).exp());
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

/// Premultiplied pixels, row by row.
pub fn render(rows: &[Row], camera: &Camera, antialias: bool) -> Vec<DVec4> {
    let mut ellipses: Vec<_> =
        rows.iter().filter_map(|row| project(row, camera, antialias)).collect();
    ellipses.sort_by(|a, b| a.depth.total_cmp(&b.depth));
    let pixel = |index: u32| {
        let centre = UVec2::new(index % camera.size.x, index / camera.size.x).as_dvec2() + 0.5;
        let mut sum = DVec4::ZERO;
        for it in &ellipses {
            let offset = centre - it.centre;
            let alpha = (it.opacity * (-0.5 * offset.dot(it.conic * offset)).exp()).min(0.99);
            if alpha >= 1.0 / 255.0 {
                if (1.0 - sum.w) * (1.0 - alpha) < 1e-4 {
                    break;
                }
                sum += it.colour.extend(1.0) * alpha * (1.0 - sum.w);
            }
        }
        sum
    };
    (0..camera.size.element_product()).map(pixel).collect()
}

/// A central difference, with a step so small that no pixel crosses a threshold.
pub fn slope(function: impl Fn(f64) -> f64) -> f64 {
    const STEP: f64 = 1e-7;
    (function(STEP) - function(-STEP)) / (2.0 * STEP)
}

/// A tilted, off-centre camera with unequal focal lengths, whose size fits no tile.
pub fn awkward_camera() -> Camera {
    let camera = Camera::look_at(
        DVec3::new(0.6, -0.9, -3.0),
        DVec3::ZERO,
        DVec3::new(0.2, -1.0, 0.0),
        UVec2::new(45, 27),
        0.8,
    );
    Camera { focal: DVec2::new(34.0, 31.0), centre: DVec2::new(19.3, 15.1), ..camera }
}

/// Splats in front of [`awkward_camera`] and beyond its edges: sharp and wide, faint and opaque.
pub fn random_splats(count: usize, seed: u64) -> Vec<Splat> {
    let mut random = Random::new(&[seed]);
    let mut between = |low, high| random.between(low, high) as f32;
    let splat = |index: usize| {
        let spread =
            if index % 5 == 4 { Vec3::new(3.5, 2.5, 1.0) } else { Vec3::new(1.5, 1.0, 1.0) };
        let mut splat = Splat {
            position: (spread * Vec3::from([(); 3].map(|()| between(-1.0, 1.0)))).into(),
            opacity: between(-2.5, 7.0),
            log_scale: [(); 3]
                .map(|()| between(-3.8, -0.9) + if index % 5 == 4 { 1.2 } else { 0.0 }),
            rotation: [(); 4].map(|()| between(-1.0, 1.0)),
            sh: [(); 3].map(|()| [(); 16].map(|()| between(-0.3, 0.3))),
        };
        splat.sh.iter_mut().for_each(|channel| channel[0] = between(-2.0, 1.5));
        splat
    };
    (0..count).map(splat).collect()
}
