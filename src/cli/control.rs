//! The flags that give a model its scale and place, and the report on them.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use glam::DVec3;

use super::messages::{note, warn};
use super::model::{Model, ModelArgs};
use crate::core::io::numbers;
use crate::core::statistics::median_point;
use crate::geometry::Placement;
use crate::sfm::{Control, GcpList, Residual, root_mean_square};

#[derive(clap::Args)]
#[command(next_help_heading = "Scale and place")]
pub struct ControlArgs {
    /// Ground control points, in OpenDroneMap's gcp_list.txt format
    #[arg(long, value_name = "FILE")]
    pub gcp: Option<PathBuf>,
    /// Keep these points out of the fit, to measure it by. So are those named CHK-…
    #[arg(
        long,
        value_name = "NAME,…",
        value_delimiter = ',',
        requires = "gcp",
        conflicts_with = "distance"
    )]
    check: Vec<String>,
    /// Set the scale alone: two points of --gcp by name, or two of the model as X,Y,Z each
    #[arg(long, value_name = "A,B,METRES", value_parser = parse_distance, allow_hyphen_values = true)]
    distance: Option<(Ends, f64)>,
}

#[derive(Clone)]
enum Ends {
    Points([DVec3; 2]),
    Names([String; 2]),
}

fn parse_distance(text: &str) -> Result<(Ends, f64), &'static str> {
    let parse = || {
        let (ends, metres) = text.rsplit_once(',')?;
        let ends = match (numbers::<6>(ends), &ends.split(',').collect::<Vec<_>>()[..]) {
            (Some(it), _) => Ends::Points([0, 3].map(|first| DVec3::from_slice(&it[first..]))),
            (None, &[a, b]) => Ends::Names([a.into(), b.into()]),
            _ => return None,
        };
        Some((ends, super::arguments::parse_positive(metres).ok()?))
    };
    parse().ok_or(
        "expected two names and metres, such as gate,well,12.5, or six coordinates and metres",
    )
}

impl ControlArgs {
    pub fn is_given(&self) -> bool {
        self.gcp.is_some() || self.distance.is_some()
    }

    /// By control points, or else by the geo-reference, or else only upright.
    pub fn place(&self, args: &ModelArgs, model: &mut Model) -> Result<(Placement, Vec<Residual>)> {
        let list = self.gcp.as_deref().map(GcpList::read).transpose()?;
        let geo = model.scene.as_ref().map_or_else(|| model.provenance.geo(), |it| Ok(it.geo))?;
        let placement = match geo.filter(|_| !args.says_up()) {
            Some(geo) => Placement::on_earth(
                &geo,
                &model.provenance.moved,
                median_point(&model.splats.sample_positions()),
            )?,
            None => Placement::level(
                model.splats.up.unwrap_or_else(|| model.splats.orbit(&model.cameras).up),
            ),
        };
        let control = list
            .as_ref()
            .map(|list| Control::locate(list, &args.scene_of(model)?.views))
            .transpose()?;
        control.iter().flat_map(|it| &it.warnings).for_each(warn);
        let Some((ends, metres)) = &self.distance else {
            let fitted = control.map(|it| it.fit(&placement.to_map, &self.check));
            return fitted.unwrap_or(Ok((placement, Vec::new()))).inspect(|it| tell_of(&it.1));
        };
        let ends = match ends {
            Ends::Points(points) => *points,
            Ends::Names([a, b]) => {
                let control =
                    control.context("--distance names points, which needs their marks in --gcp")?;
                [control.position_of(a)?, control.position_of(b)?]
            }
        };
        let placement = placement.with_distance(ends, *metres);
        ensure!(placement.to_map.is_sound(), "the two points of --distance are in one place");
        note(format_args!("a unit of the model is {:.6} m", placement.to_map.scale));
        Ok((placement, Vec::new()))
    }
}

fn tell_of(residuals: &[Residual]) {
    let Some(width) = residuals.iter().map(|it| it.name.chars().count().max(5)).max() else {
        return;
    };
    let row = |name: &str, is_check: bool, DVec3 { x, y, z }: DVec3| {
        let role = if is_check { "check" } else { "control" };
        format!("{name:width$}  {role:7}  {x:8.3} {y:8.3} {z:8.3}")
    };
    note(format_args!("{:width$}  role       east m  north m     up m  photos  pixels", "point"));
    for it in residuals {
        note(format_args!(
            "{}  {:6}  {:6.2}",
            row(&it.name, it.check, it.error_m),
            it.photos,
            it.reprojection_px
        ));
    }
    for is_check in
        [false, true].into_iter().filter(|&role| residuals.iter().any(|it| it.check == role))
    {
        note(row(
            "RMS",
            is_check,
            root_mean_square(residuals.iter().filter(|it| it.check == is_check)),
        ));
    }
}
