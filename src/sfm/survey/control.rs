//! Fitting a model to ground control points, whose list may be mistyped or misread.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use glam::{DVec2, DVec3};
use serde::{Deserialize, Serialize};

use super::fit::{Fit, Hint, Tie, fit};
use super::gcp_list::GcpList;
use super::marks::{Photos, Sighting};
use crate::core::{Random, median_point, quantile};
use crate::geometry::crs::Crs;
use crate::geometry::{Accuracy, Geodetic, Similarity};
use crate::scene::View;
use crate::sfm::estimators::Ray;

/// The least deviations of a surveyed point, in metres.
const SURVEYED: DVec3 = DVec3::new(0.005, 0.005, 0.01);
/// Points lie on a line if none is further from it than this share of its length.
const LINE: f64 = 0.03;
/// A point is set aside if the others put it this many of their deviations away, and so many
/// pixels.
const STRAY: f64 = 8.0;
const STRAY_PIXELS: f64 = 2.0;
/// A list contradicts the GPS if it puts the site this many metres away.
const ELSEWHERE: f64 = 400.0;
const SUBSETS: usize = 400;

pub struct Located {
    pub name: String,
    pub seen: Sighting,
    /// As the list has it, in the way that it is read.
    place: DVec3,
    pub is_check: bool,
    pub is_set_aside: bool,
}

/// Where the model puts a point, less where it was surveyed.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Residual {
    /// The point's name.
    pub name: String,
    /// Whether it was to be kept out of the fit.
    pub check: bool,
    /// Whether it was kept out because it disagrees with the others.
    pub set_aside: bool,
    /// The photos that it is marked in.
    pub photos: usize,
    /// The RMS distance of its marks from where their rays meet.
    pub reprojection_px: f64,
    /// East, north and up, in metres. None for a height that the list lacks.
    pub error_m: [Option<f64>; 3],
}

pub struct Control {
    path: PathBuf,
    pub crs: Crs,
    pub points: Vec<Located>,
    pub warnings: Vec<String>,
}

/// What is known of the model besides the list.
pub struct Setting<'a> {
    /// From a place in a list's system to metres east, north and up.
    pub to_world: &'a dyn Fn(&Crs, DVec3) -> Result<DVec3>,
    pub hints: &'a [Hint],
    /// From the model to those metres, by GPS.
    pub by_gps: Option<Similarity>,
    /// The share of the site's width by which the model may be domed, and is yet to be
    /// straightened.
    pub dome: f64,
}

/// Along each axis, over the values that are known.
fn root_mean_square(residuals: impl Iterator<Item = DVec3> + Clone) -> DVec3 {
    DVec3::from([0, 1, 2].map(|axis| {
        let squares = residuals.clone().map(|it| it[axis].powi(2)).filter(|it| it.is_finite());
        (squares.clone().sum::<f64>() / squares.count() as f64).sqrt()
    }))
}

pub fn accuracy(
    fit: &Fit,
    residuals: impl Iterator<Item = DVec3> + Clone,
    least: DVec3,
    by_control: bool,
) -> Accuracy {
    let rms = root_mean_square(residuals);
    let up_m = (!rms.z.is_nan()).then(|| rms.z.max(least.z));
    Accuracy {
        by_control,
        east_m: rms.x.max(least.x),
        north_m: rms.y.max(least.y),
        up_m,
        scale: fit.scale_error,
        tilt_degrees: fit.tilt_error,
    }
}

impl Residual {
    pub(crate) fn error(&self) -> DVec3 {
        self.error_m.map(|it| it.unwrap_or(f64::NAN)).into()
    }

    pub(crate) fn role(&self) -> &'static str {
        if self.set_aside {
            "aside"
        } else if self.check {
            "check"
        } else {
            "control"
        }
    }
}

/// A row for each point, and the RMS of each role: a name, a role, three errors, photos and pixels.
pub fn residual_table(residuals: &[Residual]) -> Vec<[String; 7]> {
    let row = |name: &str, role: &str, error: DVec3, photos: String, pixels: String| {
        let [east, north, up] =
            error.to_array().map(|it| if it.is_nan() { String::new() } else { format!("{it:.3}") });
        [name.into(), role.into(), east, north, up, photos, pixels]
    };
    let mut rows =
        vec![["point", "role", "east m", "north m", "up m", "photos", "pixels"].map(String::from)];
    rows.extend(residuals.iter().map(|it| {
        row(
            &it.name,
            it.role(),
            it.error(),
            it.photos.to_string(),
            format!("{:.2}", it.reprojection_px),
        )
    }));
    for role in ["control", "check"] {
        let errors = residuals.iter().filter(|it| it.role() == role).map(Residual::error);
        rows.extend(
            errors
                .clone()
                .next()
                .map(|_| row("RMS", role, root_mean_square(errors), String::new(), String::new())),
        );
    }
    rows
}

