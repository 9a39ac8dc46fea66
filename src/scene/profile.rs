//! What a scene's cameras and points say of its size and its kind.

use std::borrow::Cow;

use glam::DVec3;

use super::dataset::{Dataset, Split};
use super::photos::view::View;
use super::plane_sweep::ground_depth;
use super::points::{GREY, Point};
use crate::core::{quantile, sample};
use crate::geometry::{Extent, common_direction, survey_axis, up};

#[derive(Clone, Copy)]
pub struct SceneProfile {
    /// How far the views usually see, or 0 if that is unknown.
    pub depth: f64,
    /// How many views have a usual point in their frustum; all of them if no point is known.
    pub overlap: f64,
    pub extent: Extent,
    pub up: DVec3,
    pub is_survey: bool,
}

impl Dataset {
    pub(crate) fn profile(&self, views: &[View]) -> SceneProfile {
        let (cameras, points) =
            (Vec::from_iter(views.iter().map(|it| it.camera)), self.landmarks());
        let depths = sample(&cameras, 32).filter_map(|camera| {
            let seen = sample(&points, 20_000).filter_map(|it| camera.sees(it.position));
            Some(quantile(seen.map(|(_, depth)| depth), 0.5)).filter(|&depth| depth > 0.0)
        });
        let depth = quantile(depths, 0.5);
        let frusta =
            |point: &Point| cameras.iter().filter_map(|it| it.sees(point.position)).count() as f64;
        SceneProfile {
            depth,
            overlap: if points.is_empty() {
                views.len() as f64
            } else {
                quantile(sample(&points, 1000).map(frusta), 0.5)
            },
            extent: Extent::of_cameras(&cameras).in_sight(depth),
            up: self.geo.map_or_else(|| up::from_cameras(&cameras, depth), |_| DVec3::Z),
            is_survey: survey_axis(&cameras, depth).is_some(),
        }
    }

    /// The points, or for a survey that has none, the places on the ground that its photos aim at.
    fn landmarks(&self) -> Cow<'_, [Point]> {
        let aim = |depth: f64| {
            let ahead = |view: &View| view.camera.position + depth * view.camera.forward();
            self.views.iter().map(|view| Point::new(ahead(view).into(), GREY)).collect()
        };
        self.swept_depth().map_or(Cow::Borrowed(&self.points), aim)
    }

    /// How far away the ground is, if this is a survey with no points.
    pub(crate) fn swept_depth(&self) -> Option<f64> {
        *self.swept_depth.get_or_init(|| {
            // Held-out photos must have no say in training.
            let views = self.split(Split::Train);
            let cameras: Vec<_> = views.iter().map(|it| it.camera).collect();
            common_direction(&cameras).filter(|_| self.points.is_empty())?;
            ground_depth(&views).filter(|&depth| survey_axis(&cameras, depth).is_some())
        })
    }
}
