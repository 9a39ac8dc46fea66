//! A splat's ellipse on the screen, and its derivatives. The covariance there is J·W·Σ·Wᵀ·Jᵀ
//! (Zwicker et al. 2001, EWA Volume Splatting; Kerbl et al. 2023, 3DGS).

use super::gpu_splats::Gaussian;
use super::projected::Projected;
use super::uniforms::CameraUniforms;
use crate::gpu::kernel::*;

/// Added to the variance on the screen, so that no splat slips between pixels.
const DILATION: f32 = 0.3;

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
        let offset = gaussian.position - camera.position.get();
        let local = camera.shutter.apply(camera.axes().apply_transposed(offset));
        let inverse_depth = 1.0f32 / local.z();
        let slope =
            vec2(camera.x.focal * local.x(), camera.y.focal * local.y()).times(inverse_depth);
        let held_x = slope.x().max(camera.x.low).min(camera.x.high);
        let held_y = slope.y().max(camera.y.low).min(camera.y.high);
        let jacobian_x = vec3(camera.x.focal, 0.0, -held_x).times(inverse_depth);
        let jacobian_y = vec3(0.0, camera.y.focal, -held_y).times(inverse_depth);
        Footprint::through(gaussian, camera, offset, local.z(), slope, jacobian_x, jacobian_y)
    }

    /// Along parallel rays, with focal lengths in pixels a unit. It has no backward pass.
    pub fn parallel(gaussian: &Gaussian, camera: &CameraUniforms) -> Footprint {
        let local = camera.axes().apply_transposed(gaussian.position - camera.position.get());
        Footprint::through(
            gaussian,
            camera,
            camera.forward.get(),
            local.z(),
            vec2(camera.x.focal * local.x(), camera.y.focal * local.y()),
            vec3(camera.x.focal, 0.0, 0.0),
            vec3(0.0, camera.y.focal, 0.0),
        )
    }

    fn through(
        gaussian: &Gaussian,
        camera: &CameraUniforms,
        offset: Vec3,
        depth: f32,
        slope: Vec2,
        jacobian_x: Vec3,
        jacobian_y: Vec3,
    ) -> Footprint {
        let (to_world, axes) = (camera.axes(), gaussian.axes());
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
            depth,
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
            opacity: camera.dropout.boosted(gaussian.opacity() * fade),
        }
    }

    /// From the gradient of the ellipse's shape and opacity to those of its two spreads.
    pub fn shape_backward(
        &self,
        camera: &CameraUniforms,
        grad_shape: Vec3,
        grad_opacity: f32,
    ) -> (Vec3, Vec3) {
        // Gradients with respect to logarithms turn the power laws into sums.
        let grad_log_shape = grad_shape * self.shape;
        let grad_log_opacity = grad_opacity * self.opacity;
        let grad_log_fade = select(camera.antialias != 0, 0.5 * grad_log_opacity, 0.0);
        let grad_determinant =
            -(0.5 * (grad_log_shape.x() + grad_log_shape.y()) + grad_log_fade) / self.determinant;
        let grad_sharp_determinant =
            grad_determinant + grad_log_fade / self.sharp_determinant.max(1e-30);
        let grad_xx = DILATION * grad_determinant;
        let grad_xy = -grad_shape.y() * self.shape.x() / self.variance_y;
        let grad_yy = grad_xx + grad_log_shape.dot(vec3(0.5, -0.5, -0.5)) / self.variance_y;
        let grad_normal = cross(self.spread_x, self.spread_y).times(2.0 * grad_sharp_determinant);
        let grad_spread_x = cross(self.spread_y, grad_normal)
            + self.spread_x.times(2.0 * grad_xx)
            + self.spread_y.times(grad_xy);
        let grad_spread_y = cross(grad_normal, self.spread_x)
            + self.spread_y.times(2.0 * grad_yy)
            + self.spread_x.times(grad_xy);
        (grad_spread_x, grad_spread_y)
    }

    /// From those, and from the gradient of the centre and the opacity, to the splat's.
    pub fn spread_backward(
        &self,
        gaussian: &Gaussian,
        camera: &CameraUniforms,
        upstream: &Projected,
        grad_spread_x: Vec3,
        grad_spread_y: Vec3,
    ) -> Gaussian {
        // To the axes: the scale of each, and the rotation of all three.
        let to_world = camera.axes();
        let grad_row_x = self.axes.apply(grad_spread_x);
        let grad_row_y = self.axes.apply(grad_spread_y);
        let torque = cross(grad_row_x, to_world.apply(self.jacobian_x))
            + cross(grad_row_y, to_world.apply(self.jacobian_y));

        // To the position, through the centre and the Jacobian.
        let grad_jacobian_x = to_world.apply_transposed(grad_row_x);
        let grad_jacobian_y = to_world.apply_transposed(grad_row_y);
        let follows_x = self.slope.x() > camera.x.low && self.slope.x() < camera.x.high;
        let follows_y = self.slope.y() > camera.y.low && self.slope.y() < camera.y.high;
        let grad_held = vec2(
            select(follows_x, grad_jacobian_x.z(), 0.0),
            select(follows_y, grad_jacobian_y.z(), 0.0),
        );
        let grad_slope = upstream.centre - grad_held.times(1.0 / self.depth);
        let grad_log_depth = -grad_slope.dot(self.slope)
            - grad_jacobian_x.dot(self.jacobian_x)
            - grad_jacobian_y.dot(self.jacobian_y);
        let grad_local =
            vec3(grad_slope.x() * camera.x.focal, grad_slope.y() * camera.y.focal, grad_log_depth);
        let grad_local = camera
            .shutter
            .backward(to_world.apply_transposed(self.offset), grad_local.times(1.0 / self.depth));
        Gaussian {
            position: to_world.apply(grad_local),
            opacity_logit: upstream.opacity * self.opacity * (1.0 - gaussian.opacity()),
            log_scale: grad_spread_x * self.spread_x + grad_spread_y * self.spread_y,
            scale_floor: 0.0,
            rotation: gaussian.grad_rotation(torque),
        }
    }
}
