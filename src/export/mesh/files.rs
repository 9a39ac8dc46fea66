//! Writing a mesh as glTF, PLY or OBJ.

use std::io::Write;
use std::path::Path;

use anyhow::{Result, bail};
use glam::{DVec3, Vec3};
use serde_json::json;

use super::triangles::Mesh;
use crate::core::io::gltf::Glb;
use crate::core::{Error, io};

#[derive(Clone, Copy)]
pub enum MeshFormat {
    Glb,
    Ply,
    Obj,
}

impl MeshFormat {
    pub fn of(path: &Path) -> Result<Self> {
        Ok(match io::extension(path).as_str() {
            "glb" => Self::Glb,
            "ply" => Self::Ply,
            "obj" => Self::Obj,
            _ => bail!("the name {} ends in none of .glb, .obj, .ply", path.display()),
        })
    }
}

impl Mesh {
    /// Writes the `.glb`, `.ply` or `.obj` that the extension names.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<(), Error> {
        let (path, format) = (path.as_ref(), MeshFormat::of(path.as_ref())?);
        self.guard.allow(&[path])?;
        Ok(io::writing(path, |out| match format {
            MeshFormat::Glb => self.write_glb(out),
            MeshFormat::Ply => self.write_ply(out),
            MeshFormat::Obj => self.write_obj(out),
        })?)
    }

    fn write_glb(&self, out: &mut impl Write) -> Result<()> {
        let mut glb = Glb::default();
        let attributes = json!({
            "POSITION": glb.attribute::<3>(bytemuck::cast_slice(&self.vertices)),
            "NORMAL": glb.attribute::<3>(bytemuck::cast_slice(&self.normals())),
            "COLOR_0": glb.colours(self.colours.iter().map(|it| it.saturate().extend(1.0).into())),
        });
        let indices = glb.indices(self.faces.as_flattened());
        // The photos' light is in the colours already.
        let material = json!({
            "doubleSided": true,
            "pbrMetallicRoughness": {"metallicFactor": 0},
            "extensions": {"KHR_materials_unlit": {}},
        });
        let rotation = io::gltf::upright(self.up);
        let document = json!({ "nodes": [{"mesh": 0, "rotation": rotation, "translation": rotation * self.origin, "extras": {"crs": self.crs}}],
            "meshes": [{"primitives": [{"attributes": attributes, "indices": indices, "material": 0}]}],
            "materials": [material],
            "extensionsUsed": ["KHR_materials_unlit"],
        });
        glb.write(document, out)
    }

    fn write_ply(&self, out: &mut impl Write) -> Result<()> {
        // Some readers take only floats, which cannot hold a place on a map.
        let is_far = self.origin != DVec3::ZERO;
        writeln!(
            out,
            "ply\nformat binary_little_endian 1.0\nelement vertex {}",
            self.vertices.len()
        )?;
        for axis in ["x", "y", "z"] {
            writeln!(out, "property {} {axis}", if is_far { "double" } else { "float" })?;
        }
        writeln!(out, "property uchar red\nproperty uchar green\nproperty uchar blue")?;
        writeln!(
            out,
            "element face {}\nproperty list uchar int vertex_indices\nend_header",
            self.faces.len()
        )?;
        for (point, colour) in self.coloured_points() {
            match is_far {
                true => out.write_all(bytemuck::bytes_of(&point))?,
                false => out.write_all(bytemuck::bytes_of(&point.as_vec3()))?,
            }
            out.write_all(&(colour * 255.0).round().as_u8vec3().to_array())?;
        }
        for face in &self.faces {
            out.write_all(&[3])?;
            out.write_all(bytemuck::bytes_of(face))?;
        }
        Ok(())
    }

    fn write_obj(&self, out: &mut impl Write) -> Result<()> {
        let reach = self.vertices.iter().map(|it| it.abs().max_element()).fold(0.0, f32::max);
        let places = (7.0 - reach.log10()).clamp(0.0, 16.0) as usize;
        for (DVec3 { x, y, z }, Vec3 { x: red, y: green, z: blue }) in self.coloured_points() {
            writeln!(
                out,
                "v {x:.places$} {y:.places$} {z:.places$} {red:.3} {green:.3} {blue:.3}"
            )?;
        }
        Ok(self
            .faces
            .iter()
            .try_for_each(|[a, b, c]| writeln!(out, "f {} {} {}", a + 1, b + 1, c + 1))?)
    }
}
