//! The subject: what the masks show, or what the cameras circle, less the ground that it stands on.

use anyhow::{Context, Result, ensure};
use glam::{DVec3, DVec4};
use rayon::prelude::*;

use super::importance::Importance;
use super::islands::{beside, islands, within_hull};
use super::probe::Influence;
use crate::core::{Random, quantile, sample};
use crate::geometry::{Camera, circled_point};
use crate::splats::Splats;

/// In distances from the cameras to what they look at.
const RANGE: f64 = 0.8;
const GAP: f64 = 0.015;
const LAYER: f64 = 0.01;
/// Shares of the cameras that have a place in their frustum. A splat of the subject needs the
/// first, the subject's mean needs the second, and anything under the third is surroundings.
const GLIMPSED: f64 = 0.3;
const CIRCLED: f64 = 0.8;
const AROUND: f64 = 0.7;
/// Fainter splats may be haze, so they join nothing, and stay only on what is solid.
const SOLID: f32 = 0.2;
/// A plain table or backdrop is made of large splats. So only those within this many times the
/// median size give the subject its outline, and larger ones stay if they fit inside that.
const FINE: f64 = 2.0;

/// Returns how many splats went.
pub fn keep_subject(splats: &mut Splats, mut importance: Importance) -> Result<usize> {
    let before = splats.len();
    let kept = match importance.observations.has_masks() {
        true => {
            let influence = importance.influence_on_photos()?;
            (0..before)
                .filter(|&it| influence[it].masked_weight > 0.6 * influence[it].blend_weight)
                .collect()
        }
        false => circled(splats, &importance.observations.cameras, &importance.influence()?)?,
    };
    ensure!(!kept.is_empty(), "no subject stands out from its surroundings: crop it by hand");
    splats.rows = kept.into_iter().map(|it| splats.rows[it]).collect();
    Ok(before - splats.len())
}

fn circled(splats: &Splats, cameras: &[Camera], influence: &[Influence]) -> Result<Vec<usize>> {
    let (target, distance) = circled_point(cameras)
        .context("the cameras circle no one subject: give masks, or crop it by hand")?;
    let some: Vec<_> = sample(cameras, 64).collect();
    let place = |splat: usize| (splats.rows[splat].place(splats.origin) - target) / distance;
    let faced = |splat: usize| {
        let faces = |it: &&&Camera| it.sees(target + place(splat) * distance).is_some();
        if place(splat).length() < RANGE {
            some.iter().filter(faces).count() as f64 / some.len() as f64
        } else {
            0.0
        }
    };
    let faced: Vec<_> = (0..splats.len()).into_par_iter().map(faced).collect();

    let around = (0..splats.len()).filter(|&it| faced[it] > 0.0 && faced[it] < AROUND);
    let around: Vec<_> =
        around.map(|it| (place(it), f64::from(influence[it].blend_weight))).collect();
    let ground = ground(&around, crate::geometry::up::from_cameras(cameras, 0.0));
    let is_clear =
        |splat: usize| ground.is_none_or(|plane| plane.dot(place(splat).extend(1.0)) > 0.0);
    let members: Vec<_> =
        (0..splats.len()).filter(|&it| faced[it] >= GLIMPSED && is_clear(it)).collect();

    let size = |splat: usize| {
        f64::from(glam::Vec3::from(splats.rows[splat].log_scale).max_element().exp()) / distance
    };
    let largest = FINE * quantile(members.iter().map(|&it| size(it)), 0.5);
    let (fine, large): (Vec<_>, Vec<_>) = members.into_iter().partition(|&it| size(it) <= largest);
    let (solid, faint): (Vec<_>, Vec<_>) =
        fine.into_iter().partition(|&it| splats.rows[it].alpha() >= SOLID);
    let total = |island: &[usize], of: &dyn Fn(usize) -> f64| {
        island.iter().map(|&it| f64::from(influence[it].blend_weight) * of(it)).sum::<f64>()
    };
    let cell = (GAP * distance) as f32;
    let mut islands = islands(&splats.rows, &solid, cell);
    islands.retain(|it| total(it, &|splat| faced[splat]) > CIRCLED * total(it, &|_| 1.0));
    let most = islands.iter().map(|it| total(it, &|_| 1.0)).fold(0.0, f64::max);
    islands.retain(|it| total(it, &|_| 1.0) > 0.05 * most);
    let mut kept = islands.concat();
    let others = [beside(&splats.rows, &kept, faint, cell), large].concat();
    kept.extend(within_hull(&splats.rows, &kept, others, cell / 2.0));
    kept.sort_unstable();
    Ok(kept)
}

