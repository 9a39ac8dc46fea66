//! Cameras as glTF: one for each photo, or one that moves.

use std::path::Path;

use anyhow::Result;
use glam::{DMat3, DQuat, DVec3};
use serde_json::{Value, json};

use super::plan::Frames;
use crate::core::io;
use crate::core::io::gltf::Glb;
use crate::geometry::Camera;

/// A glTF camera has y up and z backward.
fn attitude(camera: &Camera) -> DQuat {
    DQuat::from_mat3(
        &(camera.rotation.transpose() * DMat3::from_diagonal(DVec3::new(1.0, -1.0, -1.0))),
    )
    .normalize()
}

impl Frames {
    pub fn export(&self, path: &Path) -> Result<()> {
        let lens = |it: &Camera| {
            let span = it.size.as_dvec2() / it.focal;
            let lens = json!({"yfov": it.fov(), "aspectRatio": span.x / span.y, "znear": self.renderer.settings.near});
            json!({"type": "perspective", "perspective": lens})
        };
        let node = |(index, (name, it)): (usize, (&String, &Camera))| json!({"name": name, "camera": index, "translation": it.position, "rotation": attitude(it)});
        let names = if self.photos.is_empty() { &["camera".into()] } else { &self.photos[..] };
        let mut document = json!({
            "nodes": Value::from_iter(names.iter().zip(&self.cameras).enumerate().map(node)),
            "cameras": Value::from_iter(self.cameras[..names.len()].iter().map(lens)),
        });
        let mut glb = Glb::default();
        if self.photos.is_empty() {
            document["animations"] = json!([self.animation(&mut glb)]);
        }
        io::writing(path, |out| match io::extension(path).as_str() {
            "gltf" => glb.write_text(document, out),
            _ => glb.write(document, out),
        })
    }

    fn animation(&self, glb: &mut Glb) -> Value {
        let times: Vec<_> = (0..self.cameras.len())
            .map(|it| [(it as f64 / self.fps.unwrap_or(30.0)) as f32])
            .collect();
        let places: Vec<_> =
            self.cameras.iter().map(|it| it.position.as_vec3().to_array()).collect();
        // Of the two quaternions for a rotation, the one nearer to the last avoids a spin between
        // frames.
        let onward = |last: &mut DQuat, it: &Camera| {
            *last = attitude(it) * attitude(it).dot(*last).signum();
            Some(last.as_quat().to_array())
        };
        let turns: Vec<_> = self.cameras.iter().scan(attitude(&self.cameras[0]), onward).collect();
        let (input, outputs) =
            (glb.keyframes(&times), [glb.keyframes(&places), glb.keyframes(&turns)]);
        let channel = |sampler: usize| json!({"sampler": sampler, "target": {"node": 0, "path": (["translation", "rotation"][sampler])}});
        json!({"samplers": outputs.map(|output| json!({"input": input, "output": output})), "channels": ([0, 1].map(channel))})
    }
}
