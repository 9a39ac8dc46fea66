//! Triangles with a colour at each vertex.

use glam::{DVec3, Vec3};
use meshopt::{SimplifyOptions, VertexDataAdapter};

use super::grid::Voxels;
use crate::core::Sets;
use crate::geometry::Similarity;
use crate::model::Guard;

/// A piece with less than this share of the largest one's faces is a stray.
const STRAY: f64 = 0.005;
/// A change of colour from black to white costs as much as this share of the mesh's size.
const COLOUR_WEIGHT: f32 = 0.3;

/// Triangles with a colour at each vertex.
#[derive(Default)]
pub struct Mesh {
    /// The point from which the vertices count. It is zero unless floats could not hold their
    /// places.
    pub(super) origin: DVec3,
    pub(super) vertices: Vec<Vec3>,
    /// sRGB, or none yet.
    pub(super) colours: Vec<Vec3>,
    pub(super) faces: Vec<[u32; 3]>,
    pub(super) up: DVec3,
    /// The name of its coordinate system, if it lies on a map.
    pub(super) crs: Option<String>,
    pub(super) guard: Guard,
}

impl Mesh {
    /// Each vertex's position, and its sRGB colour from 0 to 1.
    pub fn vertices(&self) -> impl Iterator<Item = ([f64; 3], [f32; 3])> {
        self.coloured_points().map(|(position, colour)| (position.into(), colour.into()))
    }

    /// Each triangle's vertices, anticlockwise from outside.
    pub fn faces(&self) -> &[[u32; 3]] {
        &self.faces
    }

    pub(super) fn coloured_points(&self) -> impl Iterator<Item = (DVec3, Vec3)> {
        self.vertices
            .iter()
            .zip(&self.colours)
            .map(|(it, colour)| (self.origin + it.as_dvec3(), colour.saturate()))
    }

    /// Returns how many pieces went.
    pub(super) fn drop_strays(&mut self) -> usize {
        let edges = self.faces.iter().flat_map(|&[a, b, c]| [[a, b], [a, c]]);
        let pieces =
            Sets::linked(self.vertices.len(), edges.map(|it| it.map(|it| it as usize))).labels();
        let mut sizes = vec![0usize; pieces.len()];
        self.faces.iter().for_each(|face| sizes[pieces[face[0] as usize]] += 1);
        let least = (STRAY * *sizes.iter().max().unwrap_or(&0) as f64) as usize;
        self.faces.retain(|face| sizes[pieces[face[0] as usize]] >= least);
        self.drop_unused_vertices();
        sizes.iter().filter(|size| (1..least).contains(size)).count()
    }

    fn drop_unused_vertices(&mut self) {
        let (mut numbers, mut kept) = (vec![None; self.vertices.len()], Vec::new());
        for vertex in self.faces.as_flattened_mut() {
            *vertex = *numbers[*vertex as usize].get_or_insert_with(|| {
                kept.push(*vertex as usize);
                kept.len() as u32 - 1
            });
        }
        for values in [&mut self.vertices, &mut self.colours] {
            *values = kept.iter().filter_map(|&it| values.get(it).copied()).collect();
        }
    }

    /// To at most `most` faces, keeping the shape and the edges between colours. Errors count in
    /// voxels, so that what was fused finely stays so.
    pub(super) fn simplify(&mut self, most: usize, voxels: &Voxels) {
        let places: Vec<_> = self.vertices.iter().map(|&it| voxels.place(it)).collect();
        let vertices = VertexDataAdapter::new(bytemuck::cast_slice(&places), size_of::<Vec3>(), 0)
            .expect("they are whole");
        let (colours, locks) =
            (bytemuck::cast_slice(&self.colours), vec![false; self.vertices.len()]);
        let mut indices = meshopt::simplify_with_attributes_and_locks(
            self.faces.as_flattened(),
            &vertices,
            colours,
            &[COLOUR_WEIGHT; 3],
            size_of::<Vec3>(),
            &locks,
            3 * most,
            f32::MAX,
            SimplifyOptions::None,
            None,
        );
        // Handles and holes stop the collapse of edges, so the rest goes by merging neighbours.
        if indices.len() > 3 * most {
            indices = meshopt::simplify_sloppy(&indices, &vertices, 3 * most, f32::MAX, None);
        }
        self.faces = indices.as_chunks().0.to_vec();
        self.drop_unused_vertices();
    }

    pub(super) fn transform(&mut self, by: &Similarity) {
        let linear = (by.rotation * by.scale).as_mat3();
        self.vertices.iter_mut().for_each(|it| *it = linear * *it);
        (self.origin, self.up) = (by.apply(self.origin), by.rotation * self.up);
    }

    pub(super) fn normals(&self) -> Vec<Vec3> {
        let mut sums = vec![Vec3::ZERO; self.vertices.len()];
        for face in &self.faces {
            let [a, b, c] = face.map(|it| self.vertices[it as usize]);
            face.iter().for_each(|&it| sums[it as usize] += (b - a).cross(c - a));
        }
        sums.into_iter().map(|it| it.normalize_or(Vec3::Y)).collect()
    }
}
