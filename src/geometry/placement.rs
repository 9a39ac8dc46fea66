//! Where a model lies on a map.

use anyhow::Result;
use glam::{DQuat, DVec3};

use super::crs::{Crs, coordinates};
use super::geo_reference::GeoReference;
use super::similarity::Similarity;
use super::wgs84::Geodetic;

#[derive(Clone, Copy)]
pub struct Placement {
    /// From the splats' frame to east, north and up.
    pub to_map: Similarity,
    pub epsg: Option<u16>,
    /// In a unit of the map, if that is known.
    pub metres: Option<f64>,
}

impl Placement {
    /// Only stood upright.
    pub fn level(up: DVec3) -> Self {
        Self {
            to_map: Similarity::from_rotation(DQuat::from_rotation_arc(up, DVec3::Z)),
            epsg: None,
            metres: None,
        }
    }

    pub fn in_crs(to_map: Similarity, crs: &Crs) -> Self {
        Self { to_map, epsg: crs.code(), metres: Some(crs.metres()) }
    }

    /// In `crs`, or else in the UTM zone of `middle`, a point among the splats. `moved` is what has been done to
    /// them since `geo` held.
    pub fn on_earth(
        geo: &GeoReference,
        moved: &Similarity,
        middle: DVec3,
        crs: Option<&Crs>,
    ) -> Result<Self> {
        const METRES_ASIDE: f64 = 100.0;
        let (middle, to_earth) =
            (moved.inverse().apply(middle), geo.origin.geocentric_to_local().inverse());
        let place =
            |local| coordinates(Geodetic::from_geocentric(to_earth.transform_point3(local)));
        let (from, utm) = (Crs::wgs84(), Crs::wgs84().for_a_map_at(place(middle))?);
        let to = crs.unwrap_or(&utm);
        let around =
            [DVec3::X, DVec3::Y, DVec3::NEG_X, DVec3::NEG_Y].map(|it| middle + METRES_ASIDE * it);
        let pairs = around.iter().map(|&it| Ok([moved.apply(it), from.convert(place(it), to)?]));
        Ok(Self::in_crs(
            Similarity::between(pairs.collect::<Result<Vec<_>>>()?.into_iter(), false),
            to,
        ))
    }

    /// Rescaled about `ends[0]`, so that the ends are `metres` apart.
    pub fn with_distance(self, ends: [DVec3; 2], metres: f64) -> Self {
        let (unit, [a, b]) = (self.metres.unwrap_or(1.0), ends.map(|it| self.to_map.apply(it)));
        let scale = metres / (unit * a.distance(b));
        // Off the Earth, zero is as good a fixed point as any.
        let translation = if self.epsg.is_some() { (1.0 - scale) * a } else { DVec3::ZERO };
        let to_map = self.to_map.then(&Similarity { translation, ..Similarity::from_scale(scale) });
        Self { to_map, metres: Some(unit), ..self }
    }
}
