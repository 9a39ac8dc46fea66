//! A circle from which a model is shown well.

use std::f64::consts::{PI, TAU};

use glam::{DQuat, DVec3, UVec2};

use super::camera::Camera;
use super::layout::{Extent, point_of_attention};
use super::up;
use crate::core::{median_point, quantile, quantile_point};

const HEADINGS: usize = 24;
/// Photos are in the order of a path if a usual step is under this share of their spread.
const STEP: f64 = 0.25;
/// A walk faces ahead, to within this cosine, or else has no photo within this share of its spread
/// from its middle.
const AHEAD: f64 = 0.7;
const MIDDLE: f64 = 0.15;
/// A thing is framed if it takes this share of the picture's shorter side.
const FILLED: f64 = 0.65;
/// Splats reach beyond their centres.
const MARGIN: f64 = 1.2;
/// To show a model whole, the distance or the field of view grows by at most this factor. A model
/// that needs more is a scene with a backdrop, and not an object.
const MOST_WIDENING: f64 = 1.6;
const DEFAULT_FOV: f64 = 50.0 * PI / 180.0;
const DEFAULT_PITCH: f64 = 22.0 * PI / 180.0;

/// An upright circle, or an arc of one, around a point.
#[derive(Clone, Copy, Debug)]
pub struct Orbit {
    pub target: DVec3,
    pub up: DVec3,
    pub distance: f64,
    pub follows_cameras: bool,
    /// The field of view across the picture's shorter side.
    pub fov: f64,
    /// The level direction in which the first frame looks, and how far down it looks.
    pub heading: DVec3,
    pub pitch: f64,
    /// How far to swing to each side, when the photos do not go all the way round.
    pub swing: Option<f64>,
    /// Multiplies the circle's radius at each of some headings, so that it passes where the photos
    /// were taken: a circle round a long building would cut through its ends.
    pub radii: [f64; HEADINGS],
    /// Whether the photos were taken along a path that no circle keeps to. The orbit then only
    /// looks about from the first of them, and a tour shows the model.
    pub is_walk: bool,
}

/// What is asked of an orbit. Whatever is `None` stays as it was chosen.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Direction {
    pub centre: Option<DVec3>,
    /// The circle's radius, and its height above the centre.
    pub distance: Option<f64>,
    pub height: Option<f64>,
    /// In millimetres, for a picture 36 wide.
    pub lens: Option<f64>,
    /// In degrees. Less than a whole turn goes to and fro.
    pub arc: Option<f64>,
}

impl Orbit {
    /// Looks where the photos did, from about where they were taken.
    pub fn among(cameras: &[Camera]) -> Self {
        let (up, extent) = (up::from_cameras(cameras, 0.0), Extent::of_cameras(cameras));
        let median = |of: &dyn Fn(&Camera) -> f64| quantile(cameras.iter().map(of), 0.5);
        let level = |direction: DVec3| direction.reject_from(up).normalize_or_zero();
        let (heading, swing) = heading_and_swing(cameras.iter().map(Camera::forward), up);
        let fov = median(&|it| 2.0 * (0.5 * (it.size.as_dvec2() / it.focal).min_element()).atan());
        let attention = point_of_attention(cameras);
        if is_walk(cameras, extent, attention.is_some()) {
            let (forward, distance) = (cameras[0].forward(), 0.2 * extent.radius);
            return Self {
                target: cameras[0].position + distance * forward,
                up,
                distance,
                follows_cameras: true,
                fov,
                heading: level(forward).normalize_or(heading),
                pitch: (-forward.dot(up)).clamp(-1.0, 1.0).asin().clamp(-1.3, 1.3),
                swing: Some(0.1),
                radii: [1.0; HEADINGS],
                is_walk: true,
            };
        }
        let radii =
            attention.map_or([1.0; HEADINGS], |target| radii(cameras, target, [up, heading]));
        let (target, distance, pitch) = match attention {
            Some(target) => {
                let pitch = median(&|it| (it.position - target).normalize_or_zero().dot(up).asin());
                (target, median(&|it| it.position.distance(target)), pitch)
            }
            // Photos that look outward were taken in the open, so the orbit stays well within them.
            None => (
                extent.centre,
                (0.2 * extent.radius).max(1e-3),
                median(&|it| -it.forward().dot(up).asin()),
            ),
        };
        Self {
            target,
            up,
            distance,
            follows_cameras: true,
            fov,
            heading,
            pitch: pitch.clamp(-1.3, 1.3),
            swing,
            radii,
            is_walk: false,
        }
    }

