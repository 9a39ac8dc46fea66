//! Placing a solved model: a similarity first, and then bundle adjustment with the fixes and the
//! control points as priors, which straightens it.

use anyhow::Result;
use glam::{DVec2, DVec3};
use serde::{Deserialize, Serialize};

use super::control::{Control, Located, Residual, Setting, accuracy, are_enough};
use super::fit::{Fit, Hint, Tie, fit};
use super::gcp_list::GcpList;
use super::gps::{Gps, origin};
use super::level::stand;
use super::marks::Photos;
use crate::core::quantile;
use crate::geometry::crs::Crs;
use crate::geometry::{GeoReference, Geodetic, Similarity, best_rotation};
use crate::scene::SurveyOptions;
use crate::sfm::estimators::Ray;
use crate::sfm::input::Tags;
use crate::sfm::mapper::{Anchor, Anchors, Keypoint, Model, Observation, Point, anchor};
use crate::sfm::progress::Watch;

/// The share of a site's width by which an unknown lens may dome it.
const DOME: f64 = 0.04;
/// Each round of adjustment finds the errors anew, from a straighter model.
const ROUNDS: usize = 3;
/// A receiver's heights err by up to this many times its error across. More is the model's bend.
const HEIGHT_RATIO: f64 = 2.0;
/// Control points are exact if their deviation is under this many pixels.
const EXACT: f64 = 2.0;

/// What a photo is to the survey.
pub struct Photo<'a> {
    pub name: &'a str,
    pub tags: &'a Tags,
    pub video: Option<usize>,
    /// Its size, and its pixels to one of the mapper's.
    pub size: DVec2,
    pub reduction: f64,
}

pub struct Surveyor<'a, 'b> {
    pub photos: Vec<Photo<'a>>,
    pub options: &'a SurveyOptions,
    pub watch: &'a Watch<'b>,
}

/// Where the model puts a camera, less where its GPS does.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct GpsResidual {
    /// The photo's name.
    pub name: String,
    /// East, north and up, in metres. None for an altitude that the photo lacks.
    pub error_m: [Option<f64>; 3],
}

#[derive(Default)]
pub struct Placed {
    /// With none, −y is up and a usual point is one unit from its cameras.
    pub geo: Option<GeoReference>,
    pub gps: Vec<GpsResidual>,
    pub points: Vec<Residual>,
    pub warnings: Vec<String>,
}

fn turned(hints: &[Hint], by: &Similarity) -> Vec<Hint> {
    hints.iter().map(|it| Hint { up: by.rotation * it.up, ..*it }).collect()
}

impl Photo<'_> {
    fn in_mapper(&self, pixel: DVec2) -> DVec2 {
        (pixel - self.size / 2.0) / self.reduction
    }
}

impl Surveyor<'_, '_> {
    pub fn place(&self, model: &mut Model, list: Option<&GcpList>) -> Result<Placed> {
        let tags: Vec<_> = self.photos.iter().map(|it| it.tags).collect();
        let (mut hints, mut placed, mut origin) =
            (stand(model, &tags), Placed::default(), origin(&tags));
        let move_to = |model: &mut Model, fit: &Fit, hints: &mut Vec<Hint>| {
            model.transform(&fit.similarity);
            *hints = turned(hints, &fit.similarity);
        };
        match origin.and_then(|origin| self.gps(model, &origin, &hints)) {
            Some(Ok(gps)) => move_to(model, &gps.fit, &mut hints),
            Some(Err(reason)) if list.is_none() => {
                return Ok(Placed {
                    warnings: vec![format!("{reason}, so the model is not in metres")],
                    ..placed
                });
            }
            _ => origin = None,
        }
        let has_gps = origin.is_some();
        let mut control = list.map(|it| self.locate(it, model));
        if let Some(control) = &mut control {
            let by_gps = origin.map(|origin| move |point: DVec3| origin.moved(point));
            let site = control.site(by_gps.as_ref().map(|it| it as _))?;
            origin = origin.or(Some(site));
        }
        let Some(origin) = origin else { return Ok(placed) };
        let to_world = |crs: &Crs, point: DVec3| Ok(crs.place(point)?.offset_from(&origin));
        let mut surveyed = Vec::new();
        if let Some(control) = &mut control {
            let setting = Setting {
                to_world: &to_world,
                hints: &hints,
                by_gps: has_gps.then_some(Similarity::IDENTITY),
                dome: DOME,
            };
            let fit = control.fit(&setting, cameras_up(model, &tags))?;
            surveyed = control.ties(&setting)?;
            for Located { seen, .. } in &mut control.points {
                (seen.position, seen.footprint) =
                    (fit.similarity.apply(seen.position), fit.similarity.scale * seen.footprint);
            }
            move_to(model, &fit, &mut hints);
        }
        let mut state = State { model, control, surveyed, hints, origin, has_gps };
        for round in 0..ROUNDS {
            if !self.straighten(&mut state, round)? {
                break;
            }
        }
        self.conclude(state, &mut placed);
        Ok(placed)
    }