/// The plane just above the layer that holds the most weight, facing `up`. None unless that holds
/// much and is thin: some plane through any haze holds much, and would cut the subject.
fn ground(points: &[(DVec3, f64)], up: DVec3) -> Option<DVec4> {
    let (points, mut random): (Vec<_>, _) = (sample(points, 4000).collect(), Random::new(&[0]));
    let height = |plane: DVec4, point: DVec3| plane.dot(point.extend(1.0));
    let held = |plane: DVec4, within: f64| {
        points.iter().filter(|it| height(plane, it.0).abs() < within).map(|it| it.1).sum::<f64>()
    };
    let guess = |_| {
        let [a, b, c] = [(); 3].map(|()| points[random.below(points.len())].0);
        let normal = (b - a).cross(c - a).try_normalize()?;
        let normal = normal * normal.dot(up).signum();
        Some((held(normal.extend(-normal.dot(a)), LAYER), normal.extend(-normal.dot(a))))
    };
    let (_, plane) =
        (0..points.len().min(1500)).filter_map(guess).max_by(|a, b| a.0.total_cmp(&b.0))?;
    let near = points.iter().map(|it| height(plane, it.0).abs()).filter(|it| *it < 4.0 * LAYER);
    let roughness = quantile(near, 0.5);
    let thickness = (5.0 * roughness).max(0.2 * LAYER);
    let is_ground = roughness < LAYER && held(plane, thickness) > 0.3 * held(plane, f64::MAX);
    is_ground.then_some(plane - DVec4::W * thickness)
}

#[test]
fn a_thin_layer_is_ground_and_a_bank_of_haze_is_not() {
    let mut random = Random::new(&[]);
    let [thin, thick] = [0.005, 0.15].map(|depth| {
        let point = |_| (DVec3::from([0.5, 0.5, depth].map(|it| random.between(-it, it))), 1.0);
        ground(&Vec::from_iter((0..4000).map(point)), DVec3::Z)
    });
    assert!(thin.is_some_and(|it| it.z > 0.99 && (-0.03..-0.005).contains(&it.w)), "{thin:?}");
    assert_eq!(thick, None);
}

#[test]
fn faint_and_large_splats_stay_on_the_subject_and_go_from_around_it() {
    let mut random = Random::new(&[]);
    let mut ball = |count, radius: f64, alpha| {
        let splat = |_| {
            let direction = DVec3::from([(); 3].map(|()| random.between(-1.0, 1.0))).normalize();
            let position = (radius * direction).as_vec3().into();
            crate::splats::Splat::new(position, [-4.0; 3], [1.0; 4], [0.5; 3], alpha)
        };
        Vec::from_iter((0..count).map(splat))
    };
    let mut rows = [ball(3000, 0.2, 0.9), ball(100, 0.21, 0.1)].concat();
    rows[3000].log_scale = [-2.5; 3];
    rows[3000].position = [0.0; 3];
    // A plain backdrop that touches the subject.
    let backdrop = ball(300, 0.4, 0.9).into_iter();
    rows.extend(backdrop.map(|it| crate::splats::Splat { log_scale: [-2.0; 3], ..it }));
    // Shells of haze, each of which touches the last.
    rows.extend((0..12).flat_map(|it| ball(1000, 0.22 + 0.02 * f64::from(it), 0.1)));
    let camera = |index| {
        let at = 3.0 * glam::DVec2::from_angle(f64::from(index)).extend(0.3);
        Camera::look_at(at, DVec3::ZERO, DVec3::Z, glam::UVec2::splat(64), 0.8)
    };
    let influence = vec![Influence { blend_weight: 1.0, ..Default::default() }; rows.len()];
    let (splats, cameras) = (Splats::from(rows), Vec::from_iter((0..12).map(camera)));
    let kept = circled(&splats, &cameras, &influence).unwrap();
    assert_eq!(kept[..3100], Vec::from_iter(0..3100));
    assert!(kept.iter().all(|&it| splats.rows[it].place(DVec3::ZERO).length() < 0.27));
}
