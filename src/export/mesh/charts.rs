//! Cutting a mesh into charts: patches that face one way, and so lie flat when projected along it.

use std::collections::{HashMap, VecDeque};

use glam::{UVec2, Vec2, Vec3};
use rayon::prelude::*;

use super::fans::Fans;
use super::triangles::Triangles;

/// A chart's faces have at least this cosine with its axis.
const LEAST_COSINE: f32 = 0.35;
/// No chart reaches further than this share of the side of a square with the mesh's area.
const REACH: f32 = 0.15;
/// The texels around a chart that filtering may read.
pub const MARGIN: u32 = 2;
/// Overlaps are sought with this many samples to a mean face.
const SAMPLES_A_FACE: f32 = 12.0;
const MOST_ROUNDS: usize = 4;

pub struct Chart {
    /// The mesh's faces, each with the chart's own numbers for its vertices.
    pub faces: Vec<(u32, [u32; 3])>,
    /// Each vertex of the mesh, and where it lies from the chart's corner.
    pub vertices: Vec<(u32, Vec2)>,
    pub size: Vec2,
}

/// A texel of a chart: the index of the face that it is nearest to, and how many texels within that
/// it lies.
pub type Owner = Option<(u32, f32)>;

pub fn charts(mesh: &Triangles) -> Vec<Chart> {
    let crosses: Vec<_> = mesh.faces.par_iter().map(|&it| mesh.cross(it)).collect();
    let area = crosses.iter().map(|it| f64::from(it.length())).sum::<f64>() as f32 / 2.0;
    let grower = Grower {
        mesh,
        fans: mesh.fans(),
        normals: mesh.normals(),
        crosses,
        reach: REACH * area.sqrt(),
    };
    let density = (SAMPLES_A_FACE * mesh.faces.len() as f32 / area).sqrt();
    let (mut waiting, mut all) = (Vec::from_iter(0..mesh.faces.len() as u32), Vec::new());
    for round in 1..=MOST_ROUNDS {
        let flatten = |(axis, mut faces): (Vec3, Vec<u32>)| {
            let chart = Chart::new(mesh, axis, &faces);
            let covered = if round < MOST_ROUNDS && faces.len() > 2 {
                chart.overlapping(density)
            } else {
                Vec::new()
            };
            if covered.is_empty() {
                return (chart, covered);
            }
            faces.retain(|it| covered.binary_search(it).is_err());
            (Chart::new(mesh, axis, &faces), covered)
        };
        let (charts, covered): (Vec<_>, Vec<_>) =
            grower.grow(waiting).into_par_iter().with_max_len(16).map(flatten).unzip();
        all.extend(charts);
        waiting = covered.concat();
    }
    all
}

struct Grower<'a> {
    mesh: &'a Triangles,
    fans: Fans,
    normals: Vec<Vec3>,
    crosses: Vec<Vec3>,
    reach: f32,
}

impl Grower<'_> {
    /// From the largest faces outward. Each chart has its axis.
    fn grow(&self, mut faces: Vec<u32>) -> Vec<(Vec3, Vec<u32>)> {
        let Self { mesh, fans, normals, crosses, reach } = self;
        let mut is_free = vec![false; crosses.len()];
        faces.iter().for_each(|&it| is_free[it as usize] = true);
        faces.par_sort_by_key(|&it| {
            std::cmp::Reverse(crosses[it as usize].length_squared().to_bits())
        });
        let mut charts = Vec::new();
        for seed in faces.into_iter().map(|it| it as usize) {
            if !std::mem::take(&mut is_free[seed]) {
                continue;
            }
            let smooth = mesh.faces[seed].iter().map(|&it| normals[it as usize]).sum::<Vec3>();
            let axis = (crosses[seed].normalize_or_zero() + 0.25 * smooth).normalize_or(Vec3::Z);
            let (start, mut front, mut chart) =
                (mesh.at(mesh.faces[seed][0]), VecDeque::from([seed]), vec![]);
            while let Some(face) = front.pop_front() {
                chart.push(face as u32);
                let [a, b, c] = mesh.faces[face];
                for [from, to] in [[b, a], [c, b], [a, c]] {
                    let Some(it) = fans.around(&mesh.faces, from).find(|it| it.next == to) else {
                        continue;
                    };
                    let (cross, is_near) =
                        (crosses[it.face], mesh.at(it.previous).distance(start) < *reach);
                    if is_near
                        && cross.dot(axis) >= LEAST_COSINE * cross.length()
                        && std::mem::take(&mut is_free[it.face])
                    {
                        front.push_back(it.face);
                    }
                }
            }
            charts.push((axis, chart));
        }
        charts
    }
}

