//! TSDF fusion, against a CPU reference.

use anyhow::{Result, ensure};
use glam::{DVec2, DVec3, IVec3, Vec3};

use super::grid::{SAMPLES, SIDE, Voxels};
use super::tsdf::{EMPTY_WEIGHT, FACING_POWER, NEAR, Sample, TRUNCATION, UNMATCHED_WEIGHT, Volume};
use crate::core::Random;
use crate::core::raster::cell_at;
use crate::export::depths::{LEAST_FACING, MATCHED, Texel, normal_code, normal_from};
use crate::gpu::Gpu;
use crate::render::reference::awkward_camera;
use crate::train::loss::{Motion, Raster};

pub fn fusion(gpu: &Gpu) -> Result<()> {
    let (camera, mut random) = (awkward_camera(), Random::new(&[7]));
    let mut between = |low, high| random.between(low, high) as f32;
    let texel = |index: usize| {
        let depth = if index % 19 == 4 { 0.0 } else { between(2.9, 3.2) };
        let confirmed = depth * [1.0, -1.0, 0.0][index % 23 / 11];
        let normal = normal_code(Vec3::new(between(-1.0, 1.0), between(-1.0, 1.0), -0.3));
        Texel { depth, normal, score: between(0.0, 1.0), confirmed }
    };
    let map: Vec<_> = (0..camera.pixels()).map(texel).collect();
    let voxels = Voxels { centre: Vec3::splat(0.1).into(), radius: 0.6, size: 0.07 };
    let blocks = [IVec3::splat(-16), IVec3::new(0, 0, -16)];
    let at = |place: DVec2| {
        let pixel = place.as_uvec2().min(camera.size - 1);
        map[cell_at(pixel, camera.size)]
    };
    let sample = |index: usize| {
        let within = IVec3::from([1, SIDE, SIDE * SIDE].map(|it| (index / it % SIDE) as i32));
        let point = voxels.point_at((blocks[index / SAMPLES] + within).as_vec3());
        let (place, z) = camera.sees(point.as_dvec3())?;
        let size = voxels.size * (point.distance(Vec3::splat(0.1)) / voxels.radius).max(1.0);
        let (it, sharpness) = (at(place), (size * (camera.focal.x / z) as f32).min(1.0));
        let (corner, DVec2 { x, y }) = ((place - 0.5).floor(), (place - 0.5).fract_gl());
        let four = [DVec2::ZERO, DVec2::X, DVec2::Y, DVec2::ONE]
            .map(|it| f64::from(at(corner + it).confirmed.abs()));
        let [a, b, c, d] = four;
        let between = (a + x * (b - a)) * (1.0 - y) + (c + x * (d - c)) * y;
        let depth = if four.contains(&0.0) { it.confirmed.abs().into() } else { between };
        let ray = camera.pose().local(point.as_dvec3());
        let facing = (-normal_from(it.normal).dot(ray.normalize().as_vec3())).max(LEAST_FACING);
        let trust =
            facing.powf(FACING_POWER) * if it.score >= MATCHED { 1.0 } else { UNMATCHED_WEIGHT };
        let (distance, trust) = match it.depth > 0.0 {
            true => (((depth - z) * ray.length() / z) as f32 * facing / size, trust),
            false => (TRUNCATION, EMPTY_WEIGHT),
        };
        let weight = 2.0 * trust * sharpness * sharpness;
        let counts = distance > -TRUNCATION && (it.depth == 0.0 || it.confirmed != 0.0);
        counts
            .then_some([weight * distance.min(TRUNCATION), weight.copysign(NEAR - distance.abs())])
    };
    let (volume, uploaded) = (Volume::new(gpu, &blocks)?, gpu.upload(&map)?);
    let view = (Motion::from_world(DVec3::ZERO, &camera), Raster::of(&camera, 0));
    (0..2).for_each(|_| volume.add(gpu, voxels, view, &uploaded));
    volume.finish(gpu);
    let is_wrong = |(index, got): &(usize, Sample)| {
        glam::Vec2::from(*got).distance(sample(*index).unwrap_or_default().into()) > 5e-3
    };
    // A few points lie on the edge of a pixel, and may fall either way.
    let wrong =
        gpu.read::<Sample>(&volume.samples)?.into_iter().enumerate().filter(is_wrong).count();
    ensure!(wrong <= 5, "{wrong} of {} samples are wrong", 2 * SAMPLES);
    Ok(())
}
