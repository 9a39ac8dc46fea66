//! Where a model lies on a map.

use anyhow::Result;
use glam::{DQuat, DVec3};

use super::crs::Crs;
use super::geo_reference::GeoReference;
use super::similarity::Similarity;

#[derive(Clone)]
pub struct Placement {
    /// From the splats' frame to east, north and up, all three in the unit of the grid.
    pub to_map: Similarity,
    pub crs: Option<Crs>,
    /// In a unit of the map, if that is known.
    pub metres: Option<f64>,
}

impl Placement {
    /// Only stood upright.
    pub fn level(up: DVec3) -> Self {
        Self {
            to_map: Similarity::from_rotation(DQuat::from_rotation_arc(up, DVec3::Z)),
            crs: None,
            metres: None,
        }
    }

    pub fn in_crs(to_map: Similarity, crs: &Crs) -> Self {
        Self { to_map, crs: Some(crs.clone()), metres: Some(crs.metres()) }
    }

    /// In `crs`, where it is exact at `middle`, a point among the splats. `moved` is what has been
    /// done to them since `geo` held.
    pub fn on_earth(
        geo: &GeoReference,
        moved: &Similarity,
        middle: DVec3,
        crs: &Crs,
    ) -> Result<Self> {
        const METRES_ASIDE: f64 = 100.0;
        let (middle, grid) =
            (moved.inverse().apply(middle), crs.clone().with_heights_in(crs.metres()));
        let around =
            [DVec3::X, DVec3::Y, DVec3::NEG_X, DVec3::NEG_Y].map(|it| middle + METRES_ASIDE * it);
        let pairs = around.iter().map(|&it| Ok([moved.apply(it), grid.of(&geo.origin.moved(it))?]));
        Ok(Self::in_crs(
            Similarity::between(pairs.collect::<Result<Vec<_>>>()?.into_iter(), false),
            crs,
        ))
    }

    /// The heights' units in one of the grid's.
    pub fn height_factor(&self) -> f64 {
        self.crs.as_ref().map_or(1.0, |it| it.metres() / it.height_metres())
    }

    /// Rescaled about `ends[0]`, so that the ends are `metres` apart.
    pub fn with_distance(self, ends: [DVec3; 2], metres: f64) -> Self {
        let (unit, [a, b]) = (self.metres.unwrap_or(1.0), ends.map(|it| self.to_map.apply(it)));
        let scale = metres / (unit * a.distance(b));
        // Off the Earth, zero is as good a fixed point as any.
        let translation = if self.crs.is_some() { (1.0 - scale) * a } else { DVec3::ZERO };
        let to_map = self.to_map.then(&Similarity { translation, ..Similarity::from_scale(scale) });
        Self { to_map, metres: Some(unit), ..self }
    }
}
