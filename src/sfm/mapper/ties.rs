//! How firmly each part of a model is tied to the rest.
//!
//! A low reprojection error says nothing of that. A part may be free to swing or to grow, if too
//! few points are seen twice on both sides. Or it may lie on a place that only looks like it.

use glam::DVec3;
use nalgebra::{Matrix3, Matrix3x2, SMatrix, Vector3};
use rayon::prelude::*;

use super::cuts::Cuts;
use super::model::{Capture, Model, Point};
use super::residual::Objective;
use crate::core::{quantile, sample};

/// The most that a part may move, as a share of its photos' depth, for errors of a pixel.
const MOST_PLAY: f64 = 0.03;
const SLIGHT_PLAY: f64 = 0.005;
/// Photos stand side by side if they are this near, as a share of their depth.
const BESIDE: f64 = 0.25;
/// A photo should find the points that one beside it sees from within this angle.
const SAME_VIEW: f64 = 8f64.to_radians();
const SAMPLED_POINTS: usize = 150;
const FEWEST_EXPECTED: usize = 30;
const FEWEST_PAIRS: usize = 3;
/// Two sides show one place if some photos across the cut have this share of the usual recall.
const LEAST_RECALL: f64 = 0.3;
/// By how much that share varies among the pairs across a fold.
const RECALL_DEVIATION: f64 = 0.06;

/// The covariance's inverse, for a side's rotation, translation and log scale.
type Information = SMatrix<f64, 7, 7>;

struct Ties<'a> {
    capture: &'a Capture,
    model: &'a Model,
    cuts: Cuts,
    /// For each photo, its points and their median distance.
    points_of: Vec<Vec<&'a Point>>,
    depths: Vec<f64>,
}

/// The model cut wherever it is not firm, the largest part first.
pub fn firm_parts(capture: &Capture, model: Model) -> Vec<Model> {
    let (mut waiting, mut parts) = (vec![model], Vec::new());
    while let Some(mut model) = waiting.pop() {
        let seen = model.sightings(2);
        model.retain(|photo| seen[photo] > 0);
        match loose_part(capture, &model) {
            Some(is_inside) => waiting.extend([true, false].map(|side| {
                let mut part = model.clone();
                part.retain(|photo| is_inside[photo] == side);
                part
            })),
            None => parts.push(model),
        }
    }
    parts.sort_by_key(|it| std::cmp::Reverse(it.placed_count()));
    parts
}

/// The links between photos at which the model has most play, and that play, the weakest first.
pub fn weakest_ties(capture: &Capture, model: &Model) -> Vec<([usize; 2], f64)> {
    let ties = Ties::new(capture, model);
    let tested = (0..ties.cuts.order.len()).into_par_iter().filter(|&cut| ties.cuts.size(cut) > 1);
    let mut weak: Vec<_> =
        tested.filter_map(|cut| Some((ties.cuts.link(cut)?, ties.play(cut)))).collect();
    weak.retain(|it| it.1 > SLIGHT_PLAY);
    weak.sort_by(|a, b| b.1.total_cmp(&a.1));
    weak
}

/// Whether each photo lies on one side of the worst cut, unless all are firm.
fn loose_part(capture: &Capture, model: &Model) -> Option<Vec<bool>> {
    let ties = Ties::new(capture, model);
    let (cuts, recalls) = (&ties.cuts, ties.recalls());
    // A lone photo is the audit's concern.
    let tested = (0..cuts.order.len()).into_par_iter().filter(|&cut| cuts.size(cut) > 1);
    let looseness = |cut: usize| (ties.play(cut) / MOST_PLAY).max(LEAST_RECALL / recalls[cut]);
    let all: Vec<_> = tested.map(|cut| (cut, looseness(cut))).collect();
    let (worst, _) = all.into_iter().filter(|it| it.1 > 1.0).max_by(|a, b| a.1.total_cmp(&b.1))?;
    Some(cuts.places.iter().map(|place| cuts.side(worst).contains(place)).collect())
}

impl<'a> Ties<'a> {
    fn new(capture: &'a Capture, model: &'a Model) -> Self {
        let mut points_of = vec![Vec::new(); capture.photos.len()];
        for point in &model.points {
            point.track.iter().for_each(|seen| points_of[seen.photo()].push(point));
        }
        let depth = |(points, pose): (&Vec<&Point>, &Option<crate::geometry::Pose>)| {
            let distance = |point: &&Point| Some(point.position.distance((*pose)?.position));
            quantile(sample(points, 500).filter_map(distance), 0.5)
        };
        let depths = points_of.par_iter().zip(&model.cameras.poses).map(depth).collect();
        Self { capture, model, cuts: Cuts::of(model), points_of, depths }
    }

