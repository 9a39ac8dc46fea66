//! A depth map from a rendered surface, and its return to that wherever no match was found.

use super::texel::{AGREED, MATCHED, decode, encode};
use crate::geometry::{Camera, Horizon};
use crate::gpu::kernel::*;
use crate::gpu::{Buffer, Gpu};
use crate::render::device::SurfaceTexel;
use crate::train::loss::Raster;

/// A normal is found from the depths this many pixels to each side, if they differ by no more than
/// so many widths of a pixel.
const REACH: f32 = 2.0;
const STEEPEST: f32 = 24.0;

pub fn seed(gpu: &Gpu, camera: &Camera, horizon: Horizon, surface: &Buffer, map: &Buffer) {
    let centre = Triple::from(camera.pose().local(horizon.centre).as_vec3());
    let (raster, radius) = (Raster::of(camera, 0), horizon.radius as f32);
    launch!(
        gpu,
        seed_depths,
        grid_for(raster.pixels()),
        GROUP_DIM,
        surface,
        map,
        raster,
        centre,
        radius
    );
}

pub fn settle(gpu: &Gpu, camera: &Camera, from: &Buffer, to: &Buffer) {
    let raster = Raster::of(camera, 0);
    launch!(gpu, settle_depths, grid_for(raster.pixels()), GROUP_DIM, from, to, raster);
}

/// A thread owns a pixel. What lies beyond the horizon is no surface.
#[cube(launch, create_dummy_kernel)]
fn seed_depths(surface: &[Vec4], map: &mut [Vec4], raster: Raster, centre: Triple, radius: f32) {
    let pixel = ABSOLUTE_POS as u32;
    if pixel < raster.width * raster.height {
        let it = SurfaceTexel::load(surface, ABSOLUTE_POS);
        let ray = raster.ray(pixel % raster.width, pixel / raster.width);
        let offset = ray.times(it.median) - centre.get();
        let is_sky = radius > 0.0 && offset.dot(offset).sqrt() > radius;
        let depth = select(is_sky, 0.0, it.median.max(0.0));
        map[ABSOLUTE_POS] = vec4(depth, encode(it.normal), 0.0, depth);
    }
}

#[cube]
fn rendered_point(map: &[Vec4], raster: &Raster, place: Vec2) -> Vec3 {
    let index = raster.index(place);
    raster.ray(index as u32 % raster.width, index as u32 / raster.width).times(map[index].w())
}

/// The normal of the plane through four points that lie to the left, right, top and bottom.
#[cube]
pub fn normal_across(left: Vec3, right: Vec3, top: Vec3, bottom: Vec3) -> Vec3 {
    let (across, down) = (right - left, bottom - top);
    let normal = cross(down.times(inverse_length(down)), across.times(inverse_length(across)));
    normal.times(inverse_length(normal))
}

/// A thread owns a pixel. The splats' own normals are noisy, so the depths give one where they can.
#[cube(launch, create_dummy_kernel)]
fn settle_depths(from: &[Vec4], to: &mut [Vec4], raster: Raster) {
    let pixel = ABSOLUTE_POS as u32;
    if pixel < raster.width * raster.height {
        let mut it = from[ABSOLUTE_POS];
        if it.x() > 0.0 && (it.z() < MATCHED || it.z() >= AGREED) {
            let place = vec2((pixel % raster.width) as f32, (pixel / raster.width) as f32);
            let left = rendered_point(from, &raster, place - vec2(REACH, 0.0));
            let right = rendered_point(from, &raster, place + vec2(REACH, 0.0));
            let top = rendered_point(from, &raster, place - vec2(0.0, REACH));
            let bottom = rendered_point(from, &raster, place + vec2(0.0, REACH));
            let step = (left.z() - right.z()).abs().max((top.z() - bottom.z()).abs());
            let is_smooth = step < it.w() / raster.focal_x * STEEPEST;
            let normal = select(is_smooth, normal_across(left, right, top, bottom), decode(it.y()));
            it = vec4(it.w(), encode(normal), it.z(), 0.0);
        }
        to[ABSOLUTE_POS] = extend(it.xyz(), 0.0);
    }
}