impl Control {
    /// Triangulates each point from its marks.
    pub fn locate(list: &GcpList, photos: &Photos) -> Self {
        let (mut points, mut warnings) = (Vec::new(), Vec::new());
        for point in &list.points {
            let (name, place, is_check) = (point.name.clone(), point.place, point.is_check);
            points.extend(photos.triangulate(point, &mut warnings).map(|seen| Located {
                name,
                seen,
                place,
                is_check,
                is_set_aside: false,
            }));
        }
        Self { path: list.path.clone(), crs: list.crs.clone(), points, warnings }
    }

    pub fn in_views(list: &GcpList, views: &[View]) -> Self {
        let ray = |index: usize, pixel: DVec2| {
            let view = &views[index];
            let direction = view.camera.rotation.transpose()
                * view.slope_through(pixel)?.extend(1.0).normalize();
            Some(Ray { origin: view.camera.position, direction, weight: view.camera.focal.x })
        };
        Self::locate(
            list,
            &Photos { names: views.iter().map(View::photo_name).collect(), ray: &ray },
        )
    }

    pub fn position_of(&self, name: &str) -> Result<DVec3> {
        let point = self.points.iter().find(|it| it.name == name);
        Ok(point
            .with_context(|| {
                format!("{} has no point {name} that is marked in two photos", self.path.display())
            })?
            .seen
            .position)
    }

    fn middle(&self) -> DVec3 {
        median_point(&Vec::from_iter(
            self.points
                .iter()
                .map(|it| DVec3::select(it.place.is_nan_mask(), DVec3::ZERO, it.place)),
        ))
    }

    /// The place of the site. Where the GPS gives the place of a point of the model, the list is
    /// read in the way that agrees with it.
    pub fn site(&mut self, gps: Option<&dyn Fn(DVec3) -> Geodetic>) -> Result<Geodetic> {
        let path = self.path.display().to_string();
        ensure!(
            !self.points.is_empty(),
            "{path} has no point that is marked in two photos of the model"
        );
        let written = self.middle();
        let Some(gps) = gps else {
            return self.crs.place(written).with_context(|| format!("cannot use {path}"));
        };
        let truth =
            gps(median_point(&Vec::from_iter(self.points.iter().map(|it| it.seen.position))));
        let distance = |crs: &Crs, point: DVec3| {
            crs.place(point).map_or(f64::MAX, |it| {
                Geodetic { altitude: truth.altitude, ..it }.seen_from(&truth).length()
            })
        };
        let tolerance = ELSEWHERE * if self.crs.datum_error.is_none() { 3.0 } else { 1.0 };
        let swapped = |it: DVec3| DVec3::new(it.y, it.x, it.z);
        let systems = [Some(self.crs.clone()), self.crs.other_hemisphere()].into_iter().flatten();
        let mut readings = systems.flat_map(|crs| [(crs.clone(), false), (crs, true)]);
        let fitting = readings.find(|(crs, swaps)| {
            distance(crs, if *swaps { swapped(written) } else { written }) < tolerance
        });
        let Some((crs, swaps)) = fitting else {
            let zones =
                (1..=60).flat_map(|zone| ['N', 'S'].map(|side| format!("WGS84 UTM {zone}{side}")));
            let fits =
                |name: &String| Crs::parse(name).is_ok_and(|it| distance(&it, written) < tolerance);
            let units = [(0.3048, "feet"), (1.0, "metres")].into_iter().find(|it| {
                distance(&self.crs, written * it.0 / self.crs.metres()) < 2.0 * tolerance
            });
            let cause = match (zones.chain(["EPSG:4326".into()]).find(fits), units) {
                (Some(name), _) => format!("Its numbers fit {name}: put that on its first line"),
                (_, Some((_, unit))) => {
                    format!("Its numbers fit if they are in {unit}: name a system with that unit")
                }
                _ => "Check its first line".into(),
            };
            bail!(
                "{path} puts the site {:.1} km from the photos' GPS. {cause}",
                distance(&self.crs, written).min(4e7) / 1000.0
            );
        };
        if crs.name() != self.crs.name() {
            self.warnings.push(format!("{path} agrees with the photos' GPS only in the other hemisphere, so it is read as {}", crs.name()));
        }
        if swaps {
            self.warnings.push(format!("{path} agrees with the photos' GPS only if north comes before east, so it is read that way"));
            self.points.iter_mut().for_each(|it| it.place = swapped(it.place));
        }
        self.crs = crs;
        self.crs.place(self.middle())
    }

