//! Giving a model its scale and its place on a map.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use glam::DVec3;

use super::definition::Model;
use crate::core::{io, median_point};
use crate::geometry::crs::Crs;
use crate::geometry::{GeoReference, Geodetic, Placement, Similarity};
use crate::sfm::{Control, GcpList, Hint, Residual, Setting, residual_table};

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
    /// The coordinate system of the result, such as `EPSG:25832`. By default that of the control
    /// points, or else the UTM zone.
    pub crs: Option<String>,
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

/// The share of a site's width by which a sound model's heights may be off.
const DOME: f64 = 0.005;

impl Model {
    /// By control points, or else by the geo-reference, or else only upright.
    pub(crate) fn place(&self, placing: &Placing) -> Result<(Placement, Vec<Residual>)> {
        let list =
            placing.gcp.as_deref().map(|it| GcpList::read(it, &placing.check)).transpose()?;
        let wanted = placing.crs.as_deref().map(Crs::parse).transpose()?;
        let mut control = list
            .map(|list| anyhow::Ok(Control::in_views(&list, &self.scene()?.views)))
            .transpose()?;
        let placed = match (&placing.distance, &mut control) {
            (None, Some(control)) => self.place_by_control(control, wanted),
            _ => self.place_by_gps(wanted).map(|it| (it, Vec::new())),
        };
        control.iter().flat_map(|it| &it.warnings).for_each(|it| self.reporter.warn(it));
        let (ends, metres) = match &placing.distance {
            None => return placed,
            Some(Distance::Points(points, metres)) => (points.map(DVec3::from), metres),
            Some(Distance::Names([a, b], metres)) => {
                let control =
                    control.context("--distance names points, which needs their marks in --gcp")?;
                ([control.position_of(a)?, control.position_of(b)?], metres)
            }
        };
        let placement = placed?.0.with_distance(ends, *metres);
        ensure!(placement.to_map.is_sound(), "the two points of --distance are in one place");
        self.reporter.note(format_args!("a unit of the model is {:.6} m", placement.to_map.scale));
        Ok((placement, Vec::new()))
    }

    fn geo(&self) -> Option<GeoReference> {
        self.geo_reference().filter(|_| !self.is_up_given)
    }

    fn up(&self) -> DVec3 {
        self.geo().map_or_else(
            || self.splats.up.unwrap_or_else(|| self.orbit().up),
            |_| self.provenance.moved.rotation * DVec3::Z,
        )
    }

    /// The grid for a map of `site`, whose places are known in the system `own`.
    fn grid(&self, own: &Crs, wanted: Option<Crs>, site: &Geodetic) -> Result<Crs> {
        let grid = wanted.as_ref().unwrap_or(own).for_a_map_at(site)?;
        let sea_level = Geodetic { altitude: 0.0, ..*site };
        ensure!(
            wanted.as_ref().is_none_or(|it| it.is_true_at(&sea_level)),
            "--crs is no grid that is true to scale at this site, as a map's must be: give {}, or a local one",
            grid.name()
        );
        if !own.shares_datum(&grid) {
            let error = own.datum_error.zip(grid.datum_error).map(|(a, b)| a.hypot(b));
            let error = error.with_context(|| {
                format!(
                    "no shift is known between the datums of {} and {}",
                    own.name(),
                    grid.name()
                )
            })?;
            if error > 2.0 {
                self.reporter.warn(format_args!(
                    "the shift to the datum of {} may be {error:.0} m off",
                    grid.name()
                ));
            }
        }
        Ok(grid)
    }

    fn place_by_gps(&self, wanted: Option<Crs>) -> Result<Placement> {
        let Some(geo) = self.geo() else {
            ensure!(wanted.is_none(), "{} has no geo-reference, so --crs needs --gcp", self.name());
            return Ok(Placement::level(self.up()));
        };
        let (moved, middle) =
            (&self.provenance.moved, median_point(&self.splats.sample_positions()));
        let own = geo.crs.map_or(Ok(Crs::wgs84()), |it| Crs::parse(&it))?;
        Placement::on_earth(
            &geo,
            moved,
            middle,
            &self.grid(&own, wanted, &geo.origin.moved(moved.inverse().apply(middle)))?,
        )
    }

    fn place_by_control(
        &self,
        control: &mut Control,
        wanted: Option<Crs>,
    ) -> Result<(Placement, Vec<Residual>)> {
        let (geo, moved) = (self.geo(), &self.provenance.moved);
        let by_gps =
            geo.map(|geo| move |point: DVec3| geo.origin.moved(moved.inverse().apply(point)));
        let site = control.site(by_gps.as_ref().map(|it| it as _))?;
        let (keeps_heights, grid) = (wanted.is_none(), self.grid(&control.crs, wanted, &site)?);
        let (in_metres, metres) = (grid.clone().with_heights_in(1.0), grid.metres());
        let to_world = |crs: &Crs, point: DVec3| {
            Ok(crs.convert(point, &in_metres)? * DVec3::new(metres, metres, 1.0))
        };
        let by_gps = geo
            .map(|geo| Placement::on_earth(&geo, moved, control.points[0].seen.position, &grid))
            .transpose()?;
        let by_gps = by_gps.map(|it| it.to_map.then(&Similarity::from_scale(metres)));
        let hints = [Hint { up: self.up(), degrees: 3.0, is_guess: true }];
        let setting = Setting { to_world: &to_world, hints: &hints, by_gps, dome: DOME };
        let cameras_up: DVec3 = self.cameras().iter().map(|it| it.up() - it.forward()).sum();
        let fit = control.fit(
            &setting,
            if self.is_up_given { self.up() } else { cameras_up.normalize_or_zero() },
        )?;
        let residuals = control.residuals(&control.ties(&setting)?, &fit);
        self.reporter.note(io::columns(&residual_table(&residuals)));
        let grid =
            if keeps_heights { grid.with_heights_in(control.crs.height_metres()) } else { grid };
        Ok((
            Placement::in_crs(fit.similarity.then(&Similarity::from_scale(1.0 / metres)), &grid),
            residuals,
        ))
    }
}
