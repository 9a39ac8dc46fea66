//! One damped Gauss-Newton step, with the points eliminated by the Schur complement (Triggs et al.
//! 2000, Bundle Adjustment: A Modern Synthesis). Poses, calibrations and families of lenses are
//! nodes of six unknowns each, in that order. A task owns a point, and then a node's row, so no sum
//! depends on the threads.

use std::ops::AddAssign;

use glam::DVec3;
use multiversion::multiversion;
use nalgebra::{Matrix3, Matrix6, Matrix6x3, SMatrix, Vector3, Vector6};
use rayon::prelude::*;

use super::anchors::Anchors;
use super::calibration::{OWN_TERMS, SHARED_TERMS, selection};
use super::model::{Cameras, Point};
use super::residual::{Linearised, Objective};
use super::sparse::BlockSystem;

/// A pose or a lens, and 1 for each of its terms that may change.
#[derive(Clone, Copy)]
pub struct Node {
    pub index: usize,
    pub free: Vector6<f64>,
}

/// Those of a photo's pose, calibration and family.
pub type Nodes = [Option<Node>; 3];

/// What is minimised.
#[derive(Clone, Copy)]
pub struct Problem<'a> {
    pub cameras: &'a Cameras,
    pub points: &'a [Point],
    pub objective: Objective,
    pub anchors: &'a Anchors,
}

impl Problem<'_> {
    /// The damped block and the gradient of a point at `position`. `visit` gets each observation's
    /// photo and its linearisation.
    #[inline(always)]
    fn point_terms(
        &self,
        (index, position): (usize, DVec3),
        damping: f64,
        mut visit: impl FnMut(usize, &Linearised),
    ) -> (Matrix3<f64>, Vector3<f64>) {
        let anchored = self.anchors.points.get(index).map(|it| it.linearise(position));
        let (mut block, mut gradient) = anchored.unwrap_or_default();
        let objective = self.anchors.objective(index, self.objective);
        for seen in &self.points[index].track {
            let Some(it) = objective.linearise(self.cameras, position, seen) else { continue };
            let (slopes, [x, y]) = (&it.jacobian_point, it.residual);
            add_product(&mut block.data.0, slopes, slopes);
            add_product(&mut gradient.data.0, slopes, &[[x], [y]]);
            visit(seen.photo(), &it);
        }
        // Alike along every axis, so that the world's axes do not matter.
        (block + Matrix3::identity() * (block.trace() * (damping / 30.0 + 1e-9) + 1e-30), gradient)
    }

    /// The step of a point from `position`, with the cameras held.
    pub fn point_step(&self, index: usize, position: DVec3) -> DVec3 {
        let (block, gradient) = self.point_terms((index, position), 1e-4, |_, _| ());
        block.try_inverse().map_or(DVec3::ZERO, |it| -DVec3::from((it * gradient).data.0[0]))
    }
}

/// With V = L·Lᵀ for the point's own block, and W for its block with a node.
struct Eliminated {
    /// L⁻¹.
    inverse: Matrix3<f64>,
    /// L⁻¹ times its gradient.
    gradient: Vector3<f64>,
    /// W·L⁻ᵀ for each node that sees it, in order.
    links: Vec<(usize, Matrix6x3<f64>)>,
}

pub struct Schur {
    /// By photo.
    pub nodes: Vec<Nodes>,
    points: Vec<Eliminated>,
    /// For each node, its points and its place among their links.
    members: Vec<Vec<(u32, u32)>>,
    /// For each photo, its points and its place in their tracks.
    pub sightings: Vec<Vec<(u32, u32)>>,
    /// By node.
    free: Vec<Vector6<f64>>,
    system: BlockSystem<6>,
}

pub struct Step {
    pub nodes: Vec<Vector6<f64>>,
    pub points: Vec<Vector3<f64>>,
}

/// JᵀJ, from the diagonal on, and Jᵀr of one photo's observations and priors, by its three nodes.
#[derive(Default)]
struct Own {
    blocks: [[Matrix6<f64>; 3]; 3],
    gradients: [Vector6<f64>; 3],
}

