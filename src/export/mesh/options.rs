//! A model's mesh, simplified and placed as asked.

use std::f64::consts::PI;

use anyhow::{Context, Result, ensure};
use glam::{DQuat, DVec3};
use indicatif::HumanCount;

use super::atlas::Atlas;
use super::charts::charts;
use super::files::Mesh;
use super::stages::Fusion;
use super::texture::Painter;
use crate::core::Error;
use crate::export::depths::{Depths, Source};
use crate::geometry::{Region, Similarity, crops_keep};
use crate::gpu::Gpu;
use crate::model::{Model, Placing};

/// The most faces unless others are asked for, with a texture and with none.
const USUAL_FACES: [usize; 2] = [500_000, 2_000_000];

/// Settings for [`Model::mesh`].
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct MeshOptions {
    /// Simplifies to at most this many triangles. By default 500,000, or four times that with no
    /// texture.
    pub faces: Option<usize>,
    /// The texture's side in pixels, or 0 for no texture. By default, as the photos allow, up to
    /// 8,192.
    pub texture_size: Option<u32>,
    /// Closes every hole, and not only the small ones.
    pub watertight: bool,
    /// A face stays if it is in all of them, in the splats' frame.
    pub crops: Vec<Region>,
    /// Keeps those that are in none of them instead.
    pub invert: bool,
    /// The size of the finest detail, in the splats' units. By default, a pixel of the photos.
    pub voxel: Option<f64>,
    /// Rotates the mesh so that y is exactly up. A `.glb` has the axis that is nearest to up along
    /// y in any case.
    pub upright: bool,
    /// Its scale and place. By default it stays in the splats' frame.
    pub placing: Placing,
    /// Allows saving it in place of an input or a run's file.
    pub overwrite: bool,
}

impl Model {
    /// A manifold mesh of what its photos confirm, with their colours.
    pub fn mesh(&self, gpu: &Gpu, options: MeshOptions) -> Result<Mesh, Error> {
        let (placement, _) = self.place(&options.placing)?;
        let Placing { gcp, distance, crs, .. } = &options.placing;
        let is_on_the_map = placement.crs.is_some() && (gcp.is_some() || crs.is_some());
        let scale = if is_on_the_map || distance.is_some() { placement.to_map.scale } else { 1.0 };
        let to_output = match (options.upright, is_on_the_map) {
            // As `convert --upright` rotates the splats, and then as a .glb of them is rotated.
            (true, ..) => {
                let upright =
                    DQuat::from_rotation_arc(placement.to_map.rotation.row(2), DVec3::NEG_Y);
                Similarity {
                    scale,
                    ..Similarity::from_rotation(DQuat::from_rotation_z(PI) * upright)
                }
            }
            (_, true) => placement.to_map,
            _ => Similarity::from_scale(scale),
        };
        let source = Source::of(&*self.framed_by(&options.crops, options.invert)?, gpu)?;
        let built = Depths::of(source).and_then(|it| build(it, &options));
        let mut mesh = built.with_context(|| format!("cannot mesh {}", self.name()))?;
        mesh.up = placement.to_map.rotation.row(2);
        mesh.transform(&to_output);
        mesh.crs = placement
            .crs
            .filter(|_| is_on_the_map && !options.upright)
            .map(|it| it.clone().with_heights_in(it.metres()).name());
        mesh.guard = self.guard(&[""; 0], options.overwrite).reading(gcp);
        Ok(mesh)
    }
}

/// In the splats' frame.
fn build(mut depths: Depths, options: &MeshOptions) -> Result<Mesh> {
    let (origin, reporter) = (depths.source.origin(), depths.source.reporter.clone());
    let keeps =
        &|it: glam::Vec3| crops_keep(&options.crops, options.invert, origin + it.as_dvec3());
    let voxel = options.voxel.map(|it| it as f32);
    let (mut mesh, voxels) = Fusion { depths: &mut depths, voxel, keeps }.run()?;
    let strays = mesh.drop_strays(false);
    mesh.close_holes(options.watertight);
    reporter.note(format_args!(
        "{} faces from voxels of {:.2e} units; removed {strays} stray pieces",
        HumanCount(mesh.faces.len() as u64),
        voxels.size
    ));
    let has_texture = options.texture_size != Some(0);
    let wanted = voxels.size / depths.photo_footprint as f32;
    let mut painter = Painter { mesh: &mut mesh, voxels, depths: &mut depths };
    if !has_texture {
        painter.colour_vertices()?;
    }
    let usual = if voxel.is_some() && !has_texture {
        usize::MAX
    } else {
        USUAL_FACES[usize::from(!has_texture)]
    };
    painter.mesh.simplify(options.faces.unwrap_or(usual), &reporter)?;
    painter.mesh.drop_strays(options.watertight);
    ensure!(!painter.mesh.faces.is_empty(), "so few faces leave nothing of it");
    let atlas =
        has_texture.then(|| Atlas::pack(charts(painter.mesh), options.texture_size, wanted));
    let texture = atlas.map(|atlas| painter.bake(&atlas?)).transpose()?;
    mesh.vertices.iter_mut().for_each(|it| *it = voxels.point_at(*it));
    Ok(Mesh { origin, triangles: mesh, texture, ..Mesh::default() })
}
