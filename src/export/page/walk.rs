//! Whether a capture is a place to walk in, at what scale, and with which viewpoints.

use std::f64::consts::TAU;

use glam::{DQuat, DVec3, Vec3, Vec3Swizzles};
use rayon::prelude::*;

use super::floor_plan::{EYE_HEIGHT, FloorPlan};
use crate::core::{quantile, sample};
use crate::geometry::{Camera, up};
use crate::splats::{Splat, Splats};

const SAMPLED_SPLATS: usize = 200_000;
const SAMPLED_CAMERAS: usize = 96;
/// A depth is measured within a cone of this cosine, if splats cover this share of the cone.
const CONE: f64 = 0.87;
const COVERED: f64 = 0.15;
/// A room's ceiling is at most this many eye heights above the eye.
const HIGHEST_CEILING: f64 = 4.0;
/// The viewer allows no walk in a scene that is less than 5 wide.
const NARROWEST: f64 = 5.5;
const VIEWPOINTS: usize = 8;

/// From the axes of upright splats to the viewer's, which turns a SOG by 180° about z.
pub fn turned(point: DVec3) -> DVec3 {
    point * DVec3::new(-1.0, -1.0, 1.0)
}

/// All is in the viewer's axes and metres.
pub struct Walk {
    /// What the splats must be enlarged by, for the cameras to be at the height of a visitor's eye.
    pub scale: f64,
    pub(super) viewpoints: Vec<[DVec3; 2]>,
    pub(super) plan: FloorPlan,
}

impl Walk {
    /// For upright splats, if their photos were taken along a path or in a room. The `chosen`
    /// viewpoints are in the splats' frame.
    pub fn of(splats: &Splats, cameras: &[Camera], chosen: &[[DVec3; 2]]) -> Option<Self> {
        let orbit = splats.framed_orbit(cameras);
        if !orbit.follows_cameras || orbit.up.y > -0.99 || up::looking_down(cameras, 0.0).is_some()
        {
            return None;
        }
        let (patches, some) =
            (patches(splats, cameras), Vec::from_iter(sample(cameras, SAMPLED_CAMERAS)));
        let looks = |along: &(dyn Fn(&Camera) -> DVec3 + Sync)| -> Vec<_> {
            some.par_iter().map(|it| depth(&patches, turned(it.position), along(it))).collect()
        };
        let usual = |depths: Vec<Option<f64>>| {
            let found = Vec::from_iter(depths.into_iter().flatten());
            (3 * found.len() > some.len()).then(|| quantile(found, 0.5))
        };
        let eye_height = usual(looks(&|_| DVec3::NEG_Y))?;
        let has_ceiling =
            usual(looks(&|_| DVec3::Y)).is_some_and(|it| it < HIGHEST_CEILING * eye_height);
        let is_outward =
            orbit.swing.is_none() && crate::geometry::point_of_attention(cameras).is_none();
        if !(orbit.is_walk || has_ceiling || is_outward) {
            return None;
        }
        let [low, high] = splats.bounds()?;
        let scale =
            (EYE_HEIGHT / eye_height).max(NARROWEST / f64::from((high - low).xz().min_element()));

        scale.is_finite().then_some(())?;
        let mut viewpoints =
            Vec::from_iter(chosen.iter().map(|it| it.map(|it| scale * turned(it))));
        if viewpoints.is_empty() {
            let depths = looks(&|it| turned(it.forward()));
            viewpoints = farthest_views(&some, &depths, orbit.is_walk, scale);
        }
        let path = Vec::from_iter(
            cameras.iter().map(|it| [scale * it.position, it.forward()].map(turned)),
        );
        let stops = Vec::from_iter(viewpoints[..chosen.len()].iter().map(|it| it[0]));
        let plan = FloorPlan::new(
            &path,
            &stops,
            patches.iter().map(|it| (scale * it.0, scale * scale * it.1)),
        )?;
        for [eye, target] in &mut viewpoints {
            let step = plan.standing(*eye) - *eye;
            (*eye, *target) = (*eye + step, *target + step);
        }
        Some(Self { scale, viewpoints, plan })
    }
}

/// Five places on each of some splats, and the area that each covers.
fn patches(splats: &Splats, cameras: &[Camera]) -> Vec<(DVec3, f64)> {
    let (some, horizon) = (sample(&splats.rows, SAMPLED_SPLATS), splats.horizon(cameras));
    let share = splats.len() as f64 / some.clone().count() as f64 / 5.0;
    let of_splat = |splat: &Splat| {
        let ([w, x, y, z], sizes) =
            (splat.rotation.map(f64::from), Vec3::from(splat.log_scale).exp().as_dvec3());
        let rotation = DQuat::from_xyzw(x, y, z, w).normalize();
        let [a, b] =
            [1, 2].map(|it| rotation * (DVec3::AXES[(sizes.min_position() + it) % 3] * sizes));
        let area = share * TAU * a.length() * b.length() * f64::from(splat.alpha());
        [DVec3::ZERO, a, -a, b, -b].map(|it| (turned(splat.place(splats.origin) + it), area))
    };
    some.filter(|it| !horizon.is_beyond(it.place(splats.origin))).flat_map(of_splat).collect()
}

/// How far off things are in a direction. It is more than the median, since furniture hides a
/// floor.
fn depth(patches: &[(DVec3, f64)], from: DVec3, along: DVec3) -> Option<f64> {
    let offsets = patches.iter().map(|&(place, area)| (place - from, area));
    let seen = Vec::from_iter(offsets.filter(|it| it.0.dot(along) > CONE * it.0.length()));
    let solid_angle: f64 = seen.iter().map(|(offset, area)| area / offset.length_squared()).sum();
    (solid_angle > COVERED * TAU * (1.0 - CONE))
        .then(|| quantile(seen.iter().map(|it| it.0.dot(along)), 0.6))
}

/// From each stretch of the path, the level view that reaches furthest. A room's begin with the
/// best.
fn farthest_views(
    cameras: &[&Camera],
    depths: &[Option<f64>],
    is_in_order: bool,
    scale: f64,
) -> Vec<[DVec3; 2]> {
    let merit = |index: usize| {
        depths[index].unwrap_or(0.0) * cameras[index].forward().xz().length().powi(4)
    };
    let (all, by_merit) =
        (Vec::from_iter(0..cameras.len()), |a: &usize, b: &usize| merit(*a).total_cmp(&merit(*b)));
    let mut best = Vec::from_iter(
        all.chunks(all.len().div_ceil(VIEWPOINTS))
            .filter_map(|it| it.iter().copied().max_by(by_merit)),
    );
    let first =
        (0..best.len()).max_by(|&a, &b| by_merit(&best[a], &best[b])).filter(|_| !is_in_order);
    best.rotate_left(first.unwrap_or(0));
    let view = |index: usize| {
        let eye = scale * turned(cameras[index].position);
        let forward = turned(cameras[index].forward());
        [eye, eye + forward.with_y(forward.y.clamp(-0.2, 0.0))]
    };
    best.into_iter().map(view).collect()
}