    /// Frames the bulk of some positions.
    pub fn around(positions: &[DVec3], up: Option<DVec3>) -> Self {
        let target = median_point(positions);
        let distance_of = |share| quantile(positions.iter().map(|it| it.distance(target)), share);
        let median = distance_of(0.5);
        // An object ends soon after its median distance; a scene's backdrop goes on and on.
        let radius = distance_of(0.98).min(2.2 * median).max(1e-3);
        let up = up.or_else(|| up::from_floors(positions)).unwrap_or(up::USUAL);
        let heading = DVec3::Z.reject_from(up).normalize_or(up.any_orthonormal_vector());
        let distance = radius / (0.5 * DEFAULT_FOV).sin();
        Self {
            target,
            up,
            distance,
            follows_cameras: false,
            fov: DEFAULT_FOV,
            heading,
            pitch: DEFAULT_PITCH,
            swing: None,
            radii: [1.0; HEADINGS],
            is_walk: false,
        }
    }

    /// Centres `positions` and shows them whole, if they are one object that any `cameras` saw from
    /// outside. It keeps to the side that was photographed.
    pub fn framing(self, positions: &[DVec3], cameras: &[Camera]) -> Self {
        let target = quantile_point(positions, 0.01).midpoint(quantile_point(positions, 0.99));
        let radius = quantile(positions.iter().map(|it| it.distance(target)), 0.99).max(1e-3);
        let distance = MARGIN * radius / (0.5 * DEFAULT_FOV).sin();
        if !self.follows_cameras {
            // A scene's backdrop reaches much further than its bulk, and a thing does not.
            return if distance < MOST_WIDENING * self.distance {
                Self { target, distance, ..self }
            } else {
                self
            };
        }
        let inside = cameras.iter().filter(|it| it.position.distance(target) < radius).count();
        let rays = cameras
            .iter()
            .filter(|it| it.sees(target).is_some())
            .map(|it| (target - it.position).normalize());
        if 4 * inside > cameras.len() || rays.clone().count() == 0 {
            return self;
        }
        let fills = radius > FILLED * self.distance * (0.5 * self.fov).sin();
        if fills && target.distance(self.target) < 0.5 * radius {
            // Photos hold a thing along their longer side, which a window may lack.
            let whole = 2.0 * (MARGIN * radius / self.distance).asin();
            return Self {
                fov: if whole < MOST_WIDENING * self.fov { whole.max(self.fov) } else { self.fov },
                ..self
            };
        }
        let (heading, swing) = heading_and_swing(rays.clone(), self.up);
        let pitch = quantile(rays.map(|it| -it.dot(self.up).asin()), 0.5).clamp(-1.3, 1.3);
        Self {
            target,
            distance,
            fov: DEFAULT_FOV,
            heading,
            swing,
            pitch,
            radii: [1.0; HEADINGS],
            is_walk: false,
            ..self
        }
    }

    pub fn directed(self, wish: &Direction, size: UVec2) -> Self {
        let radius = wish.distance.unwrap_or(self.distance * self.pitch.cos());
        let height = wish.height.unwrap_or(radius * self.pitch.tan());
        let shorter_side = 36.0 * f64::from(size.min_element()) / f64::from(size.x);
        Self {
            target: wish.centre.unwrap_or(self.target),
            distance: radius.hypot(height),
            radii: if wish.distance.is_some() || wish.centre.is_some() {
                [1.0; HEADINGS]
            } else {
                self.radii
            },
            pitch: height.atan2(radius),
            fov: wish.lens.map_or(self.fov, |lens| 2.0 * (0.5 * shorter_side / lens).atan()),
            swing: wish.arc.map_or(self.swing, |arc| (arc < 360.0).then(|| 0.5 * arc.to_radians())),
            ..self
        }
    }

