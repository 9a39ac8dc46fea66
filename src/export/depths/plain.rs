//! Depths for plain regions, from the matched pixels around them.
//!
//! Splats of one colour fit the photos at any depth. Round a subject, silhouettes keep them in
//! place, but nothing does where all the photos look one way. There a region that found no match is
//! taken to span its rim.

use glam::{DMat3, DVec2, DVec3, UVec2};

use super::texel::{FILLED, GUESSED, MATCHED, PLAIN, Texel, normal_code};
use crate::core::raster::{cell_at, neighbourhood, place_of};
use crate::core::{Random, Sets, sample};
use crate::geometry::Camera;

/// Regions are found in cells, of which a picture's longer side has about this many.
const CELLS: u32 = 100;
/// A cell of the rim lies on the region's plane if it is within this many widths of a pixel. The
/// others are things that stand in front.
const ON_PLANE: f64 = 8.0;
/// Foliage stands at least this many widths of a pixel before the plane.
const FOLIAGE: f64 = 12.0;
const FEWEST_ON_PLANE: usize = 5;
const TRIALS: usize = 60;
const MOST_RIM: usize = 400;

/// A ray at a depth of 1, and the inverse depth along it. On a plane, that is linear in the ray.
type Sample = (DVec3, f64);

pub fn look_one_way(cameras: &[Camera]) -> bool {
    cameras.iter().map(Camera::forward).sum::<DVec3>().length() > 0.75 * cameras.len() as f64
}

pub fn fill(map: &mut [Texel], camera: &Camera) {
    let side = (camera.size.max_element() / CELLS).max(3);
    let cells = (camera.size + side - 1) / side;
    let count = cells.element_product() as usize;
    let place = |cell: usize| place_of(cell, cells);
    let ray = |pixel: DVec2| ((pixel - camera.centre) / camera.focal).extend(1.0);
    let pixels = |cell: usize| {
        let (first, end) = (place(cell) * side, ((place(cell) + 1) * side).min(camera.size));
        let all =
            (first.y..end.y).flat_map(move |y| (first.x..end.x).map(move |x| UVec2::new(x, y)));
        all.map(|it| (cell_at(it, camera.size), it.as_dvec2() + 0.5))
    };
    let around = |cell: usize| neighbourhood(cell, cells);
    let median = |cell: usize| {
        let matched = pixels(cell).filter(|it| map[it.0].score >= MATCHED);
        let mut all: Vec<_> =
            matched.map(|it| (ray(it.1), f64::from(map[it.0].depth).recip())).collect();
        let (middle, is_known) = (all.len() / 2, 2 * all.len() >= pixels(cell).count());
        is_known.then(|| *all.select_nth_unstable_by(middle, |a, b| a.1.total_cmp(&b.1)).1)
    };
    let known: Vec<_> = (0..count).map(median).collect();
    let is_open =
        |cell: usize| known[cell].is_none() && pixels(cell).any(|it| map[it.0].depth > 0.0);
    let is_open: Vec<_> = (0..count).map(is_open).collect();
    let open = || (0..count).filter(|&it| is_open[it]);
    let links = open().flat_map(|cell| around(cell).map(move |it| [cell, it]));
    let links = links.filter(|&[a, b]| is_open[b] && place(a).cmpeq(place(b)).any());
    let (labels, mut regions) = (Sets::linked(count, links).labels(), vec![Vec::new(); count]);
    open().for_each(|cell| regions[labels[cell]].push(cell));

    map.iter_mut().filter(|it| it.score == PLAIN).for_each(|it| it.score = GUESSED);
    let mut random = Random::new(&[0]);
    for region in regions.iter().filter(|it| !it.is_empty()) {
        let mut near: Vec<_> = region.iter().flat_map(|&it| around(it)).collect();
        near.sort_unstable();
        near.dedup();
        let rim: Vec<_> = near.iter().filter_map(|&it| known[it]).collect();
        let rim: Vec<_> = sample(&rim, MOST_RIM).copied().collect();
        let Some((plane, rim)) = plane_of(&rim, ON_PLANE / camera.focal.x, &mut random) else {
            continue;
        };
        // Shepard's interpolation of what the plane leaves.
        let inverse_depth = |corner: UVec2| {
            let ray = ray((corner * side).as_dvec2());
            let part = |it: &Sample| {
                let squared =
                    ray.distance_squared(it.0) + (f64::from(side) / camera.focal.x).powi(2);
                DVec2::new(it.1 - plane.dot(it.0), 1.0) / (squared * squared.sqrt())
            };
            let sums: DVec2 = rim.iter().map(part).sum();
            plane.dot(ray) + sums.x / sums.y
        };
        let (normal, mut found) = (normal_code(-plane.normalize().as_vec3()), vec![]);
        found.resize(((cells.x + 1) * (cells.y + 1)) as usize * usize::from(near.len() > 30), None);
        for &cell in &near {
            let [a, b, c, d] = [UVec2::ZERO, UVec2::X, UVec2::Y, UVec2::ONE].map(|it| {
                let corner = place(cell) + it;
                match found.get_mut((corner.y * (cells.x + 1) + corner.x) as usize) {
                    Some(kept) => *kept.get_or_insert_with(|| inverse_depth(corner)),
                    None => inverse_depth(corner),
                }
            });
            for (index, pixel) in pixels(cell) {
                let DVec2 { x, y } = pixel / f64::from(side) - place(cell).as_dvec2();
                let inverse = (a + x * (b - a)) * (1.0 - y) + (c + x * (d - c)) * y;
                let Texel { depth, score, .. } = map[index];
                // What has texture and stands in front, though it did not match, is mostly foliage.
                let is_behind = f64::from(depth) * inverse > 1.0 - FOLIAGE / camera.focal.x;
                if inverse > 0.0
                    && (score == GUESSED || score < MATCHED && is_behind && known[cell].is_none())
                {
                    map[index] = Texel {
                        depth: inverse.recip() as f32,
                        normal,
                        score: FILLED,
                        confirmed: 0.0,
                    };
                }
            }
        }
    }
}

