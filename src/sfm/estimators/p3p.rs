//! The poses from which three points lie on three rays (Grunert's quartic, as in Haralick et al.
//! 1994, Review and Analysis of Solutions of the Three Point Perspective Pose Estimation Problem).

use glam::{DMat3, DVec3};

use super::polynomial::{LANES, Lanes, add_product, real_roots, value};
use crate::geometry::Pose;

/// Solves a problem in each lane, and gives `found` the lane and each pose.
pub fn p3p(
    rays: &[[DVec3; 3]; LANES],
    points: &[[DVec3; 3]; LANES],
    mut found: impl FnMut(usize, Pose),
) {
    let opposite = [(1, 2), (0, 2), (0, 1)];
    let [a, b, c] =
        opposite.map(|(i, j)| Lanes::from_array(points.map(|it| it[i].distance_squared(it[j]))));
    let [alpha, beta, gamma] =
        opposite.map(|(i, j)| Lanes::from_array(rays.map(|it| it[i].dot(it[j]))));
    // The depths are s, u·s and v·s. Two laws of cosines give u as a ratio in v, and the third
    // then a quartic.
    let base = [Lanes::ONE, -2.0 * beta, Lanes::ONE];
    let mut above = [Lanes::ONE, Lanes::ZERO, -Lanes::ONE];
    add_product(&mut above, 1.0, &[(a - c) / b], &base);
    let below = [2.0 * gamma, -2.0 * alpha];
    let (mut below_squared, mut quartic) = ([Lanes::ZERO; 3], [Lanes::ZERO; 5]);
    add_product(&mut below_squared, 1.0, &below, &below);
    quartic[..3].copy_from_slice(&below_squared);
    add_product(&mut quartic, 1.0, &above, &above);
    add_product(&mut quartic, -2.0, &above, &below.map(|it| it * gamma));
    add_product(&mut quartic, -1.0, &base.map(|it| it * c / b), &below_squared);
    for v in real_roots(&quartic) {
        let (u, depth) = (value(&above, v) / value(&below, v), (b / value(&base, v)).sqrt());
        let depths = [depth, u * depth, v * depth];
        for (lane, (rays, points)) in rays.iter().zip(points).enumerate() {
            let depths = depths.map(|it| it.as_array()[lane]);
            if depths.iter().all(|&it| it > 0.0) {
                let local = [0, 1, 2].map(|it| rays[it] * depths[it]);
                let rotation = frame(local) * frame(*points).transpose();
                let position = points[0] - rotation.transpose() * local[0];
                position.is_finite().then(|| found(lane, Pose { rotation, position }));
            }
        }
    }
}

fn frame([a, b, c]: [DVec3; 3]) -> DMat3 {
    let (along, normal) = ((b - a).normalize(), (b - a).cross(c - a).normalize());
    DMat3::from_cols(along, normal.cross(along), normal)
}
