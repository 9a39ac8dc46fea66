use std::f64::consts::PI;

use glam::{DVec2, DVec3, UVec2};

use super::*;
use crate::scene::{ImageCache, Split};

/// Each direction has its own colour.
fn colour(ray: DVec3) -> [u8; 3] {
    (140.0 + 100.0 * ray.normalize()).round().as_u8vec3().into()
}

/// The rays of the pixels that count, once each is seen to have its ray's colour.
fn rays(camera: &str, size: UVec2, ray: impl Fn(DVec2) -> Option<DVec3>) -> (Dataset, Vec<DVec3>) {
    let project = Project::new();
    let photo = RgbImage::from_fn(size.x, size.y, |x, y| {
        ray(UVec2::new(x, y).as_dvec2() + 0.5 - size.as_dvec2() / 2.0).map_or([3; 3], colour).into()
    });
    project
        .model("sparse", camera, &["a.png", "b.png"])
        .save("images/a.png", photo.clone())
        .save("images/b.png", photo);
    let (scene, mut rays) = (project.open().unwrap(), Vec::new());
    for entry in ImageCache::decode(scene.split(Split::Test), u64::MAX, &Default::default())
        .unwrap()
        .0
        .entries
    {
        let (camera, photo) = (entry.view.camera, entry.photo().unwrap());
        assert_eq!(
            (entry.view.photo_name(), &photo.texels),
            ("a.png", &entry.view.load().unwrap().texels)
        );
        for (index, texel) in (0..).zip(&photo.texels).filter(|(_, texel)| texel[3] != 0) {
            let pixel = UVec2::new(index % photo.size.x, index / photo.size.x).as_dvec2() + 0.5;
            let ray = (camera.unproject(pixel, 1.0) - camera.position).normalize();
            assert!(
                colour(ray).iter().zip(texel).all(|(a, b)| a.abs_diff(*b) <= 2),
                "{}: {pixel}",
                entry.view.name
            );
            rays.push(ray);
        }
    }
    (scene, rays)
}

#[test]
fn a_panorama_becomes_six_views_that_are_held_out_together() {
    let (scene, rays) = rays("EQUIRECTANGULAR 256 128 256 128", UVec2::new(256, 128), |pixel| {
        let DVec2 { x: right, y: down } = pixel * PI / 128.0;
        Some(DVec3::new(down.cos() * right.sin(), down.sin(), down.cos() * right.cos()))
    });
    assert_eq!((scene.views.len(), scene.photos().count(), rays.len()), (12, 2, 6 * 82 * 82));
    assert_eq!(scene.views[0].name, "a.png#ahead");
    assert!(rays.iter().sum::<DVec3>().length() < 1e-6);
}

#[test]
fn a_fisheye_keeps_all_that_is_within_its_image_circle() {
    let fisheye = |focal: f64, degrees: f64| {
        rays(
            &format!("OPENCV_FISHEYE 200 200 {focal} {focal} 100 100 0 0 0 0"),
            UVec2::splat(200),
            |pixel| {
                let angle = pixel.length() / focal;
                (angle < degrees.to_radians())
                    .then(|| (pixel.normalize() * angle.sin()).extend(angle.cos()))
            },
        )
    };
    let (scene, rays) = fisheye(50.0, 110.0);
    let widest = rays.iter().map(|ray| ray.z.acos().to_degrees()).fold(0.0, f64::max);
    assert!(scene.views.len() == 10 && (103.0..110.0).contains(&widest), "{widest}");
    assert_eq!(fisheye(200.0, 90.0).0.views.len(), 2);
}