impl Chart {
    /// Turned so that its box is small, and no taller than it is wide.
    fn new(mesh: &Triangles, axis: Vec3, faces: &[u32]) -> Self {
        let ((right, up), mut numbers, mut vertices) =
            (axis.any_orthonormal_pair(), HashMap::new(), vec![]);
        let start = mesh.at(mesh.faces[faces[0] as usize][0]);
        let mut number = |vertex: u32| {
            *numbers.entry(vertex).or_insert_with(|| {
                let offset = mesh.at(vertex) - start;
                vertices.push((vertex, Vec2::new(offset.dot(right), offset.dot(up))));
                vertices.len() as u32 - 1
            })
        };
        let faces =
            faces.iter().map(|&it| (it, mesh.faces[it as usize].map(&mut number))).collect();
        let turned = |step: u8| {
            let turn = Vec2::from_angle(f32::from(step) * std::f32::consts::PI / 24.0);
            let places = vertices.iter().map(|it| turn.rotate(it.1));
            let (low, high) =
                places.fold((Vec2::MAX, Vec2::MIN), |(low, high), it| (low.min(it), high.max(it)));
            (turn, low, high - low)
        };
        let waste = |size: Vec2| (size.y > size.x, size.element_product().to_bits());
        let (turn, low, size) =
            (0..24).map(turned).min_by_key(|it| waste(it.2)).expect("there are turns");
        vertices.iter_mut().for_each(|it| it.1 = turn.rotate(it.1) - low);
        Self { faces, vertices, size }
    }

    /// In texels, with its margin, at so many to a unit.
    pub fn texels(&self, density: f32) -> UVec2 {
        (self.size * density).ceil().as_uvec2() + 2 * MARGIN
    }

    pub fn place(&self, vertex: u32, density: f32) -> Vec2 {
        self.vertices[vertex as usize].1 * density + MARGIN as f32
    }

    /// Gives `visit` each texel in or near a face: its index, the face's, and how many texels
    /// within the face it lies.
    fn rasterise(&self, density: f32, margin: f32, mut visit: impl FnMut(usize, u32, f32)) {
        let size = self.texels(density);
        for (index, (_, face)) in (0..).zip(&self.faces) {
            let [a, b, c] = face.map(|it| self.place(it, density));
            let sides = [[a, b], [b, c], [c, a]]
                .map(|[from, to]| (from, (to - from).normalize_or_zero().perp()));
            let (low, high) = (a.min(b).min(c), a.max(b).max(c));
            let (first, end) =
                ((low - margin).as_uvec2(), (high + margin).ceil().as_uvec2().min(size));
            for (x, y) in (first.y..end.y).flat_map(|y| (first.x..end.x).map(move |x| (x, y))) {
                let at = UVec2::new(x, y).as_vec2() + 0.5;
                let [p, q, r] = sides.map(|(from, inward)| (at - from).dot(inward));
                let within = p.min(q).min(r).min((at - low).min(high - at).min_element());
                if within > -margin {
                    visit((y * size.x + x) as usize, index, within);
                }
            }
        }
    }

    pub fn owners(&self, density: f32) -> Vec<Owner> {
        let mut owners = vec![None; self.texels(density).element_product() as usize];
        self.rasterise(density, MARGIN as f32, |texel, face, within| {
            owners[texel] =
                owners[texel].filter(|it: &(u32, f32)| it.1 >= within).or(Some((face, within)));
        });
        owners
    }

    /// The mesh's faces that lie on earlier ones, in order. A patch that spirals has them.
    fn overlapping(&self, density: f32) -> Vec<u32> {
        let mut is_taken = vec![false; self.texels(density).element_product() as usize];
        let mut found = Vec::new();
        self.rasterise(density, 0.0, |texel, face, within| {
            if within > 0.01 && std::mem::replace(&mut is_taken[texel], true) {
                found.push(self.faces[face as usize].0);
            }
        });
        found.sort_unstable();
        found.dedup();
        found
    }
}
