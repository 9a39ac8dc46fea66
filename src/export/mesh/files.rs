//! A finished mesh, and writing it as glTF, OBJ, PLY or STL.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use glam::{DVec3, Vec3};
use rayon::prelude::*;
use serde_json::json;

use super::texture::Texture;
use super::triangles::Triangles;
use crate::core::io::gltf::Glb;
use crate::core::{Error, io};
use crate::geometry::Similarity;
use crate::model::Guard;

/// Triangles with a colour at each vertex, and mostly a texture.
#[derive(Default)]
pub struct Mesh {
    /// The point from which the vertices count. It is zero unless floats could not hold their
    /// places.
    pub(super) origin: DVec3,
    pub(super) triangles: Triangles,
    pub(super) texture: Option<Texture>,
    pub(super) up: DVec3,
    /// The name of its coordinate system, if it lies on a map.
    pub(super) crs: Option<String>,
    pub(super) guard: Guard,
}

#[derive(Clone, Copy, PartialEq)]
pub enum MeshFormat {
    Glb,
    Ply,
    Obj,
    Stl,
}

impl MeshFormat {
    pub fn of(path: &Path) -> Result<Self> {
        Ok(match io::extension(path).as_str() {
            "glb" => Self::Glb,
            "ply" => Self::Ply,
            "obj" => Self::Obj,
            "stl" => Self::Stl,
            _ => bail!("the name {} ends in none of .glb, .obj, .ply, .stl", path.display()),
        })
    }

    pub fn has_texture(self) -> bool {
        matches!(self, Self::Glb | Self::Obj)
    }

    /// The file, and after it the material and the picture that an OBJ keeps beside it. Their names
    /// are written into it, where spaces would part them.
    pub fn files(self, path: &Path, has_texture: bool) -> Vec<PathBuf> {
        let stem = path.file_stem().unwrap_or_default().to_string_lossy();
        let stem = stem.replace(|it: char| !it.is_alphanumeric() && it != '.', "_");
        let beside = [".mtl", "_texture.jpg"].map(|it| path.with_file_name(format!("{stem}{it}")));
        [path.into()]
            .into_iter()
            .chain(beside.into_iter().filter(|_| has_texture && self == Self::Obj))
            .collect()
    }
}

impl Mesh {
    /// Each vertex's position, and its sRGB colour from 0 to 1.
    pub fn vertices(&self) -> impl Iterator<Item = ([f64; 3], [f32; 3])> {
        self.coloured_points().map(|(position, colour)| (position.into(), colour.into()))
    }

    /// Each triangle's vertices, anticlockwise from outside.
    pub fn faces(&self) -> &[[u32; 3]] {
        &self.triangles.faces
    }

    fn coloured_points(&self) -> impl Iterator<Item = (DVec3, Vec3)> {
        let Triangles { vertices, colours, .. } = &self.triangles;
        vertices
            .iter()
            .zip(colours)
            .map(|(it, colour)| (self.origin + it.as_dvec3(), colour.saturate()))
    }

    pub(super) fn transform(&mut self, by: &Similarity) {
        let linear = (by.rotation * by.scale).as_mat3();
        self.triangles.vertices.iter_mut().for_each(|it| *it = linear * *it);
        (self.origin, self.up) = (by.apply(self.origin), by.rotation * self.up);
    }

