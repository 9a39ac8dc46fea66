//! One view's TSDF sample of a point in space: its signed distance, and a weight.

use super::grid::Voxels;
use crate::gpu::kernel::*;
use crate::render::CameraUniforms;
use crate::render::device::SurfaceTexel;

/// Normals are not trusted to stretch a distance by more than the inverse of this.
pub const LEAST_FACING: f32 = 0.3;
/// Dark things let light through too, so an empty pixel is weak evidence.
pub const EMPTY_WEIGHT: f32 = 0.3;
/// Stands for the distance where a pixel has no surface.
pub const CLEAR: f32 = 1e3;

#[derive(CubeType, Clone, Copy)]
#[expand(derive(Clone, Copy))]
pub struct TsdfSample {
    pub pixel: usize,
    /// In front of the surface, in voxels.
    pub distance: f32,
    /// Zero if the point is out of the picture.
    pub weight: f32,
}

#[cube]
impl TsdfSample {
    pub fn of(
        point: Vec3,
        voxels: &Voxels,
        camera: &CameraUniforms,
        surface: &[Vec4],
    ) -> TsdfSample {
        let local = camera.axes().apply_transposed(point - camera.position.get());
        let depth = local.z().max(camera.near);
        let x = camera.x.focal * local.x() / depth + camera.x.centre;
        let y = camera.y.focal * local.y() / depth + camera.y.centre;
        let room = x.min(y).min(camera.x.size as f32 - x).min(camera.y.size as f32 - y);
        let mut pixel = 0usize;
        let mut distance = 0.0f32;
        let mut weight = 0.0f32;
        if local.z() > camera.near && room > 0.0 {
            pixel = (y as u32 * camera.x.size + x as u32) as usize;
            let (texel, size) = (SurfaceTexel::load(surface, pixel), voxels.size_at(point));
            let range = local.dot(local).sqrt();
            let facing =
                (-texel.normal.dot(local) * inverse_length(texel.normal) / range).max(LEAST_FACING);
            let has_surface = texel.median > 0.0;
            distance =
                select(has_surface, (texel.median / depth - 1.0) * range * facing / size, CLEAR);
            // A view counts by how many of its pixels fall on the voxel, up to one.
            let sharpness = (size * camera.x.focal / depth).min(1.0);
            weight = sharpness * sharpness * select(has_surface, facing, EMPTY_WEIGHT);
        }
        TsdfSample { pixel, distance, weight }
    }
}
