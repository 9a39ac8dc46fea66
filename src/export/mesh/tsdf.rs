//! TSDF fusion: the weighted mean of the views' truncated signed distances, at each sample of some
//! blocks.

use anyhow::Result;
use glam::IVec3;

use super::grid::{SAMPLES, SIDE, Voxels};
use super::tsdf_sample::TsdfSample;
use crate::gpu::kernel::*;
use crate::gpu::{Buffer, Gpu};
use crate::render::CameraUniforms;

/// In voxels. A view says nothing of what lies deeper than this behind its surface.
pub const TRUNCATION: f32 = 4.0;

/// The weighted sum of the distances, and that of the weights.
pub type Sample = [f32; 2];

pub struct Volume {
    firsts: Buffer,
    pub samples: Buffer,
}

impl Volume {
    pub const WORDS_A_BLOCK: usize = 2 * SAMPLES;

    pub fn new(gpu: &Gpu, blocks: &[IVec3]) -> Result<Self> {
        let firsts: Vec<_> = blocks.iter().map(|it| it.as_vec3().extend(0.0).to_array()).collect();
        Ok(Self {
            firsts: gpu.upload(&firsts)?,
            samples: gpu.alloc(Self::WORDS_A_BLOCK * blocks.len())?,
        })
    }

    pub fn add(&self, gpu: &Gpu, voxels: Voxels, camera: &CameraUniforms, surface: &Buffer) {
        let count = self.samples.words() / 2;
        launch!(
            gpu,
            fuse,
            grid_for(count),
            GROUP_DIM,
            self.firsts,
            surface,
            self.samples,
            voxels,
            camera,
            count
        );
    }
}

/// A thread owns a sample.
#[cube(launch, create_dummy_kernel)]
fn fuse(
    firsts: &[Vec4],
    surface: &[Vec4],
    samples: &mut [Vec2],
    voxels: Voxels,
    camera: CameraUniforms,
    count: usize,
) {
    let index = ABSOLUTE_POS;
    if index < count {
        let row = index / SIDE;
        let within = vec3((index % SIDE) as f32, (row % SIDE) as f32, (row / SIDE % SIDE) as f32);
        let point = voxels.point(firsts[index / SAMPLES].xyz() + within);
        let sample = TsdfSample::of(point, &voxels, &camera, surface);
        if sample.weight > 0.0 && sample.distance > -TRUNCATION {
            samples[index] += vec2(sample.distance.min(TRUNCATION), 1.0).times(sample.weight);
        }
    }
}