    fn gps(
        &self,
        model: &Model,
        origin: &Geodetic,
        hints: &[Hint],
    ) -> Option<Result<Gps, &'static str>> {
        let photos: Vec<_> = self.photos.iter().map(|it| (it.tags, it.video)).collect();
        Gps::of(model, &photos, origin, hints, self.options.gps_accuracy)
    }

    fn locate(&self, list: &GcpList, model: &Model) -> Control {
        let placed: Vec<_> = model.cameras.placed().collect();
        let ray = |index: usize, pixel: DVec2| {
            let (number, pose) = placed[index];
            let (photo, lens) = (&self.photos[number], model.cameras.lens(number));
            let direction = pose.rotation.transpose() * lens.ray(photo.in_mapper(pixel));
            let is_inside = pixel.min(photo.size - pixel).min_element() >= 0.0;
            is_inside.then_some(Ray {
                origin: pose.position,
                direction,
                weight: lens.focal.x * photo.reduction.min(1.0),
            })
        };
        let mut control = Control::locate(
            list,
            &Photos { names: placed.iter().map(|it| self.photos[it.0].name).collect(), ray: &ray },
        );
        control
            .points
            .iter_mut()
            .flat_map(|it| &mut it.seen.marks)
            .for_each(|it| it.0 = placed[it.0].0);
        control
    }

    /// One adjustment. Returns whether the anchors are exact enough for another to gain anything.
    fn straighten(&self, state: &mut State, round: usize) -> Result<bool> {
        let by_control = state.control_fit();
        let gps = state
            .has_gps
            .then(|| self.gps(state.model, &state.origin, &state.hints)?.ok())
            .flatten();
        // The first rounds pull gently, so that a dome's top is not taken for a wrong point.
        let precision = |fit: &Fit, tie: &Tie, is_exact: bool| {
            let (mut deviation, easing) =
                (fit.deviation(tie), 3f64.powi((ROUNDS - 1 - round) as i32));
            deviation.z = match is_exact {
                true => deviation.z.min(HEIGHT_RATIO * deviation.x * easing),
                false => deviation.z.max(HEIGHT_RATIO * deviation.x),
            };
            DVec3::select(tie.world.is_nan_mask(), DVec3::ZERO, deviation.recip())
        };
        let known = |it: DVec3| DVec3::select(it.is_nan_mask(), DVec3::ZERO, it);
        let mut anchors = Anchors { cameras: vec![None; self.photos.len()], points: Vec::new() };
        let mut are_exact = gps.as_ref().is_some_and(Gps::is_corrected);
        let is_led_by_control =
            state.control.as_ref().is_some_and(|it| it.used(&state.surveyed).next().is_some());
        if let Some(Gps { ties, photos, fit, .. }) = &gps {
            // Beside control points the fixes give only the shape, as they may be on another datum.
            let to_model = if is_led_by_control && by_control.is_some() {
                fit.similarity.inverse()
            } else if is_led_by_control {
                Similarity::from_translation(-fit.similarity.translation)
            } else {
                Similarity::IDENTITY
            };
            for (tie, &photo) in ties.iter().zip(photos) {
                let position =
                    to_model.apply(known(tie.world) - DVec3::Z * fit.offsets[tie.flight]);
                // Slowly changing errors add up to less than so many independent ones.
                let share =
                    if are_exact { 1.0 } else { (24.0 / ties.len() as f64).min(1.0).sqrt() };
                anchors.cameras[photo] =
                    Some(Anchor { position, precision: share * precision(fit, tie, are_exact) });
            }
        }
        let mut points = Vec::new();
        if let Some(control) = &state.control {
            let pixel = quantile(control.points.iter().map(|it| it.seen.footprint), 0.5);
            for (point, tie) in control.points.iter().zip(&state.surveyed) {
                let weight = by_control.as_ref().map_or(tie.deviation.recip() / 4.0, |fit| {
                    let is_exact = fit.deviation(tie).x < EXACT * pixel;
                    are_exact |= is_exact;
                    precision(fit, tie, is_exact)
                });
                let counts = f64::from(!point.is_check && !point.is_set_aside);
                anchors.points.push(Anchor {
                    position: known(tie.world),
                    precision: counts * DVec3::select(tie.world.is_nan_mask(), DVec3::ZERO, weight),
                });
                let observation = |&(photo, pixel): &(usize, DVec2)| Observation {
                    photo: photo as u32,
                    index: 0,
                    keypoint: Keypoint {
                        pixel: self.photos[photo].in_mapper(pixel).as_vec2(),
                        weight: 1.0,
                    },
                };
                points.push(Point {
                    position: point.seen.position,
                    track: point.seen.marks.iter().map(observation).collect(),
                });
            }
        }
        let before = state.model.cameras.poses.clone();
        anchor(state.model, &mut points, &anchors, are_exact, self.watch)?;
        // Where the anchors leave the model free to turn, it may have, and the hints go with it.
        let poses = before.iter().flatten().zip(state.model.cameras.placed());
        let axes = poses.flat_map(|(old, (_, new))| {
            [0, 1].map(|it| [old.rotation.row(it), new.rotation.row(it)])
        });
        state.hints = turned(
            &state.hints,
            &Similarity { rotation: best_rotation(axes), ..Similarity::IDENTITY },
        );
        // Each point is where its rays meet, so that its residual does not flatter the model.
        for (located, Point { track, .. }) in
            state.control.iter_mut().flat_map(|it| &mut it.points).zip(points)
        {
            let cameras = &state.model.cameras;
            let met =
                crate::sfm::estimators::intersect(track.iter().filter_map(|it| cameras.ray(it)));
            let position = met.unwrap_or(located.seen.position);
            let squares = track.iter().map(|it| {
                (cameras.error(position, it) * self.photos[it.photo()].reduction).powi(2)
            });
            (located.seen.position, located.seen.reprojection_px) =
                (position, (squares.sum::<f64>() / track.len() as f64).sqrt());
        }
        Ok(are_exact)
    }

    /// A last similarity, since weak anchors hold the adjustment's level less well than the hints
    /// do.
    fn conclude(&self, state: State, placed: &mut Placed) {
        let gps = state
            .has_gps
            .then(|| self.gps(state.model, &state.origin, &state.hints)?.ok())
            .flatten();
        let by_control = state.control_fit();
        let State { model, control, surveyed, origin, .. } = state;
        let is_shifted = control.as_ref().is_some_and(|it| it.used(&surveyed).next().is_some());
        let by_gps = gps.as_ref().map(|it| Fit {
            similarity: if is_shifted { Similarity::IDENTITY } else { it.fit.similarity },
            ..it.fit.clone()
        });
        let Some(fit) = by_control.clone().or(by_gps) else { return };
        model.transform(&fit.similarity);
        let mut measured = gps.as_ref().map(Gps::accuracy);
        if let Some(control) = &control {
            let moved = |(it, tie): (&Located, &Tie)| Tie { model: it.seen.position, ..*tie };
            let ties: Vec<_> = control.points.iter().zip(&surveyed).map(moved).collect();
            let sound = control
                .points
                .iter()
                .zip(&ties)
                .filter(|it| !it.0.is_set_aside)
                .map(|it| fit.residual(it.1));
            // Rough points often have made-up heights, which fit a flat site better than they are
            // true.
            let least =
                |fit: &Fit| fit.deviation(&ties[0]).max(DVec3::splat(fit.deviation(&ties[0]).x));
            measured = by_control.map(|fit| accuracy(&fit, sound, least(&fit), true)).or(measured);
            (placed.points, placed.warnings) =
                (control.residuals(&ties, &fit), control.warnings.clone());
        }
        let mut distance = None;
        if let Some(gps) = &gps {
            let error = |tie: &Tie| fit.similarity.apply(tie.model) - tie.world;
            distance = Some(quantile(
                gps.ties.iter().map(|it| error(it).abs().map(|it| it.max(0.0)).length()),
                0.5,
            ));
            let named = || {
                gps.ties.iter().zip(&gps.photos).map(|(tie, &photo)| (tie, self.photos[photo].name))
            };
            placed.gps = named()
                .map(|(tie, name)| GpsResidual {
                    name: name.into(),
                    error_m: error(tie).to_array().map(|it| (!it.is_nan()).then_some(it)),
                })
                .collect();
            let strays: Vec<_> = named().filter(|it| gps.is_stray(it.0)).map(|it| it.1).collect();
            placed.warnings.extend(strays.first().map(|first| format!("the GPS of {} photos, such as {first}, disagrees with the rest and is not used", strays.len())));
        }
        placed.geo = measured.map(|it| {
            GeoReference::new(origin, distance).measured(it, control.as_ref().map(|it| &it.crs))
        });
    }
}

struct State<'a> {
    /// In metres from `origin`.
    model: &'a mut Model,
    control: Option<Control>,
    /// A tie for each control point, of which only the world's side stays true.
    surveyed: Vec<Tie>,
    hints: Vec<Hint>,
    origin: Geodetic,
    has_gps: bool,
}

impl State<'_> {
    /// None unless the control points are enough to place the model by themselves.
    fn control_fit(&self) -> Option<Fit> {
        let control = self.control.as_ref()?;
        let ties: Vec<_> = control
            .points
            .iter()
            .zip(&self.surveyed)
            .map(|(it, tie)| Tie { model: it.seen.position, ..*tie })
            .collect();
        let used: Vec<_> = control.used(&ties).collect();
        fit(&used, &self.hints, f64::MAX).filter(|_| are_enough(&used))
    }
}

/// A direction that cannot point down: cameras are not held upside down, nor aimed at the sky.
fn cameras_up(model: &Model, tags: &[&Tags]) -> DVec3 {
    let ups = model
        .cameras
        .placed()
        .map(|(photo, pose)| pose.rotation.transpose() * (tags[photo].up - DVec3::Z));
    ups.sum::<DVec3>().normalize_or_zero()
}
