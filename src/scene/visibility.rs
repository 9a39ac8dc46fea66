//! Which views see which points, and so how near things come to each camera.

use std::collections::HashMap;
use std::sync::Arc;

use glam::{DVec3, IVec2, U8Vec3};
use rayon::prelude::*;

use super::photos::photo::{Photo, grey};
use super::photos::view::View;
use super::points::{Point, Track};
use crate::core::raster::{cell_at, neighbourhood};
use crate::core::{quantile, sample};
use crate::geometry::Camera;

const MOST_POINTS: usize = 400_000;
/// A point that fewer training views see may be a false match.
const FEWEST_VIEWS: usize = 3;
/// A view's near distance is the one that this share of its points are within.
const NEAR_SHARE: f64 = 0.05;
const FEWEST_POINTS: usize = 10;

/// Without tracks, this many views are searched for the points.
const MOST_SEARCHED: usize = 100;
/// Each is divided into cells of about this many points, up to this many along its longer side. A
/// point is visible if it is within a factor of the nearest one in its cell and in the cells
/// around.
const POINTS_A_CELL: usize = 4;
const MOST_CELLS: u32 = 64;
const FOREMOST: f64 = 1.15;
/// The photo must also have a feature there: this contrast and about the point's colour, in levels.
const LEAST_CONTRAST: u8 = 24;
const MOST_DIFFERENCE: u8 = 32;

pub struct Visibility {
    /// Their tracks name views by their indices, and are empty unless they can be trusted.
    pub points: Vec<Point>,
    pub cameras: Vec<Camera>,
    /// Each view's distance from the nearest things that it sees. Empty if none sees enough points.
    pub near: Vec<f64>,
}

impl Visibility {
    /// Only these views count, so held-out photos have no say. `photo` gives a view's pixels, which
    /// are needed only if the points have no tracks.
    pub fn of(
        points: &[Point],
        views: &[View],
        photo: impl Fn(usize) -> Option<Arc<Photo>> + Sync,
    ) -> Self {
        let mut points: Vec<_> = sample(points, MOST_POINTS).copied().collect();
        let cameras: Vec<_> = views.iter().map(|it| it.camera).collect();
        let by_id: HashMap<_, _> =
            views.iter().zip(0..).filter_map(|(it, index)| Some((it.id?, index))).collect();
        let known = |point: &Point| -> Vec<u32> {
            point.track.photos().iter().filter_map(|id| by_id.get(id).copied()).collect()
        };
        let mut tracks: Vec<_> = points.par_iter().map(known).collect();
        if tracks.iter().map(Vec::len).max().is_some_and(|it| it < FEWEST_VIEWS) {
            tracks = searched(&points, &cameras, photo);
        }
        tracks.iter_mut().filter(|it| it.len() < FEWEST_VIEWS).for_each(Vec::clear);
        let mut distances = vec![Vec::new(); views.len()];
        for (point, track) in points.iter().zip(&tracks) {
            for &view in track {
                distances[view as usize]
                    .push(cameras[view as usize].position.distance(point.position));
            }
        }
        points.par_iter_mut().zip(tracks).for_each(|(point, it)| point.track = Track::of(it));

        let near = |it: Vec<f64>| (it.len() >= FEWEST_POINTS).then(|| quantile(it, NEAR_SHARE));
        let near: Vec<_> = distances.into_par_iter().map(near).collect();
        let known: Vec<(DVec3, f64)> = cameras
            .iter()
            .zip(&near)
            .filter_map(|(it, near)| Some((it.position, (*near)?)))
            .collect();
        // A view with too few points of its own, such as a panorama's face, takes its neighbour's.
        let or_nearest = |(camera, near): (&Camera, Option<f64>)| {
            let away = |it: &(DVec3, f64)| it.0.distance_squared(camera.position);
            near.or_else(|| Some(known.iter().min_by(|a, b| away(a).total_cmp(&away(b)))?.1))
        };
        let near = cameras.par_iter().zip(near).filter_map(or_nearest).collect();
        Self { points, cameras, near }
    }