impl Schur {
    pub fn new(points: &[Point], nodes: Vec<Nodes>) -> Self {
        let count = nodes.iter().flatten().flatten().map(|it| it.index + 1).max().unwrap_or(0);
        let eliminated = |point: &Point| {
            let mut nodes: Vec<_> = point
                .track
                .iter()
                .flat_map(|it| nodes[it.photo()])
                .flatten()
                .map(|it| it.index)
                .collect();
            nodes.sort_unstable();
            nodes.dedup();
            let links = nodes.into_iter().map(|node| (node, Matrix6x3::zeros())).collect();
            Eliminated { inverse: Matrix3::zeros(), gradient: Vector3::zeros(), links }
        };
        let eliminated: Vec<_> = points.par_iter().map(eliminated).collect();
        let (mut members, mut sightings) = (vec![Vec::new(); count], vec![Vec::new(); nodes.len()]);
        for (index, (point, it)) in (0..).zip(points.iter().zip(&eliminated)) {
            (0..).zip(&it.links).for_each(|(place, link)| members[link.0].push((index, place)));
            (0..)
                .zip(&point.track)
                .for_each(|(place, seen)| sightings[seen.photo()].push((index, place)));
        }
        let row = |members: &Vec<(u32, u32)>| {
            let mut is_linked = vec![false; count];
            for &(point, place) in members {
                eliminated[point as usize].links[place as usize..]
                    .iter()
                    .for_each(|link| is_linked[link.0] = true);
            }
            (0..count).filter(|&node| is_linked[node]).collect()
        };
        let mut free = vec![Vector6::zeros(); count];
        nodes.iter().flatten().flatten().for_each(|it| free[it.index] = it.free);
        let is_free = |unknown: usize| free[unknown / 6][unknown % 6] > 0.0;
        let system = BlockSystem::new(members.par_iter().map(row).collect(), is_free);
        Self { nodes, points: eliminated, members, sightings, free, system }
    }

    /// Nothing if the damping is too slight for the system to be solved.
    pub fn step(&mut self, problem: Problem, damping: f64) -> Option<Step> {
        self.eliminate(problem, damping);
        let (rows, mut sides) = self.reduce(problem, damping);
        self.system.solve(&rows, &mut sides, 0.02)?;
        let nodes: Vec<_> = sides.chunks(6).map(Vector6::from_column_slice).collect();
        let substitute = |it: &Eliminated| {
            let pull = it
                .links
                .iter()
                .fold(it.gradient, |sum, (node, link)| sum + link.tr_mul(&nodes[*node]));
            -it.inverse.tr_mul(&pull)
        };
        Some(Step { points: self.points.par_iter().map(substitute).collect(), nodes })
    }

    fn eliminate(&mut self, problem: Problem, damping: f64) {
        let nodes = &self.nodes;
        self.points.par_iter_mut().zip(problem.points).enumerate().for_each(
            |(index, (to, point))| {
                to.links.iter_mut().for_each(|link| link.1.fill(0.0));
                let (block, gradient) =
                    problem.point_terms((index, point.position), damping, |photo, it| {
                        for (node, slopes) in nodes[photo].iter().zip(&it.jacobians) {
                            let Some(node) = node else { continue };
                            let place = to.links.partition_point(|link| link.0 < node.index);
                            add_product(&mut to.links[place].1.data.0, slopes, &it.jacobian_point);
                        }
                    });
                to.inverse =
                    block.cholesky().and_then(|it| it.l().try_inverse()).unwrap_or_default();
                to.gradient = to.inverse * gradient;
                let transposed = to.inverse.data.0;
                for (_, link) in &mut to.links {
                    let before = std::mem::take(link);
                    add_product(&mut link.data.0, &before.data.0, &transposed);
                }
            },
        );
    }

    fn own(&self, Problem { cameras, points, objective, anchors }: Problem, photo: usize) -> Own {
        let (mut own, sightings) = (Own::default(), &self.sightings[photo]);
        let moving: Vec<_> = (0..3).filter(|&it| self.nodes[photo][it].is_some()).collect();
        for &(point, place) in sightings.iter().filter(|_| !moving.is_empty()) {
            let (objective, point) =
                (anchors.objective(point as usize, objective), &points[point as usize]);
            let Some(it) =
                objective.linearise(cameras, point.position, &point.track[place as usize])
            else {
                continue;
            };
            for (rank, &a) in moving.iter().enumerate() {
                let (slopes, [x, y]) = (&it.jacobians[a], it.residual);
                add_product(&mut own.gradients[a].data.0, slopes, &[[x], [y]]);
                for &b in &moving[rank..] {
                    add_product(&mut own.blocks[a][b].data.0, slopes, &it.jacobians[b]);
                }
            }
        }
        let (offsets, costs) = cameras.calibrations[cameras.calibration_of[photo]].pull();
        let selections = [selection(&[]), selection(&OWN_TERMS), selection(&SHARED_TERMS)];
        for a in 1..3 {
            let weighted =
                selections[a].transpose() * SMatrix::from_diagonal(&costs) * sightings.len() as f64;
            own.gradients[a] += weighted * offsets;
            (a..3).for_each(|b| own.blocks[a][b] += weighted * selections[b]);
        }
        if let Some((anchor, pose)) = anchors.camera(photo).zip(cameras.poses[photo]) {
            let (block, gradient) = anchor.linearise(pose.position);
            own.blocks[0][0].fixed_view_mut::<3, 3>(3, 3).add_assign(block);
            own.gradients[0].fixed_rows_mut::<3>(3).add_assign(gradient);
        }
        own
    }

