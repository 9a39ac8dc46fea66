//! Bundle adjustment: moving cameras, lenses and points until they fit the observations, by
//! Levenberg-Marquardt. The damping also fixes the gauge: the model's position, rotation and scale.

use anyhow::Result;
use glam::DVec3;
use nalgebra::Vector6;
use rayon::prelude::*;

use super::anchors::Anchors;
use super::calibration::{Calibration, Freedom, OWN_TERMS, SHARED_TERMS, selection};
use super::model::{Cameras, Point};
use super::residual::Objective;
use super::schur::{Node, Nodes, Problem, Schur, Step};
use crate::sfm::progress::Watch;

/// An exact adjustment trusts this share of the observations, and any within so many pixels.
const TRUSTED_SHARE: f64 = 0.3;
const LEAST_NOISE: f64 = 0.1;
/// A point may have overshot if a step multiplies its cost by this.
const OVERSHOT: f64 = 1.2;

#[derive(Clone, Copy)]
pub struct Adjustment<'a> {
    pub objective: Objective,
    pub turns: bool,
    pub moves_lenses: bool,
    pub anchors: &'a Anchors,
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
        moves_lenses: true,
        anchors: Anchors::NONE,
        moving: None,
        most_steps: 15,
        tolerance: 1e-3,
    };

    /// For a trial, or between other changes.
    pub const BRIEF: Self = Self { most_steps: 3, ..Self::USUAL };

    /// For a model that is nearly there. A feature's position drifts a little with the viewpoint,
    /// so only the observations with the least error count in full.
    pub fn exact(cameras: &Cameras, points: &[Point], tolerance: f64) -> Self {
        let scale = cameras.usual_error(points, TRUSTED_SHARE).max(LEAST_NOISE);
        Self { objective: Objective { by_angle: false, scale }, tolerance, ..Self::USUAL }
    }

    /// Returns the cost that it ends with.
    pub fn run(&self, cameras: &mut Cameras, points: &mut [Point], watch: &Watch) -> Result<f64> {
        let nodes = self.nodes(cameras, points);
        if nodes.iter().all(|it| it[0].is_none()) {
            return Ok(0.0);
        }
        let mut schur = Schur::new(points, nodes);
        let of_point = |(index, point): (usize, &Point)| {
            self.point_cost(cameras, index, point, point.position)
        };
        let mut costs: Vec<_> = points.par_iter().enumerate().map(of_point).collect();
        let (mut cost, mut damping) = (self.cost(cameras, &schur, &costs), 1e-4);
        for _ in 0..self.most_steps {
            watch.check()?;
            let problem =
                Problem { cameras, points, objective: self.objective, anchors: self.anchors };
            let trial = schur.step(problem, damping).map(|step| {
                let moved = moved(cameras, &schur, &step);
                let (positions, costs) = self.moved_points(&moved, points, &step, &costs);
                (self.cost(&moved, &schur, &costs), moved, positions, costs)
            });
            let Some((lower, moved, positions, lower_costs)) = trial.filter(|it| it.0 < cost)
            else {
                damping *= 30.0;
                continue;
            };
            (*cameras, costs) = (moved, lower_costs);
            points.iter_mut().zip(positions).for_each(|(it, position)| it.position = position);
            let has_settled = cost - lower < self.tolerance * cost;
            (cost, damping) = (lower, (damping / 10.0).max(1e-9));
            if has_settled {
                break;
            }
        }
        Ok(cost)
    }

    /// Each photo's nodes, of those that see a point and may move.
    fn nodes(&self, cameras: &Cameras, points: &[Point]) -> Vec<Nodes> {
        let mut sees = vec![false; cameras.poses.len()];
        points.iter().flat_map(|point| &point.track).for_each(|seen| sees[seen.photo()] = true);
        let mut is_used = vec![false; cameras.calibrations.len()];
        let mut members = vec![(0, Freedom::default()); cameras.new_family()];
        for photo in (0..sees.len()).filter(|&it| sees[it] && self.moves_lenses) {
            let Calibration { family, free, .. } =
                cameras.calibrations[cameras.calibration_of[photo]];
            is_used[cameras.calibration_of[photo]] = true;
            members[family] = (members[family].0 + 1, free);
        }
        let mut indices = 0..;
        let mut node = |free: [bool; 6]| {
            free.contains(&true).then(|| Node {
                index: indices.next().expect("it never ends"),
                free: free.map(f64::from).into(),
            })
        };
        let moves = |photo: usize| sees[photo] && self.moving.is_none_or(|it| it[photo]);
        let pose =
            |photo: usize| std::array::from_fn(|term| moves(photo) && (self.turns || term >= 3));
        let poses: Vec<_> = (0..sees.len()).map(|photo| node(pose(photo))).collect();
        let owns = cameras.calibrations.iter().zip(is_used);
        let owns: Vec<_> =
            owns.map(|(it, is_used)| node(it.free.own().map(|it| it && is_used))).collect();
        let families: Vec<_> =
            members.iter().map(|(photos, free)| node(free.shared(*photos))).collect();
        let of_photo =
            |(pose, &it): (_, &usize)| [pose, owns[it], families[cameras.calibrations[it].family]];
        poses.into_iter().zip(&cameras.calibration_of).map(of_photo).collect()
    }

    /// Each point's next position and its cost there. A long step, such as a change of focal length
    /// along a corridor, leaves the points off their best places by more than it gains, so each
    /// then takes a step of its own (Jeong et al. 2012, Pushing the Envelope of Modern Methods for
    /// Bundle Adjustment). One with little parallax can overshoot by far, and may go less far.
    fn moved_points(
        &self,
        cameras: &Cameras,
        points: &[Point],
        step: &Step,
        costs: &[f64],
    ) -> (Vec<DVec3>, Vec<f64>) {
        let problem = Problem { cameras, points, objective: self.objective, anchors: self.anchors };
        let moved = |(index, point): (usize, &Point)| {
            let at = |position: DVec3| (position, self.point_cost(cameras, index, point, position));
            let cheaper = |a: (DVec3, f64), b: (DVec3, f64)| if b.1 < a.1 { b } else { a };
            let step = DVec3::from(step.points[index].data.0[0]);
            let mut best = at(point.position + step);
            if best.1 > OVERSHOT * costs[index] || self.objective.by_angle {
                best = [0.3, 0.0]
                    .map(|it| at(point.position + it * step))
                    .into_iter()
                    .fold(best, cheaper);
            }
            if best.1 > costs[index] {
                best = cheaper(best, at(best.0 + problem.point_step(index, best.0)));
            }
            best
        };
        points.par_iter().enumerate().map(moved).unzip()
    }

    fn point_cost(&self, cameras: &Cameras, index: usize, point: &Point, position: DVec3) -> f64 {
        let objective = self.anchors.objective(index, self.objective);
        let errors = point.track.iter().map(|seen| objective.cost(cameras, position, seen));
        errors.chain(self.anchors.points.get(index).map(|it| it.cost(position))).sum()
    }

    /// The points' `costs`, and those of the priors on the cameras.
    fn cost(&self, cameras: &Cameras, schur: &Schur, costs: &[f64]) -> f64 {
        let of_prior = |(photo, sightings): (usize, &Vec<_>)| {
            let (offsets, costs) = cameras.calibrations[cameras.calibration_of[photo]].pull();
            let anchored = self.anchors.camera(photo).zip(cameras.poses[photo]);
            sightings.len() as f64 * offsets.component_mul(&offsets).dot(&costs)
                + anchored.map_or(0.0, |(it, pose)| it.cost(pose.position))
        };
        costs.iter().copied().chain(schur.sightings.iter().enumerate().map(of_prior)).sum()
    }
}

fn moved(cameras: &Cameras, schur: &Schur, step: &Step) -> Cameras {
    let mut cameras = cameras.clone();
    let of = |node: Option<Node>| node.map_or(Vector6::zeros(), |it| step.nodes[it.index]);
    let mut lens_steps = vec![None; cameras.calibrations.len()];
    for (photo, &[pose, own, family]) in schur.nodes.iter().enumerate() {
        if let (Some(pose), Some(node)) = (&mut cameras.poses[photo], pose) {
            let [rotation, translation] = bytemuck::cast(step.nodes[node.index].data.0[0]);
            *pose = pose.moved(rotation, translation);
        }
        lens_steps[cameras.calibration_of[photo]] = own
            .or(family)
            .map(|_| selection(&OWN_TERMS) * of(own) + selection(&SHARED_TERMS) * of(family));
    }
    for (calibration, step) in cameras.calibrations.iter_mut().zip(lens_steps) {
        step.inspect(|step| calibration.lens = calibration.lens.moved(step.data.0[0]));
    }
    cameras
}
