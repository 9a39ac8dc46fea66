//! Every photo's rotation from those between pairs (Chatterjee and Govindu 2013, Efficient and
//! Robust Large-Scale Rotation Averaging).

use std::collections::BTreeMap;

use glam::{DMat3, DVec3};
use rayon::prelude::*;

use super::averaging::{Averaging, Difference};
use super::graph::Edge;
use crate::geometry::{angle_of, rotation_from, rotation_vector};

/// What a sound edge may be off by.
const USUAL_ERROR: f64 = 4f64.to_radians();

struct Turn(DMat3);

impl Difference for Turn {
    type Value = DMat3;
    const START: DMat3 = DMat3::IDENTITY;
    const MOST_DRIFT: f64 = 25f64.to_radians();
    const MOST_ERRORS: f64 = 2.0;

    fn length(&self) -> f64 {
        angle_of(self.0)
    }

    fn usual_error(&self) -> f64 {
        USUAL_ERROR
    }

    fn cross(&self, from: DMat3, is_forward: bool) -> DMat3 {
        (if is_forward { self.0 } else { self.0.transpose() }) * from
    }

    fn misfit(&self, [first, second]: [DMat3; 2]) -> DVec3 {
        rotation_vector(second.transpose() * self.0 * first)
    }

    fn moved(value: DMat3, step: DVec3) -> DMat3 {
        value * rotation_from(step)
    }
}

/// Also returns each edge's strength, which is zero for those that disagree.
pub fn average(photos: usize, edges: &[Edge]) -> (Vec<DMat3>, Vec<f64>) {
    let strengths = strengths(photos, edges);
    let (ends, turns): (Vec<_>, Vec<_>) =
        edges.iter().map(|edge| (edge.photos, Turn(edge.pose.rotation))).unzip();
    let (rotations, agrees) = Averaging::new(photos, &ends, &strengths).fit(&turns);
    (rotations, strengths.iter().zip(agrees).map(|(it, agrees)| it * f64::from(agrees)).collect())
}

/// An edge's support, times the share of its triangles that close.
fn strengths(photos: usize, edges: &[Edge]) -> Vec<f64> {
    let mut neighbours = vec![BTreeMap::new(); photos];
    for Edge { photos: [a, b], pose, support, .. } in edges {
        neighbours[*a].insert(*b, (pose.rotation, *support));
        neighbours[*b].insert(*a, (pose.rotation.transpose(), *support));
    }
    let strength = |edge: &Edge| {
        let ([a, b], mut closed, mut all) = (edge.photos, 10.0, 30.0);
        for (third, (from_a, own)) in &neighbours[a] {
            let Some((from_b, others)) = neighbours[b].get(third) else { continue };
            let weight = own.min(*others);
            all += weight;
            if angle_of(from_a.transpose() * *from_b * edge.pose.rotation) < USUAL_ERROR {
                closed += weight;
            }
        }
        edge.support * f64::powi(closed / all, 2)
    };
    edges.par_iter().map(strength).collect()
}
