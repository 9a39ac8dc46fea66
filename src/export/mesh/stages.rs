//! From confirmed depths to a manifold surface, in batches that fit the memory budget.

use anyhow::{Result, ensure};
use glam::{IVec3, Vec3};

use super::extract::Extractor;
use super::grid::{SAMPLES, Voxels};
use super::triangles::Triangles;
use super::tsdf::Volume;
use crate::export::depths::Depths;
use crate::geometry::circled_point;
use crate::gpu::Staging;
use crate::train::loss::{Motion, Raster};

/// Voxels grow until this many blocks hold the surface, which gives a few million faces.
const USUAL_BLOCKS: usize = 12_000;
/// With a voxel size that was asked for.
const MOST_BLOCKS: usize = 400_000;
const MOST_POINTS: usize = 6_000_000;
/// In distances from the cameras.
const SUBJECT: f64 = 0.6;
const BLOCKS_A_READ: usize = 1024;
/// One launch over more would outlast the watchdog of a slow adapter.
const MOST_WORDS: usize = 1 << 28;

pub struct Fusion<'a> {
    pub depths: &'a mut Depths,
    /// In the splats' units. By default, the width of a depth map's pixel on the surface.
    pub voxel: Option<f32>,
    /// Whether a place, from the splats' origin, is wanted.
    pub keeps: &'a (dyn Fn(Vec3) -> bool + Sync),
}

impl Fusion<'_> {
    /// The surface is in voxels.
    pub fn run(mut self) -> Result<(Triangles, Voxels)> {
        let (voxels, blocks) = self.plan()?;
        let (mut mesh, keeps) = (self.fuse(voxels, &blocks)?, self.keeps);
        mesh.retain(|mesh, face| keeps(voxels.point_at(mesh.at(face[0]))));
        ensure!(!mesh.faces.is_empty(), "no surface was found at a voxel size of {}", voxels.size);
        Ok((mesh, voxels))
    }

    fn plan(&mut self) -> Result<(Voxels, Vec<IVec3>)> {
        let points = self.depths.some_points(MOST_POINTS, 2)?.into_iter().map(|it| it.position);
        let points: Vec<_> = points.filter(|&it| (self.keeps)(it)).collect();
        ensure!(!points.is_empty(), "the cameras agree on no surface, or the crop holds none");
        let voxels = Voxels::around(&points, self.voxel.unwrap_or(self.depths.footprint as f32));
        let finest = self.depths.photo_footprint.min(self.depths.footprint) as f32 / 2.0;
        ensure!(
            voxels.size >= finest,
            "the photos hold no detail for voxels under {finest:.2e} units"
        );
        let most = if self.voxel.is_some() { MOST_BLOCKS } else { USUAL_BLOCKS };
        // Voxels that were asked for are coarsened too, so that the refusal can name a size that
        // fits.
        let (voxels, blocks) = voxels.coarsened(&points, most, self.subject());
        ensure!(
            self.voxel.is_none_or(|it| it == voxels.size),
            "the mesh would be too large: try voxels of {:.2e} units",
            voxels.size
        );
        Ok((voxels, blocks))
    }

    /// The centre and the radius of what the cameras circle, if that is wanted.
    fn subject(&self) -> Option<(Vec3, f32)> {
        let (centre, distance) = circled_point(&self.depths.grids)?;
        let centre = (centre - self.depths.source.origin()).as_vec3();
        (self.keeps)(centre).then_some((centre, (SUBJECT * distance) as f32))
    }

    fn fuse(&mut self, voxels: Voxels, blocks: &[IVec3]) -> Result<Triangles> {
        let (gpu, origin) = (&self.depths.source.gpu.clone(), self.depths.source.origin());
        let words = (gpu.bytes_free() / 12).min(gpu.max_words().min(MOST_WORDS) as u64) as usize;
        let batches = blocks.chunks((words / Volume::WORDS_A_BLOCK).max(1));
        let (mut extractor, staging) = (Extractor::default(), Staging::default());
        let (mut done, total) = (0, batches.len() * self.depths.grids.len());
        for blocks in batches {
            let volume = Volume::new(gpu, blocks)?;
            for (view, camera) in self.depths.grids.clone().iter().enumerate() {
                let sight = (Motion::from_world(origin, camera), Raster::of(camera, 0));
                volume.add(gpu, voxels, sight, &self.depths.map(view)?);
                done += 1;
                self.depths.source.reporter.progress("fusing", "view", done, total)?;
            }
            volume.finish(gpu);
            for (index, blocks) in blocks.chunks(BLOCKS_A_READ).enumerate() {
                let [start, words] =
                    [index * BLOCKS_A_READ, blocks.len()].map(|it| it * 2 * SAMPLES);
                let reading = gpu.start_read(&[&volume.samples.part(start, words)], &staging);
                reading.wait_with(|it| extractor.add(blocks, bytemuck::cast_slice(it[0])))?;
            }
        }
        Ok(extractor.triangles)
    }
}
