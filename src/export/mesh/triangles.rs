//! A triangle mesh, and what is measured of it.

use glam::Vec3;

use super::fans::{Fans, GONE};

#[derive(Clone, Default)]
pub struct Triangles {
    pub vertices: Vec<Vec3>,
    /// sRGB from 0 to 1 at each vertex, or none yet.
    pub colours: Vec<Vec3>,
    /// Anticlockwise from outside.
    pub faces: Vec<[u32; 3]>,
}

impl Triangles {
    pub fn fans(&self) -> Fans {
        Fans::of(self.vertices.len(), &self.faces)
    }

    pub fn at(&self, vertex: u32) -> Vec3 {
        self.vertices[vertex as usize]
    }

    /// The face's normal, times twice its area.
    pub fn cross(&self, face: [u32; 3]) -> Vec3 {
        let [a, b, c] = face.map(|it| self.at(it));
        (b - a).cross(c - a)
    }

    pub fn normals(&self) -> Vec<Vec3> {
        let mut sums = vec![Vec3::ZERO; self.vertices.len()];
        for &face in &self.faces {
            let cross = self.cross(face);
            face.iter().for_each(|&it| sums[it as usize] += cross);
        }
        sums.into_iter().map(|it| it.normalize_or(Vec3::Y)).collect()
    }

    /// Adds a vertex with the colour of another, and returns its number.
    pub fn add_vertex(&mut self, place: Vec3, like: u32) -> u32 {
        self.colours.extend(self.colours.get(like as usize).copied());
        self.vertices.push(place);
        self.vertices.len() as u32 - 1
    }

    /// Gives some of a vertex's faces a copy of it, a little way towards them.
    pub fn detach(&mut self, vertex: u32, faces: &[usize]) -> u32 {
        let corners = faces.iter().flat_map(|&it| self.faces[it]);
        let middle = corners.map(|it| self.at(it) - self.at(vertex)).sum::<Vec3>()
            / (3 * faces.len()) as f32;
        let copy = self.add_vertex(self.at(vertex) + 0.1 * middle, vertex);
        for &face in faces {
            self.faces[face] = self.faces[face].map(|it| if it == vertex { copy } else { it });
        }
        copy
    }

    /// Drops the faces that are gone and the vertices that no face has. Returns the old number of
    /// each vertex.
    pub fn compact(&mut self) -> Vec<usize> {
        self.faces.retain(|it| *it != GONE);
        let (mut numbers, mut kept) = (vec![u32::MAX; self.vertices.len()], Vec::new());
        for vertex in self.faces.as_flattened_mut() {
            let number = &mut numbers[*vertex as usize];
            if *number == u32::MAX {
                *number = kept.len() as u32;
                kept.push(*vertex as usize);
            }
            *vertex = *number;
        }
        for values in [&mut self.vertices, &mut self.colours] {
            *values = kept.iter().filter_map(|&it| values.get(it).copied()).collect();
        }
        kept
    }
}
