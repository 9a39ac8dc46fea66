//! Projection: from splats in the world to ellipses on the screen. The covariance there is
//! J·W·Σ·Wᵀ·Jᵀ (Zwicker et al. 2001, EWA Volume Splatting; Kerbl et al. 2023, 3DGS).

use super::bin::Binner;
use super::colours::{load_channel, shade};
use super::depth::{DepthOrder, depth_key};
use super::gpu_splats::{Gaussian, GpuSplats};
use super::harmonics::basis;
use super::projected::{ALPHA_MIN, Projected, covers_a_pixel, pixel_bounds};
use super::uniforms::CameraUniforms;
use crate::gpu::kernel::*;
use crate::gpu::{Buffer, DROPPED, Gpu};

/// Added to the variance on the screen, so that no splat slips between pixels.
pub const DILATION: f32 = 0.3;

#[derive(Clone, Copy, PartialEq)]
pub enum Paint {
    Colour,
    /// Each splat's distance along the camera's axis, in place of its colour.
    Depth,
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
                self.precision.is_compact(),
                binner.is_some(),
            )
        });
    }
}

/// The steps from a Gaussian to its ellipse, which the backward pass retraces.
#[derive(CubeType, Clone, Copy)]
#[expand(derive(Clone, Copy))]
pub struct Footprint {
    /// From the camera to the splat, in the world.
    pub offset: Vec3,
    pub depth: f32,
    /// From the principal point to the splat, in pixels.
    pub slope: Vec2,
    /// The rows of the perspective Jacobian, in the camera's frame.
    pub jacobian_x: Vec3,
    pub jacobian_y: Vec3,
    pub axes: Mat3,
    /// How far each of the three axes reaches along the screen's x and y.
    pub spread_x: Vec3,
    pub spread_y: Vec3,
    /// The covariance's determinant before and after dilation, and its dilated yy entry.
    pub sharp_determinant: f32,
    pub determinant: f32,
    pub variance_y: f32,
    pub shape: Vec3,
    pub opacity: f32,
}

#[cube]
impl Footprint {
    pub fn of(gaussian: &Gaussian, camera: &CameraUniforms) -> Footprint {
        let to_world = camera.axes();
        let offset = gaussian.position - camera.position.get();
        let local = to_world.apply_transposed(offset);
        let inverse_depth = 1.0f32 / local.z();
        let slope =
            vec2(camera.x.focal * local.x(), camera.y.focal * local.y()).times(inverse_depth);
        let held_x = slope.x().max(camera.x.low).min(camera.x.high);
        let held_y = slope.y().max(camera.y.low).min(camera.y.high);
        let jacobian_x = vec3(camera.x.focal, 0.0, -held_x).times(inverse_depth);
        let jacobian_y = vec3(0.0, camera.y.focal, -held_y).times(inverse_depth);

        let axes = gaussian.axes();
        let spread_x = axes.apply_transposed(to_world.apply(jacobian_x));
        let spread_y = axes.apply_transposed(to_world.apply(jacobian_y));
        let (xx, yy) = (spread_x.dot(spread_x), spread_y.dot(spread_y));
        // A cross product, because xx·yy − xy² cancels to noise for long thin splats.
        let normal = cross(spread_x, spread_y);
        let sharp_determinant = normal.dot(normal);
        let determinant = sharp_determinant + DILATION * (xx + yy + DILATION);
        let variance_y = yy + DILATION;
        let a = (0.5f32 * variance_y / determinant).sqrt();
        let b = -a * spread_x.dot(spread_y) / variance_y;
        // Mip-Splatting's 2D filter (Yu et al. 2024) keeps the integral of a dilated splat.
        let fade = select(camera.antialias != 0, (sharp_determinant / determinant).sqrt(), 1.0);
        Footprint {
            offset,
            depth: local.z(),
            slope,
            jacobian_x,
            jacobian_y,
            axes,
            spread_x,
            spread_y,
            sharp_determinant,
            determinant,
            variance_y,
            shape: vec3(a, b, (0.5f32 / variance_y).sqrt()),
            opacity: gaussian.opacity() * fade,
        }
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
    #[comptime] is_compact: bool,
    #[comptime] finds_keys: bool,
) {
    let splat = ABSOLUTE_POS;
    if splat >= len {
        terminate!();
    }
    let footprint = Footprint::of(&Gaussian::load(geometry, splat), &camera);
    let (shape, opacity, depth) = (footprint.shape, footprint.opacity, footprint.depth);
    let centre = footprint.slope + vec2(camera.x.centre, camera.y.centre);
    let bounds = pixel_bounds(centre, shape, opacity, camera.x.size, camera.y.size);
    if depth > camera.near && opacity >= ALPHA_MIN && covers_a_pixel(bounds) {
        let colour = if paints_depth {
            Vec3::new(depth)
        } else {
            let basis = basis(footprint.offset.normalize(), camera.sh_degree);
            vec3(
                shade(&load_channel(red, splat, is_compact), &basis),
                shade(&load_channel(green, splat, is_compact), &basis),
                shade(&load_channel(blue, splat, is_compact), &basis),
            )
        };
        // One broken splat must not spoil every pixel that it touches.
        if is_finite((colour + shape).dot(Vec3::new(1.0)) + footprint.determinant + opacity) {
            let visible = Projected {
                centre,
                opacity,
                depth,
                shape,
                colour: colour.max(Vec3::new(0.0)),
                spare: Vec2::new(0.0),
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
