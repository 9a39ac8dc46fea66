//! Averaging the colours that views see at a mesh's vertices.

use anyhow::Result;

use super::grid::Voxels;
use super::tsdf_sample::TsdfSample;
use crate::gpu::kernel::*;
use crate::gpu::{Buffer, Gpu};
use crate::render::CameraUniforms;

pub struct VertexColours {
    vertices: Buffer,
    /// Weighted premultiplied colours and alphas.
    sums: Buffer,
}

impl VertexColours {
    pub const WORDS_A_VERTEX: usize = 8;

    pub fn new(gpu: &Gpu, vertices: &[glam::Vec3]) -> Result<Self> {
        let padded: Vec<_> = vertices.iter().map(|it| it.extend(0.0).to_array()).collect();
        Ok(Self { vertices: gpu.upload(&padded)?, sums: gpu.alloc(4 * vertices.len())? })
    }

    pub fn add(
        &self,
        gpu: &Gpu,
        voxels: Voxels,
        camera: &CameraUniforms,
        [surface, colours]: [&Buffer; 2],
    ) {
        let count = self.sums.words() / 4;
        launch!(
            gpu,
            colour_vertices,
            grid_for(count),
            GROUP_DIM,
            self.vertices,
            surface,
            colours,
            self.sums,
            voxels,
            camera,
            count
        );
    }

    pub fn read(&self, gpu: &Gpu) -> Result<Vec<glam::Vec3>> {
        let mean =
            |[red, green, blue, alpha]: [f32; 4]| glam::vec3(red, green, blue) / alpha.max(1e-30);
        Ok(gpu.read(&self.sums)?.into_iter().map(mean).collect())
    }
}

/// A thread owns a vertex.
#[cube(launch, create_dummy_kernel)]
fn colour_vertices(
    vertices: &[Vec4],
    surface: &[Vec4],
    colours: &[Vec4],
    sums: &mut [Vec4],
    voxels: Voxels,
    camera: CameraUniforms,
    count: usize,
) {
    let index = ABSOLUTE_POS;
    if index < count {
        let sample = TsdfSample::of(vertices[index].xyz(), &voxels, &camera, surface);
        // Never zero, so that a vertex which is hidden from all views takes the nearest colour.
        let squared = sample.distance * sample.distance;
        sums[index] += colours[sample.pixel].times(sample.weight / (1.0 + squared * squared));
    }
}
