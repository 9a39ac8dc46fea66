//! Simplifying by edge collapses that keep a mesh manifold, and closed if it was.
//!
//! In each pass every vertex finds its cheapest step, on all cores, and the cheapest third are
//! taken. An edge can collapse only if its ends share no neighbour but those of its faces (Dey et
//! al. 1999). Where they do, there is a handle or a hole as small as a face, and the step removes
//! that instead. A large mesh begins in slabs, which take their steps side by side.

use anyhow::Result;
use arrayvec::ArrayVec;
use glam::Vec3;
use rayon::prelude::*;

use super::fans::{Fans, GONE};
use super::quadric::Quadric;
use super::slabs::Slab;
use super::triangles::Triangles;
use crate::core::{Reporter, quantile};

const SHARE_A_PASS: f64 = 0.35;
/// A change of colour from black to white costs as much as a move by this share of the edge.
const COLOUR_WEIGHT: f32 = 1.0;
/// A face may not turn to a smaller cosine than this.
const LEAST_COSINE: f32 = 0.1;
/// Cutting a handle costs as much as a move by this share of its girth.
const CUT: f32 = 0.15;
const MOST_NEIGHBOURS: usize = 48;
/// The faces of a slab. Slabs are joined again once they have this many times the faces wanted,
/// or a pass removes less than a share of theirs, so that their seams are simplified too.
const SLAB: usize = 1 << 16;
const JOINED_AT: (f64, f64) = (1.5, 0.05);

/// A step's cost, its edge, and the place that the edge would collapse to.
type Offer = (f32, [u32; 2], Vec3);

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

struct Simplifier {
    slab: Slab,
    fans: Fans,
    is_spent: Vec<bool>,
    /// Whether faces may turn over, as a last resort.
    may_fold: bool,
}

impl Triangles {
    /// To at most `most` faces, keeping the shape and the edges between colours.
    pub fn simplify(&mut self, most: usize, reporter: &Reporter) -> Result<()> {
        self.simplify_in_slabs(most, SLAB, reporter)
    }

    pub(super) fn simplify_in_slabs(
        &mut self,
        most: usize,
        slab: usize,
        reporter: &Reporter,
    ) -> Result<()> {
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
        let mut whole = Slab { mesh: std::mem::take(self), quadrics, seams: Vec::new() };
        let report = |faces: usize| {
            reporter.progress(
                "simplifying",
                "face",
                first.saturating_sub(faces.max(most)),
                first - most,
            )
        };

        let enough = (JOINED_AT.0 * most as f64) as usize;
        if first > enough.max(4 * slab) {
            let mut slabs: Vec<_> = std::mem::take(&mut whole)
                .split(slab)
                .into_par_iter()
                .map(Simplifier::new)
                .collect();
            let (mut faces, mut before) = (first, usize::MAX);
            while faces > enough && (faces as f64) < (1.0 - JOINED_AT.1) * before as f64 {
                pass(&mut slabs, most, 0);
                (before, faces) = (faces, slabs.iter().map(|it| it.slab.mesh.faces.len()).sum());
                report(faces)?;
            }
            whole = Slab::join(slabs.into_iter().map(|it| it.slab));
        }

        let mut it = Simplifier::new(whole);
        while it.slab.mesh.faces.len() > most {
            let before = it.slab.mesh.faces.len();
            let steps = pass(std::slice::from_mut(&mut it), most, most);
            if steps == 0 && it.may_fold {
                it.slab.mesh.faces.truncate(most);
                it = Simplifier::new(it.slab);
            }
            it.may_fold = 200 * steps < before - most;
            report(it.slab.mesh.faces.len())?;
        }
        *self = it.slab.mesh;
        Ok(())
    }
}

