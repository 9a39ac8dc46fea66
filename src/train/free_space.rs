//! Keeping splats out of free space. Now and then each splat draws a place from its own Gaussian.
//! If that is free, it loses opacity, and shrinks along the axes that reached there.

use anyhow::Result;
use glam::DVec3;

use crate::gpu::kernel::*;
use crate::gpu::{Buffer, Gpu};
use crate::render::GpuSplats;
use crate::render::device::{Gaussian, OVERFLOWED};
use crate::scene::FreeSpace;
use crate::scene::octree::{BRICK_BITS, BRICK_WORDS, LEAF, PLACE_BITS};

/// Beyond this many of its own cells from the step's camera, a splat's decay falls with the square
/// of the distance. So a place on a long walk, which few steps train, is not worn down by the rest.
pub const RANGE: f32 = 96.0;

uniforms! {
    Decay {
        /// Taken off the opacity logit.
        opacity: f32,
        /// Times the squared draw along an axis, taken off that axis's log scale.
        scale: f32,
        /// The step's camera.
        eye: Triple,
        salt: u32,
    }
}

pub struct GpuFreeSpace {
    nodes: Buffer,
    bits: Buffer,
    /// A splat's position has the place position · `scale` + `offset`.
    offset: Triple,
    scale: f32,
}

impl GpuFreeSpace {
    /// For splats whose positions count from `origin`.
    pub fn upload(gpu: &Gpu, space: &FreeSpace, origin: DVec3) -> Result<Self> {
        Ok(Self {
            nodes: gpu.upload(&space.octree.nodes)?,
            bits: gpu.upload(&space.bits)?,
            offset: ((origin - space.corner) * space.scale).as_vec3().into(),
            scale: space.scale as f32,
        })
    }

    /// Does nothing if the binner's `status` says that the step is void.
    pub fn decay(&self, gpu: &Gpu, page: &GpuSplats, status: &Buffer, decay: Decay) {
        let Self { nodes, bits, offset, scale } = self;
        let (geometry, len, groups) = (&page.geometry.buffer, page.len, grid_for(page.len));
        gpu.stage("free space", || {
            launch!(
                gpu, decay_free, groups, GROUP_DIM, geometry, nodes, bits, status, offset, scale,
                decay, len
            )
        });
    }
}

/// Nearly a standard normal variable: the sum of three uniform ones.
#[cube]
fn draw(key: u32) -> f32 {
    let bits = hash(key);
    ((bits & 1023) + ((bits >> 10) & 1023) + ((bits >> 20) & 1023)) as f32 / 511.5 - 3.0
}

/// A thread owns a splat, and descends the octree as [`FreeSpace::holds`] does.
#[cube(launch, create_dummy_kernel)]
fn decay_free(
    geometry: &mut [Vec4],
    nodes: &[u32],
    bits: &[u32],
    status: &[u32],
    offset: Triple,
    scale: f32,
    decay: Decay,
    len: usize,
) {
    let splat = ABSOLUTE_POS;
    if splat >= len || status[OVERFLOWED] != 0 {
        terminate!();
    }
    let (mut gaussian, key) = (Gaussian::load(&*geometry, splat), hash(splat as u32) ^ decay.salt);
    let draws = vec3(draw(key), draw(key + 1), draw(key + 2));
    let place = (gaussian.position + gaussian.axes().apply(draws)).times(scale) + offset.get();
    let (lowest, highest) =
        (place.x().min(place.y()).min(place.z()), place.x().max(place.y()).max(place.z()));
    if lowest >= 0.0 && highest < comptime!((1u32 << PLACE_BITS) as f32) {
        let (x, y, z) = (place.x() as u32, place.y() as u32, place.z() as u32);
        let mut node = nodes[0];
        let mut shift = PLACE_BITS.runtime();
        while node < LEAF {
            shift -= 1;
            node =
                nodes[(node + ((x >> shift) & 1) + 2 * ((y >> shift) & 1) + 4 * ((z >> shift) & 1))
                    as usize];
        }
        let (shift, side) = (shift - BRICK_BITS, comptime!(1u32 << BRICK_BITS));
        let cell =
            (x >> shift) % side + side * ((y >> shift) % side + side * ((z >> shift) % side));
        if (bits[(node - LEAF) as usize * BRICK_WORDS + cell as usize / 32] >> (cell % 32)) & 1 != 0
        {
            let range = RANGE * (1u32 << shift) as f32 / scale;
            let nearness = (range / (gaussian.position - decay.eye.get()).magnitude()).min(1.0);
            gaussian.opacity_logit -= decay.opacity * nearness * nearness;
            gaussian.log_scale -= (draws * draws).times(decay.scale * nearness * nearness);
            gaussian.store(geometry, splat);
        }
    }
}
