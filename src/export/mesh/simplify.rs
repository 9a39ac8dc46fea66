//! Simplifying by edge collapses that keep a mesh manifold, and closed if it was.
//!
//! In each pass every vertex finds its cheapest step, on all cores, and the cheapest third are
//! taken. An edge can collapse only if its ends share no neighbour but those of its faces (Dey et
//! al. 1999). Where they do, there is a handle or a hole as small as a face, and the step removes
//! that instead.

use anyhow::Result;
use arrayvec::ArrayVec;
use glam::Vec3;
use rayon::prelude::*;

use super::fans::{Fans, GONE};
use super::quadric::Quadric;
use super::triangles::Triangles;
use crate::core::{Reporter, quantile, sample};

const SHARE_A_PASS: f64 = 0.35;
/// A change of colour from black to white costs as much as a move by this share of the edge.
const COLOUR_WEIGHT: f32 = 1.0;
/// A face may not turn to a smaller cosine than this.
const LEAST_COSINE: f32 = 0.1;
/// Cutting a handle costs as much as a move by this share of its girth.
const CUT: f32 = 0.15;
const MOST_NEIGHBOURS: usize = 48;

#[derive(Clone, Copy)]
enum Step {
    /// To this place.
    Collapse(Vec3),
    /// Cuts along the edge's loop through this third vertex, and caps both ends.
    Cut(u32),
    /// Closes a hole of three edges with this face.
    Cap([u32; 3]),
    /// Removes the edge's faces, which are a bridge between two open edges.
    Tear,
    /// Removes a piece of four faces or fewer.
    Vanish,
}

struct Simplifier<'a> {
    mesh: &'a mut Triangles,
    quadrics: Vec<Quadric>,
    fans: Fans,
    is_spent: Vec<bool>,
    /// Whether faces may turn over, as a last resort.
    may_fold: bool,
}

impl Triangles {
    /// To at most `most` faces, keeping the shape and the edges between colours.
    pub fn simplify(&mut self, most: usize, reporter: &Reporter) -> Result<()> {
        let (fans, first) = (self.fans(), self.faces.len());
        let quadric = |vertex: u32| {
            let mut quadric = Quadric::ZERO;
            for corner in fans.around(&self.faces, vertex) {
                let cross = self.cross(self.faces[corner.face]);
                quadric.add_plane(cross.normalize_or_zero(), cross.length().max(1e-4));
            }
            quadric
        };
        let quadrics = (0..self.vertices.len() as u32).into_par_iter().map(quadric).collect();
        let mut it =
            Simplifier { mesh: self, quadrics, fans, is_spent: Vec::new(), may_fold: false };
        while it.mesh.faces.len() > most {
            let before = it.mesh.faces.len();
            it.hold_open_edges();
            let steps = it.pass(most);
            if steps == 0 && it.may_fold {
                it.mesh.faces.truncate(most);
            }
            it.may_fold = 200 * steps < before - most;
            it.renumber();
            reporter.progress(
                "simplifying",
                "face",
                first.saturating_sub(it.mesh.faces.len().max(most)),
                first - most,
            )?;
        }
        Ok(())
    }
}

