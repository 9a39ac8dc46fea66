//! Finding the sky in the photos, from its colour and from the points.
//!
//! A cell of a thumbnail is sure to be sky if it is plain, has the sky's colour, and lies above
//! every point of the scene as its camera sees them. A ceiling fails the last test, since it has
//! points of its own. From such cells the sky spreads through plain neighbours of nearly the same
//! colour.

use std::f64::consts::TAU;

use glam::{DVec2, DVec3, U8Vec3, Vec3};
use rayon::prelude::*;

use super::photos::cache::CachedImage;
use super::photos::photo::grey;
use super::photos::thumbnail::Thumbnail;
use super::points::Point;
use crate::core::raster::{cell_at, neighbourhood, place_of};
use crate::core::{Random, quantile, sample};
use crate::geometry::{Camera, Horizon};

const MOST_VIEWS: usize = 400;
const MOST_POINTS: usize = 30_000;
/// A capture has a sky if this share of its cells are sure to be sky, and an ample one from the
/// second.
const LEAST_SHARE: f64 = 0.002;
const AMPLE_SHARE: f64 = 0.01;
/// In levels: the most contrast within a plain cell, and between neighbouring cells of the sky.
const PLAIN: u8 = 20;
const SMOOTH: u8 = 14;
/// The skyline is kept for this many azimuths. The highest points of each are taken for strays.
const AZIMUTHS: usize = 36;
const STRAYS: usize = 2;
/// The weight of a colour that may be that of distant land, where the sky's is 1.
const LAND: f32 = 0.02;

/// Overcast sky lights the scene, so it is brighter than what it shines on, and clear sky is blue.
/// Indoor light is warm.
fn has_sky_colour(colour: U8Vec3, brightest_ground: u8) -> bool {
    let ([red, green, blue], grey) = (colour.as_ivec3().to_array(), grey(colour.extend(0).into()));
    let is_overcast = grey >= brightest_ground.max(200) && (blue >= red || grey >= 248);
    is_overcast || blue >= 140 && blue >= red + 25 && blue >= green && green > red
}

struct SkyView {
    /// At the thumbnail's size.
    camera: Camera,
    is_sky: Vec<bool>,
    /// For each cell that shows the sky, or what may be distant land, that colour and its weight.
    colours: Vec<(Vec3, f32)>,
}

pub struct Sky {
    pub horizon: Horizon,
    pub up: DVec3,
    /// Whether the photos show enough of it to train a dome on. Where they show only slivers, what
    /// stands in those would be painted on the dome, out of place.
    pub is_ample: bool,
    /// By the index of their views.
    views: Vec<(usize, SkyView)>,
    /// The cells that have sky all around them: a place in `views`, and a cell.
    open: Vec<(u32, u32)>,
}

fn direction(camera: &Camera, cell: usize, within: DVec2) -> DVec3 {
    let corner = place_of(cell, camera.size).as_dvec2();
    (camera.unproject(corner + within, 1.0) - camera.position).normalize()
}

fn cell_of(camera: &Camera, point: DVec3) -> Option<usize> {
    Some(cell_at(camera.sees(point)?.0.as_uvec2(), camera.size))
}

impl SkyView {
    /// Also returns how many cells are sure to be sky.
    fn of(camera: Camera, thumbnail: &Thumbnail, points: &[DVec3], up: DVec3) -> (Self, usize) {
        let (camera, (east, north)) =
            (camera.resized(thumbnail.photo.size), up.any_orthonormal_pair());
        let azimuth = |ray: DVec3| {
            ((ray.dot(east).atan2(ray.dot(north)) / TAU + 1.0) * AZIMUTHS as f64) as usize
                % AZIMUTHS
        };
        let (mut heights, mut has_point) =
            (vec![Vec::new(); AZIMUTHS], vec![false; camera.pixels()]);
        for &point in points {
            let ray = (point - camera.position).normalize_or_zero();
            if ray.dot(up) > 0.0 {
                heights[azimuth(ray)].push(ray.dot(up));
            }
            cell_of(&camera, point).inspect(|&cell| has_point[cell] = true);
        }
        let highest = |mut all: Vec<f64>| {
            all.sort_unstable_by(|a, b| b.total_cmp(a));
            all.get(STRAYS).copied().unwrap_or(0.0)
        };
        let skyline: Vec<_> = heights.into_iter().map(highest).collect();
        let (cells, texels) = (0..camera.pixels(), &thumbnail.photo.texels);
        let rays: Vec<_> =
            cells.clone().map(|it| direction(&camera, it, DVec2::splat(0.5))).collect();
        let ground = cells.clone().filter(|&it| has_point[it]).map(|it| grey(texels[it]).into());
        let brightest_ground = quantile(ground, 0.8) as u8;
        let may_be_sky = |cell: usize| {
            texels[cell][3] == u8::MAX
                && thumbnail.contrasts[cell] <= PLAIN
                && !has_point[cell]
                && rays[cell].dot(up) > 0.0
                && has_sky_colour(thumbnail.colour(cell), brightest_ground)
        };
        let is_sure =
            |&cell: &usize| may_be_sky(cell) && rays[cell].dot(up) > skyline[azimuth(rays[cell])];
        let (mut front, mut is_sky): (Vec<_>, _) =
            (cells.clone().filter(is_sure).collect(), vec![false; cells.len()]);
        let sure = front.len();
        front.iter().for_each(|&it| is_sky[it] = true);
        while let Some(cell) = front.pop() {
            for next in neighbourhood(cell, camera.size) {
                let change = thumbnail.colour(next).chebyshev_distance(thumbnail.colour(cell));
                if !is_sky[next] && change <= SMOOTH && may_be_sky(next) {
                    is_sky[next] = true;
                    front.push(next);
                }
            }
        }
        let colour = |cell: usize| {
            // Below the horizon, distant land most likely has the colour of the nearer ground.
            let may_be_distant = texels[cell][3] == u8::MAX
                && (rays[cell].dot(up) < 0.0
                    || neighbourhood(cell, camera.size).all(|it| !has_point[it]));
            let weight =
                if is_sky[cell] { 1.0 } else { LAND * f32::from(u8::from(may_be_distant)) };
            (thumbnail.colour(cell).as_vec3() / 255.0, weight)
        };
        let colours = cells.map(colour).collect();
        (Self { camera, is_sky, colours }, sure)
    }
}

