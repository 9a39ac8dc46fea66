//! TSDF fusion and vertex colouring, against CPU references.

use anyhow::{Result, ensure};
use glam::{DVec3, IVec3, Vec3, Vec4};

use super::grid::{SAMPLES, SIDE, Voxels};
use super::tsdf::{Sample, TRUNCATION, Volume};
use super::tsdf_sample::{CLEAR, EMPTY_WEIGHT, LEAST_FACING};
use super::vertex_colours::VertexColours;
use crate::core::Random;
use crate::gpu::Gpu;
use crate::render::reference::{SETTINGS, awkward_camera};

pub fn fusion(gpu: &Gpu) -> Result<()> {
    let (camera, mut random) = (awkward_camera(), Random::new(&[7]));
    let mut between = |low, high| random.between(low, high) as f32;
    let texel = |index: usize| {
        let median = if index % 9 == 4 { 0.0 } else { between(2.8, 3.4) };
        [between(-1.0, 1.0), between(-1.0, 1.0), -0.3, 1.0, 0.0, median, 0.0, 0.0]
    };
    let surface: Vec<_> = (0..camera.pixels()).map(texel).collect();
    let colours: Vec<_> = surface.iter().map(|_| [(); 4].map(|()| between(0.5, 1.0))).collect();
    let voxels = Voxels { centre: Vec3::splat(0.1).into(), radius: 0.6, size: 0.07 };
    let blocks = [IVec3::splat(-16), IVec3::new(0, 0, -16)];
    let place = |index: usize| {
        let within = IVec3::from([1, SIDE, SIDE * SIDE].map(|it| (index / it % SIDE) as i32));
        voxels.point_at((blocks[index / SAMPLES] + within).as_vec3())
    };
    let points: Vec<_> = (0..2 * SAMPLES).map(place).collect();

    let sample = |point: Vec3| {
        let (place, depth) = camera.sees(point.as_dvec3())?;
        let pixel = place.y as usize * camera.size.x as usize + place.x as usize;
        let size =
            f64::from(voxels.size * (point.distance(Vec3::splat(0.1)) / voxels.radius).max(1.0));
        let ([x, y, z, _, _, median, ..], sharpness) =
            (surface[pixel].map(f64::from), (size * camera.focal.x / depth).min(1.0));
        let ray = camera.rotation * (point.as_dvec3() - camera.position);
        let facing =
            (-DVec3::new(x, y, z).normalize().dot(ray.normalize())).max(LEAST_FACING.into());
        let (distance, trust) = match median > 0.0 {
            true => ((median - depth) * ray.length() / depth * facing / size, facing),
            false => (CLEAR.into(), EMPTY_WEIGHT.into()),
        };
        Some((pixel, distance as f32, (trust * sharpness * sharpness) as f32))
    };
    let (volume, vertex_colours) = (Volume::new(gpu, &blocks)?, VertexColours::new(gpu, &points)?);
    let (uniforms, pictures) =
        (SETTINGS.uniforms(&camera), [&gpu.upload(&surface)?, &gpu.upload(&colours)?]);
    for _ in 0..2 {
        volume.add(gpu, voxels, &uniforms, pictures[0]);
        vertex_colours.add(gpu, voxels, &uniforms, pictures);
    }
    let got = gpu.read::<Sample>(&volume.samples)?.into_iter().zip(vertex_colours.read(gpu)?);
    let is_wrong = |&(([sum, weights], colour_vertices), &point): &((Sample, Vec3), &Vec3)| {
        let (pixel, distance, weight) = sample(point).unwrap_or_default();
        let colour = Vec4::from(colours[pixel]);
        let colour = if weight > 0.0 { colour.truncate() / colour.w } else { Vec3::ZERO };
        let weight = if distance > -TRUNCATION { 2.0 * weight } else { 0.0 };
        (sum - weight * distance.min(TRUNCATION)).abs()
            + (weights - weight).abs()
            + colour_vertices.distance(colour)
            > 5e-3
    };
    // A few points lie on the edge of a pixel, and may fall either way.
    let wrong = got.zip(&points).filter(is_wrong).count();
    ensure!(wrong <= 5, "{wrong} of {} samples are wrong", points.len());
    Ok(())
}