    /// One for each point, whatever its role.
    pub fn ties(&self, setting: &Setting) -> Result<Vec<Tie>> {
        let tie = |it: &Located| {
            Ok(Tie {
                model: it.seen.position,
                world: (setting.to_world)(&self.crs, it.place)?,
                deviation: SURVEYED,
                flight: 0,
            })
        };
        self.points
            .iter()
            .map(tie)
            .collect::<Result<_>>()
            .with_context(|| format!("cannot use {}", self.path.display()))
    }

    pub fn used<'a>(&'a self, ties: &'a [Tie]) -> impl Iterator<Item = Tie> + Clone + 'a {
        self.points
            .iter()
            .zip(ties)
            .filter(|(it, _)| !it.is_check && !it.is_set_aside)
            .map(|it| *it.1)
    }

    /// Settles the unit of the heights, sets wrong points aside, and fits the rest. `cameras_up` is
    /// a direction that cannot point down.
    pub fn fit(&mut self, setting: &Setting, cameras_up: DVec3) -> Result<Fit> {
        let (path, used) =
            (self.path.display().to_string(), Vec::from_iter(self.used(&self.ties(setting)?)));
        let is_enough = are_enough(&used);
        if !is_enough && let Some(by_gps) = setting.by_gps {
            return Ok(shifted(by_gps, &used));
        }
        ensure!(
            used.len() >= 3,
            "{path} has {} control points that are marked in two photos of the model, and 3 are needed",
            used.len()
        );
        ensure!(
            is_enough,
            "the control points of {path} lie on a line, which leaves the tilt open"
        );
        let mut best: Option<(Crs, Vec<bool>, Fit)> = None;
        for crs in self.crs.height_readings() {
            self.crs = crs;
            let ties = Vec::from_iter(self.used(&self.ties(setting)?));
            let strays = self.strays(&ties, setting);
            // A unit must be clearly better to replace the grid's own, and so must explain the
            // strays.
            let fit = fit(&ties, setting.hints, f64::MAX)
                .filter(|it| best.as_ref().is_none_or(|best| it.cost < best.2.cost - 4.0));
            best = fit.map(|fit| (self.crs.clone(), strays, fit)).or(best);
        }
        let (crs, strays, _) =
            best.with_context(|| format!("the control points of {path} do not fit the model"))?;
        self.crs = crs;
        self.points
            .iter_mut()
            .filter(|it| !it.is_check)
            .zip(strays)
            .for_each(|(it, is_stray)| it.is_set_aside = is_stray);
        let ties = self.ties(setting)?;
        let used = Vec::from_iter(self.used(&ties));
        let fit = fit(&used, setting.hints, f64::MAX)
            .with_context(|| format!("the control points of {path} do not fit the model"))?;
        let mirrored: Vec<_> = used
            .iter()
            .map(|it| Tie { world: it.world * DVec3::new(-1.0, 1.0, 1.0), ..*it })
            .collect();
        let is_mirrored = super::fit::fit(&mirrored, setting.hints, f64::MAX)
            .is_some_and(|it| it.factors.x < 0.2 * fit.factors.x);
        ensure!(
            !is_mirrored && (fit.similarity.rotation * cameras_up).z > -0.3,
            "the control points of {path} mirror the model or turn it upside down: are east and north swapped?"
        );
        ensure!(
            fit.deviation(&used[0]).x < 0.2 * width(&used),
            "the control points of {path} do not fit the model: are their names mixed up?"
        );
        for (point, tie) in self.points.iter().zip(&ties).filter(|it| it.0.is_set_aside) {
            let DVec3 { x, y, z } = -fit.residual(tie);
            self.warnings.push(format!("point {} is set aside: the list has it {x:.2} m east, {y:.2} m north and {z:.2} m up of where the others put it", point.name));
        }
        Ok(fit)
    }