    pub fn scaled(self, factor: f64) -> Self {
        Self { distance: self.distance * factor, ..self }
    }

    /// The part that swings to each side of `angle`.
    pub fn arc(self, angle: f64, swing: f64) -> Self {
        let heading = DQuat::from_axis_angle(self.up, angle) * self.heading;
        Self { heading, swing: Some(swing), ..self }
    }

    pub fn extent(&self) -> Extent {
        Extent { centre: self.target, radius: self.distance }
    }

    /// The camera at `phase` of a loop from 0 to 1.
    pub fn camera(&self, phase: f64, size: UVec2) -> Camera {
        let angle = self.swing.map_or(TAU * phase, |swing| swing * (TAU * phase).sin());
        let place = (angle / TAU).rem_euclid(1.0) * HEADINGS as f64;
        let [before, after] = [0, 1].map(|next| self.radii[(place as usize + next) % HEADINGS]);
        let radius = (before + place.fract() * (after - before)) * self.pitch.cos();
        let forward = DQuat::from_axis_angle(self.up, angle) * self.heading * radius
            - self.up * self.pitch.sin();
        let tallness = f64::from(size.y) / f64::from(size.min_element());
        let fov = 2.0 * ((0.5 * self.fov).tan() * tallness).atan();
        Camera::look_at(self.target - self.distance * forward, self.target, self.up, size, fov)
    }
}

/// The mean level direction of some looks, and how far to swing from it if they do not go all
/// round.
fn heading_and_swing(
    looks: impl Iterator<Item = DVec3> + Clone,
    up: DVec3,
) -> (DVec3, Option<f64>) {
    let level = |direction: DVec3| direction.reject_from(up).normalize_or_zero();
    let heading = level(looks.clone().map(level).sum()).normalize_or(up.any_orthonormal_vector());
    let widest = quantile(looks.map(|it| level(it).dot(heading).clamp(-1.0, 1.0).acos()), 0.95);
    (heading, (widest < 0.7 * PI).then_some(0.8 * widest.max(0.15)))
}

fn is_walk(cameras: &[Camera], extent: Extent, circles: bool) -> bool {
    let steps = || cameras.windows(2).map(|it| (it[1].position - it[0].position, it[0].forward()));
    let steps = || steps().filter(|it| it.0 != DVec3::ZERO);
    let is_in_order = steps().count() > 2
        && quantile(steps().map(|it| it.0.length()), 0.5) < STEP * extent.radius;
    let faces_ahead =
        quantile(steps().map(|(step, forward)| step.normalize().dot(forward).abs()), 0.5) > AHEAD;
    let is_hollow =
        cameras.iter().all(|it| it.position.distance(extent.centre) > MIDDLE * extent.radius);
    is_in_order
        && (faces_ahead || is_hollow && !circles)
        && up::looking_down(cameras, 0.0).is_none()
}

