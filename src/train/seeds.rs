//! The splats that training starts from.

use std::collections::VecDeque;
use std::path::Path;

use anyhow::Result;
use glam::{DVec2, DVec3, Vec3};
use rayon::prelude::*;
use rstar::RTree;

use super::config::Config;
use super::schedule::Draw;
use crate::camera::{Camera, Extent, median_point, point_of_attention, quantile};
use crate::io::{self, ply::Ply};
use crate::random::Random;
use crate::scene::{Photo, Point, read_point_cloud};
use crate::splats::{Splat, Splats, morton_order};

const NEIGHBOURS: usize = 3;
/// Points this many times further out than nine in ten are strays.
const STRAY: f64 = 50.0;
/// With fewer points than this share of the budget, the photos supply the rest.
const FEWEST: f64 = 0.02;
const MOST_GUESSED: usize = 100_000;
const MOST_VIEWS: usize = 256;

/// What `--init` names.
pub enum Start {
    Points(Vec<Point>),
    Splats(Splats),
}

impl Start {
    pub fn read(path: &Path) -> Result<Self> {
        let is_cloud = io::extension(path) == "ply" && {
            let ply = io::reading(path, Ply::open)?;
            ply.has("vertex", "x") && !ply.has("vertex", "rot_0")
        };
        Ok(if is_cloud {
            Self::Points(read_point_cloud(path)?)
        } else {
            Self::Splats(Splats::read(path)?.0)
        })
    }

    /// At most `budget` splats in Morton order, counted from the extent's centre. `views` are the
    /// training cameras, each with a thumbnail of its photo.
    pub fn seeds(
        self,
        views: &[(Camera, &Photo)],
        extent: Extent,
        budget: usize,
        config: &Config,
    ) -> Vec<Splat> {
        let mut random = config.random(Draw::Seeds, 0);
        let splats = match self {
            Self::Splats(mut splats) => {
                splats.move_origin(extent.centre);
                thin(&mut splats.rows, budget, &mut random);
                splats.limit_degree(config.sh_degree);
                splats.rows
            }
            Self::Points(mut points) => {
                tidy(&mut points, extent);
                thin(&mut points, budget.div_ceil(2), &mut random);
                let share = |share: f64| (share * budget as f64).ceil() as usize;
                let lacking = if points.len() < share(FEWEST).min(200) {
                    share(0.4).min(MOST_GUESSED)
                } else {
                    0
                };
                let fill = share(config.seeds.fill).max(lacking).min(budget - points.len());
                points.extend(fill_gaps(&points, views, extent, fill, config));
                round_splats(&points, extent, config.seeds.opacity as f32)
            }
        };
        let positions: Vec<Vec3> = splats.iter().map(|splat| splat.position.into()).collect();
        morton_order(&positions).into_iter().map(|index| splats[index as usize]).collect()
    }
}