impl Sky {
    pub fn find(views: &[CachedImage], points: &[Point], up: DVec3) -> Option<Self> {
        let cameras: Vec<_> = views.iter().map(|it| it.view.camera).collect();
        let mut points: Vec<_> = sample(points, MOST_POINTS).map(|it| it.position).collect();
        let horizon = Horizon::of(&cameras, &points);
        points.retain(|&it| !horizon.is_beyond(it));
        points.first()?;
        let indices: Vec<_> = (0..views.len()).step_by(views.len() / MOST_VIEWS + 1).collect();
        let of_view = |index: usize| {
            let (view, sure) = SkyView::of(cameras[index], &views[index].thumbnail, &points, up);
            ((index, view), sure)
        };
        let (views, sure): (Vec<_>, Vec<_>) = indices.into_par_iter().map(of_view).unzip();
        let cells: usize = views.iter().map(|it| it.1.is_sky.len()).sum();
        let open = views.iter().zip(0..).flat_map(|((_, view), number)| {
            let is_open =
                |&cell: &usize| neighbourhood(cell, view.camera.size).all(|it| view.is_sky[it]);
            (0..view.is_sky.len()).filter(is_open).map(move |cell| (number, cell as u32))
        });
        let (open, share): (Vec<_>, _) =
            (open.collect(), sure.iter().sum::<usize>() as f64 / cells as f64);
        (share >= LEAST_SHARE).then_some(Self {
            horizon,
            up,
            is_ample: share >= AMPLE_SHARE,
            views,
            open,
        })
    }

    /// A camera's position and a direction into the sky. `share`, from 0 to 1, picks the cell.
    pub fn ray(&self, share: f64, random: &mut Random) -> Option<(DVec3, DVec3)> {
        let &(view, cell) = self.open.get((share * self.open.len() as f64) as usize)?;
        let (camera, within) =
            (&self.views[view as usize].1.camera, [(); 2].map(|()| random.between(0.0, 1.0)));
        Some((camera.position, direction(camera, cell as usize, within.into())))
    }

    /// Makes the cells of a view's thumbnail that show sky or border on it count for nothing.
    pub fn mask(&self, view: usize, texels: &mut [[u8; 4]]) {
        let Ok(place) = self.views.binary_search_by_key(&view, |it| it.0) else { return };
        let SkyView { camera, is_sky, .. } = &self.views[place].1;
        for (cell, texel) in texels.iter_mut().enumerate() {
            texel[3] *= u8::from(neighbourhood(cell, camera.size).all(|it| !is_sky[it]));
        }
    }

    /// The colour in each direction. Where no photo shows any, it is blended from those around.
    pub fn colours(&self, directions: &[DVec3]) -> Vec<Vec3> {
        let seen = |&direction: &DVec3| {
            let samples = self.views.iter().filter_map(|(_, it)| {
                Some(it.colours[cell_of(&it.camera, it.camera.position + direction)?])
            });
            samples
                .fold(glam::Vec4::ZERO, |sum, (colour, weight)| sum + weight * colour.extend(1.0))
        };
        let seen: Vec<_> = directions.par_iter().map(seen).collect();
        let known = directions.iter().zip(&seen).filter(|it| it.1.w > 0.0);
        let known: Vec<_> =
            known.map(|(direction, sum)| (*direction, *sum / sum.w.max(1.0))).collect();
        // Colours change faster with elevation than with azimuth.
        let gap =
            |step: DVec3| (step.length_squared() + 8.0 * step.dot(self.up).powi(2)) as f32 + 1e-3;
        let colour = |(direction, own): (&DVec3, &glam::Vec4)| {
            // Inverse distance weighting, by the fourth power.
            let near = sample(&known, 1000).map(|it| it.1 / gap(it.0 - direction).powi(2));
            let near: glam::Vec4 = near.sum();
            let sum = *own + 0.05 * if near.w > 0.0 { near / near.w } else { glam::Vec4::ONE };
            sum.truncate() / sum.w
        };
        directions.par_iter().zip(&seen).map(colour).collect()
    }
}
