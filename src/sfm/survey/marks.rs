//! Finding a control point in a model, from its marks in the photos.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use glam::{DVec2, DVec3};

use super::gcp_list::GroundPoint;
use crate::sfm::estimators::{Ray, intersect};
use crate::sfm::mapper::MISMARKED;

/// A model's photos by name, and the ray through a pixel of one, with the focal length as its
/// weight.
pub struct Photos<'a> {
    pub names: Vec<&'a str>,
    pub ray: &'a dyn Fn(usize, DVec2) -> Option<Ray>,
}

pub struct Sighting {
    pub position: DVec3,
    /// Photos by index, and pixels.
    pub marks: Vec<(usize, DVec2)>,
    pub reprojection_px: f64,
    /// The width of a pixel there, in the model's units.
    pub footprint: f64,
}

impl Photos<'_> {
    /// A panorama is several photos of one name, of which one holds the pixel.
    fn find(&self, name: &str, pixel: DVec2) -> Result<(usize, Ray)> {
        let stem = |name: &str| Path::new(name).file_stem().map(|it| it.to_ascii_lowercase());
        let all = 0..self.names.len();
        let mut named: Vec<_> = all.clone().filter(|&it| self.names[it] == name).collect();
        if named.is_empty() {
            named.extend(all.filter(|&it| stem(self.names[it]) == stem(name)));
        }
        ensure!(!named.is_empty(), "{name} is not in the model");
        ensure!(
            named.iter().all(|&it| self.names[it] == self.names[named[0]]),
            "several photos are named {name}"
        );
        let ray = named.into_iter().find_map(|it| Some((it, (self.ray)(it, pixel)?)));
        ray.with_context(|| format!("its mark lies outside {name}"))
    }

    pub fn triangulate(&self, point: &GroundPoint, warnings: &mut Vec<String>) -> Option<Sighting> {
        let (name, mut rays) = (&point.name, Vec::new());
        for (photo, pixel) in &point.marks {
            match self.find(photo, *pixel) {
                Ok((photo, ray)) => rays.push(((photo, *pixel), ray)),
                Err(error) => warnings.push(format!("point {name}: {error}")),
            }
        }
        let miss = |ray: &Ray, at: DVec3| ray.weight * ray.direction.angle_between(at - ray.origin);
        // Where all rays but one meet, and by how many pixels the worst of them misses that.
        let without = |rays: &[(_, Ray)], skipped: usize| {
            let others = rays.iter().enumerate().filter(move |it| it.0 != skipped).map(|it| it.1.1);
            let position = intersect(others.clone()).filter(|_| others.clone().count() >= 2)?;
            Some((position, others.map(|it| miss(&it, position)).fold(0.0, f64::max)))
        };
        loop {
            if let Some((position, _)) = without(&rays, usize::MAX).filter(|it| it.1 <= MISMARKED) {
                let mean = |of: &dyn Fn(&Ray) -> f64| {
                    rays.iter().map(|it| of(&it.1)).sum::<f64>() / rays.len() as f64
                };
                return Some(Sighting {
                    position,
                    reprojection_px: mean(&|it| miss(it, position).powi(2)).sqrt(),
                    footprint: mean(&|it| it.origin.distance(position) / it.weight),
                    marks: rays.iter().map(|it| it.0).collect(),
                });
            }
            let trials = (0..rays.len()).filter_map(|it| Some((it, without(&rays, it)?)));
            let Some((worst, (position, _))) = trials.min_by(|a, b| a.1.1.total_cmp(&b.1.1)) else {
                warnings.push(format!(
                    "point {name} is left out: it needs marks in two photos that agree"
                ));
                return None;
            };
            let ((photo, _), ray) = rays.remove(worst);
            let (photo, pixels) = (self.names[photo], miss(&ray, position));
            warnings.push(format!("point {name}: its mark in {photo} is {pixels:.0} pixels from the others, and is left out"));
        }
    }
}
