//! The point where rays meet.

use glam::{DMat3, DVec3};

use crate::geometry::outer;

#[derive(Clone, Copy)]
pub struct Ray {
    pub origin: DVec3,
    /// Of length 1.
    pub direction: DVec3,
    pub weight: f64,
}

/// The point at the least squared angle from the rays, which may lie behind them. It starts as the
/// one at the least squared distance, which lies too near when the rays are almost parallel.
pub fn intersect(rays: impl Iterator<Item = Ray> + Clone) -> Option<DVec3> {
    let step = |from: DVec3, term: &dyn Fn(Ray) -> (DMat3, DVec3)| {
        let add = |(a, b): (DMat3, DVec3), ray: Ray| {
            let ((matrix, vector), weight) = (term(ray), ray.weight * ray.weight);
            (a + matrix * weight, b + vector * weight)
        };
        let (normal, right_side) = rays.clone().fold((DMat3::ZERO, DVec3::ZERO), add);
        Some(from + normal.inverse() * right_side).filter(|point| point.is_finite())
    };
    let across = |direction: DVec3| DMat3::IDENTITY - outer(direction, direction);
    let start = rays.clone().next()?.origin;
    let mut point =
        step(start, &|ray| (across(ray.direction), across(ray.direction) * (ray.origin - start)))?;
    for _ in 0..2 {
        point = step(point, &|ray| {
            let (seen, distance) = (point - ray.origin).normalize_and_length();
            (across(seen) / (distance * distance), across(seen) * ray.direction / distance)
        })?;
    }
    Some(point)
}
