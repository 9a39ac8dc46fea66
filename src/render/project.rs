//! Projection: from splats in the world to painted ellipses on the screen.

use super::bin::Binner;
use super::colours::{load_channel, shade};
use super::depth::{DepthOrder, depth_key};
use super::footprint::Footprint;
use super::gpu_splats::{Gaussian, GpuSplats};
use super::harmonics::basis;
use super::projected::{ALPHA_MIN, Projected, covers_a_pixel, pixel_bounds};
use super::surface_texel::SURFACE_WORDS;
use super::surfel::Surfel;
use super::uniforms::CameraUniforms;
use crate::gpu::kernel::*;
use crate::gpu::{Buffer, DROPPED, Gpu};

#[derive(Clone, Copy, PartialEq)]
pub enum Paint {
    Colour,
    /// Each splat's distance along the camera's axis, in place of its colour.
    Depth,
    /// Each splat's plane, for depths and normals.
    Surface,
}

impl Paint {
    /// In a pixel of the picture.
    pub fn words(self) -> usize {
        if self == Self::Surface { SURFACE_WORDS } else { 4 }
    }
}

impl GpuSplats {
    /// Also gives the splats' depth keys to `binner`, if there is one.
    pub fn project(
        &self,
        gpu: &Gpu,
        camera: &CameraUniforms,
        paint: Paint,
        projected: &Buffer,
        binner: Option<&Binner>,
    ) {
        let (keys, glare) = binner.map_or((&self.geometry.buffer, &self.geometry.buffer), |it| {
            (&it.splats.input.keys, &it.glare)
        });
        let [geometry, red, green, blue] = self.tables().map(|table| &table.buffer);
        // SAFETY: the tables and `projected` hold `len` splats.
        gpu.stage("project", || unsafe {
            launch_unchecked!(
                gpu,
                project,
                grid_for(self.len),
                GROUP_DIM,
                geometry,
                red,
                green,
                blue,
                projected,
                keys,
                glare,
                camera,
                DepthOrder::beyond(camera.near),
                self.len,
                paint == Paint::Depth,
                paint == Paint::Surface,
                camera.is_parallel != 0,
                self.precision.is_compact(),
                binner.is_some(),
            )
        });
    }
}

/// A thread owns a splat, and reads its colours only when it is in sight.
#[cube(launch, create_dummy_kernel)]
fn project(
    geometry: &[Vec4],
    red: &[UVec4],
    green: &[UVec4],
    blue: &[UVec4],
    projected: &mut [Vec4],
    keys: &mut [u32],
    glare: &mut [Atomic<u32>],
    camera: CameraUniforms,
    order: DepthOrder,
    len: usize,
    #[comptime] paints_depth: bool,
    #[comptime] paints_surface: bool,
    #[comptime] is_parallel: bool,
    #[comptime] is_compact: bool,
    #[comptime] finds_keys: bool,
) {
    let splat = ABSOLUTE_POS;
    if splat >= len {
        terminate!();
    }
    let gaussian = Gaussian::load(geometry, splat);
    let footprint = if is_parallel {
        Footprint::parallel(&gaussian, &camera)
    } else {
        Footprint::of(&gaussian, &camera)
    };
    let (shape, opacity, depth) = (footprint.shape, footprint.opacity, footprint.depth);
    let centre = footprint.slope + vec2(camera.x.centre, camera.y.centre);
    let bounds = pixel_bounds(centre, shape, opacity, camera.x.size, camera.y.size);
    let is_drawn = opacity >= ALPHA_MIN && camera.dropout.keeps(splat);
    if depth > camera.near && is_drawn && covers_a_pixel(bounds) {
        let mut spare = Vec2::new(0.0);
        let colour = if paints_depth {
            Vec3::new(depth)
        } else if paints_surface {
            let surfel = Surfel::of(&gaussian, &footprint, &camera);
            spare = surfel.slopes;
            surfel.normal
        } else {
            let basis = basis(footprint.offset.normalize(), camera.sh_degree);
            vec3(
                shade(&load_channel(red, splat, is_compact), &basis),
                shade(&load_channel(green, splat, is_compact), &basis),
                shade(&load_channel(blue, splat, is_compact), &basis),
            )
        };
        // One broken splat must not spoil every pixel that it touches.
        let sum = (colour + shape).dot(Vec3::new(1.0)) + spare.x() + spare.y();
        if is_finite(sum + footprint.determinant + opacity) {
            let visible = Projected {
                centre,
                opacity,
                depth,
                shape,
                colour: if paints_surface { colour } else { colour.max(Vec3::new(0.0)) },
                spare,
            };
            visible.store(projected, splat);
            if finds_keys {
                keys[splat] = depth_key(&visible, &order, glare);
            }
            terminate!();
        }
    }
    Projected::store_hidden(projected, splat);
    if finds_keys {
        keys[splat] = DROPPED;
    }
}
