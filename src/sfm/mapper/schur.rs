//! One damped Gauss-Newton step, with the points eliminated by the Schur complement (Triggs et al.
//! 2000, Bundle Adjustment: A Modern Synthesis). Poses, calibrations and families of lenses are
//! nodes of six unknowns each, in that order. A task owns a point, and then a node's row, so no sum
//! depends on the threads.

use std::ops::AddAssign;

use nalgebra::{Matrix3, Matrix6, Matrix6x3, SMatrix, Vector3, Vector6};
use rayon::prelude::*;

use super::anchors::Anchors;
use super::calibration::{OWN_TERMS, SHARED_TERMS, selection};
use super::model::{Cameras, Point};
use super::residual::Objective;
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
    system: BlockSystem,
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
        let system = BlockSystem::new(6, members.par_iter().map(row).collect());
        Self { nodes, points: eliminated, members, sightings, system }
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

    fn eliminate(
        &mut self,
        Problem { cameras, points, objective, anchors }: Problem,
        damping: f64,
    ) {
        let nodes = &self.nodes;
        self.points.par_iter_mut().zip(points).enumerate().for_each(|(index, (to, point))| {
            let anchored = anchors.points.get(index).map(|it| it.linearise(point.position));
            let (mut block, mut gradient) = anchored.unwrap_or_default();
            let objective = anchors.objective(index, objective);
            to.links.iter_mut().for_each(|link| link.1.fill(0.0));
            for seen in &point.track {
                let Some(it) = objective.linearise(cameras, point.position, seen) else { continue };
                block += it.jacobian_point.transpose() * it.jacobian_point;
                gradient += it.jacobian_point.transpose() * it.residual;
                for (node, slopes) in nodes[seen.photo()].iter().zip(&it.jacobians) {
                    let Some(node) = node else { continue };
                    let place = to.links.partition_point(|link| link.0 < node.index);
                    to.links[place].1 += slopes.transpose() * it.jacobian_point;
                }
            }
            // Alike along every axis, so that the world's axes do not matter.
            block += Matrix3::identity() * (block.trace() * (damping / 30.0 + 1e-9) + 1e-30);
            to.inverse = block.cholesky().and_then(|it| it.l().try_inverse()).unwrap_or_default();
            to.gradient = to.inverse * gradient;
            to.links.iter_mut().for_each(|link| link.1 *= to.inverse.transpose());
        });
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
                let slopes = it.jacobians[a].transpose();
                own.gradients[a] += slopes * it.residual;
                moving[rank..].iter().for_each(|&b| own.blocks[a][b] += slopes * it.jacobians[b]);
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
        let (mut photos_of, mut free) = (vec![Vec::new(); count], vec![Vector6::zeros(); count]);
        for (photo, nodes) in
            self.nodes.iter().enumerate().filter(|it| !self.sightings[it.0].is_empty())
        {
            for (role, node) in
                nodes.iter().enumerate().filter_map(|(role, it)| Some((role, (*it)?)))
            {
                photos_of[node.index].push((photo, role));
                free[node.index] = node.free;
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
            for &(point, place) in &self.members[node] {
                let point = &self.points[point as usize];
                let links = &point.links[place as usize..];
                gradient -= links[0].1 * point.gradient;
                links.iter().for_each(|(other, link)| {
                    subtract_product(&mut blocks[slots[*other]], &links[0].1, link)
                });
            }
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

/// `to` −= a·bᵀ. Most of the time is spent here, and plain arrays vectorise best.
#[inline]
fn subtract_product(to: &mut Matrix6<f64>, a: &Matrix6x3<f64>, b: &Matrix6x3<f64>) {
    let ([x, y, z], b) = (&a.data.0, &b.data.0);
    for (column, to) in to.data.0.iter_mut().enumerate() {
        for row in 0..6 {
            to[row] -= x[row] * b[0][column] + y[row] * b[1][column] + z[row] * b[2][column];
        }
    }
}
