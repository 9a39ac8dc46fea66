//! What `gausplat info` says of a file of splats.

use std::path::Path;

use anyhow::Result;
use glam::DVec3;
use serde::Serialize;

use super::model::Splats;

#[derive(Serialize)]
pub struct SplatsSummary {
    pub splats: usize,
    pub non_finite: usize,
    pub sh_degree: usize,
    pub antialiased: bool,
    pub up: Option<DVec3>,
    /// Whether a PLY's axes were assumed for an SPZ that names none.
    pub axes_assumed: bool,
    pub origin: DVec3,
    /// The corners of the box around all splats.
    pub bounds: Option<[DVec3; 2]>,
}

impl SplatsSummary {
    pub fn read(path: &Path) -> Result<Self> {
        let (splats, non_finite) = Splats::read(path)?;
        let Splats { sh_degree, antialiased, up, has_assumed_axes: axes_assumed, origin, .. } =
            splats;
        let bounds = splats.bounds().map(|corners| corners.map(|it| origin + it.as_dvec3()));
        Ok(Self {
            splats: splats.len(),
            non_finite,
            sh_degree,
            antialiased,
            up,
            axes_assumed,
            origin,
            bounds,
        })
    }
}
