//! Finding ground control points in a model, and fitting the model to them.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use glam::{DVec2, DVec3};
use serde::Serialize;

use super::estimators::{Ray, intersect};
use super::gcp_list::{GcpList, GroundPoint};
use crate::geometry::crs::Crs;
use crate::geometry::{Placement, Similarity};
use crate::scene::View;

/// OpenDroneMap's way to name a check point.
const CHECK_PREFIX: &str = "CHK-";
/// Points lie on a line if none is further from it than this share of its length.
const LINE: f64 = 0.03;
/// A mark this many pixels from its point is on something else.
const MISMARKED: f64 = 10.0;

struct Located {
    name: String,
    in_model: DVec3,
    on_map: DVec3,
    photos: usize,
    reprojection_px: f64,
}

/// Where the model puts a point, less where it was surveyed.
#[derive(Serialize)]
pub struct Residual {
    pub name: String,
    /// Whether it was kept out of the fit.
    pub check: bool,
    pub photos: usize,
    pub reprojection_px: f64,
    /// East, north and up, in metres.
    pub error_m: DVec3,
}

/// Along each axis, over the values that are known.
pub fn root_mean_square<'a>(residuals: impl Iterator<Item = &'a Residual> + Clone) -> DVec3 {
    DVec3::from([0, 1, 2].map(|axis| {
        let squares =
            residuals.clone().map(|it| it.error_m[axis].powi(2)).filter(|it| it.is_finite());
        (squares.clone().sum::<f64>() / squares.count() as f64).sqrt()
    }))
}

pub struct Control<'a> {
    path: &'a Path,
    crs: Crs,
    points: Vec<Located>,
    pub warnings: Vec<String>,
}

impl<'a> Control<'a> {
    /// Triangulates each point from its marks.
    pub fn locate(list: &'a GcpList, views: &[View]) -> Result<Self> {
        let unusable = || format!("cannot use {}", list.path.display());
        let crs = list.crs.for_a_map_at(list.points[0].place).with_context(unusable)?;
        let (mut points, mut warnings) = (Vec::new(), Vec::new());
        for point in &list.points {
            let on_map = list.crs.convert(point.place, &crs).with_context(unusable)?;
            points.extend(triangulate(point, on_map, views, &mut warnings));
        }
        Ok(Self { path: &list.path, crs, points, warnings })
    }

    pub fn position_of(&self, name: &str) -> Result<DVec3> {
        let point = self.points.iter().find(|it| it.name == name);
        Ok(point
            .with_context(|| {
                format!("{} has no point {name} that is marked in two photos", self.path.display())
            })?
            .in_model)
    }

    /// `level` takes the model to a frame with z up, which gives the tilt where heights do not.
    pub fn fit(&self, level: &Similarity, checks: &[String]) -> Result<(Placement, Vec<Residual>)> {
        checks.iter().try_for_each(|name| self.position_of(name).map(drop))?;
        let is_check =
            |it: &Located| checks.contains(&it.name) || it.name.starts_with(CHECK_PREFIX);
        let controls = self.points.iter().filter(|it| !is_check(it));
        let pairs: Vec<_> = controls.map(|it| [level.apply(it.in_model), it.on_map]).collect();
        let path = self.path.display();
        ensure!(
            pairs.len() >= 3,
            "{path} has {} control points that are marked in two photos of the model, and 3 are needed",
            pairs.len()
        );
        let on_map: Vec<_> = pairs.iter().map(|it| it[1].truncate()).collect();
        ensure!(
            !lie_on_a_line(&on_map),
            "the control points of {path} lie on a line, which leaves the tilt open"
        );

        let to_map = level.then(&fit_with_gaps(&pairs));
        ensure!(to_map.is_sound(), "the control points of {path} do not fit the model");
        ensure!(
            (to_map.rotation * level.rotation.row(2)).z > 0.0,
            "the control points of {path} turn the model upside down: are east and north swapped? If it is upside down, give --up"
        );
        let residual = |it: &Located| Residual {
            name: it.name.clone(),
            check: is_check(it),
            photos: it.photos,
            reprojection_px: it.reprojection_px,
            error_m: (to_map.apply(it.in_model) - it.on_map) * self.crs.metres(),
        };
        Ok((Placement::in_crs(to_map, &self.crs), self.points.iter().map(residual).collect()))
    }
}

