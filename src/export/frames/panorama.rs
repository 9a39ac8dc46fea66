//! An equirectangular picture, blended from six perspective ones.

use anyhow::Result;
use glam::{DVec2, UVec2, Vec4};
use image::Rgba32FImage;
use image::imageops::interpolate_bilinear;
use rayon::prelude::*;

use crate::geometry::Camera;
use crate::geometry::sphere::{Face, panorama_focal, ray_at};

/// Splats project a little differently in each face, so the faces reach this slope and fade into
/// each other.
const REACH: f64 = 1.25;

/// The cameras of the faces, at the panorama's finest resolution.
pub fn faces(panorama: &Camera) -> [Camera; 6] {
    let focal = panorama_focal(panorama.size.as_dvec2()).max_element();
    let size = UVec2::splat(2 * (REACH * focal).ceil() as u32 + 2);
    Face::ALL.map(|face| Camera {
        rotation: face.face_from_camera() * panorama.rotation,
        position: panorama.position,
        size,
        focal: DVec2::splat(focal),
        centre: size.as_dvec2() / 2.0,
    })
}

/// Everything around `camera`, at its size, with its forward in the middle.
pub fn draw(
    camera: &Camera,
    paint: impl FnMut(&Camera) -> Result<Rgba32FImage>,
) -> Result<Rgba32FImage> {
    let (faces, size) = (faces(camera), camera.size.as_dvec2());
    let pictures = faces.iter().map(paint).collect::<Result<Vec<_>>>()?;
    let (turns, mut panorama) = (
        Face::ALL.map(|it| it.face_from_camera()),
        Rgba32FImage::new(camera.size.x, camera.size.y),
    );
    panorama.par_chunks_mut(4 * camera.size.x as usize).enumerate().for_each(|(y, row)| {
        for (x, pixel) in row.as_chunks_mut::<4>().0.iter_mut().enumerate() {
            let ray =
                ray_at((DVec2::new(x as f64, y as f64) + 0.5 - size / 2.0) / panorama_focal(size));
            let (mut sum, mut weights) = (Vec4::ZERO, 0.0);
            for ((rotation, face), picture) in turns.iter().zip(&faces).zip(&pictures) {
                let local = *rotation * ray;
                let slope = local.truncate() / local.z;
                let weight = (REACH - slope.abs().max_element()) as f32;
                let at = (slope * face.focal + face.centre - 0.5).as_vec2();
                if local.z > 0.0
                    && weight > 0.0
                    && let Some(it) = interpolate_bilinear(picture, at.x, at.y)
                {
                    (sum, weights) = (sum + weight * Vec4::from(it.0), weights + weight);
                }
            }
            *pixel = (sum / weights).into();
        }
    });
    Ok(panorama)
}

#[test]
fn each_pixel_shows_what_lies_along_its_ray() {
    let camera =
        Camera::looking_at([1.0, 2.0, 3.0], [2.0, 2.0, 3.0], [0.0, 0.0, 1.0], [64, 32], 1.0);
    let directions = |face: &Camera| {
        Ok(Rgba32FImage::from_fn(face.size.x, face.size.y, |x, y| {
            let ray = face.unproject(UVec2::new(x, y).as_dvec2() + 0.5, 1.0) - face.position;
            ray.normalize().as_vec3().extend(1.0).to_array().into()
        }))
    };
    for (x, y, pixel) in draw(&camera, directions).unwrap().enumerate_pixels() {
        let [right, down] =
            [x as f32 - 31.5, y as f32 - 15.5].map(|it| (it * 360.0 / 64.0).to_radians());
        let expected = [down.cos() * right.cos(), -down.cos() * right.sin(), -down.sin(), 1.0];
        assert!(Vec4::from(pixel.0).abs_diff_eq(expected.into(), 0.005), "{x}, {y}: {pixel:?}");
    }
}
