//! The surface terms' gradients, against finite differences of their plain formulas.

use anyhow::{Result, ensure};
use glam::{DVec2, DVec3, UVec2};

use super::depth_normal::MEDIAN_SHARE;
use super::depth_prior::{DepthPrior, NOISE};
use super::multi_view::{LEAST_FACING, Motion, MultiView, PLAIN, REACH, SPACING};
use super::raster::Raster;
use super::surface::SurfaceTerms;
use crate::core::Random;
use crate::core::raster::{cell_at, places};
use crate::geometry::Camera;
use crate::gpu::Gpu;
use crate::render::reference::{Texel, awkward_camera, slope};

const SIZE: UVec2 = UVec2::new(15, 9);

fn at<T: Copy>(values: &[T], size: UVec2, pixel: UVec2) -> T {
    values[cell_at(pixel, size)]
}

fn ray(camera: &Camera, pixel: UVec2) -> DVec3 {
    ((pixel.as_dvec2() + 0.5 - camera.centre) / camera.focal).extend(1.0)
}

/// The mean and the median.
fn depths([.., alpha, depth, median]: Texel) -> Option<[f64; 2]> {
    (median > 0.0).then_some([depth / alpha, median])
}

fn depth_normal(image: &[Texel], camera: &Camera, pixel: UVec2) -> Option<f64> {
    (pixel.min_element() > 0 && (pixel + 1).cmplt(SIZE).all()).then_some(())?;
    let own = at(image, SIZE, pixel);
    let term = |kind: usize| {
        let point = |pixel| Some(ray(camera, pixel) * depths(at(image, SIZE, pixel))?[kind]);
        let [across, down] = UVec2::AXES.map(|it| Some(point(pixel + it)? - point(pixel - it)?));
        point(pixel)?;
        Some(own[3] - DVec3::from_slice(&own).dot(down?.cross(across?).normalize()))
    };
    let share = f64::from(MEDIAN_SHARE);
    Some((1.0 - share) * term(0)? + share * term(1)?)
}

fn prior(texel: Texel, given: f32) -> Option<f64> {
    let error = |depth: f64| (depth / f64::from(given)).ln().hypot(NOISE.into()) / 2.0;
    Some(depths(texel).filter(|_| given > 0.0)?.map(error).iter().sum())
}

fn level(greys: &[u8], camera: &Camera, point: DVec3) -> Option<f64> {
    let place = camera.sees(point)?.0 - 0.5;
    (place.min_element() > 0.0 && (place + 1.0).cmplt(camera.size.as_dvec2()).all())
        .then_some(())?;
    let weighted = |corner: UVec2| {
        let pixel = place.as_uvec2() + corner;
        let weight = (1.0 - (place - pixel.as_dvec2()).abs()).element_product();
        Some(at(greys, camera.size, pixel)).filter(|&it| it > 0).map(|it| weight * f64::from(it))
    };
    places(UVec2::splat(2)).map(weighted).sum()
}

fn mismatch(texel: Texel, ray: DVec3, photos: [(&[u8], &Camera); 2]) -> Option<f64> {
    let (normal, own) = (DVec3::from_slice(&texel).normalize(), photos[0].1);
    (-normal.dot(ray.normalize()) >= LEAST_FACING.into()).then_some(())?;
    let distance = normal.dot(ray) * depths(texel)?[0];
    let levels = |step: UVec2| {
        let aside = (step.as_dvec2() - f64::from(REACH)) * f64::from(SPACING) / own.focal;
        let ray = ray + aside.extend(0.0);
        let point = own.position + own.rotation.transpose() * ray * distance / normal.dot(ray);
        let [a, b] = photos.map(|(greys, camera)| level(greys, camera, point));
        Some(DVec2::new(a?, b?))
    };
    let patch: Vec<_> = places(UVec2::splat(2 * REACH + 1)).map(levels).collect::<Option<_>>()?;
    let mean = patch.iter().sum::<DVec2>() / patch.len() as f64;
    let spreads = patch.iter().map(|it| (it - mean).powf(2.0)).sum::<DVec2>() + f64::from(PLAIN);
    let covariance: f64 = patch.iter().map(|it| (it - mean).element_product()).sum();
    Some(1.0 - covariance.max(0.0).powi(2) / spreads.element_product())
}