/// An unknown height is taken to be wherever the fit puts it.
fn fit_with_gaps(pairs: &[[DVec3; 2]]) -> Similarity {
    let flat = pairs
        .iter()
        .map(|&[from, to]| [from, to.with_z(if to.z.is_nan() { from.z } else { to.z })]);
    let mut fit = Similarity::between(flat, true);
    for _ in 0..500 {
        let filled = move |&[from, to]: &[DVec3; 2]| {
            [from, if to.z.is_nan() { to.with_z(fit.apply(from).z) } else { to }]
        };
        fit = Similarity::between(pairs.iter().map(filled), false);
    }
    fit
}

fn lie_on_a_line(points: &[DVec2]) -> bool {
    let farthest = |from: DVec2| {
        *points
            .iter()
            .max_by(|a, b| a.distance(from).total_cmp(&b.distance(from)))
            .expect("there are some")
    };
    let start = farthest(points[0]);
    let line = farthest(start) - start;
    points.iter().all(|&it| line.perp_dot(it - start).abs() <= LINE * line.length_squared())
}

fn triangulate(
    point: &GroundPoint,
    on_map: DVec3,
    views: &[View],
    warnings: &mut Vec<String>,
) -> Option<Located> {
    let mut rays = Vec::new();
    for (photo, pixel) in &point.marks {
        match ray_through(photo, *pixel, views) {
            Ok(ray) => rays.push((photo, ray)),
            Err(error) => warnings.push(format!("point {}: {error}", point.name)),
        }
    }
    loop {
        let met = intersect(rays.iter().map(|it| it.1)).filter(|_| rays.len() >= 2);
        let Some(in_model) = met else {
            warnings
                .push(format!("point {} is left out: it needs marks in two photos", point.name));
            return None;
        };
        let miss = |ray: &Ray| ray.weight * ray.direction.angle_between(in_model - ray.origin);
        let misses: Vec<_> = rays.iter().map(|it| miss(&it.1)).collect();
        let (worst, &pixels) = misses.iter().enumerate().max_by(|a, b| a.1.total_cmp(b.1))?;
        if pixels <= MISMARKED {
            let reprojection_px =
                (misses.iter().map(|it| it * it).sum::<f64>() / misses.len() as f64).sqrt();
            return Some(Located {
                name: point.name.clone(),
                in_model,
                on_map,
                photos: rays.len(),
                reprojection_px,
            });
        }
        let (photo, _) = rays.remove(worst);
        warnings.push(format!(
            "point {}: its mark in {photo} is {pixels:.0} pixels from the others, and is left out",
            point.name
        ));
    }
}

/// Its weight is the focal length in pixels.
fn ray_through(photo: &str, pixel: DVec2, views: &[View]) -> Result<Ray> {
    let stem = |name: &str| Path::new(name).file_stem().map(|it| it.to_ascii_lowercase());
    let mut named: Vec<_> = views.iter().filter(|it| it.photo_name() == photo).collect();
    if named.is_empty() {
        named.extend(views.iter().filter(|it| stem(it.photo_name()) == stem(photo)));
    }
    ensure!(!named.is_empty(), "{photo} is not in the model");
    ensure!(
        named.iter().all(|it| it.photo_name() == named[0].photo_name()),
        "several photos are named {photo}"
    );
    let ray = |view: &&View| {
        let direction =
            view.camera.rotation.transpose() * view.slope_through(pixel)?.extend(1.0).normalize();
        Some(Ray { origin: view.camera.position, direction, weight: view.camera.focal.x })
    };
    named.iter().find_map(ray).with_context(|| format!("its mark lies outside {photo}"))
}