    /// Writes the `.glb`, `.obj`, `.ply` or `.stl` that the extension names. An `.obj` with a
    /// texture has `NAME.mtl` and `NAME_texture.jpg` beside it.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<(), Error> {
        let (path, format) = (path.as_ref(), MeshFormat::of(path.as_ref())?);
        let files = format.files(path, self.texture.is_some());
        self.guard.allow(&files)?;
        let name = |index: usize| Some(files.get(index)?.file_name()?.display());
        if let (Some(texture), Some(picture)) = (&self.texture, name(2)) {
            io::writing(&files[2], |out| Ok(out.write_all(&texture.jpeg)?))?;
            io::writing(&files[1], |out| {
                Ok(writeln!(out, "newmtl photos\nKd 1 1 1\nKs 0 0 0\nillum 1\nmap_Kd {picture}")?)
            })?;
        }
        Ok(io::writing(path, |out| match format {
            MeshFormat::Glb => self.write_glb(out),
            MeshFormat::Ply => self.write_ply(out),
            MeshFormat::Obj => self.write_obj(out, name(1)),
            MeshFormat::Stl => self.write_stl(out),
        })?)
    }

    fn write_glb(&self, out: &mut impl Write) -> Result<()> {
        const LINEAR: u32 = 9729;
        const CLAMP: u32 = 33_071;
        let (mut glb, Triangles { vertices, colours, faces }) = (Glb::default(), &self.triangles);
        let rotation = io::gltf::upright(self.up);
        // The photos' light is in the colours already.
        let mut document = json!({
            "nodes": [{"mesh": 0, "rotation": rotation, "translation": rotation * self.origin, "extras": {"crs": self.crs}}],
            "materials": [{"doubleSided": true, "pbrMetallicRoughness": {"metallicFactor": 0}, "extensions": {"KHR_materials_unlit": {}}}],
            "extensionsUsed": ["KHR_materials_unlit"],
        });
        let mut attributes = json!({});
        for (name, values) in [("POSITION", vertices), ("NORMAL", &self.triangles.normals())] {
            let at_corners =
                |it: &Texture| it.corners.iter().map(|it| values[it.0 as usize]).collect();
            let values: Vec<_> = self.texture.as_ref().map_or_else(|| values.clone(), at_corners);
            attributes[name] = glb.attribute::<3>(bytemuck::cast_slice(&values)).into();
        }
        let indices =
            glb.indices(self.texture.as_ref().map_or(faces, |it| &it.faces).as_flattened());
        if let Some(Texture { jpeg, corners, .. }) = &self.texture {
            attributes["TEXCOORD_0"] =
                glb.attribute(&Vec::from_iter(corners.iter().map(|it| it.1.to_array()))).into();
            document["images"] =
                json!([{"bufferView": glb.view(jpeg, None), "mimeType": "image/jpeg"}]);
            document["samplers"] = json!([{"magFilter": LINEAR, "wrapS": CLAMP, "wrapT": CLAMP}]);
            document["textures"] = json!([{"source": 0, "sampler": 0}]);
            document["materials"][0]["pbrMetallicRoughness"]["baseColorTexture"] =
                json!({"index": 0});
        } else {
            attributes["COLOR_0"] =
                glb.colours(colours.par_iter().map(|it| it.saturate().extend(1.0).into())).into();
        }
        document["meshes"] = json!([{"primitives": [{"attributes": attributes, "indices": indices, "material": 0}]}]);
        glb.write(document, out)
    }

    /// Its floats cannot hold a place on a map, so the header says where they count from.
    fn write_stl(&self, out: &mut impl Write) -> Result<()> {
        let (DVec3 { x, y, z }, mesh) = (self.origin, &self.triangles);
        write!(out, "{:80.80}", format!("gausplat origin: {x:.4} {y:.4} {z:.4}"))?;
        out.write_all(&(mesh.faces.len() as u32).to_le_bytes())?;
        for &face in &mesh.faces {
            let [a, b, c] = face.map(|it| mesh.at(it));
            out.write_all(bytemuck::bytes_of(&[mesh.cross(face).normalize_or_zero(), a, b, c]))?;
            out.write_all(&[0; 2])?;
        }
        Ok(())
    }

    fn write_ply(&self, out: &mut impl Write) -> Result<()> {
        // Some readers take only floats, which cannot hold a place on a map.
        let is_far = self.origin != DVec3::ZERO;
        writeln!(
            out,
            "ply\nformat binary_little_endian 1.0\nelement vertex {}",
            self.triangles.vertices.len()
        )?;
        for axis in ["x", "y", "z"] {
            writeln!(out, "property {} {axis}", if is_far { "double" } else { "float" })?;
        }
        writeln!(out, "property uchar red\nproperty uchar green\nproperty uchar blue")?;
        writeln!(
            out,
            "element face {}\nproperty list uchar int vertex_indices\nend_header",
            self.faces().len()
        )?;
        for (point, colour) in self.coloured_points() {
            match is_far {
                true => out.write_all(bytemuck::bytes_of(&point))?,
                false => out.write_all(bytemuck::bytes_of(&point.as_vec3()))?,
            }
            out.write_all(&(colour * 255.0).round().as_u8vec3().to_array())?;
        }
        for face in self.faces() {
            out.write_all(&[3])?;
            out.write_all(bytemuck::bytes_of(face))?;
        }
        Ok(())
    }

    fn write_obj(
        &self,
        out: &mut impl Write,
        material: Option<impl std::fmt::Display>,
    ) -> Result<()> {
        material.iter().try_for_each(|it| writeln!(out, "mtllib {it}"))?;
        let reach =
            self.triangles.vertices.iter().map(|it| it.abs().max_element()).fold(0.0, f32::max);
        let places = (7.0 - reach.log10()).clamp(0.0, 16.0) as usize;
        for (DVec3 { x, y, z }, Vec3 { x: red, y: green, z: blue }) in self.coloured_points() {
            writeln!(
                out,
                "v {x:.places$} {y:.places$} {z:.places$} {red:.3} {green:.3} {blue:.3}"
            )?;
        }
        let Some(Texture { corners, faces, .. }) = &self.texture else {
            return Ok(self
                .faces()
                .iter()
                .try_for_each(|[a, b, c]| writeln!(out, "f {} {} {}", a + 1, b + 1, c + 1))?);
        };
        corners.iter().try_for_each(|(_, it)| writeln!(out, "vt {:.6} {:.6}", it.x, 1.0 - it.y))?;
        writeln!(out, "usemtl photos")?;
        for (face, corners) in self.faces().iter().zip(faces) {
            let [[a, b, c], [p, q, r]] = [face, corners].map(|it| it.map(|it| it + 1));
            writeln!(out, "f {a}/{p} {b}/{q} {c}/{r}")?;
        }
        Ok(())
    }
}
