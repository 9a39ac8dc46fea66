//! A grid of pixels in a buffer, and the rays that they lie on.

use crate::geometry::Camera;
use crate::gpu::kernel::*;

uniforms! {
    Raster {
        /// The index of its first pixel, in a buffer that it may share.
        first: u32,
        width: u32,
        height: u32,
        focal_x: f32,
        focal_y: f32,
        centre_x: f32,
        centre_y: f32,
    }
}

impl Raster {
    pub fn of(camera: &Camera, first: usize) -> Self {
        let [focal_x, focal_y, centre_x, centre_y] = camera.intrinsics().map(|it| it as f32);
        let [width, height] = camera.size();
        Self { first: first as u32, width, height, focal_x, focal_y, centre_x, centre_y }
    }

    pub fn pixels(&self) -> usize {
        self.width as usize * self.height as usize
    }
}

#[cube]
impl Raster {
    /// The point at a depth of 1 behind a pixel's centre.
    pub fn ray(&self, x: u32, y: u32) -> Vec3 {
        let right = (x as f32 + 0.5 - self.centre_x) / self.focal_x;
        vec3(right, (y as f32 + 0.5 - self.centre_y) / self.focal_y, 1.0)
    }

    /// Where a point in the camera's frame lands.
    pub fn place(&self, point: Vec3) -> Vec2 {
        vec2(self.focal_x * point.x(), self.focal_y * point.y()).times(1.0f32 / point.z())
            + vec2(self.centre_x, self.centre_y)
    }

    /// Whether a place is at least `margin` pixels from the edges.
    pub fn holds(&self, place: Vec2, margin: f32) -> bool {
        let room = place.min(vec2(self.width as f32, self.height as f32) - place);
        room.x() > margin && room.y() > margin
    }

    /// Of the pixel nearest to a place.
    pub fn index(&self, place: Vec2) -> usize {
        let x = (place.x().max(0.0) as u32).min(self.width - 1);
        let y = (place.y().max(0.0) as u32).min(self.height - 1);
        (self.first + y * self.width + x) as usize
    }
}
