//! Bringing depth maps into the model's units, by the points that their photos see.

use anyhow::{Result, ensure};
use glam::DVec2;
use rayon::prelude::*;

use super::depths::DepthMap;
use crate::core::{Random, quantile, sample};
use crate::scene::points::Point;

/// The points have no tracks, so the nearest in each of this many cells across is taken as seen.
const CELLS: f64 = 40.0;
const FEWEST_POINTS: usize = 12;
/// Maps that miss the points by more than this share of their depth are of no use.
const WORST_ERROR: f64 = 0.2;
/// A fit for each map always does somewhat better, so it must beat one for all by this factor and
/// this margin.
const CLEARLY: [f64; 2] = [1.5, 0.005];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum DepthKind {
    /// A sensor's: all of them times this are depths in the model's units.
    Metric(f64),
    /// A network's, each with a scale and a shift of its own.
    Relative,
    /// The same, of inverse depths.
    Disparity,
}

pub struct DepthFit {
    pub kind: DepthKind,
    /// How far the maps miss the points, as a median share of the depth. None if there are none.
    pub error: Option<f64>,
}

/// A map's value, and the depth of the point there.
type Pair = DVec2;

/// depth = scale × value + shift, or the same for the inverse depth.
#[derive(Clone, Copy)]
struct Line {
    scale: f64,
    shift: f64,
    is_inverse: bool,
}

impl Line {
    fn depth(&self, value: f64) -> f64 {
        let linear = (self.scale * value + self.shift).max(0.0);
        if self.is_inverse { linear.recip() } else { linear }
    }

    fn error(&self, pair: &Pair) -> f64 {
        (self.depth(pair.x) / pair.y).ln().abs()
    }

    fn median_error(&self, pairs: &[Pair]) -> f64 {
        quantile(pairs.iter().map(|it| self.error(it)), 0.5)
    }

    /// The line through two pairs with the least median error, then least squares on those near it.
    fn fit(pairs: &[Pair], is_inverse: bool) -> Option<Self> {
        let linear = |it: &Pair| if is_inverse { it.with_y(it.y.recip()) } else { *it };
        let through = |pairs: &[Pair]| {
            let weighted = || pairs.iter().map(linear).map(|it| (it, it.y.powi(-2)));
            let total = |of: &dyn Fn(DVec2) -> f64| {
                weighted().map(|(it, weight)| of(it) * weight).sum::<f64>()
            };
            let mean = DVec2::new(total(&|it| it.x), total(&|it| it.y)) / total(&|_| 1.0);
            let scale =
                total(&|it| (it - mean).element_product()) / total(&|it| (it.x - mean.x).powi(2));
            (scale > 0.0 && scale.is_finite()).then_some(Self {
                scale,
                shift: mean.y - scale * mean.x,
                is_inverse,
            })
        };
        (pairs.len() >= FEWEST_POINTS).then_some(())?;
        let mut random = Random::new(&[]);
        let trials =
            (0..64).filter_map(|_| through(&[(); 2].map(|()| pairs[random.below(pairs.len())])));
        let (rough, error) =
            trials.map(|it| (it, it.median_error(pairs))).min_by(|a, b| a.1.total_cmp(&b.1))?;
        let near: Vec<_> =
            pairs.iter().filter(|it| rough.error(it) <= 3.0 * error).copied().collect();
        through(&near).or(Some(rough))
    }
}

fn pairs(map: &DepthMap, points: &[Point]) -> Vec<Pair> {
    let cell = f64::from(map.camera.size.max_element()) / CELLS;
    let mut nearest = std::collections::BTreeMap::<[u32; 2], (DVec2, f64)>::new();
    for seen in sample(points, 200_000).filter_map(|it| map.camera.sees(it.position)) {
        let kept = nearest.entry((seen.0 / cell).as_uvec2().into()).or_insert(seen);
        if seen.1 < kept.1 {
            *kept = seen;
        }
    }
    nearest
        .into_values()
        .filter_map(|(pixel, depth)| Some(Pair::new(map.at(pixel)?, depth)))
        .collect()
}

/// The nearest point of a cell tends to be one that errs that way, so in the end all that lie near
/// the maps count.
fn common_scale(maps: &[&mut DepthMap], nearest: &[Vec<Pair>], points: &[Point]) -> f64 {
    let rough = quantile(nearest.iter().flatten().map(|it| it.y / it.x), 0.5);
    let ratios = sample(maps, 100).flat_map(|map| {
        let seen = sample(points, 20_000).filter_map(|it| map.camera.sees(it.position));
        seen.filter_map(|(pixel, depth)| Some(depth / map.at(pixel)?))
    });
    Some(quantile(ratios.filter(|it| (it / rough).ln().abs() < 0.1), 0.5))
        .filter(|&it| it > 0.0)
        .unwrap_or(rough)
}

/// Turns the maps' values into depths. A map that cannot be fitted becomes one hole.
pub fn fit_depths(mut maps: Vec<&mut DepthMap>, points: &[Point]) -> Result<DepthFit> {
    let pairs: Vec<_> = maps.par_iter().map(|map| pairs(map, points)).collect();
    let all = |scale| vec![Some(Line { scale, shift: 0.0, is_inverse: false }); maps.len()];
    let (fit, lines) = if pairs.iter().map(Vec::len).sum::<usize>() < FEWEST_POINTS {
        let scale = if maps.iter().all(|it| it.is_whole) { 1e-3 } else { 1.0 };
        (DepthFit { kind: DepthKind::Metric(scale), error: None }, all(scale))
    } else {
        let error = |lines: &[Option<Line>]| {
            let of_map = |(line, pairs): (&Option<Line>, &Vec<Pair>)| {
                line.map_or(f64::INFINITY, |it| it.median_error(pairs))
            };
            quantile(lines.iter().zip(&pairs).filter(|it| !it.1.is_empty()).map(of_map), 0.5)
        };
        let each =
            |is_inverse| pairs.par_iter().map(|it| Line::fit(it, is_inverse)).collect::<Vec<_>>();
        let scale = common_scale(&maps, &pairs, points);
        let networks = [(DepthKind::Relative, each(false)), (DepthKind::Disparity, each(true))];
        let is_clearly_better =
            |it: &(_, Vec<_>)| CLEARLY[0] * error(&it.1) + CLEARLY[1] < error(&all(scale));
        let best = networks
            .into_iter()
            .filter(is_clearly_better)
            .min_by(|a, b| error(&a.1).total_cmp(&error(&b.1)));
        let (kind, lines) = best.unwrap_or((DepthKind::Metric(scale), all(scale)));
        let percent = 100.0 * error(&lines);
        ensure!(
            error(&lines) <= WORST_ERROR,
            "however they are scaled, they miss the model's points by {percent:.0}%: are they of these photos?"
        );
        (DepthFit { kind, error: Some(error(&lines)) }, lines)
    };
    maps.par_iter_mut().zip(lines).zip(&pairs).for_each(|((map, line), pairs)| {
        let is_network = !matches!(fit.kind, DepthKind::Metric(_));
        let line = line.filter(|it| !is_network || it.median_error(pairs) <= WORST_ERROR);
        // Far beyond its points, a small error in a network's shift is a large one in depth.
        let farthest =
            if is_network { 2.0 * quantile(pairs.iter().map(|it| it.y), 1.0) } else { 1e30 };
        for value in map.values.iter_mut().filter(|it| **it > 0.0) {
            let depth = line.map(|it| it.depth((*value).into())).filter(|&it| it < farthest);
            *value = depth.unwrap_or(0.0) as f32;
        }
    });
    Ok(fit)
}
