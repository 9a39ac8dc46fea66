//! Giving a model its scale and its place on a map.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use glam::DVec3;

use super::definition::Model;
use crate::core::median_point;
use crate::geometry::Placement;
use crate::sfm::{Control, GcpList, Residual, root_mean_square};

/// What gives a mesh or a map its scale and place. By default, the model's geo-reference does.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Placing {
    /// Ground control points, in OpenDroneMap's `gcp_list.txt` format.
    pub gcp: Option<PathBuf>,
    /// The names of points that are kept out of the fit, to measure it by.
    pub check: Vec<String>,
    /// Sets the scale alone.
    pub distance: Option<Distance>,
}

/// Two ends, and the metres between them.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Distance {
    /// Points of the model.
    Points([[f64; 3]; 2], f64),
    /// Control points, by name.
    Names([String; 2], f64),
}

impl Model {
    /// By control points, or else by the geo-reference, or else only upright.
    pub(crate) fn place(&self, placing: &Placing) -> Result<(Placement, Vec<Residual>)> {
        let list = placing.gcp.as_deref().map(GcpList::read).transpose()?;
        let placement = match self.geo_reference().filter(|_| !self.is_up_given) {
            Some(geo) => Placement::on_earth(
                &geo,
                &self.provenance.moved,
                median_point(&self.splats.sample_positions()),
                None,
            )?,
            None => Placement::level(self.splats.up.unwrap_or_else(|| self.orbit().up)),
        };
        let control =
            list.as_ref().map(|list| Control::locate(list, &self.scene()?.views)).transpose()?;
        control.iter().flat_map(|it| &it.warnings).for_each(|it| self.reporter.warn(it));
        let (ends, metres) = match (&placing.distance, control) {
            (None, None) => return Ok((placement, Vec::new())),
            (None, Some(control)) => {
                return control
                    .fit(&placement.to_map, &placing.check)
                    .inspect(|it| self.reporter.note(table(&it.1)));
            }
            (Some(Distance::Points(points, metres)), _) => (points.map(DVec3::from), metres),
            (Some(Distance::Names([a, b], metres)), control) => {
                let control =
                    control.context("--distance names points, which needs their marks in --gcp")?;
                ([control.position_of(a)?, control.position_of(b)?], metres)
            }
        };
        let placement = placement.with_distance(ends, *metres);
        ensure!(placement.to_map.is_sound(), "the two points of --distance are in one place");
        self.reporter.note(format_args!("a unit of the model is {:.6} m", placement.to_map.scale));
        Ok((placement, Vec::new()))
    }
}

fn table(residuals: &[Residual]) -> String {
    let width = residuals.iter().map(|it| it.name.chars().count()).fold(5, usize::max);
    let row = |name: &str, is_check: bool, DVec3 { x, y, z }: DVec3| {
        format!(
            "{name:width$}  {:7}  {x:8.3} {y:8.3} {z:8.3}",
            if is_check { "check" } else { "control" }
        )
    };
    let mut lines =
        vec![format!("{:width$}  role       east m  north m     up m  photos  pixels", "point")];
    lines.extend(residuals.iter().map(|it| {
        format!(
            "{}  {:6}  {:6.2}",
            row(&it.name, it.check, it.error_m),
            it.photos,
            it.reprojection_px
        )
    }));
    for is_check in
        [false, true].into_iter().filter(|&role| residuals.iter().any(|it| it.check == role))
    {
        lines.push(row(
            "RMS",
            is_check,
            root_mean_square(residuals.iter().filter(|it| it.check == is_check)),
        ));
    }
    lines.join("\n")
}
