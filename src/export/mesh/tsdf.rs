//! TSDF fusion: the weighted mean of the views' truncated signed distances, at each sample of some
//! blocks.

use anyhow::Result;
use glam::IVec3;

use super::grid::{SAMPLES, SIDE, Voxels};
use crate::export::depths::{MATCHED, Sighting};
use crate::gpu::kernel::*;
use crate::gpu::{Buffer, Gpu};
use crate::train::loss::{Motion, Raster};

/// In voxels. A view says nothing of what lies deeper than this behind its surface.
pub const TRUNCATION: f32 = 4.0;

/// Dark things let light through too, so an empty pixel is weak evidence.
pub const EMPTY_WEIGHT: f32 = 0.3;
pub const UNMATCHED_WEIGHT: f32 = 0.3;

/// Splats stand out from a surface that is seen at a slant, so a view counts by this power of its
/// cosine.
pub const FACING_POWER: f32 = 3.0;
/// The sign also changes with no surface there, as behind a thin wall that some views see past. So
/// a sample is on a surface only if this share of its weight puts it within so many voxels of one.
pub const ON_SURFACE: f32 = 0.2;
pub const NEAR: f32 = 2.0;

/// The weighted sum of the distances, and that of the weights. Once the volume is finished, that is
/// negative off any surface.
pub type Sample = [f32; 2];

pub struct Volume {
    firsts: Buffer,
    pub samples: Buffer,
    near_weights: Buffer,
}

impl Volume {
    pub const WORDS_A_BLOCK: usize = 3 * SAMPLES;

    pub fn new(gpu: &Gpu, blocks: &[IVec3]) -> Result<Self> {
        let firsts: Vec<_> = blocks.iter().map(|it| it.as_vec3().extend(0.0).to_array()).collect();
        Ok(Self {
            firsts: gpu.upload(&firsts)?,
            samples: gpu.alloc(2 * SAMPLES * blocks.len())?,
            near_weights: gpu.alloc(SAMPLES * blocks.len())?,
        })
    }

    pub fn add(&self, gpu: &Gpu, voxels: Voxels, (motion, raster): (Motion, Raster), map: &Buffer) {
        let count = self.samples.words() / 2;
        launch!(
            gpu,
            fuse,
            grid_for(count),
            GROUP_DIM,
            self.firsts,
            map,
            self.samples,
            self.near_weights,
            voxels,
            motion,
            raster,
            count
        );
    }

    pub fn finish(&self, gpu: &Gpu) {
        let count = self.samples.words() / 2;
        launch!(
            gpu,
            mark_surface,
            grid_for(count),
            GROUP_DIM,
            self.samples,
            self.near_weights,
            count
        );
    }
}

/// A thread owns a sample.
#[cube(launch, create_dummy_kernel)]
fn fuse(
    firsts: &[Vec4],
    map: &[Vec4],
    samples: &mut [Vec2],
    near_weights: &mut [f32],
    voxels: Voxels,
    motion: Motion,
    raster: Raster,
    count: usize,
) {
    let index = ABSOLUTE_POS;
    if index < count {
        let row = index / SIDE;
        let within = vec3((index % SIDE) as f32, (row % SIDE) as f32, (row / SIDE % SIDE) as f32);
        let point = voxels.point(firsts[index / SAMPLES].xyz() + within);
        let seen = Sighting::of(motion.apply(point), &raster, map, true);
        let (size, is_empty) = (voxels.size_at(point), seen.texel.x() == 0.0);
        let distance = select(is_empty, TRUNCATION, seen.ahead / size);
        if seen.room > 0.0 && (is_empty || seen.texel.w() != 0.0) && distance > -TRUNCATION {
            let trust = select(seen.texel.z() >= MATCHED, 1.0, UNMATCHED_WEIGHT)
                * seen.facing.powf(FACING_POWER);
            // A view counts by how many of its pixels fall on the voxel, up to one.
            let sharpness = (size / seen.footprint).min(1.0);
            let weight = select(is_empty, EMPTY_WEIGHT, trust) * sharpness * sharpness;
            samples[index] += vec2(distance.min(TRUNCATION), 1.0).times(weight);
            near_weights[index] += select(distance.abs() < NEAR, weight, 0.0);
        }
    }
}

/// A thread owns a sample.
#[cube(launch, create_dummy_kernel)]
fn mark_surface(samples: &mut [Vec2], near_weights: &[f32], count: usize) {
    let index = ABSOLUTE_POS;
    if index < count && near_weights[index] < samples[index].y() * ON_SURFACE {
        samples[index] *= vec2(1.0, -1.0f32);
    }
}
