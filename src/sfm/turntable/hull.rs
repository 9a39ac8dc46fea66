//! The visual hull (Laurentini 1994): the space that lies within nearly every photo's silhouette.
//! It restores what a few photos lost to the backdrop, and drops the shadows that they gained.

use glam::{DVec3, UVec3};
use rayon::prelude::*;

use super::geodesic::beyond;
use super::preview::Preview;
use crate::core::bounds;

/// Voxels along a side of the grid, which is this many times as wide as the points.
const SIDE: u32 = 112;
const WIDER: f64 = 1.5;
/// A voxel stays unless this share of the photos that have it in frame show backdrop there.
const DISSENT: f64 = 0.12;

pub struct Hull {
    voxels: Vec<DVec3>,
    spacing: f64,
}

impl Hull {
    pub fn carve(points: &[DVec3], silhouettes: &[(&Preview, Vec<bool>)]) -> Self {
        let [low, high] = bounds(points.iter().map(|it| it.as_vec3())).unwrap_or_default();
        let spacing = WIDER * f64::from((high - low).max_element()) / f64::from(SIDE);
        let corner = low.midpoint(high).as_dvec3() - spacing * f64::from(SIDE) / 2.0;
        let allowed = |photos: usize| (DISSENT * photos as f64) as usize;
        let is_inside = |&voxel: &DVec3| {
            let shown = silhouettes.iter().filter_map(|(it, mask)| Some(mask[it.pixel_of(voxel)?]));
            let passes = |photos| shown.clone().filter(|it| !it).nth(allowed(photos)).is_none();
            // The first test is implied by the last, but settles most voxels after a few photos.
            passes(silhouettes.len()) && shown.clone().any(|it| it) && passes(shown.clone().count())
        };
        let voxel = |it: u32| {
            corner + spacing * (UVec3::new(it, it / SIDE, it / SIDE / SIDE) % SIDE).as_dvec3()
        };
        Self {
            voxels: (0..SIDE.pow(3)).into_par_iter().map(voxel).filter(is_inside).collect(),
            spacing,
        }
    }

    /// The pixels that are more than `margin` inside its outline in a photo, and those outside it.
    pub fn seeds(&self, preview: &Preview, margin: f32) -> [Vec<bool>; 2] {
        let gap = self.voxels.first().map_or(0.0, |&it| preview.footprint(it, self.spacing)).ceil();
        let outside = beyond(&preview.raster(&self.voxels), preview.width(), gap);
        [beyond(&outside, preview.width(), gap + margin), outside]
    }
}
