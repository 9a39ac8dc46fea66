//! A splat as a piece of surface: the plane on which it is densest along each ray (Zhang et al.
//! 2024, RaDe-GS).
//!
//! A [`Projected`] that is painted as a surface has the normal for its colour, and the depth's
//! slopes for its `spare`.

use super::footprint::Footprint;
use super::gpu_splats::Gaussian;
use super::projected::Projected;
use super::uniforms::CameraUniforms;
use crate::gpu::kernel::*;

#[derive(CubeType, Clone, Copy)]
#[expand(derive(Clone, Copy))]
pub struct Surfel {
    /// −Σ⁻¹μ at length 1, in the camera's frame. It faces the camera.
    pub normal: Vec3,
    /// The change in depth for a pixel to the right and for one down.
    pub slopes: Vec2,
    /// How far each of the three axes reaches in depth.
    spread_z: Vec3,
    /// The covariances of the depth with x and y, and the same times the shape's matrix.
    covariance: Vec2,
    whitened: Vec2,
    /// The inverse variances along the axes, with 1 for the largest.
    stiffness: Vec3,
    /// Σ⁻¹μ in the world, at any length.
    inward: Vec3,
}

#[cube]
impl Surfel {
    pub fn of(gaussian: &Gaussian, it: &Footprint, camera: &CameraUniforms) -> Surfel {
        // The depth that is expected at a pixel. With the dilated covariance, that stays within the
        // splat even where it is seen edge on.
        let spread_z = it.axes.apply_transposed(camera.forward.get());
        let covariance = vec2(spread_z.dot(it.spread_x), spread_z.dot(it.spread_y));
        let whitened = whiten(it.shape, covariance);

        let (scale, frame) = (gaussian.log_scale, gaussian.frame());
        let thinnest = scale.x().min(scale.y()).min(scale.z());
        let stiffness = (Vec3::new(thinnest) - scale).times(2.0).exp();
        let inward = frame.apply(stiffness * frame.apply_transposed(it.offset.normalize()));
        Surfel {
            normal: camera.axes().apply_transposed(inward.times(-inverse_length(inward))),
            slopes: whiten_transposed(it.shape, whitened).times(2.0),
            spread_z,
            covariance,
            whitened,
            stiffness,
            inward,
        }
    }

    /// The gradient of the splat's geometry, from that of its projection.
    pub fn backward(
        &self,
        gaussian: &Gaussian,
        it: &Footprint,
        camera: &CameraUniforms,
        upstream: &Projected,
    ) -> Gaussian {
        let (grad_slopes, c, whitened) =
            (upstream.spare.times(2.0), self.covariance, self.whitened);
        let grad_whitened = whiten(it.shape, grad_slopes);
        let grad_c = whiten_transposed(it.shape, grad_whitened);
        let grad_shape = upstream.shape
            + vec3(
                grad_slopes.x() * whitened.x() + grad_whitened.x() * c.x(),
                grad_slopes.y() * whitened.x() + grad_whitened.x() * c.y(),
                grad_slopes.y() * whitened.y() + grad_whitened.y() * c.y(),
            );
        let (grad_x, grad_y) = it.shape_backward(camera, grad_shape, upstream.opacity);
        let grad_x = grad_x + self.spread_z.times(grad_c.x());
        let grad_y = grad_y + self.spread_z.times(grad_c.y());
        let grad_z = it.spread_x.times(grad_c.x()) + it.spread_y.times(grad_c.y());
        let grad = it.spread_backward(gaussian, camera, upstream, grad_x, grad_y);

        let (frame, direction) = (gaussian.frame(), it.offset.normalize());
        let across = upstream.colour - self.normal.times(self.normal.dot(upstream.colour));
        let grad_inward = camera.axes().apply(across).times(-inverse_length(self.inward));
        let grad_local = self.stiffness * frame.apply_transposed(grad_inward);
        let grad_direction = frame.apply(grad_local);
        let torque = cross(it.axes.apply(grad_z), camera.forward.get())
            + cross(self.inward, grad_inward)
            - cross(direction, grad_direction);
        Gaussian {
            position: grad.position
                + camera.forward.get().times(upstream.depth)
                + grad_direction.times(inverse_length(it.offset)),
            opacity_logit: grad.opacity_logit,
            log_scale: grad.log_scale + grad_z * self.spread_z
                - (grad_local * frame.apply_transposed(direction)).times(2.0),
            scale_floor: 0.0,
            rotation: grad.rotation + gaussian.grad_rotation(torque),
        }
    }
}

/// (u, v) at an offset from the centre.
#[cube]
fn whiten(shape: Vec3, offset: Vec2) -> Vec2 {
    vec2(shape.x() * offset.x() + shape.y() * offset.y(), shape.z() * offset.y())
}

#[cube]
fn whiten_transposed(shape: Vec3, it: Vec2) -> Vec2 {
    vec2(shape.x() * it.x(), shape.y() * it.x() + shape.z() * it.y())
}
