//! One damped Gauss-Newton step, with the points eliminated by the Schur complement (Triggs et al.
//! 2000, Bundle Adjustment: A Modern Synthesis).
//!
//! Poses and lenses are nodes of six unknowns each, the lenses last. A task owns a point, and
//! then a node's row, so no sum depends on the threads.

use nalgebra::{Matrix3, Matrix6, Matrix6x3, Vector3, Vector6};
use rayon::prelude::*;

use super::model::{Cameras, Point};
use super::residual::Objective;
use super::sparse::BlockSystem;

/// A pose or a lens, and 1 for each of its terms that may change.
#[derive(Clone, Copy)]
pub struct Node {
    pub index: usize,
    pub free: Vector6<f64>,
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
    pub pose_nodes: Vec<Option<Node>>,
    pub lens_nodes: Vec<Option<Node>>,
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

/// JᵀJ and Jᵀr of one photo's observations: by its pose, by its lens, and between them.
#[derive(Default)]
struct Own {
    blocks: [Matrix6<f64>; 2],
    gradients: [Vector6<f64>; 2],
    between: Matrix6<f64>,
}

impl Schur {
    pub fn new(
        cameras: &Cameras,
        points: &[Point],
        pose_nodes: Vec<Option<Node>>,
        lens_nodes: Vec<Option<Node>>,
    ) -> Self {
        let count = pose_nodes.iter().chain(&lens_nodes).flatten().count();
        let eliminated = |point: &Point| {
            let nodes_of =
                |photo: usize| [pose_nodes[photo], lens_nodes[cameras.calibration_of[photo]]];
            let mut nodes: Vec<_> = point
                .track
                .iter()
                .flat_map(|it| nodes_of(it.photo()))
                .flatten()
                .map(|it| it.index)
                .collect();
            nodes.sort_unstable();
            nodes.dedup();
            let links = nodes.into_iter().map(|node| (node, Matrix6x3::zeros())).collect();
            Eliminated { inverse: Matrix3::zeros(), gradient: Vector3::zeros(), links }
        };
        let eliminated: Vec<_> = points.par_iter().map(eliminated).collect();
        let (mut members, mut sightings) =
            (vec![Vec::new(); count], vec![Vec::new(); pose_nodes.len()]);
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
        Self { pose_nodes, lens_nodes, points: eliminated, members, sightings, system }
    }

    /// Nothing if the damping is too slight for the system to be solved.
    pub fn step(
        &mut self,
        cameras: &Cameras,
        points: &[Point],
        objective: Objective,
        damping: f64,
    ) -> Option<Step> {
        self.eliminate(cameras, points, objective, damping);
        let (rows, mut sides) = self.reduce(cameras, points, objective, damping);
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
        cameras: &Cameras,
        points: &[Point],
        objective: Objective,
        damping: f64,
    ) {
        let (pose_nodes, lens_nodes) = (&self.pose_nodes, &self.lens_nodes);
        self.points.par_iter_mut().zip(points).for_each(|(to, point)| {
            let (mut block, mut gradient) = (Matrix3::zeros(), Vector3::zeros());
            to.links.iter_mut().for_each(|link| link.1.fill(0.0));
            for seen in &point.track {
                let Some(it) = objective.linearise(cameras, point.position, seen) else { continue };
                block += it.jacobian_point.transpose() * it.jacobian_point;
                gradient += it.jacobian_point.transpose() * it.residual;
                let lens = lens_nodes[cameras.calibration_of[seen.photo()]];
                for (node, slopes) in
                    [(pose_nodes[seen.photo()], it.jacobian_pose), (lens, it.jacobian_lens)]
                {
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

    /// The rows of the nodes' system, and its right-hand side.
    fn reduce(
        &self,
        cameras: &Cameras,
        points: &[Point],
        objective: Objective,
        damping: f64,
    ) -> (Vec<Vec<f64>>, Vec<f64>) {
        let own = |sightings: &Vec<(u32, u32)>| {
            let mut own = Own::default();
            for &(point, place) in sightings {
                let point = &points[point as usize];
                let Some(it) =
                    objective.linearise(cameras, point.position, &point.track[place as usize])
                else {
                    continue;
                };
                for (side, slopes) in [it.jacobian_pose, it.jacobian_lens].iter().enumerate() {
                    own.blocks[side] += slopes.transpose() * slopes;
                    own.gradients[side] += slopes.transpose() * it.residual;
                }
                own.between += it.jacobian_pose.transpose() * it.jacobian_lens;
            }
            own
        };
        let owns: Vec<_> = self.sightings.par_iter().map(own).collect();
        let count = self.members.len();
        let mut starts = vec![(Matrix6::zeros(), Vector6::zeros(), None); count];
        let mut free = vec![Vector6::zeros(); count];
        for (photo, own) in owns.iter().enumerate() {
            let calibration = cameras.calibration_of[photo];
            let lens = self.lens_nodes[calibration];
            if let Some(node) = self.pose_nodes[photo] {
                starts[node.index] =
                    (own.blocks[0], own.gradients[0], lens.map(|it| (it.index, own.between)));
                free[node.index] = node.free;
            }
            if let Some(node) = lens {
                let (offsets, costs) = cameras.calibrations[calibration].pull();
                let costs = costs * self.sightings[photo].len() as f64;
                starts[node.index].0 += own.blocks[1] + Matrix6::from_diagonal(&costs);
                starts[node.index].1 += own.gradients[1] + costs.component_mul(&offsets);
                free[node.index] = node.free;
            }
        }
        let row = |slots: &mut Vec<usize>, node: usize| {
            let (columns, (own, mut gradient, between)) =
                (&self.system.columns[node], starts[node]);
            columns.iter().enumerate().for_each(|(slot, &column)| slots[column] = slot);
            let mut blocks = vec![Matrix6::zeros(); columns.len()];
            blocks[0] = own + Matrix6::from_diagonal(&own.diagonal()) * damping;
            between.inspect(|(lens, block)| blocks[slots[*lens]] = *block);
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
