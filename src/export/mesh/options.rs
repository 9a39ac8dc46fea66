//! A model's mesh, simplified and placed as asked.

use std::f64::consts::PI;

use anyhow::{Context, Result};
use glam::{DQuat, DVec3};
use indicatif::HumanCount;

use super::coverage::all_around;
use super::stages::{Meshed, Meshing};
use super::triangles::Mesh;
use crate::core::Error;
use crate::geometry::{Camera, Similarity};
use crate::gpu::Gpu;
use crate::model::{Model, Placing};
use crate::render::Renderer;

/// Settings for [`Model::mesh`].
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct MeshOptions {
    /// Simplifies to at most this many triangles.
    pub faces: Option<usize>,
    /// The size of the finest detail, in the splats' units. By default, a pixel of the photos.
    pub voxel: Option<f64>,
    /// Rotates the mesh so that y is exactly up. A `.glb` has the axis that is nearest to up along y
    /// in any case.
    pub upright: bool,
    /// Its scale and place. By default it stays in the splats' frame.
    pub placing: Placing,
    /// Allows saving it in place of an input or a run's file.
    pub overwrite: bool,
}

impl Model {
    /// A coloured mesh, fused from the depths that its cameras see.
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
        let fused =
            self.fuse(gpu, options.voxel).with_context(|| format!("cannot mesh {}", self.name()));
        let Meshed { mut mesh, voxels, strays } = fused?;
        self.reporter.note(format_args!(
            "voxels of {:.2e} units; removed {strays} stray pieces",
            voxels.size
        ));
        if let Some(most) = options.faces.filter(|&most| most < mesh.faces.len()) {
            self.reporter
                .note(format_args!("simplifying {} faces", HumanCount(mesh.faces.len() as u64)));
            mesh.simplify(most, &voxels);
        }
        mesh.up = placement.to_map.rotation.row(2);
        mesh.transform(&to_output);
        mesh.crs = placement
            .crs
            .filter(|_| is_on_the_map && !options.upright)
            .map(|it| it.clone().with_heights_in(it.metres()).name());
        mesh.guard = self.guard(&[""; 0], options.overwrite).reading(gcp);
        Ok(mesh)
    }

    fn fuse(&self, gpu: &Gpu, voxel: Option<f64>) -> Result<Meshed> {
        let (orbit, mut cameras) = (self.orbit(), self.cameras());
        let largest = |cameras: &[Camera]| cameras.iter().map(Camera::pixels).max();
        let pixels = largest(&cameras).or_else(|| largest(&all_around(&orbit))).unwrap_or(0);
        // A pixel of depths and normals takes the room of two of colour.
        let renderer = &mut Renderer::sized(
            gpu,
            &self.splats,
            orbit.extent(),
            2 * pixels.min(Meshing::MOST_PIXELS),
        )?;
        if cameras.is_empty() {
            self.reporter.note("these splats have no cameras: looking from all around them (--scene gives the photos' own)");
            cameras = all_around(&renderer.unblocked(orbit)?);
        }
        Meshing {
            gpu,
            renderer,
            horizon: self.splats.horizon(&cameras),
            cameras,
            voxel: voxel.map(|it| it as f32),
            reporter: &self.reporter,
        }
        .run()
    }
}