/// Takes the cheapest steps of all the slabs, towards `most` faces in all. None stops before it has
/// only `fewest`. Returns how many steps they took.
fn pass(slabs: &mut [Simplifier], most: usize, fewest: usize) -> usize {
    let offers: Vec<_> = slabs.par_iter_mut().map(Simplifier::offers).collect();
    let faces: usize = slabs.iter().map(|it| it.slab.mesh.faces.len()).sum();
    let count: usize = offers.iter().map(Vec::len).sum();
    let share = (0.7 * (faces - most + most / 100 + 2) as f64 / count as f64).min(SHARE_A_PASS);
    let some = offers.iter().flat_map(|it| it.iter().step_by(count / 100_000 + 1));
    let limit = quantile(some.map(|it| it.0.into()), share) as f32;
    let accept = |(it, offers): (&mut Simplifier, Vec<Offer>)| {
        let steps = it.accept(offers.into_iter().filter(|it| it.0 <= limit), fewest);
        *it = Simplifier { may_fold: it.may_fold, ..Simplifier::new(std::mem::take(&mut it.slab)) };
        steps
    };
    slabs.par_iter_mut().zip(offers).map(accept).sum()
}

impl Simplifier {
    /// Drops what is gone, and parts the fans that only touch.
    fn new(mut slab: Slab) -> Self {
        let kept = slab.mesh.compact();
        slab.quadrics = kept.par_iter().map(|&it| slab.quadrics[it]).collect();
        slab.seams = kept.into_iter().map(|it| slab.seam(it as u32)).collect();
        let Slab { mesh, quadrics, seams } = &mut slab;
        let mut fans = mesh.fans();
        // The other slabs have the rest of a seam's fans.
        let copied = mesh.part_fans(&fans, |it| seams[it as usize].is_none());
        if !copied.is_empty() {
            copied.into_iter().for_each(|it| quadrics.push(quadrics[it as usize]));
            fans = mesh.fans();
        }
        let is_spent =
            (0..slab.mesh.vertices.len() as u32).map(|it| slab.seam(it).is_some()).collect();
        Self { slab, fans, is_spent, may_fold: false }
    }

    /// A plane across each open edge keeps the outline in place.
    fn hold_open_edges(&mut self) {
        let (mesh, fans) = (&self.slab.mesh, &self.fans);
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
            for end in ends.into_iter().filter(|&it| !self.is_spent[it as usize]) {
                self.slab.quadrics[end as usize].add_plane(normal, 0.2 * area);
            }
        }
    }

    fn offers(&mut self) -> Vec<Offer> {
        self.hold_open_edges();
        let vertices = (0..self.is_spent.len() as u32).into_par_iter().with_min_len(4096);
        vertices
            .filter(|&it| !self.is_spent[it as usize])
            .filter_map(|it| self.cheapest(it))
            .collect()
    }

    /// Returns how many steps it took.
    fn accept(&mut self, offers: impl Iterator<Item = Offer>, fewest: usize) -> usize {
        let (mut faces, mut steps) = (self.slab.mesh.faces.len(), 0);
        for (_, ends @ [a, b], place) in offers {
            if faces <= fewest || ends.iter().any(|&it| self.is_spent[it as usize]) {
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

    /// A vertex's cheapest step towards a later vertex.
    fn cheapest(&self, a: u32) -> Option<Offer> {
        let Slab { mesh, quadrics, .. } = &self.slab;
        let corners = self.fans.around(&mesh.faces, a);
        let is_open = self.fans.open(&mesh.faces, a).next().is_some();
        let others = corners
            .clone()
            .map(|it| it.next)
            .chain(corners.map(|it| it.previous).filter(|_| is_open));
        let offer = |b: u32| {
            let ([own, other], edge) =
                ([a, b].map(|it| &quadrics[it as usize]), mesh.at(b) - mesh.at(a));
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
        let mut offers: ArrayVec<_, MOST_NEIGHBOURS> = others
            .filter(|&it| it > a && !self.is_spent[it as usize])
            .take(MOST_NEIGHBOURS)
            .map(offer)
            .collect();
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
                Some(Step::Cut(c)) => cost + (CUT * girth(c)).powi(2) * quadrics[a as usize].area,
                Some(_) => cost,
                None => continue,
            };
            best = best.filter(|it| it.0 <= cost).or(Some((cost, ends, place)));
        }
        best
    }

    fn step(&self, [a, b]: [u32; 2], place: Vec3) -> Option<Step> {
        let (mesh, faces) = (&self.slab.mesh, &self.slab.mesh.faces[..]);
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
        let Self { slab: Slab { mesh, quadrics, .. }, fans, .. } = self;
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