    /// How far the smaller side's points may move: the standard deviation of the similarity between
    /// the sides, each taken as rigid, times the root of the share that the other side does not
    /// hold. It may be overstated where it is under [`SLIGHT_PLAY`].
    fn play(&self, cut: usize) -> f64 {
        let Self { cuts, model, .. } = self;
        let (side, first) = (cuts.side(cut), cuts.order[cut]);
        let (pose, depth) = (model.cameras.poses[first].expect("it is placed"), self.depths[first]);
        let centre = pose.position + depth * pose.rotation.row(2);
        let mut information = Information::identity();
        let deviation = |it: Information| it.try_inverse().map_or(1.0, |it| it.trace().sqrt());
        for place in side.clone() {
            for point in &self.points_of[cuts.order[place]] {
                let places = || point.track.iter().map(|seen| cuts.places[seen.photo()]);
                let is_counted = places().any(|it| (cut..place).contains(&it));
                if !is_counted && places().any(|it| !side.contains(&it)) {
                    let is_inside = |photo: usize| side.contains(&cuts.places[photo]);
                    information +=
                        tie(model, point, is_inside, (centre, depth)).unwrap_or_default();
                }
            }
            if deviation(information) < SLIGHT_PLAY {
                return deviation(information);
            }
        }
        let is_smaller = |place: usize| side.contains(&place) == (side.len() == cuts.size(cut));
        let photos = (0..cuts.order.len()).filter(|&it| is_smaller(it)).map(|it| cuts.order[it]);
        let points = photos.flat_map(|photo| sample(&self.points_of[photo], SAMPLED_POINTS));
        let is_own =
            |point: &&&Point| point.track.iter().all(|seen| is_smaller(cuts.places[seen.photo()]));
        deviation(information)
            * (points.clone().filter(is_own).count() as f64 / points.count() as f64).sqrt()
    }

    /// For each cut, the best recall of the photos that stand side by side across it, as a share of
    /// the usual. In a fold, each side misses all that is unique to the other (Heinly et al. 2014,
    /// Correcting for Duplicate Scene Structure).
    fn recalls(&self) -> Vec<f64> {
        let placed: Vec<_> = self.model.cameras.placed().collect();
        let pairs = placed.par_iter().flat_map_iter(|&(photo, pose)| {
            let beside = placed.iter().filter(move |(other, it)| {
                *other > photo && it.position.distance(pose.position) < BESIDE * self.depths[photo]
            });
            beside.filter_map(move |it| Some(([photo, it.0], self.recall(photo, it.0)?)))
        });
        let pairs: Vec<_> = pairs.collect();
        let mut across = vec![(0, 0f64); placed.len()];
        for &(photos, recall) in &pairs {
            for cut in self.cuts.between(photos) {
                across[cut] = (across[cut].0 + 1, across[cut].1.max(recall));
            }
        }
        let usual = quantile(across.iter().filter(|it| it.0 > 0).map(|it| it.1), 0.5).max(1e-9);
        let share =
            |(pairs, best)| if pairs < FEWEST_PAIRS { 1.0 } else { less_luck(best / usual, pairs) };
        across.into_iter().map(share).collect()
    }

    /// Of one photo's points that another should see, the share that it does.
    fn recall(&self, photo: usize, other: usize) -> Option<f64> {
        let (cameras, size) = (&self.model.cameras, self.capture.photos[other].size);
        let (own, pose) = (cameras.poses[photo]?, cameras.poses[other]?);
        let is_expected = |point: &&&Point| {
            let [a, b] = [own, pose].map(|it| (point.position - it.position).normalize());
            let seen = || cameras.lens(other).project(pose.local(point.position));
            a.dot(b) > SAME_VIEW.cos()
                && seen().is_some_and(|it| it.pixel.abs().cmplt(size / 2.0).all())
        };
        let expected = sample(&self.points_of[photo], SAMPLED_POINTS).filter(is_expected);
        let found = expected.map(|point| point.track.iter().any(|seen| seen.photo() == other));
        let [all, hits] = found.fold([0; 2], |[all, hits], it| [all + 1, hits + usize::from(it)]);
        (all >= FEWEST_EXPECTED).then(|| hits as f64 / all as f64)
    }
}

/// The best of n noisy values lies about √(2·ln n) deviations high. A long fold has a thousand
/// pairs, of which one would pass by that alone. The allowance takes at most half, so that
/// the result stays positive.
fn less_luck(best: f64, pairs: usize) -> f64 {
    let luck = |count: usize| RECALL_DEVIATION * (2.0 * (count as f64).ln()).sqrt();
    (best - luck(pairs) + luck(FEWEST_PAIRS)).max(best / 2.0)
}

/// What one point says of the similarity between two sides. With A and B the sides' information on
/// its position, that on the difference of their two positions is A·(A + B)⁻¹·B.
fn tie(
    model: &Model,
    point: &Point,
    is_inside: impl Fn(usize) -> bool,
    (centre, depth): (DVec3, f64),
) -> Option<Information> {
    let (mut sides, objective) = ([Matrix3::zeros(); 2], Objective { by_angle: false, scale: 1.0 });
    for seen in &point.track {
        let jacobian = objective.linearise(&model.cameras, point.position, seen)?.jacobian_point;
        let transposed = Matrix3x2::from(jacobian);
        sides[usize::from(is_inside(seen.photo()))] += transposed * transposed.transpose();
    }
    let difference = sides[0] * (sides[0] + sides[1]).try_inverse()? * sides[1];
    let arm = Vector3::from((point.position - centre).to_array());
    let mut motion = SMatrix::<f64, 3, 7>::zeros();
    motion.fixed_columns_mut::<3>(0).copy_from(&-arm.cross_matrix());
    motion.fixed_columns_mut::<3>(3).fill_diagonal(depth);
    motion.set_column(6, &arm);
    Some(motion.transpose() * difference * motion)
}

#[test]
fn the_best_of_a_thousand_pairs_must_be_better_than_the_best_of_three() {
    // As measured across a fold of two corridors, and across the weakest sound ties of walks.
    assert!(less_luck(0.34, 1257) < 0.7 * LEAST_RECALL);
    assert!(less_luck(0.52, 4).min(less_luck(0.75, 1257)) > 1.5 * LEAST_RECALL);
    assert_eq!(less_luck(0.34, FEWEST_PAIRS) as f32, 0.34);
}