/// For each heading, the cameras' level distance from `target` there, over their median one.
fn radii(cameras: &[Camera], target: DVec3, [up, heading]: [DVec3; 2]) -> [f64; HEADINGS] {
    let offsets: Vec<_> = cameras.iter().map(|it| (target - it.position).reject_from(up)).collect();
    let usual = quantile(offsets.iter().map(|it| it.length()), 0.5).max(1e-30);
    std::array::from_fn(|index| {
        let along = DQuat::from_axis_angle(up, TAU * index as f64 / HEADINGS as f64) * heading;
        // A von Mises kernel about 15° wide, and a slight prior for headings that no photo has.
        let weighted = offsets.iter().map(|it| {
            (15.0 * (it.normalize_or_zero().dot(along) - 1.0)).exp()
                * glam::DVec2::new(it.length() / usual, 1.0)
        });
        let sum = weighted.sum::<glam::DVec2>() + 1e-3;
        sum.x / sum.y
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const SIZE: UVec2 = UVec2::new(64, 48);

    /// On a circle of radius 3 about `up`, one unit above the origin and looking at it.
    fn cameras(up: DVec3, arc: f64) -> Vec<Camera> {
        let place = |i: i32| {
            DQuat::from_axis_angle(up, arc * f64::from(i) / 24.0)
                * up.any_orthonormal_vector()
                * 3.0
                + up
        };
        (0..24).map(|i| Camera::look_at(place(i), DVec3::ZERO, up, SIZE, 0.9)).collect()
    }

    #[test]
    fn an_orbit_follows_the_cameras_and_stays_within_their_arc() {
        let up = DVec3::new(0.6, 0.0, -0.8);
        for (arc, farthest) in [(TAU, 0.5), (1.2, 0.3)] {
            let cameras = cameras(up, arc);
            for camera in (0..8).map(|i| Orbit::among(&cameras).camera(f64::from(i) / 8.0, SIZE)) {
                assert!(cameras.iter().any(|it| it.position.distance(camera.position) < farthest));
                assert!(camera.rotation.row(0).dot(up).abs() < 0.05 && camera.up().dot(up) > 0.9);
                assert!(
                    camera.sees(DVec3::ZERO).unwrap().0.abs_diff_eq(SIZE.as_dvec2() / 2.0, 1e-6)
                );
            }
        }
    }

    #[test]
    fn an_orbit_goes_round_a_long_building_and_a_walk_has_none() {
        let oval = |index: i32| {
            let at = glam::DVec2::from_angle(TAU * f64::from(index) / 60.0) * glam::dvec2(6.0, 3.0);
            Camera::look_at(at.extend(0.0), DVec3::ZERO, DVec3::Z, SIZE, 0.9)
        };
        let cameras: Vec<_> = (0..60).map(oval).collect();
        let orbit = Orbit::among(&cameras);
        for place in (0..16).map(|it| orbit.camera(f64::from(it) / 16.0, SIZE).position) {
            assert!(cameras.iter().any(|it| it.position.distance(place) < 0.7), "{place}");
        }
        let ahead = |index: i32| {
            let at = DVec3::X * f64::from(index);
            Camera::look_at(at, at + DVec3::X, DVec3::Z, SIZE, 0.9)
        };
        let walk = Orbit::among(&Vec::from_iter((0..40).map(ahead)));
        assert!(walk.is_walk && !orbit.is_walk);
        assert!(walk.camera(0.0, SIZE).position.length() < 1e-6);
    }

    #[test]
    fn a_thing_that_was_cut_out_is_framed_and_a_whole_scene_is_not() {
        let cameras = cameras(DVec3::Z, TAU);
        let ball = |centre: DVec3, radius: f64| {
            Vec::from_iter((0..600).map(|it| {
                centre + radius * DVec3::AXES[it % 3] * if it % 2 == 0 { 1.0 } else { -1.0 }
            }))
        };
        let (orbit, aside) = (Orbit::among(&cameras), DVec3::new(0.6, 0.3, 0.0));
        let close = orbit.framing(&ball(aside, 0.1), &cameras);
        assert!(close.target.distance(aside) < 1e-6 && (0.2..0.3).contains(&close.distance));
        for (radius, is_widened) in [(1.0, false), (1.5, true), (20.0, false)] {
            let found = orbit.framing(&ball(DVec3::ZERO, radius), &cameras);
            assert_eq!((found.distance, found.fov > orbit.fov), (orbit.distance, is_widened));
        }
    }

    #[test]
    fn an_orbit_of_a_tilted_disc_is_level_and_ignores_strays() {
        let up = DVec3::new(0.0, -0.8, 0.6);
        let (x, y) = up.any_orthonormal_pair();
        let mut points: Vec<_> = (0..999)
            .map(f64::from)
            .map(|i| (x * i.cos() + y * i.sin()) * (i / 999.0).sqrt())
            .collect();
        let disc = points.clone();
        points.extend([DVec3::splat(1e6); 20]);
        let orbit = Orbit::around(&points, None);
        assert!(orbit.up.dot(up) > 0.999 && orbit.distance < 3.0);
        assert!(disc.iter().all(|&point| orbit.camera(0.3, SIZE).sees(point).is_some()));
    }
}
