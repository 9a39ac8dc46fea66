//! Guessing points where the photos show something and the model has nothing.

use glam::{DVec2, UVec2};
use rayon::prelude::*;

use crate::core::{Random, sample};
use crate::geometry::{Camera, Extent, point_of_attention};
use crate::scene::{Photo, Point, nearest_depths};
use crate::train::config::Config;
use crate::train::schedule::Draw;

const MOST_VIEWS: usize = 256;

/// Up to `count` points, each at the depth of the nearest point in its photo, or where other
/// photos agree if that sees none.
pub fn fill(
    points: &[Point],
    views: &[(Camera, &Photo)],
    extent: Extent,
    ground_depth: Option<f64>,
    count: usize,
    config: &Config,
) -> Vec<Point> {
    let cameras: Vec<_> = views.iter().map(|view| view.0).collect();
    let attention = point_of_attention(&cameras);
    let views: Vec<_> = sample(views, MOST_VIEWS).collect();
    let fill_view = |(index, &&(camera, thumbnail)): (usize, &&(Camera, &Photo))| {
        let mut random = config.random(Draw::Init, index + 1);
        let camera = camera.resized(thumbnail.size);
        let depths = nearest_depths(&camera, points);
        let to_subject = attention.map(|point| point.distance(camera.position));
        let usual = ground_depth.or(to_subject).unwrap_or(1.5 * extent.radius);
        let mut neighbours = views.clone();
        neighbours.sort_by(|a, b| {
            a.0.position
                .distance(camera.position)
                .total_cmp(&b.0.position.distance(camera.position))
        });
        let neighbours = &neighbours[1..neighbours.len().min(9)];
        let guess = |_| {
            let cell = random.below(depths.len());
            let [colour @ .., cover] = thumbnail.texels[cell];
            let corner =
                UVec2::new(cell as u32 % camera.size.x, cell as u32 / camera.size.x).as_dvec2();
            let depth = match depths[cell] {
                _ if cover < 128 => return None,
                Some((_, true)) => return None,
                Some((depth, false)) => depth * random.between(0.98, 1.02),
                None => {
                    agreed_depth(&camera, thumbnail, corner + 0.5, neighbours, usual, &mut random)?
                }
            };

            let within = DVec2::new(random.between(0.0, 1.0), random.between(0.0, 1.0));
            Some(Point::at(camera.unproject(corner + within, depth), colour))
        };
        let quota = (index + 1) * count / views.len() - index * count / views.len();
        (0..quota).filter_map(guess).collect::<Vec<_>>()
    };
    views.par_iter().enumerate().flat_map_iter(fill_view).collect()
}

/// The depth near `usual` at which a patch of a thumbnail best matches its neighbours' photos.
/// A plain patch matches anywhere, so few of those are kept.
fn agreed_depth(
    camera: &Camera,
    thumbnail: &Photo,
    middle: DVec2,
    neighbours: &[&(Camera, &Photo)],
    usual: f64,
    random: &mut Random,
) -> Option<f64> {
    const TRIALS: u32 = 48;
    /// A larger difference is an occlusion, and counts no more than being out of frame.
    const MISMATCH: f32 = 120.0;
    let colour =
        |photo: &Photo, pixel: DVec2| glam::Vec4::from(photo.at(pixel.as_uvec2()).map(f32::from));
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
