//! The surface in each block, by surface nets (Gibson 1998), and the blocks' surfaces as one.

use std::collections::HashMap;

use fast_surface_nets::ndshape::{ConstShape3u32, Shape};
use fast_surface_nets::{SurfaceNetsBuffer, surface_nets};
use glam::{IVec3, UVec3, Vec3};
use rayon::prelude::*;

use super::grid::{BLOCK, SAMPLES, SIDE, Voxels};
use super::triangles::Mesh;
use super::tsdf::{Sample, TRUNCATION};

const SHAPE: ConstShape3u32<{ SIDE as u32 }, { SIDE as u32 }, { SIDE as u32 }> = ConstShape3u32;

/// A block's part of the mesh. Each vertex has its cell.
struct Patch {
    vertices: Vec<(UVec3, Vec3)>,
    faces: Vec<[u32; 3]>,
}

/// The sign also changes with no surface there: where what was seen ends, and where most views'
/// band ends behind a surface that a few of them see through.
fn is_surface(corners: [Sample; 8]) -> bool {
    let outside = corners.iter().filter(|it| it[0] >= 0.0).map(|it| it[1]).fold(0.0, f32::max);
    // At a true surface no corner lies deep inside, and both sides are seen about as often.
    let ends_band =
        |&[sum, weight]: &Sample| sum < -0.3 * TRUNCATION * weight && weight > 2.0 * outside;
    corners.iter().all(|it| it[1] > 0.0 && !ends_band(it))
}

fn patch(samples: &[Sample], first: IVec3, voxels: &Voxels) -> Patch {
    let distances: Vec<_> = samples
        .iter()
        .map(|&[sum, weight]| if weight > 0.0 { sum / weight } else { 1.0 })
        .collect();
    let mut net = SurfaceNetsBuffer::default();
    surface_nets(&distances, &SHAPE, [0; 3], [SIDE as u32 - 1; 3], &mut net);
    let is_seen = |&[x, y, z]: &[u32; 3]| {
        let corner = |it: u32| SHAPE.linearize([x + (it & 1), y + (it >> 1 & 1), z + (it >> 2)]);
        is_surface([0, 1, 2, 3, 4, 5, 6, 7].map(|it| samples[corner(it) as usize]))
    };
    let seen: Vec<_> = net.surface_points.iter().map(is_seen).collect();
    let faces =
        net.indices.as_chunks().0.iter().filter(|face| face.iter().all(|&it| seen[it as usize]));
    let points = net.positions.iter().map(|&it| voxels.point_at(first.as_vec3() + Vec3::from(it)));
    Patch {
        vertices: net.surface_points.iter().map(|&it| it.into()).zip(points).collect(),
        faces: faces.copied().collect(),
    }
}

#[derive(Default)]
pub struct Extractor {
    pub mesh: Mesh,
    /// The vertices of the cells that blocks share.
    seams: HashMap<IVec3, u32>,
}

impl Extractor {
    pub fn add(&mut self, blocks: &[IVec3], samples: &[Sample], voxels: &Voxels) {
        let patches =
            samples.par_chunks(SAMPLES).zip(blocks).map(|(it, &first)| patch(it, first, voxels));
        for (Patch { vertices, faces }, &first) in
            patches.collect::<Vec<_>>().into_iter().zip(blocks)
        {
            let number = |(cell, point): (UVec3, Vec3)| {
                let mut add = || {
                    self.mesh.vertices.push(point);
                    self.mesh.vertices.len() as u32 - 1
                };
                match (cell % BLOCK as u32).min_element() {
                    0 => *self.seams.entry(first + cell.as_ivec3()).or_insert_with(add),
                    _ => add(),
                }
            };
            let numbers: Vec<_> = vertices.into_iter().map(number).collect();
            self.mesh.faces.extend(faces.iter().map(|face| face.map(|it| numbers[it as usize])));
        }
    }
}
