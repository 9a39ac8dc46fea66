//! Bundle adjustment: moving cameras, lenses and points until they fit the observations, by
//! Levenberg-Marquardt. The damping also fixes the gauge: the model's position, rotation and scale.

use anyhow::Result;
use glam::DVec3;
use nalgebra::Vector6;
use rayon::prelude::*;

use super::model::{Cameras, Point};
use super::residual::Objective;
use super::schur::{Node, Schur, Step};
use crate::sfm::progress::Watch;

/// A lens needs this many photos before its second radial term and its principal point are fitted.
const PHOTOS_FOR_TERM: [usize; 6] = [1, 1, 4, 8, 8, 8];

#[derive(Clone, Copy)]
pub struct Adjustment<'a> {
    pub objective: Objective,
    pub turns: bool,
    /// How many of each lens's terms may change, from the focal length on.
    pub lens_terms: usize,
    /// The photos that move, if not all.
    pub moving: Option<&'a [bool]>,
    pub most_steps: usize,
    /// It stops when a step gains less than this share of the cost.
    pub tolerance: f64,
}

impl Adjustment<'_> {
    pub const USUAL: Self = Self {
        objective: Objective { by_angle: false, scale: 1.0 },
        turns: true,
        lens_terms: 3,
        moving: None,
        most_steps: 15,
        tolerance: 1e-3,
    };

    /// Returns the cost that it ends with.
    pub fn run(&self, cameras: &mut Cameras, points: &mut [Point], watch: &Watch) -> Result<f64> {
        let (pose_nodes, lens_nodes) = self.nodes(cameras, points);
        if pose_nodes.iter().all(Option::is_none) {
            return Ok(0.0);
        }
        let mut schur = Schur::new(cameras, points, pose_nodes, lens_nodes);
        let (mut cost, mut damping) = (self.cost(cameras, points, &schur, None), 1e-4);
        for _ in 0..self.most_steps {
            watch.check()?;
            let trial = schur.step(cameras, points, self.objective, damping).map(|mut step| {
                let moved = moved(cameras, &schur, &step);
                if self.objective.by_angle {
                    self.curb(&moved, points, &mut step);
                }
                (self.cost(&moved, points, &schur, Some(&step)), moved, step)
            });
            let Some((lower, moved, step)) = trial.filter(|trial| trial.0 < cost) else {
                damping *= 30.0;
                continue;
            };
            *cameras = moved;
            points
                .par_iter_mut()
                .zip(step.points)
                .for_each(|(it, step)| it.position += DVec3::from(step.data.0[0]));
            let has_settled = cost - lower < self.tolerance * cost;
            (cost, damping) = (lower, (damping / 10.0).max(1e-9));
            if has_settled {
                break;
            }
        }
        Ok(cost)
    }

    /// The nodes of the poses and of the lenses that see a point and may move.
    fn nodes(&self, cameras: &Cameras, points: &[Point]) -> (Vec<Option<Node>>, Vec<Option<Node>>) {
        let mut sees = vec![false; cameras.poses.len()];
        points.iter().flat_map(|point| &point.track).for_each(|seen| sees[seen.photo()] = true);
        let mut photos_of = vec![0; cameras.calibrations.len()];
        (0..sees.len())
            .filter(|&it| sees[it])
            .for_each(|photo| photos_of[cameras.calibration_of[photo]] += 1);
        let mut indices = 0..;
        let mut node = |is_free: &dyn Fn(usize) -> bool| {
            let free = Vector6::from_fn(|term, _| f64::from(is_free(term)));
            (free.sum() > 0.0).then(|| Node { index: indices.next().expect("it never ends"), free })
        };
        let moves = |photo: usize| sees[photo] && self.moving.is_none_or(|it| it[photo]);
        let poses = (0..sees.len())
            .map(|photo| node(&|term| moves(photo) && (self.turns || term >= 3)))
            .collect();
        let lenses = cameras.calibrations.iter().zip(photos_of).map(|(it, photos)| {
            node(&|term| term < self.lens_terms && it.free[term] && photos >= PHOTOS_FOR_TERM[term])
        });
        (poses, lenses.collect())
    }

    /// From a rough start, a point with little parallax can overshoot by far. That must not hold
    /// back all the others.
    fn curb(&self, cameras: &Cameras, points: &[Point], step: &mut Step) {
        points.par_iter().zip(&mut step.points).for_each(|(point, step)| {
            let cost = |share: f64| -> f64 {
                let position = point.position + share * DVec3::from(step.data.0[0]);
                point.track.iter().map(|seen| self.objective.cost(cameras, position, seen)).sum()
            };
            let shares = [1.0, 0.3, 0.0].map(|share| (share, cost(share)));
            *step *= shares.into_iter().min_by(|a, b| a.1.total_cmp(&b.1)).map_or(0.0, |it| it.0);
        });
    }

    /// With the points where `step` would put them.
    fn cost(&self, cameras: &Cameras, points: &[Point], schur: &Schur, step: Option<&Step>) -> f64 {
        let of_point = |(index, point): (usize, &Point)| -> f64 {
            let position =
                point.position + step.map_or(DVec3::ZERO, |it| it.points[index].data.0[0].into());
            point.track.iter().map(|seen| self.objective.cost(cameras, position, seen)).sum()
        };
        let of_prior = |(photo, sightings): (usize, &Vec<_>)| {
            let (offsets, costs) = cameras.calibrations[cameras.calibration_of[photo]].pull();
            sightings.len() as f64 * offsets.component_mul(&offsets).dot(&costs)
        };
        let costs: Vec<_> = points.par_iter().enumerate().map(of_point).collect();
        costs.into_iter().chain(schur.sightings.iter().enumerate().map(of_prior)).sum()
    }
}

fn moved(cameras: &Cameras, schur: &Schur, step: &Step) -> Cameras {
    let mut cameras = cameras.clone();
    for (pose, node) in cameras.poses.iter_mut().zip(&schur.pose_nodes) {
        if let (Some(pose), Some(node)) = (pose, node) {
            let [rotation, translation] = bytemuck::cast(step.nodes[node.index].data.0[0]);
            *pose = pose.moved(rotation, translation);
        }
    }
    for (calibration, node) in cameras.calibrations.iter_mut().zip(&schur.lens_nodes) {
        if let Some(node) = node {
            calibration.lens = calibration.lens.moved(step.nodes[node.index].into());
        }
    }
    cameras
}