pub fn surface_terms(gpu: &Gpu) -> Result<()> {
    let (camera, mut random) = (awkward_camera().resized(SIZE), Random::new(&[5]));
    let mut between = |low, high| f64::from(random.between(low, high) as f32);
    let texel = |index: usize| {
        let (alpha, depth) = (between(0.6, 1.0), between(2.9, 3.1));
        let median = if index % 23 == 7 { 0.0 } else { between(2.9, 3.1) };
        [between(-0.3, 0.3), between(-0.3, 0.3), -0.5, alpha, alpha * depth, median]
    };
    let image: Vec<Texel> = (0..camera.pixels()).map(texel).collect();
    let given = |index: usize| if index.is_multiple_of(5) { 0.0 } else { between(2.9, 3.1) as f32 };
    let given: Vec<_> = (0..camera.pixels()).map(given).collect();
    let own = awkward_camera().resized(4 * SIZE);
    let other = Camera::look_at(own.position + 0.3, DVec3::ZERO, own.up(), own.size, 0.9);
    let waves = |camera: Camera| {
        places(own.size).map(move |pixel| {
            let point = camera.unproject(pixel.as_dvec2() + 0.5, 3.0) * 7.0;
            (pixel != UVec2::new(30, 20)) as u8
                * (128.0 + 60.0 * (point.x.sin() + point.y.sin())) as u8
        })
    };
    let greys: Vec<_> = waves(own).chain(waves(other)).collect();

    let (frame, weight) = (Raster::of(&camera, 0), camera.pixels() as f32);
    let none = || SurfaceTerms { frame, ..SurfaceTerms::default() };
    let check = |name: &str, terms: SurfaceTerms, term: &dyn Fn(&[Texel], UVec2) -> Option<f64>| {
        let words = image.iter().flat_map(|it| it.map(|it| it as f32).into_iter().chain([0.0; 2]));
        let (drawn, gradient) =
            (gpu.upload(&words.collect::<Vec<_>>())?, gpu.alloc(8 * image.len())?);
        terms.write_gradient(gpu, &drawn, &gradient);
        let got: Vec<[f32; 8]> = gpu.read(&gradient)?;
        ensure!(
            got.iter().filter(|it| it[4] != 0.0).count() > 10,
            "{name} pulls on too few pixels"
        );
        for (index, pixel) in places(SIZE).enumerate().filter(|it| image[it.0][5] > 0.0) {
            for (word, &got) in got[index][..6].iter().enumerate() {
                let expected = slope(|step| {
                    let mut moved = image.clone();
                    moved[index][word] += step;
                    let near = places(SIZE).filter(|it| it.chebyshev_distance(pixel) <= 1);
                    near.filter_map(|it| term(&moved, it)).sum()
                });
                let is_close = (f64::from(got) - expected).abs() <= 5e-3 * (0.1 + expected.abs());
                ensure!(
                    is_close,
                    "{name}: word {word} of pixel {pixel} gets {got}, not {expected}"
                );
            }
        }
        Ok(())
    };
    let terms = SurfaceTerms { normals: Some(weight), ..none() };
    check("depth-normal consistency", terms, &|image, pixel| depth_normal(image, &camera, pixel))?;

    let depths = DepthPrior { depths: gpu.upload(&given)?, map: frame, weight };
    let terms = SurfaceTerms { prior: Some(depths), ..none() };
    check("the depth prior", terms, &|image, it| prior(at(image, SIZE, it), at(&given, SIZE, it)))?;

    let multi_view = MultiView {
        greys: gpu.upload(&greys)?,
        own: Raster::of(&own, 0),
        others: vec![(Raster::of(&other, own.pixels()), Motion::between(&own, &other))],
        phase: 1,
        weight: ((SIZE + 1) / 2).element_product() as f32,
    };
    let photos = [(&greys[..], &own), (&greys[own.pixels()..], &other)];
    check(
        "multi-view consistency",
        SurfaceTerms { multi_view: Some(multi_view), ..none() },
        &|image, it| {
            mismatch(at(image, SIZE, it), ray(&camera, it), photos).filter(|_| it % 2 == UVec2::X)
        },
    )
}
