//! The poses from which three points lie on three rays (Grunert's quartic, as in Haralick et al.
//! 1994, Review and Analysis of Solutions of the Three Point Perspective Pose Estimation Problem).

use glam::{DMat3, DVec3};

use super::polynomial::{product, real_roots, sum, value};
use crate::geometry::Pose;

pub fn p3p(rays: [DVec3; 3], points: [DVec3; 3]) -> Vec<Pose> {
    let opposite = [(1, 2), (0, 2), (0, 1)];
    let [a, b, c] = opposite.map(|(i, j)| points[i].distance_squared(points[j]));
    let [alpha, beta, gamma] = opposite.map(|(i, j)| rays[i].dot(rays[j]));
    // The depths are s, u·s and v·s. Two laws of cosines give u as a ratio in v, and the third
    // then a quartic.
    let base = [1.0, -2.0 * beta, 1.0];
    let above = sum(&[((a - c) / b, &base), (1.0, &[1.0, 0.0, -1.0])]);
    let below = [2.0 * gamma, -2.0 * alpha];
    let below_squared = product(&below, &below);
    let quartic = sum(&[
        (1.0, &below_squared),
        (1.0, &product(&above, &above)),
        (-2.0 * gamma, &product(&above, &below)),
        (-c / b, &product(&base, &below_squared)),
    ]);
    let pose = |v: f64| {
        let (u, depth) = (value(&above, v) / value(&below, v), (b / value(&base, v)).sqrt());
        let local = [rays[0] * depth, rays[1] * u * depth, rays[2] * v * depth];
        let rotation = frame(local) * frame(points).transpose();
        let position = points[0] - rotation.transpose() * local[0];
        (u > 0.0 && v > 0.0 && position.is_finite()).then_some(Pose { rotation, position })
    };
    real_roots(&quartic).into_iter().filter_map(pose).collect()
}

fn frame([a, b, c]: [DVec3; 3]) -> DMat3 {
    let (along, normal) = ((b - a).normalize(), (b - a).cross(c - a).normalize());
    DMat3::from_cols(along, normal.cross(along), normal)
}
