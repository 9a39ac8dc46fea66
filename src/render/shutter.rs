//! A rolling shutter as the kernels see it.

use crate::geometry::Shutter;
use crate::gpu::kernel::*;

/// Time stops at this slope, far outside any picture, so that splats beside the camera stay there.
const LONGEST: f32 = 2.0;

uniforms! {
    ShutterUniforms {
        /// All zeros if the shutter does not roll.
        sweep: Triple,
        spin: Triple,
        velocity: Triple,
    }
}

impl From<Shutter> for ShutterUniforms {
    fn from(Shutter { sweep, spin, velocity }: Shutter) -> Self {
        let [sweep, spin, velocity] =
            [sweep.extend(0.0), spin, velocity].map(|it| it.as_vec3().into());
        Self { sweep, spin, velocity }
    }
}

#[cube]
impl ShutterUniforms {
    fn rolls(&self) -> bool {
        self.sweep.x + self.sweep.y != 0.0
    }

    fn time(&self, point: Vec3) -> f32 {
        (self.sweep.get().dot(point) / point.z().max(1e-20)).clamp(-LONGEST, LONGEST)
    }

    fn rate(&self, point: Vec3) -> Vec3 {
        cross(self.spin.get(), point) + self.velocity.get()
    }

    /// As [`Shutter::apply`].
    pub fn apply(&self, point: Vec3) -> Vec3 {
        let mut moved = point;
        if self.rolls() {
            moved -= self.rate(point).times(self.time(point));
        }
        moved
    }

    /// The gradient of `point`, from that of where it moves to.
    pub fn backward(&self, point: Vec3, upstream: Vec3) -> Vec3 {
        let mut grad = upstream;
        if self.rolls() {
            let time = self.time(point);
            let grad_time = select(time.abs() < LONGEST, upstream.dot(self.rate(point)), 0.0);
            grad -= cross(upstream, self.spin.get()).times(time)
                + (self.sweep.get() - vec3(0.0, 0.0, time)).times(grad_time / point.z());
        }
        grad
    }
}
