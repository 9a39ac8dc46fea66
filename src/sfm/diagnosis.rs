//! Saying what went wrong, in a photographer's terms.

use anyhow::{Result, bail, ensure};

use super::mapper::{Capture, Edge, Model, Motion, Reconstructed, motion, parts};
use super::scene::{MODEL, MODELS};
use super::shot::{Shot, blurred};
use crate::core::quantile;
use crate::scene::Skipped;

pub const FEWEST_PHOTOS: usize = 3;
const FEWEST_FEATURES: usize = 100;
/// Edges with this many inliers are not there by chance.
const FIRM: usize = 25;
/// A model with under this share of the photos is no result, unless it is one of several parts.
const LEAST_PLACED: f64 = 0.2;
/// A median reprojection error, in pixels.
const HIGH_ERROR: f64 = 1.2;

const NAMED_PARTS: usize = 8;
const OVERLAP: &str =
    "Each part of the subject should be in at least three photos, taken a step apart";

pub struct Diagnosis<'a> {
    pub shots: &'a [Shot],
    pub capture: &'a Capture,
    pub edges: &'a [Edge],
    /// The largest part, and all that was found.
    pub model: &'a Model,
    pub found: &'a Reconstructed,
}

impl Diagnosis<'_> {
    /// Fails if the model is not worth training on.
    pub fn ensure_usable(&self) -> Result<()> {
        let (count, placed) = (self.shots.len(), self.model.placed_count());
        let firm = self.firm_edges();
        let moved = firm.iter().filter(|edge| edge.depths.is_some()).count();
        let seems_moved = 10 * moved > firm.len() || (2 * placed > count && self.parallax() > 3.0);
        ensure!(
            firm.len() < 2 || (seems_moved && motion(self.capture, &firm) != Motion::Turned),
            "the camera turned or stood still but did not move, as for a panorama, so nothing shows \
             depth. Walk around the subject, and take a photo at every step"
        );
        let is_a_part = self.other_parts().iter().map(Vec::len).sum::<usize>() + placed > count / 2;
        if placed >= FEWEST_PHOTOS && (placed as f64 >= LEAST_PLACED * count as f64 || is_a_part) {
            return Ok(());
        }
        let plain =
            self.capture.photos.iter().filter(|it| it.keypoints.len() < FEWEST_FEATURES).count();
        ensure!(
            2 * plain <= count,
            "{plain} of the {count} photos show almost no detail: they are blurred, dark, masked or of \
             plain surfaces. Keep something with texture in every photo"
        );
        match placed {
            0..FEWEST_PHOTOS => {
                bail!("the {count} photos overlap too little to be placed. {OVERLAP}")
            }
            _ => {
                bail!("only {placed} of the {count} photos overlap enough to be placed. {OVERLAP}")
            }
        }
    }

    fn firm_edges(&self) -> Vec<&Edge> {
        self.edges.iter().filter(|edge| edge.inliers.len() >= FIRM).collect()
    }

    /// The usual angle between the first and the last ray of a point, in degrees.
    fn parallax(&self) -> f64 {
        let angle = |point: &super::mapper::Point| {
            let ends = [point.track.first()?, point.track.last()?];
            let [a, b] = ends.map(|seen| self.model.cameras.ray(seen));
            Some(a?.direction.angle_between(b?.direction).to_degrees())
        };
        quantile(self.model.points.iter().filter_map(angle), 0.5)
    }

    /// Sets of photos that hang together, but not with the model: first those that were solved.
    fn other_parts(&self) -> Vec<Vec<usize>> {
        let Reconstructed { parts: solved, loose, .. } = self.found;
        let is_out = |photo: &usize| {
            solved.iter().all(|it| it.cameras.poses[*photo].is_none()) && !loose.contains(photo)
        };
        let links = self
            .edges
            .iter()
            .filter(|edge| edge.inliers.len() >= FIRM && edge.photos.iter().all(is_out));
        let mut sets = vec![Vec::new(); self.shots.len()];
        for (photo, label) in parts(self.shots.len(), links).into_iter().enumerate() {
            sets[label].push(photo);
        }
        sets.retain(|set| set.len() >= FEWEST_PHOTOS);
        solved[1..]
            .iter()
            .map(|part| part.cameras.placed().map(|it| it.0).collect())
            .chain(sets)
            .collect()
    }

    pub fn omitted(&self) -> Vec<Skipped> {
        let (blurred, others) = (blurred(self.shots), self.other_parts());
        let mut ties = vec![0; self.shots.len()];
        for Edge { photos: [a, b], inliers, .. } in self.edges {
            for (photo, other) in [(*a, *b), (*b, *a)] {
                ties[photo] +=
                    usize::from(inliers.len() >= FIRM && self.model.cameras.poses[other].is_some());
            }
        }
        let reason =
            |photo: usize| match others.iter().find(|part| part.binary_search(&photo).is_ok()) {
                Some(part) => format!("it is in a separate part of {} photos", part.len()),
                None if self.found.loose.contains(&photo) => {
                    "it is tied too loosely to the others to be sure of its place".into()
                }
                None if blurred[photo] => "it is blurred".into(),
                None if self.capture.photos[photo].keypoints.len() < FEWEST_FEATURES => {
                    "it shows too little detail".into()
                }
                None if ties[photo] >= 3 => {
                    "it fits no one place: something moved, or places look alike".into()
                }
                None => "it has too little overlap with the others".into(),
            };
        let out = (0..self.shots.len()).filter(|&photo| self.model.cameras.poses[photo].is_none());
        out.map(|photo| Skipped {
            name: self.shots[photo].source.name.clone(),
            reason: reason(photo),
        })
        .collect()
    }

    pub fn warnings(&self) -> Vec<String> {
        let (mut warnings, others) = (Vec::new(), self.other_parts());
        let (count, placed) = (self.shots.len(), self.model.placed_count());
        if !others.is_empty() {
            let describe = |(number, part): (usize, &Vec<usize>)| {
                let [first, last] =
                    [0, part.len() - 1].map(|end| &self.shots[part[end]].source.name);
                let home = if number < self.found.parts.len() {
                    format!("{MODELS}/{number}")
                } else {
                    "a part that is not kept".into()
                };
                format!("{home} has {} ({first} to {last})", part.len())
            };
            let named: Vec<_> = (1..).zip(&others).take(NAMED_PARTS).map(describe).collect();
            warnings.push(format!(
        "the capture is in {} parts that do not join firmly. {MODEL} has {placed} photos; {}. To join \
         them, add photos that lead from one to the other",
        others.len() + 1, named.join("; ")));
        } else if 3 * placed < 2 * count {
            warnings.push(format!("only {placed} of {count} photos could be placed. {OVERLAP}"));
        }
        if motion(self.capture, &self.firm_edges()) == Motion::Unclear {
            warnings.push(
                "the photos show almost no depth. Unless the subject is flat, the camera only turned, \
                 and the model is wrong: walk around the subject"
                    .into(),
            );
        }
        if self.found.is_doubtful {
            warnings.push("places look alike, and the photos' names give no order to tell them apart by: \
                   name the photos as they were taken, and look at the result for doubled or missing parts".into());
        }
        let error = self.model.cameras.usual_error(&self.model.points, 0.5);
        if error > HIGH_ERROR {
            warnings.push(format!(
                "the poses fit badly ({error:.1} pixels), so the splats will be blurred: things may have \
                 moved, or the camera stabilised or moved fast"
            ));
        }
        warnings
    }
}
