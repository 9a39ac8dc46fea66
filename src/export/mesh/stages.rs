//! Meshing from start to end, in batches that fit the memory budget.

use anyhow::{Result, ensure};
use glam::IVec3;

use super::coverage::Coverage;
use super::extract::Extractor;
use super::grid::Voxels;
use super::triangles::Mesh;
use super::tsdf::Volume;
use super::vertex_colours::VertexColours;
use crate::core::Reporter;
use crate::geometry::{Camera, Horizon, circled_point};
use crate::gpu::{Gpu, Staging};
use crate::render::{Paint, Renderer, SURFACE_WORDS};

/// Voxels grow until this many blocks hold the surface, which gives a few million faces.
const USUAL_BLOCKS: usize = 16_000;
/// With a voxel size that was asked for.
const MOST_BLOCKS: usize = 400_000;
/// In distances from the cameras.
const SUBJECT: f64 = 0.6;
const BLOCKS_A_READ: usize = 1024;
/// One launch over more would outlast the watchdog of a slow adapter.
const MOST_WORDS: usize = 1 << 28;

pub struct Meshing<'a> {
    pub gpu: &'a Gpu,
    pub renderer: &'a mut Renderer,
    pub cameras: Vec<Camera>,
    pub horizon: Horizon,
    /// In the splats' units. By default, the width of a pixel on the surface.
    pub voxel: Option<f32>,
    pub reporter: &'a Reporter,
}

pub struct Meshed {
    pub mesh: Mesh,
    pub voxels: Voxels,
    pub strays: usize,
}

impl Meshing<'_> {
    /// Views are drawn no larger.
    pub const MOST_PIXELS: usize = 1 << 21;

    pub fn run(mut self) -> Result<Meshed> {
        let most = self.renderer.pipeline.pixels(Paint::Surface).min(Self::MOST_PIXELS) as f64;
        self.cameras.iter_mut().for_each(|it| *it = it.shrunk((it.pixels() as f64 / most).sqrt()));
        let (voxels, blocks) = self.plan()?;
        let mut mesh = self.fuse(voxels, &blocks)?;
        let strays = mesh.drop_strays();
        ensure!(!mesh.faces.is_empty(), "no surface was found at a voxel size of {}", voxels.size);
        mesh.origin = self.renderer.settings.origin;
        self.colour_vertices(voxels, &mut mesh)?;
        Ok(Meshed { mesh, voxels, strays })
    }

    fn plan(&mut self) -> Result<(Voxels, Vec<IVec3>)> {
        let Coverage { points, footprint } =
            Coverage::new(self.renderer, &self.cameras, self.horizon, self.reporter)?;
        ensure!(!points.is_empty(), "the cameras see no surface");
        let voxels = Voxels::around(&points, self.voxel.unwrap_or(footprint));
        // Finer blocks than this would fall between the survey's points.
        let finest = footprint / 2.0;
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

    /// The centre and the radius of what the cameras circle.
    fn subject(&self) -> Option<(glam::Vec3, f32)> {
        let (centre, distance) = circled_point(&self.cameras)?;
        Some(((centre - self.renderer.settings.origin).as_vec3(), (SUBJECT * distance) as f32))
    }

    /// How many items fit at once, with room left for the renderer to grow.
    fn batch(&self, words_an_item: usize) -> usize {
        let words = (self.gpu.bytes_free() / 8).min(self.gpu.max_words().min(MOST_WORDS) as u64);
        (words as usize / words_an_item).max(1)
    }

    fn fuse(&mut self, voxels: Voxels, blocks: &[IVec3]) -> Result<Mesh> {
        let batches = blocks.chunks(self.batch(Volume::WORDS_A_BLOCK));
        let (gpu, settings) = (self.gpu, self.renderer.settings);
        let (mut extractor, staging) = (Extractor::default(), Staging::default());
        let (mut done, total) = (0, batches.len() * self.cameras.len());
        for blocks in batches {
            let volume = Volume::new(gpu, blocks)?;
            for camera in &self.cameras {
                let surface = self.renderer.draw(camera, Paint::Surface)?;
                volume.add(gpu, voxels, &settings.uniforms(camera), surface);
                done += 1;
                self.reporter.progress("fusing", "view", done, total)?;
            }
            for (index, blocks) in blocks.chunks(BLOCKS_A_READ).enumerate() {
                let [start, words] =
                    [index * BLOCKS_A_READ, blocks.len()].map(|it| it * Volume::WORDS_A_BLOCK);
                let reading = gpu.start_read(&[&volume.samples.part(start, words)], &staging);
                reading
                    .wait_with(|it| extractor.add(blocks, bytemuck::cast_slice(it[0]), &voxels))?;
            }
        }
        Ok(extractor.mesh)
    }

    fn colour_vertices(&mut self, voxels: Voxels, mesh: &mut Mesh) -> Result<()> {
        let pixels = self.cameras.iter().map(Camera::pixels).max().unwrap_or(0);
        let colours = self.gpu.alloc(SURFACE_WORDS / 2 * pixels)?;
        let batches = mesh.vertices.chunks(self.batch(VertexColours::WORDS_A_VERTEX));
        let (gpu, settings) = (self.gpu, self.renderer.settings);
        let (mut done, total) = (0, batches.len() * self.cameras.len());
        for vertices in batches {
            let vertex_colours = VertexColours::new(gpu, vertices)?;
            for camera in &self.cameras {
                let picture = self.renderer.draw(camera, Paint::Colour)?;
                gpu.copy(&picture.part(0, colours.words()), &colours);
                let surface = self.renderer.draw(camera, Paint::Surface)?;
                vertex_colours.add(gpu, voxels, &settings.uniforms(camera), [surface, &colours]);
                done += 1;
                self.reporter.progress("colouring", "view", done, total)?;
            }
            mesh.colours.extend(vertex_colours.read(gpu)?);
        }
        Ok(())
    }
}
