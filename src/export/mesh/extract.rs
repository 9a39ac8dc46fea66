//! The surface in each block, by marching cubes (Lorensen and Cline 1987), and the blocks' surfaces
//! as one. Its vertices are in voxels.

use std::collections::HashMap;
use std::sync::LazyLock;

use glam::{IVec3, UVec3, Vec3};
use rayon::prelude::*;

use super::grid::{BLOCK, SAMPLES, SIDE};
use super::triangles::Triangles;
use super::tsdf::Sample;

/// From a sample to the next along each axis.
const STRIDES: [usize; 3] = [1, SIDE, SIDE * SIDE];

/// A cell's edge: its lower corner, with a bit for each axis, and its axis.
type Edge = (usize, usize);

/// The triangles of a cell, by which of its corners are inside.
static CASES: LazyLock<Vec<Vec<[Edge; 3]>>> = LazyLock::new(|| (0..256).map(case).collect());

/// On each side of the cell, a segment cuts off each run of inside corners. Two cells make the same
/// cuts on the side that they share, and no other edge lies in it, so the surface is manifold.
fn case(inside: usize) -> Vec<[Edge; 3]> {
    let is_inside = |corner: usize| inside >> corner & 1 > 0;
    let edge = |a: usize, b: usize| (a.min(b), (a ^ b).trailing_zeros() as usize);
    let mut next = std::collections::BTreeMap::new();
    for (axis, side) in (0..6).map(|it| (it / 2, it % 2)) {
        // Anticlockwise from outside.
        let [u, v] = [2 - side, 1 + side].map(|it| 1 << ((axis + it) % 3));
        let corner = |it: usize| [0, u, u | v, v][it % 4] | side << axis;
        for entry in (0..4).filter(|&it| !is_inside(corner(it)) && is_inside(corner(it + 1))) {
            let exit =
                (entry + 1..).find(|&it| !is_inside(corner(it + 1))).expect("one is outside");
            next.insert(
                edge(corner(entry), corner(entry + 1)),
                edge(corner(exit), corner(exit + 1)),
            );
        }
    }
    let share_a_side =
        |a: Edge, b: Edge| (0..3).any(|it| it != a.1 && it != b.1 && (a.0 ^ b.0) >> it & 1 == 0);
    let mut triangles = Vec::new();
    while let Some((_, first)) = next.pop_first() {
        let mut ring: Vec<_> = std::iter::successors(Some(first), |it| next.remove(it)).collect();
        let apex = (0..ring.len()).min_by_key(|&apex| {
            (2..ring.len() - 1)
                .filter(|it| share_a_side(ring[apex], ring[(apex + it) % ring.len()]))
                .count()
        });
        ring.rotate_left(apex.expect("a ring has edges"));
        triangles.extend(ring[1..].windows(2).map(|it| [ring[0], it[0], it[1]]));
    }
    triangles
}

/// A block's part of the mesh. Each vertex has the lower end and the axis of its edge.
#[derive(Default)]
struct Patch {
    vertices: Vec<(UVec3, usize, Vec3)>,
    faces: Vec<[u32; 3]>,
}

fn is_surface(corners: [Sample; 8]) -> bool {
    corners.iter().all(|it| it[1] != 0.0) && corners.iter().filter(|it| it[1] > 0.0).count() >= 4
}

fn patch(samples: &[Sample]) -> Patch {
    let (mut patch, mut numbers) = (Patch::default(), vec![u32::MAX; 3 * SAMPLES]);
    let offsets: [usize; 8] =
        std::array::from_fn(|corner| (0..3).map(|it| (corner >> it & 1) * STRIDES[it]).sum());
    for row in (0..BLOCK * BLOCK).map(|it| it / BLOCK * STRIDES[2] + it % BLOCK * STRIDES[1]) {
        for cell in row..row + BLOCK {
            let corners = offsets.map(|it| samples[cell + it]);
            let triangles =
                &CASES[(0..8).map(|it| usize::from(corners[it][0] < 0.0) << it).sum::<usize>()];
            if triangles.is_empty() || !is_surface(corners) {
                continue;
            }
            let mut number = |(corner, axis): Edge| {
                let start = cell + offsets[corner];
                if numbers[3 * start + axis] == u32::MAX {
                    numbers[3 * start + axis] = patch.vertices.len() as u32;
                    let [a, b] = [start, start + STRIDES[axis]]
                        .map(|it| samples[it][0] / samples[it][1].abs());
                    let end = UVec3::from(STRIDES.map(|it| (start / it % SIDE) as u32));
                    // No two vertices share a place.
                    let share = (a / (a - b)).clamp(0.03, 0.97);
                    patch.vertices.push((end, axis, end.as_vec3() + share * Vec3::AXES[axis]));
                }
                numbers[3 * start + axis]
            };
            patch.faces.extend(triangles.iter().map(|it| it.map(&mut number)));
        }
    }
    patch
}

#[derive(Default)]
pub struct Extractor {
    pub triangles: Triangles,
    /// The vertices of the edges that blocks share.
    seams: HashMap<(IVec3, u8), u32>,
}

impl Extractor {
    pub fn add(&mut self, blocks: &[IVec3], samples: &[Sample]) {
        let Self { triangles: all, seams } = self;
        let patches: Vec<_> = samples.par_chunks(SAMPLES).map(patch).collect();
        for (Patch { vertices, faces }, &first) in patches.into_iter().zip(blocks) {
            let number = |(end, axis, place): (UVec3, usize, Vec3)| {
                let mut add = || {
                    all.vertices.push(first.as_vec3() + place);
                    all.vertices.len() as u32 - 1
                };
                match (0..3).any(|it| it != axis && end[it].is_multiple_of(BLOCK as u32)) {
                    true => *seams.entry((first + end.as_ivec3(), axis as u8)).or_insert_with(add),
                    false => add(),
                }
            };
            let numbers: Vec<_> = vertices.into_iter().map(number).collect();
            all.faces.extend(faces.iter().map(|face| face.map(|it| numbers[it as usize])));
        }
    }
}