impl Simplifier<'_> {
    /// A plane across each open edge keeps the outline in place.
    fn hold_open_edges(&mut self) {
        let (mesh, fans) = (&*self.mesh, &self.fans);
        let planes = |vertex: u32| {
            fans.open(&mesh.faces, vertex).map(move |it| {
                let edge = mesh.at(it.next) - mesh.at(vertex);
                (
                    [vertex, it.next],
                    edge.cross(mesh.cross(mesh.faces[it.face])).normalize_or_zero(),
                    edge.length_squared(),
                )
            })
        };
        let planes: Vec<_> =
            (0..mesh.vertices.len() as u32).into_par_iter().flat_map_iter(planes).collect();
        for (ends, normal, area) in planes {
            ends.iter().for_each(|&it| self.quadrics[it as usize].add_plane(normal, 0.2 * area));
        }
    }

    fn renumber(&mut self) {
        let kept = self.mesh.compact();
        self.quadrics = kept.into_par_iter().map(|it| self.quadrics[it]).collect();
        self.fans = self.mesh.fans();
        let copied = self.mesh.part_fans(&self.fans);
        if !copied.is_empty() {
            copied.into_iter().for_each(|it| self.quadrics.push(self.quadrics[it as usize]));
            self.fans = self.mesh.fans();
        }
    }

    /// Returns how many steps it took.
    fn pass(&mut self, most: usize) -> usize {
        let vertices = self.mesh.vertices.len();
        self.is_spent = vec![false; vertices];
        let offers: Vec<_> =
            (0..vertices as u32).into_par_iter().filter_map(|it| self.cheapest(it)).collect();
        let mut faces = self.mesh.faces.len();
        let share =
            (0.7 * (faces - most + most / 100 + 2) as f64 / offers.len() as f64).min(SHARE_A_PASS);
        let limit = quantile(sample(&offers, 100_000).map(|it| it.0.into()), share) as f32;
        let mut steps = 0;
        for (_, ends @ [a, b], place) in offers.into_iter().filter(|it| it.0 <= limit) {
            if faces <= most || ends.iter().any(|&it| self.is_spent[it as usize]) {
                continue;
            }
            let Some(step) = self.step(ends, place) else { continue };
            let all = match step {
                Step::Cut(c) => [a, b, c],
                Step::Cap(face) => face,
                _ => [a, b, b],
            };
            all.iter().for_each(|&it| self.is_spent[it as usize] = true);
            faces = faces.saturating_add_signed(self.take(ends, step));
            steps += 1;
        }
        steps
    }

    /// The cost, the edge and the place of a vertex's cheapest step towards a later vertex.
    fn cheapest(&self, a: u32) -> Option<(f32, [u32; 2], Vec3)> {
        let mesh = &*self.mesh;
        let corners = self.fans.around(&mesh.faces, a);
        let is_open = self.fans.open(&mesh.faces, a).next().is_some();
        let others = corners
            .clone()
            .map(|it| it.next)
            .chain(corners.map(|it| it.previous).filter(|_| is_open));
        let offer = |b: u32| {
            let ([own, other], edge) =
                ([a, b].map(|it| &self.quadrics[it as usize]), mesh.at(b) - mesh.at(a));
            let both = own.joined(other, edge);
            let is_near = |it: &Vec3| it.distance_squared(edge / 2.0) < edge.length_squared();
            let offset = Some(both.best()).filter(is_near).unwrap_or(edge / 2.0);
            let colours = mesh.colours.get(a as usize).zip(mesh.colours.get(b as usize));
            let change =
                colours.map_or(0.0, |(a, b)| a.distance_squared(*b) / 3.0) * COLOUR_WEIGHT.powi(2);
            (
                both.error(offset) + change * edge.length_squared() * own.area.min(other.area),
                [a, b],
                mesh.at(a) + offset,
            )
        };
        let mut offers: ArrayVec<_, MOST_NEIGHBOURS> =
            others.filter(|&it| it > a).take(MOST_NEIGHBOURS).map(offer).collect();
        offers.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
        let mut best: Option<(f32, _, _)> = None;
        for (cost, ends @ [_, b], place) in offers {
            if best.is_some_and(|it| it.0 <= cost) {
                break;
            }
            let girth = |c: u32| {
                [[a, b], [b, c], [c, a]]
                    .map(|[p, q]| mesh.at(p).distance(mesh.at(q)))
                    .iter()
                    .sum::<f32>()
            };
            let cost = match self.step(ends, place) {
                Some(Step::Cut(c)) => {
                    cost + (CUT * girth(c)).powi(2) * self.quadrics[a as usize].area
                }
                Some(_) => cost,
                None => continue,
            };
            best = best.filter(|it| it.0 <= cost).or(Some((cost, ends, place)));
        }
        best
    }

    fn step(&self, [a, b]: [u32; 2], place: Vec3) -> Option<Step> {
        let (mesh, faces) = (&*self.mesh, &self.mesh.faces[..]);
        let around = |vertex: u32| self.fans.around(faces, vertex);
        let is_open = |vertex: u32| self.fans.open(faces, vertex).next().is_some();
        let ring = |vertex: u32| around(vertex).flat_map(|it| [it.next, it.previous]);
        let shared = around(a).filter(|it| it.next == b || it.previous == b);
        let opposite: ArrayVec<_, 2> = shared.map(|it| it.next ^ it.previous ^ b).take(2).collect();
        let (are_open, is_inner) = ([a, b].map(is_open), opposite.len() == 2);
        if opposite.is_empty() {
            return None;
        } else if is_inner && are_open == [true; 2] {
            return Some(Step::Tear);
        }
        // A neighbour is the next vertex of some face, unless it ends an open fan.
        let mut own = around(a)
            .map(|it| it.next)
            .chain(around(a).map(|it| it.previous).filter(|_| are_open[0]));
        if let Some(c) =
            own.find(|it| *it != b && !opposite.contains(it) && ring(b).any(|other| other == *it))
        {
            let has_open_edge =
                |[from, to]: [u32; 2]| self.fans.open(faces, from).any(|it| it.next == to);
            // A vertex that has had its step in this pass may have more faces than its fan lists.
            if self.is_spent.get(c as usize) != Some(&false) {
                return None;
            }
            let rim = [[a, b, c], [b, a, c]]
                .into_iter()
                .find(|&[p, q, r]| [[p, q], [q, r], [r, p]].into_iter().all(has_open_edge));
            return match rim {
                Some([p, q, r]) => Some(Step::Cap([r, q, p])),
                None => (are_open == [false; 2] && !is_open(c)).then_some(Step::Cut(c)),
            };
        }
        if are_open == [false; 2] && around(a).count() <= 3 && around(b).count() <= 3 {
            return Some(Step::Vanish);
        }
        let keeps_its_side = |[vertex, other]: [u32; 2]| {
            around(vertex).filter(|it| it.next != other && it.previous != other).all(|it| {
                let [p, q] = [it.next, it.previous].map(|it| mesh.at(it));
                let [old, new] = [mesh.at(vertex), place].map(|it| (p - it).cross(q - it));
                old.dot(new) >= LEAST_COSINE * (old.length_squared() * new.length_squared()).sqrt()
            })
        };
        (self.may_fold || keeps_its_side([a, b]) && keeps_its_side([b, a]))
            .then_some(Step::Collapse(place))
    }

    /// Returns how many faces it adds.
    fn take(&mut self, [a, b]: [u32; 2], step: Step) -> isize {
        let Self { mesh, quadrics, fans, .. } = self;
        let place = match step {
            Step::Cap(face) => {
                mesh.faces.push(face);
                return 1;
            }
            Step::Cut(c) => {
                let sides = [[a, b, c], [b, c, a], [c, a, b]].map(|[vertex, first, last]| {
                    let side =
                        fans.from(&mesh.faces, vertex, first).take_while(|it| it.next != last);
                    (vertex, side.map(|it| it.face).collect::<Vec<_>>())
                });
                let [p, q, r] = sides.map(|(vertex, faces)| {
                    quadrics.push(quadrics[vertex as usize]);
                    mesh.detach(vertex, &faces)
                });
                mesh.faces.extend([[r, q, p], [a, b, c]]);
                return 2;
            }
            Step::Collapse(place) => Some(place),
            Step::Tear | Step::Vanish => None,
        };
        let mut removed = 0;
        for index in fans.faces_of(b).iter().chain(fans.faces_of(a)) {
            let face = &mut mesh.faces[*index as usize];
            let [has_a, has_b] = [a, b].map(|it| face.contains(&it));
            if has_a && has_b || matches!(step, Step::Vanish) && (has_a || has_b) {
                (*face, removed) = (GONE, removed + 1);
            } else if place.is_some() {
                *face = face.map(|it| if it == b { a } else { it });
            }
        }
        if let Some(place) = place {
            let [a, b] = [a, b].map(|it| it as usize);
            let both = quadrics[a].joined(&quadrics[b], mesh.vertices[b] - mesh.vertices[a]);
            if !mesh.colours.is_empty() {
                mesh.colours[a] =
                    mesh.colours[a].lerp(mesh.colours[b], quadrics[b].area / both.area);
            }
            (quadrics[a], mesh.vertices[a]) = (both.moved(place - mesh.vertices[a]), place);
        }
        -removed
    }
}
