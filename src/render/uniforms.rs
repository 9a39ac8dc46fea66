//! A camera as the kernels see it.

use std::ops::Range;

use glam::{DVec3, UVec2};

use super::dropout::Dropout;
use super::shutter::ShutterUniforms;
use crate::geometry::Camera;
use crate::gpu::kernel::*;

/// The perspective Jacobian is held at its value this far outside the frame, where it blows up.
const JACOBIAN_MARGIN: f64 = 0.15;

uniforms! {
    /// One image axis of a pinhole camera, in pixels.
    Axis {
        focal: f32,
        centre: f32,
        size: u32,
        /// Offsets from the centre between which the Jacobian follows the splat.
        low: f32,
        high: f32,
    }
}

uniforms! {
    CameraUniforms {
        right: Triple,
        down: Triple,
        forward: Triple,
        position: Triple,
        x: Axis,
        y: Axis,
        near: f32,
        sh_degree: u32,
        antialias: u32,
        /// Whether it is orthographic, and its focal lengths are in pixels a unit.
        is_parallel: u32,
        dropout: Dropout,
shutter: ShutterUniforms,
    }
}

/// What all pictures of one model have in common.
#[derive(Clone, Copy)]
pub struct RenderSettings {
    /// Where the splats' positions count from.
    pub origin: DVec3,
    pub near: f32,
    pub antialias: bool,
}

impl RenderSettings {
    pub fn uniforms(&self, camera: &Camera) -> CameraUniforms {
        let axis = |index: usize| {
            let (size, centre) = (camera.size[index], camera.centre[index]);
            Axis {
                focal: camera.focal[index] as f32,
                centre: centre as f32,
                size,
                low: (-JACOBIAN_MARGIN * f64::from(size) - centre) as f32,
                high: ((1.0 + JACOBIAN_MARGIN) * f64::from(size) - centre) as f32,
            }
        };
        CameraUniforms {
            right: camera.rotation.row(0).as_vec3().into(),
            down: camera.rotation.row(1).as_vec3().into(),
            forward: camera.rotation.row(2).as_vec3().into(),
            position: (camera.position - self.origin).as_vec3().into(),
            x: axis(0),
            y: axis(1),
            near: self.near,
            sh_degree: 3,
            antialias: self.antialias.into(),
            is_parallel: 0,
            dropout: Dropout::default(),
            shutter: ShutterUniforms::default(),
        }
    }
}

impl CameraUniforms {
    /// Some rows of the picture, exactly as they are in the whole.
    pub fn band(mut self, rows: &Range<u32>) -> Self {
        self.y.centre -= rows.start as f32;
        self.y.size = rows.end - rows.start;
        self
    }

    pub fn size(&self) -> UVec2 {
        UVec2::new(self.x.size, self.y.size)
    }
}

#[cube]
impl CameraUniforms {
    /// Turns the camera's directions into the world's.
    pub fn axes(&self) -> Mat3 {
        Mat3 { x: self.right.get(), y: self.down.get(), z: self.forward.get() }
    }
}
