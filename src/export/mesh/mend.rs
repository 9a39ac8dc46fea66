//! Keeping a mesh manifold, dropping its strays, and closing its holes.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use glam::{DVec3, Vec3};
use rayon::prelude::*;

use super::fans::{Corner, Fans, GONE};
use super::triangles::Triangles;
use crate::core::Sets;

/// A piece with less than this share of the largest one's area is a stray.
const STRAY: f64 = 0.01;
/// A hole is small if it has no more edges than this, and their square is under a share of the
/// faces.
const SMALL_HOLE: usize = 1000;
const SMALL_SHARE: f64 = 0.1;

impl Triangles {
    /// Where faces touch only at a vertex that `may_part`, gives each fan a vertex of its own.
    /// Returns the vertex that each new one is a copy of.
    pub fn part_fans(&mut self, fans: &Fans, may_part: impl Fn(u32) -> bool + Sync) -> Vec<u32> {
        let further = |vertex: u32| {
            let faces = &self.faces;
            let fan =
                move |it: Corner| fans.from(faces, vertex, it.next).map(|it| it.face).collect();
            fans.open(faces, vertex).skip(1).map(move |it| (vertex, fan(it)))
        };
        let vertices = (0..self.vertices.len() as u32).into_par_iter().filter(|&it| may_part(it));
        let further: Vec<(_, Vec<_>)> = vertices.flat_map_iter(further).collect();
        for (vertex, faces) in &further {
            self.detach(*vertex, faces);
        }
        further.into_iter().map(|it| it.0).collect()
    }

    /// If it `is_closed`, the walls of hollows inside it go too. Returns how many pieces went.
    pub fn drop_strays(&mut self, is_closed: bool) -> usize {
        let edges = self.faces.iter().flat_map(|&[a, b, c]| [[a, b], [a, c]]);
        let pieces =
            Sets::linked(self.vertices.len(), edges.map(|it| it.map(|it| it as usize))).labels();
        let (mut areas, mut volumes) = (vec![0.0; pieces.len()], vec![0.0; pieces.len()]);
        for &face in &self.faces {
            let (piece, cross) = (pieces[face[0] as usize], self.cross(face).as_dvec3());
            areas[piece] += cross.length();
            volumes[piece] += cross.dot(DVec3::from(self.at(face[0]) - self.vertices[piece]));
        }
        let largest = areas.iter().copied().fold(0.0, f64::max);
        let is_stray = |piece: usize| {
            areas[piece] < STRAY * largest
                || is_closed && volumes[piece] < 0.0 && areas[piece] < largest
        };
        self.faces.retain(|face| !is_stray(pieces[face[0] as usize]));
        self.compact();
        (0..areas.len()).filter(|&it| areas[it] > 0.0 && is_stray(it)).count()
    }

    /// The small holes, or `all`. Fans must have been parted.
    pub fn close_holes(&mut self, all: bool) {
        let fans = self.fans();
        let next = |vertex: u32| Some((vertex, fans.open(&self.faces, vertex).next()?));
        let open: Vec<_> =
            (0..self.vertices.len() as u32).into_par_iter().filter_map(next).collect();
        let (mut open, mut holes) = (BTreeMap::from_iter(open), Vec::new());
        while let Some(mut vertex) = open.keys().next().copied() {
            let mut rim = Vec::new();
            while let Some(corner) = open.remove(&vertex) {
                rim.push((vertex, self.cross(self.faces[corner.face])));
                vertex = corner.next;
            }
            let is_small = rim.len() <= SMALL_HOLE
                && (rim.len().pow(2) as f64) < SMALL_SHARE * self.faces.len() as f64;
            holes.extend((all || is_small).then_some(rim));
        }
        let caps: Vec<_> = holes.par_iter().map(|it| self.clip_ears(&fans, it)).collect();
        for (faces, rest) in caps {
            self.faces.extend(faces);
            if let Some(&like) = rest.first() {
                let middle = rest.iter().map(|&it| self.at(it)).sum::<Vec3>() / rest.len() as f32;
                let middle = self.add_vertex(middle, like);
                self.faces.extend(
                    (0..rest.len()).map(|it| [rest[(it + 1) % rest.len()], rest[it], middle]),
                );
            }
        }
    }

    /// Spans a rim with triangles, the shortest cut first. Each vertex has the normal of a face
    /// beside it. Returns what is left of the rim too, if every cut would double an edge.
    fn clip_ears(&self, fans: &Fans, rim: &[(u32, Vec3)]) -> (Vec<[u32; 3]>, Vec<u32>) {
        let count = rim.len();
        let mut sides: Vec<_> =
            (0..count).map(|it| Some([(it + count - 1) % count, (it + 1) % count])).collect();
        let face =
            |ear: usize, [before, after]: [usize; 2]| [after, ear, before].map(|it| rim[it].0);
        let offer = |ear: usize, sides: [usize; 2]| {
            let face @ [a, _, c] = face(ear, sides);
            let is_new = fans.around(&self.faces, a).all(|it| it.next != c && it.previous != c);
            let fold = if self.cross(face).dot(rim[ear].1) < 0.0 { 4.0 } else { 1.0 };
            is_new
                .then(|| (Reverse((fold * self.at(a).distance(self.at(c))).to_bits()), ear, sides))
        };
        let mut offers: BinaryHeap<_> = (0..count).filter_map(|it| offer(it, sides[it]?)).collect();
        let mut faces = Vec::new();
        while let Some((_, ear, [before, after])) = offers.pop().filter(|_| faces.len() + 3 < count)
        {
            if sides[ear] == Some([before, after]) {
                faces.push(face(ear, [before, after]));
                sides[ear] = None;
                for (vertex, side, other) in [(before, 1, after), (after, 0, before)] {
                    let sides = sides[vertex].as_mut().expect("it is on the rim");
                    sides[side] = other;
                    offers.extend(offer(vertex, *sides));
                }
            }
        }
        let rest: Vec<_> =
            (0..count).filter(|&it| sides[it].is_some()).map(|it| rim[it].0).collect();
        match rest[..] {
            [a, b, c] => ([faces, vec![[c, b, a]]].concat(), Vec::new()),
            _ => (faces, rest),
        }
    }

    /// Removes faces, and leaves the rest manifold.
    pub fn retain(&mut self, keeps: impl Fn(&Self, [u32; 3]) -> bool + Sync) {
        self.faces =
            self.faces.par_iter().map(|&it| if keeps(self, it) { it } else { GONE }).collect();
        self.compact();
        self.part_fans(&self.fans(), |_| true);
    }
}