    /// By least trimmed squares: the majority that agrees best is found from subsets of three, and
    /// every point is then held against it.
    fn strays(&self, ties: &[Tie], setting: &Setting) -> Vec<bool> {
        let (count, mut random) = (ties.len(), Random::new(&[0]));
        let majority = (count / 2 + 1).max(count.saturating_sub(1).min(4));
        let nearest = |subset: [Tie; 3]| {
            let known = subset
                .iter()
                .all(|it| it.world.is_finite())
                .then(|| Similarity::between(subset.iter().map(|it| [it.model, it.world]), false));
            let similarity = known.filter(Similarity::is_sound)?;
            let miss = |it: &Tie| {
                (similarity.apply(it.model) - it.world).abs().map(|it| it.max(0.0)).length()
            };
            let mut sorted = ties.to_vec();
            sorted.sort_by(|a, b| miss(a).total_cmp(&miss(b)));
            Some((
                sorted[..majority].iter().map(|it| miss(it).powi(2)).sum::<f64>(),
                sorted[..majority].to_vec(),
            ))
        };
        let subsets = (0..SUBSETS)
            .map(|_| [(); 3].map(|()| random.below(count)))
            .filter(|[a, b, c]| a != b && b != c && a != c);
        let core = subsets
            .filter_map(|it| nearest(it.map(|index| ties[index])))
            .min_by(|a, b| a.0.total_cmp(&b.0));
        let Some(fit) =
            core.filter(|_| count > 3).and_then(|it| fit(&it.1, setting.hints, f64::MAX))
        else {
            return vec![false; count];
        };
        let pixel =
            fit.similarity.scale * quantile(self.points.iter().map(|it| it.seen.footprint), 0.5);
        // The best majority of a few agrees better than their errors warrant.
        let across = (STRAY * fit.deviation(&ties[0]).x * (5.0 / majority as f64).max(1.0).powi(2))
            .max(STRAY_PIXELS * pixel);
        let up = (STRAY * fit.deviation(&ties[0]).z).max(across).max(setting.dome * width(ties));
        ties.iter()
            .map(|it| fit.residual(it))
            .map(|it| it.truncate().length() > across || it.z.abs() > up)
            .collect()
    }

    pub fn residuals(&self, ties: &[Tie], fit: &Fit) -> Vec<Residual> {
        let residual = |(it, tie): (&Located, &Tie)| Residual {
            name: it.name.clone(),
            check: it.is_check,
            set_aside: it.is_set_aside,
            photos: it.seen.marks.len(),
            reprojection_px: it.seen.reprojection_px,
            error_m: fit.residual(tie).to_array().map(|it| (!it.is_nan()).then_some(it)),
        };
        self.points.iter().zip(ties).map(residual).collect()
    }
}

/// Too few points for a fit of their own still correct the GPS's place, and its heights' datum.
fn shifted(by_gps: Similarity, ties: &[Tie]) -> Fit {
    let shift = |axis: usize| {
        quantile(
            ties.iter()
                .map(|it| (it.world - by_gps.apply(it.model))[axis])
                .filter(|it| !it.is_nan()),
            0.5,
        )
    };
    let similarity = by_gps.then(&Similarity::from_translation([0, 1, 2].map(shift).into()));
    Fit {
        similarity,
        offsets: vec![0.0],
        factors: DVec2::ONE,
        cost: f64::NAN,
        scale_error: f64::NAN,
        tilt_error: f64::NAN,
    }
}

/// Twice the usual distance from the middle.
fn width(ties: &[Tie]) -> f64 {
    let middle = median_point(&Vec::from_iter(ties.iter().map(|it| it.world.with_z(0.0))));
    2.0 * quantile(ties.iter().map(|it| (it.world - middle).truncate().length()), 0.6)
}

/// Whether they fix a similarity by themselves.
pub fn are_enough(ties: &[Tie]) -> bool {
    ties.len() >= 3 && !lie_on_a_line(ties)
}

fn lie_on_a_line(ties: &[Tie]) -> bool {
    let farthest = |from: DVec3| {
        ties.iter()
            .map(|it| it.model)
            .max_by(|a, b| a.distance(from).total_cmp(&b.distance(from)))
            .unwrap_or(from)
    };
    let start = farthest(ties[0].model);
    let line = farthest(start) - start;
    ties.iter().all(|it| line.cross(it.model - start).length() <= LINE * line.length_squared())
}
