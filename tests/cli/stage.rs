//! Made-up scenes, photographed with the library.

use std::fmt::Write;

use gausplat::{Camera, Gpu, Renderer, Splat, Splats};
use glam::{DAffine3, DMat3, DQuat, DVec3};

use super::*;

/// Numbers from 0 to 1.
pub fn random() -> impl FnMut() -> f32 {
    let mut state = 1u32;
    move || {
        state = state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
        (state >> 8) as f32 / (1 << 24) as f32
    }
}

pub fn level_disc(position: [f32; 3], size: f32, colour: [f32; 3]) -> Splat {
    Splat::new(position, [size, size, 0.05 * size].map(f32::ln), [1.0, 0.0, 0.0, 0.0], colour, 0.95)
}

impl Desk {
    /// Writes a COLMAP scene whose poses and points are off by `frame`.
    pub fn photograph(&self, scene: &str, splats: &Splats, cameras: &[Camera], frame: DAffine3) {
        let mut renderer = Renderer::new(&Gpu::open(None).unwrap(), splats).unwrap();
        let ([width, height], [fx, fy, cx, cy]) = (cameras[0].size(), cameras[0].intrinsics());
        let (mut images, mut points) = (String::new(), String::new());
        std::fs::create_dir_all(self.path(scene).join("images")).unwrap();
        for (index, camera) in cameras.iter().enumerate() {
            renderer
                .render(camera)
                .unwrap()
                .save(self.path(format!("{scene}/images/{index:02}.png")))
                .unwrap();
            let [x, y, z] = camera.axes().map(|it| frame.transform_vector3(it.into()).normalize());
            let turn = DQuat::from_mat3(&DMat3::from_cols(x, y, z)).inverse();
            let (DVec3 { x, y, z }, [a, b, c, w]) =
                (turn * -frame.transform_point3(camera.position().into()), turn.to_array());
            writeln!(images, "{} {w} {a} {b} {c} {x} {y} {z} 1 {index:02}.png\n", index + 1)
                .unwrap();
        }
        for (index, splat) in splats.as_slice().iter().step_by(3).enumerate() {
            let DVec3 { x, y, z } = frame.transform_point3(splat.position.map(f64::from).into());
            writeln!(points, "{index} {x} {y} {z} 128 128 128 0.5").unwrap();
        }
        let lens = format!("1 PINHOLE {width} {height} {fx} {fy} {cx} {cy}\n");
        for (name, text) in [("cameras", lens), ("images", images), ("points3D", points)] {
            self.write(&format!("{scene}/sparse/0/{name}.txt"), text);
        }
    }
}