/// Drops strays, and repeats, whose distance of zero would give splats no size.
fn tidy(points: &mut Vec<Point>, extent: Extent) {
    points.retain(|point| point.position.is_finite());
    let sample: Vec<_> =
        points.iter().step_by(points.len() / 100_000 + 1).map(|it| it.position).collect();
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

/// A round splat a point, as wide as the gaps to its neighbours.
fn round_splats(points: &[Point], extent: Extent, opacity: f32) -> Vec<Splat> {
    // In scene sizes, so that squared distances stay in range whatever the units.
    let place =
        |point: &Point| ((point.position - extent.centre) / extent.radius).as_vec3().to_array();
    let tree = RTree::bulk_load(points.iter().map(place).collect());
    let seed = |point: &Point| {
        let nearest =
            tree.nearest_neighbor_iter_with_distance_2(place(point)).skip(1).take(NEIGHBOURS);
        let spacing = (nearest.map(|(_, squared)| squared).sum::<f32>() / NEIGHBOURS as f32).sqrt();
        // A lone point must not start as a blob that fills the nearest photos.
        let widest = 0.1 * Vec3::from(place(point)).length().max(1.0);
        let position = (point.position - extent.centre).as_vec3().into();
        let log_scale = [(spacing.clamp(1e-5, widest) * extent.radius as f32).ln(); 3];
        let colour = point.colour.map(|value| f32::from(value) / 255.0);
        Splat::new(position, log_scale, [1.0, 0.0, 0.0, 0.0], colour, opacity)
    };
    points.par_iter().map(seed).collect()
}

/// Up to `count` points where the photos show something and the model has nothing, each at the
/// depth of the nearest point in its photo, or where other photos agree if that sees none.
fn fill_gaps(
    points: &[Point],
    views: &[(Camera, &Photo)],
    extent: Extent,
    count: usize,
    config: &Config,
) -> Vec<Point> {
    let cameras: Vec<_> = views.iter().map(|view| view.0).collect();
    let attention = point_of_attention(&cameras);
    let views: Vec<_> = views.iter().step_by(views.len() / MOST_VIEWS + 1).collect();
    let fill = |(index, &&(camera, thumbnail)): (usize, &&(Camera, &Photo))| {
        let mut random = config.random(Draw::Seeds, index + 1);
        let camera = camera.resized(thumbnail.size);
        let depths = nearest_depths(&camera, points);
        let usual =
            attention.map_or(1.5 * extent.radius, |point: DVec3| point.distance(camera.position));
        let mut neighbours = views.clone();
        neighbours.sort_by(|a, b| {
            a.0.position
                .distance(camera.position)
                .total_cmp(&b.0.position.distance(camera.position))
        });
        let neighbours = &neighbours[1..neighbours.len().min(9)];
        let seed = |_| {
            let cell = random.below(depths.len());
            let [colour @ .., cover] = thumbnail.texels[cell];
            let depth = match depths[cell] {
                _ if cover < 128 => return None,
                Some((_, true)) => return None,
                Some((depth, false)) => depth * random.between(0.98, 1.02),
                None => agreed_depth(&camera, thumbnail, cell, neighbours, usual, &mut random)?,
            };
            let (x, y) = (cell as u32 % camera.size.x, cell as u32 / camera.size.x);
            let within = DVec2::new(random.between(0.0, 1.0), random.between(0.0, 1.0));
            Some(Point {
                position: camera.unproject(DVec2::new(x.into(), y.into()) + within, depth),
                colour,
            })
        };
        let quota = (index + 1) * count / views.len() - index * count / views.len();
        (0..quota).filter_map(seed).collect::<Vec<_>>()
    };
    views.par_iter().enumerate().flat_map_iter(fill).collect()
}

/// The depth near `usual` at which a patch of a thumbnail best matches its neighbours' photos.
/// A plain patch matches anywhere, so few of those are kept.
fn agreed_depth(
    camera: &Camera,
    thumbnail: &Photo,
    cell: usize,
    neighbours: &[&(Camera, &Photo)],
    usual: f64,
    random: &mut Random,
) -> Option<f64> {
    const TRIALS: u32 = 48;
    /// A larger difference is an occlusion, and counts no more than being out of frame.
    const MISMATCH: f32 = 120.0;
    let colour = |photo: &Photo, pixel: DVec2| {
        let at = pixel.as_uvec2().min(photo.size - 1);
        glam::Vec4::from(photo.texels[(at.y * photo.size.x + at.x) as usize].map(f32::from))
    };
    let middle =
        glam::UVec2::new(cell as u32 % camera.size.x, cell as u32 / camera.size.x).as_dvec2() + 0.5;
    let patch = [DVec2::ZERO, DVec2::X, DVec2::Y, DVec2::NEG_X, DVec2::NEG_Y]
        .map(|offset| middle + 1.5 * offset);
    let patch = patch.map(|pixel| (pixel, colour(thumbnail, pixel)));
    let is_plain = patch.iter().all(|(_, it)| it.abs_diff_eq(patch[0].1, 4.0));
    if is_plain && random.below(8) > 0 {
        return None;
    }
    let cost = |depth: f64| -> f32 {
        let difference = |(other, photo): &(Camera, &Photo), (pixel, own): (DVec2, glam::Vec4)| {
            let (seen, _) = other.sees(camera.unproject(pixel, depth))?;
            let there = colour(photo, seen * photo.size.as_dvec2() / other.size.as_dvec2());
            Some((there - own).abs().element_sum().min(MISMATCH))
        };
        let pairs = neighbours.iter().flat_map(|view| patch.map(|it| difference(view, it)));
        pairs.map(|it| it.unwrap_or(MISMATCH)).sum()
    };
    let jitter = random.between(0.0, 1.0);
    let depths = (0..TRIALS)
        .map(|trial| 0.4 * usual * 6f64.powf((f64::from(trial) + jitter) / f64::from(TRIALS)));
    depths.map(|depth| (depth, cost(depth))).min_by(|a, b| a.1.total_cmp(&b.1)).map(|best| best.0)
}

/// For each pixel, the depth at the nearest pixel that sees a point, and whether that is itself.
fn nearest_depths(camera: &Camera, points: &[Point]) -> Vec<Option<(f64, bool)>> {
    let width = camera.size.x as usize;
    let mut depths: Vec<Option<(f64, bool)>> = vec![None; camera.pixels()];
    for (pixel, depth) in
        points.iter().step_by(points.len() / 200_000 + 1).filter_map(|it| camera.sees(it.position))
    {
        let cell = &mut depths[pixel.y as usize * width + pixel.x as usize];
        *cell = Some((cell.map_or(depth, |(other, _)| other.min(depth)), true));
    }
    let mut front: VecDeque<_> = (0..depths.len()).filter(|&cell| depths[cell].is_some()).collect();
    while let Some(cell) = front.pop_front() {
        let left = (cell % width > 0).then(|| cell - 1);
        let right = (cell % width + 1 < width).then_some(cell + 1);
        for next in [left, right, cell.checked_sub(width), Some(cell + width)].into_iter().flatten()
        {
            if depths.get(next) == Some(&None) {
                depths[next] = depths[cell].map(|(depth, _)| (depth, false));
                front.push_back(next);
            }
        }
    }
    depths
}
