//! Cutting a mesh into slabs that can be simplified side by side, and joining them again.

use rayon::prelude::*;

use super::quadric::Quadric;
use super::triangles::Triangles;

/// A mesh or a part of one, with what its simplification keeps for each vertex.
#[derive(Default)]
pub struct Slab {
    pub mesh: Triangles,
    pub quadrics: Vec<Quadric>,
    /// For each vertex that other slabs have too, its number in the whole. Those must stay as they
    /// are. The list may end before the vertices do.
    pub seams: Vec<Option<u32>>,
}

impl Slab {
    pub fn seam(&self, vertex: u32) -> Option<u32> {
        *self.seams.get(vertex as usize)?
    }

    /// Into runs of so many `faces`. Fusion lists faces by place, so those have short seams.
    pub fn split(&self, faces: usize) -> Vec<Self> {
        let Self { mesh, quadrics, .. } = self;
        let part = |faces: &[[u32; 3]]| {
            let mut own = faces.as_flattened().to_vec();
            own.sort_unstable();
            own.dedup();
            let number = |vertex: u32| own.partition_point(|&it| it < vertex) as u32;
            (Vec::from_iter(faces.iter().map(|it| it.map(number))), own)
        };
        let parts: Vec<_> = mesh.faces.par_chunks(faces).map(part).collect();
        let mut owners = vec![0u32; mesh.vertices.len()];
        parts.iter().flat_map(|it| &it.1).for_each(|&it| owners[it as usize] += 1);
        let slab = |(faces, own): (_, Vec<u32>)| {
            let [vertices, colours] = [&mesh.vertices, &mesh.colours]
                .map(|all| own.iter().filter_map(|&it| all.get(it as usize).copied()).collect());
            Self {
                mesh: Triangles { vertices, colours, faces },
                quadrics: own.iter().map(|&it| quadrics[it as usize]).collect(),
                seams: own.iter().map(|&it| (owners[it as usize] > 1).then_some(it)).collect(),
            }
        };
        parts.into_par_iter().map(slab).collect()
    }

    pub fn join(slabs: impl Iterator<Item = Self>) -> Self {
        let (mut whole, mut seams) = (Self::default(), std::collections::HashMap::new());
        for slab in slabs {
            let first = whole.mesh.vertices.len() as u32;
            let mut number = |vertex: u32| match slab.seam(vertex) {
                Some(seam) => *seams.entry(seam).or_insert(first + vertex),
                None => first + vertex,
            };
            whole.mesh.faces.extend(slab.mesh.faces.iter().map(|it| it.map(&mut number)));
            whole.mesh.vertices.extend(slab.mesh.vertices);
            whole.mesh.colours.extend(slab.mesh.colours);
            whole.quadrics.extend(slab.quadrics);
        }
        whole
    }
}