    /// The rows of the nodes' system, and its right-hand side.
    fn reduce(&self, problem: Problem, damping: f64) -> (Vec<Vec<f64>>, Vec<f64>) {
        let owns: Vec<_> =
            (0..self.nodes.len()).into_par_iter().map(|it| self.own(problem, it)).collect();
        let count = self.members.len();
        let (mut photos_of, free) = (vec![Vec::new(); count], &self.free);
        for (photo, nodes) in
            self.nodes.iter().enumerate().filter(|it| !self.sightings[it.0].is_empty())
        {
            for (role, node) in
                nodes.iter().enumerate().filter_map(|(role, it)| Some((role, (*it)?)))
            {
                photos_of[node.index].push((photo, role));
            }
        }
        let row = |slots: &mut Vec<usize>, node: usize| {
            let (columns, mut gradient) = (&self.system.columns[node], Vector6::zeros());
            columns.iter().enumerate().for_each(|(slot, &column)| slots[column] = slot);
            let mut blocks = vec![Matrix6::zeros(); columns.len()];
            for &(photo, role) in &photos_of[node] {
                gradient += owns[photo].gradients[role];
                for (other, block) in
                    self.nodes[photo].iter().zip(&owns[photo].blocks[role]).skip(role)
                {
                    other.inspect(|it| blocks[slots[it.index]] += block);
                }
            }
            let damped = Matrix6::from_diagonal(&blocks[0].diagonal()) * damping;
            blocks[0] += damped;
            let point =
                |&(point, place): &(u32, u32)| (&self.points[point as usize], place as usize);
            subtract_points(
                &mut blocks,
                &mut gradient,
                slots,
                self.members[node].iter().map(point),
            );
            for (block, &column) in blocks.iter_mut().zip(columns) {
                block.component_mul_assign(&(free[node] * free[column].transpose()));
            }
            blocks[0] += Matrix6::from_diagonal(&free[node].map(|it| 1.0 - it + 1e-12));
            let values: Vec<f64> =
                blocks.iter().flat_map(|block| block.data.0.as_flattened()).copied().collect();
            (values, (-gradient.component_mul(&free[node])).data.0[0])
        };
        let (rows, sides): (_, Vec<_>) =
            (0..count).into_par_iter().with_max_len(1).map_init(|| vec![0; count], row).unzip();
        (rows, sides.into_flattened())
    }
}

/// Takes the eliminated points off a node's row. Each comes with the node's place among its links,
/// and `slots` gives each node's block. Most of the time is spent here.
#[multiversion(targets("x86_64+avx2"))]
fn subtract_points<'a>(
    blocks: &mut [Matrix6<f64>],
    gradient: &mut Vector6<f64>,
    slots: &[usize],
    points: impl Iterator<Item = (&'a Eliminated, usize)>,
) {
    for (point, place) in points {
        let negated = -point.links[place].1;
        *gradient += negated * point.gradient;
        for (other, link) in &point.links[place..] {
            add_product(&mut blocks[slots[*other]].data.0, &negated.data.0, &link.data.0);
        }
    }
}

/// `to` += A·Bᵀ, each given by its columns. Plain arrays vectorise better than nalgebra's products.
#[inline(always)]
fn add_product<const ROWS: usize, const COLUMNS: usize, const INNER: usize>(
    to: &mut [[f64; ROWS]; COLUMNS],
    a: &[[f64; ROWS]; INNER],
    b: &[[f64; COLUMNS]; INNER],
) {
    for (column, to) in to.iter_mut().enumerate() {
        let mut sums = *to;
        for (a, b) in a.iter().zip(b) {
            for (sum, a) in sums.iter_mut().zip(a) {
                *sum += a * b[column];
            }
        }
        *to = sums;
    }
}