/// By RANSAC, the plane on which most of a rim lies within a share of its depth, and that part of
/// it.
fn plane_of(rim: &[Sample], tolerance: f64, random: &mut Random) -> Option<(DVec3, Vec<Sample>)> {
    if rim.len() < FEWEST_ON_PLANE {
        return None;
    }
    let on = |plane: DVec3| {
        rim.iter().filter(move |it| (plane.dot(it.0) / it.1 - 1.0).abs() < tolerance)
    };
    let trials =
        (0..TRIALS).map(|_| least_squares([(); 3].map(|()| &rim[random.below(rim.len())])));
    let best = trials.max_by_key(|&it| on(it).count())?;
    let plane = least_squares(on(least_squares(on(best))));
    let rim_on_plane: Vec<_> = on(plane).copied().collect();
    (rim_on_plane.len() >= FEWEST_ON_PLANE.max(rim.len() / 2)).then_some((plane, rim_on_plane))
}

/// Along a straight rim the slope across it is open, and the plane then faces the camera.
fn least_squares<'a>(samples: impl IntoIterator<Item = &'a Sample>) -> DVec3 {
    let (mut matrix, mut side) = (DMat3::ZERO, DVec3::ZERO);
    for &(ray, inverse) in samples {
        matrix +=
            crate::geometry::outer(ray, ray) + DMat3::from_diagonal(DVec3::new(3e-5, 3e-5, 0.0));
        side += ray * inverse;
    }
    matrix.try_inverse().map_or(DVec3::ZERO, |it| it * side)
}

#[test]
fn a_plain_field_on_a_slope_takes_the_depth_of_its_rim_and_not_of_a_roof_beside_it() {
    let camera = Camera::look_at(DVec3::ZERO, DVec3::Z, DVec3::Y, UVec2::new(120, 90), 0.7);
    let truth = |index: usize| 1.0 / (0.1 + 2e-4 * (index % 120) as f32);
    let texel = |index: usize| match (index % 120, index / 120) {
        (30..100, 20..70) => Texel { depth: 20.0, score: PLAIN, ..Texel::default() },
        (40..70, 70..) => Texel { depth: 6.0, score: 0.9, ..Texel::default() },
        _ => Texel { depth: truth(index), score: 0.9, ..Texel::default() },
    };
    let mut map: Vec<_> = (0..120 * 90).map(texel).collect();
    fill(&mut map, &camera);
    for (index, it) in map.iter().enumerate().filter(|it| texel(it.0).score == PLAIN) {
        assert!(it.score == FILLED && (it.depth - truth(index)).abs() < 0.02, "{index}: {it:?}");
    }
}
