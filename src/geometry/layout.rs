//! A scene's place, size and orientation, from its cameras or points and in spite of strays.

use glam::{DMat3, DVec3};

use super::camera::Camera;
use super::pose::outer;
use crate::core::{median_point, quantile};

/// Where a set of positions lies and how far it reaches, strays aside.
#[derive(Clone, Copy, Debug, serde::Serialize, serde::Deserialize)]
pub struct Extent {
    pub centre: DVec3,
    pub radius: f64,
}

impl Extent {
    /// Positions this many times further out than most are strays.
    const STRAY: f64 = 4.0;

    pub fn of(positions: &[DVec3]) -> Self {
        let median = median_point(positions);
        let limit = Self::STRAY * quantile(positions.iter().map(|it| it.distance(median)), 0.8);
        let kept = || positions.iter().filter(|it| it.distance(median) <= limit);
        let centre =
            median + kept().map(|it| it - median).sum::<DVec3>() / kept().count().max(1) as f64;
        let radius = 1.1 * kept().map(|it| it.distance(centre)).fold(0.0, f64::max);
        Self { centre, radius }
    }

    pub fn of_cameras<'a>(cameras: impl IntoIterator<Item = &'a Camera>) -> Self {
        Self::of(&cameras.into_iter().map(|it| it.position).collect::<Vec<_>>())
    }

    /// Clamps the radius to within a few times the `depth` to which the cameras see, unless that is
    /// 0. A panorama's cameras have no spread, and a survey's spread far wider than any photo sees.
    pub fn in_sight(self, depth: f64) -> Self {
        let radius = match self.radius {
            radius if depth > 0.0 => radius.clamp(0.25 * depth, 2.0 * depth),
            0.0 => 1.0,
            radius => radius,
        };
        Self { radius, ..self }
    }

    /// Small, because floaters that hide inside a far near plane show up in viewers.
    pub fn near_plane(&self) -> f32 {
        (0.002 * self.radius).max(1e-9) as f32
    }
}

/// The point that the cameras look at, if their axes meet in front of most of them.
pub fn point_of_attention(cameras: &[Camera]) -> Option<DVec3> {
    let extent = Extent::of_cameras(cameras);
    let kept = || cameras.iter().filter(|it| it.position.distance(extent.centre) <= extent.radius);
    let (mut normal, mut right_side) = (DMat3::ZERO, DVec3::ZERO);
    for camera in kept() {
        let along = outer(camera.forward(), camera.forward());
        normal += DMat3::IDENTITY - along;
        right_side += (DMat3::IDENTITY - along) * (camera.position - extent.centre);
    }
    let count = kept().count() as f64;
    let are_parallel = count == 0.0 || (normal / count).determinant() < 0.005;
    if are_parallel {
        return None;
    }
    let point = extent.centre + normal.inverse() * right_side;
    let facing = kept().filter(|camera| camera.sees(point).is_some()).count();
    (facing as f64 >= 0.7 * count).then_some(point)
}

/// What the cameras circle, and their usual distance from it.
pub fn circled_point(cameras: &[Camera]) -> Option<(DVec3, f64)> {
    let point = point_of_attention(cameras)?;
    Some((point, quantile(cameras.iter().map(|it| it.position.distance(point)), 0.5)))
}

#[cfg(test)]
mod tests {
    use glam::UVec2;

    use super::*;

    fn ring(looking_at: impl Fn(DVec3) -> DVec3) -> Vec<Camera> {
        let position = |i: i32| DVec3::new(f64::from(i).cos(), 0.0, f64::from(i).sin()) * 3.0;
        let size = UVec2::new(64, 48);
        let camera = |at| Camera::look_at(at, looking_at(at), DVec3::NEG_Y, size, 1.0);
        (0..19).map(position).map(camera).collect()
    }

    #[test]
    fn a_stray_camera_does_not_change_the_extent() {
        let mut cameras = ring(|_| DVec3::ZERO);
        let clean = Extent::of_cameras(&cameras);
        cameras.push(Camera { position: DVec3::splat(5e4), ..cameras[0] });
        assert!((Extent::of_cameras(&cameras).radius - clean.radius).abs() < 1e-9);
        assert!((clean.radius - 3.3).abs() < 0.1);
    }

    #[test]
    fn only_cameras_that_face_inward_share_a_point() {
        let found = point_of_attention(&ring(|_| DVec3::Y)).unwrap();
        assert!(found.distance(DVec3::Y) < 1e-9);
        assert_eq!(point_of_attention(&ring(|at| 2.0 * at)), None);
        assert_eq!(point_of_attention(&ring(|at| at + DVec3::Y)), None);
    }
}
