//! Initial splats from sparse points, or from an earlier model.

use std::path::Path;

use anyhow::{Result, bail};
use glam::Vec3;
use rayon::prelude::*;

use super::dome::dome;
use super::fill::fill;
use crate::core::io::ply::Ply;
use crate::core::kd_tree::spacings;
use crate::core::{Random, io, median_point, quantile, sample};
use crate::geometry::{Camera, Extent, Horizon};
use crate::render::Precision;
use crate::scene::{Dataset, Photo, Point, Sky, faces_away, read_point_cloud};
use crate::splats::{Splat, Splats, morton_order};
use crate::train::schedule::{Draw, Schedule};

/// Points this many times further out than nine in ten are strays.
const STRAY: f64 = 50.0;
/// With fewer points than this share of the budget, the photos supply the rest.
const FEWEST: f64 = 0.02;
const MOST_GUESSED: usize = 100_000;

/// What `--init` names.
pub enum Initial {
    Points(Vec<Point>),
    Splats(Box<Splats>),
    /// Splats, and the points of new photos that show more than they do.
    Extended(Box<Splats>, Vec<Point>),
}

impl Initial {
    pub fn read(path: &Path) -> Result<Self> {
        let is_cloud = io::extension(path) == "ply" && io::reading(path, Ply::open)?.is_cloud();
        Ok(if is_cloud {
            Self::Points(read_point_cloud(path)?)
        } else {
            Self::Splats(Splats::read(path)?.0.into())
        })
    }

    /// Its points, unless its cameras face away from them.
    pub fn of_dataset(dataset: &Dataset) -> Result<Self> {
        if let Some(advice) = faces_away(&dataset.points, &dataset.views, f64::INFINITY) {
            bail!(
                "the cameras of {} face away from its points: {advice}",
                dataset.name().display()
            );
        }
        Ok(Self::Points(dataset.points.clone()))
    }

    /// Whether the splats that it gives will have a far background, if the photos show a sky.
    pub fn has_far_background(&self, horizon: Horizon) -> bool {
        match self {
            Self::Points(_) => true,
            Self::Splats(splats) | Self::Extended(splats, _) => {
                splats.sample_positions().into_iter().any(|it| horizon.is_beyond(it))
            }
        }
    }

    pub fn precision(&self) -> Precision {
        match self {
            Self::Points(_) => Precision::Compact,
            Self::Splats(splats) | Self::Extended(splats, _) => Precision::to_hold(&splats.rows),
        }
    }

    /// At most `budget` splats in Morton order, counted from the extent's centre. `views` are the
    /// training cameras, each with a thumbnail of its photo.
    pub fn splats(
        self,
        views: &[(Camera, &Photo)],
        extent: Extent,
        ground_depth: Option<f64>,
        sky: Option<&Sky>,
        budget: usize,
        schedule: &Schedule,
    ) -> Vec<Splat> {
        let (config, grows) = (&schedule.config, schedule.next_densify(0).is_some());
        let mut random = config.random(Draw::Init, 0);
        let splats = match self {
            Self::Splats(mut splats) => {
                splats.move_origin(extent.centre);
                thin(&mut splats.rows, budget, &mut random);
                splats.limit_degree(config.sh_degree);
                splats.rows
            }
            Self::Extended(splats, mut points) => {
                thin(&mut points, budget / 4, &mut random);
                let new = round_splats(&points, extent, config.initial.opacity as f32);
                [
                    Self::Splats(splats).splats(
                        views,
                        extent,
                        None,
                        None,
                        budget - new.len(),
                        schedule,
                    ),
                    new,
                ]
                .concat()
            }
            Self::Points(mut points) => {
                let dome = sky.map_or(Vec::new(), |it| dome(it, extent.centre, budget, grows));
                let budget = budget - dome.len();
                tidy(&mut points, extent);
                thin(&mut points, budget.div_ceil(2), &mut random);
                let share = |share: f64| (share * budget as f64).ceil() as usize;
                let lacking = if points.len() < share(FEWEST).min(200) {
                    share(0.4).min(MOST_GUESSED)
                } else {
                    0
                };
                let count = share(config.initial.fill.unwrap_or(0.0))
                    .max(lacking)
                    .min(budget - points.len());
                points.extend(fill(&points, views, extent, ground_depth, count, config));
                [round_splats(&points, extent, config.initial.opacity as f32), dome].concat()
            }
        };
        let positions: Vec<Vec3> = splats.iter().map(|splat| splat.position.into()).collect();
        morton_order(&positions).into_par_iter().map(|index| splats[index as usize]).collect()
    }
}

/// Drops strays, and repeats, whose distance of zero would give splats no size.
fn tidy(points: &mut Vec<Point>, extent: Extent) {
    points.retain(|point| point.position.is_finite());
    let sample: Vec<_> = sample(points, 100_000).map(|it| it.position).collect();
    let middle = median_point(&sample);
    let usual = quantile(sample.iter().map(|position| position.distance(middle)), 0.9);
    points.retain(|point| point.position.distance(middle) <= STRAY * usual.max(extent.radius));
    let mut seen = std::collections::HashSet::with_capacity(points.len());
    points.retain(|point| {
        seen.insert((point.position - extent.centre).as_vec3().to_array().map(f32::to_bits))
    });
}

fn thin<T>(items: &mut Vec<T>, most: usize, random: &mut Random) {
    if items.len() > most {
        random.shuffle(items);
        items.truncate(most);
    }
}

/// A round splat a point, as wide as the gaps to its three nearest neighbours (Kerbl et al. 2023,
/// 3DGS).
fn round_splats(points: &[Point], extent: Extent, opacity: f32) -> Vec<Splat> {
    // In scene sizes, so that squared distances stay in range whatever the units.
    let place = |point: &Point| ((point.position - extent.centre) / extent.radius).as_vec3();
    let spacings = spacings(&points.iter().map(place).collect::<Vec<_>>());
    let splat = |(point, spacing): (&Point, f32)| {
        // A lone point must not start as a blob that fills the nearest photos.
        let widest = 0.1 * place(point).length().max(1.0);
        let position = (point.position - extent.centre).as_vec3().into();
        let log_scale = [(spacing.clamp(1e-5, widest) * extent.radius as f32).ln(); 3];
        let colour = point.colour.map(|value| f32::from(value) / 255.0);
        Splat::new(position, log_scale, [1.0, 0.0, 0.0, 0.0], colour, opacity)
    };
    points.par_iter().zip(spacings).map(splat).collect()
}