    /// For checks: `photos` cameras a unit apart along x face a wall at y = 4, all times `scale`.
    pub fn of_a_street(photos: u32, scale: f64) -> Self {
        let camera = |index: u32| {
            let eye = scale * DVec3::X * f64::from(index);
            Camera::look_at(eye, eye + DVec3::Y, DVec3::Z, glam::UVec2::splat(64), 1.5)
        };
        let point = |index: u32| {
            let (x, z) = (f64::from(index / 40) / 10.0, f64::from(index % 40) / 10.0 - 2.0);
            let track = (x as u32).saturating_sub(2)..photos.min(x as u32 + 3);
            let position = scale * DVec3::new(x, 4.0, z);
            Point { track: Track::of(track.collect()), ..Point::at(position, [0; 3]) }
        };
        Self {
            points: (0..400 * photos).map(point).collect(),
            cameras: (0..photos).map(camera).collect(),
            near: vec![4.0 * scale; photos as usize],
        }
    }
}

/// Tracks for a model that has none. What hides a point either has texture, and so nearer points
/// of its own, or has none, and then the photo shows no feature there.
fn searched(
    points: &[Point],
    cameras: &[Camera],
    photo: impl Fn(usize) -> Option<Arc<Photo>> + Sync,
) -> Vec<Vec<u32>> {
    let visible_in = |index: usize| {
        let camera = cameras[index];
        let seen = points.iter().enumerate().filter_map(|(number, it)| {
            camera.sees(it.position).map(|(pixel, depth)| (number, pixel.as_ivec2(), depth))
        });
        let seen: Vec<_> = seen.collect();
        let cells = MOST_CELLS.min((seen.len() / POINTS_A_CELL).isqrt() as u32);
        let grid = (camera.size * cells / camera.size.max_element()).max(glam::UVec2::ONE);
        let cell_of = |pixel: IVec2| cell_at(pixel.as_uvec2() * grid / camera.size, grid);
        let mut nearest = vec![f64::MAX; grid.element_product() as usize];
        for &(_, pixel, depth) in &seen {
            let nearest = &mut nearest[cell_of(pixel)];
            *nearest = nearest.min(depth);
        }
        let foremost =
            |cell| neighbourhood(cell, grid).map(|it| nearest[it]).fold(f64::MAX, f64::min);
        let limits: Vec<_> = (0..nearest.len()).map(|it| FOREMOST * foremost(it)).collect();
        let (photo, mut is_visible) = (photo(index)?, vec![false; points.len()]);
        for (number, pixel, depth) in seen {
            is_visible[number] = depth < limits[cell_of(pixel)]
                && has_feature(&photo, pixel, points[number].colour.into());
        }
        Some((index as u32, is_visible))
    };
    let some = (0..cameras.len()).into_par_iter().step_by(cameras.len() / MOST_SEARCHED + 1);
    let found: Vec<_> = some.filter_map(visible_in).collect();
    let track = |point: usize| found.iter().filter(|it| it.1[point]).map(|it| it.0).collect();
    (0..points.len()).into_par_iter().map(track).collect()
}

fn has_feature(photo: &Photo, pixel: IVec2, colour: U8Vec3) -> bool {
    let at = |pixel: IVec2| photo.at(pixel.max(IVec2::ZERO).as_uvec2());
    let has_contrast = || {
        let greys = (0..9).map(|it| grey(at(pixel + 3 * (IVec2::new(it % 3, it / 3) - 1))));
        let (low, high) = greys.fold((u8::MAX, 0), |(low, high), it| (low.min(it), high.max(it)));
        high - low >= LEAST_CONTRAST
    };
    let own = at(pixel);
    own[3] == u8::MAX
        && U8Vec3::from_slice(&own).chebyshev_distance(colour) <= MOST_DIFFERENCE
        && has_contrast()
}
