//! What a map covers, and how finely.

use anyhow::{Result, ensure};
use glam::{DVec2, DVec3, UVec2};

use crate::geometry::Placement;

const MOST_SIDE: f64 = 1e6;
const FEWEST_PIXELS: f64 = 16.0;

/// In the map's units. Whatever is `None` is chosen from the model.
#[derive(Default)]
pub struct Wishes {
    pub pixel_size: Option<f64>,
    /// The south-west and the north-east corner.
    pub bounds: Option<[DVec2; 2]>,
    /// The height above which all is left out.
    pub top: Option<f64>,
}

pub struct Sheet {
    pub placement: Placement,
    /// The north-west corner of the first pixel.
    pub corner: DVec2,
    pub pixel_size: f64,
    pub size: UVec2,
}

/// The box around all but the strays among some places.
pub fn box_around(places: &[DVec3]) -> [DVec3; 2] {
    [0.002, 0.998].map(|share| crate::core::quantile_point(places, share))
}

impl Sheet {
    /// For a site between two corners, which shows `detail`.
    pub fn new(
        placement: Placement,
        site: [DVec2; 2],
        detail: f64,
        wishes: &Wishes,
    ) -> Result<Self> {
        let pixel_size = wishes.pixel_size.unwrap_or(format!("{detail:.1e}").parse()?);
        let across = (site[1] - site[0]).max_element();
        ensure!(
            wishes.pixel_size.is_none_or(|it| across > FEWEST_PIXELS * it),
            "the site would be only {:.0} pixels across: give a --pixel-size under {:.2e}",
            (across / pixel_size).ceil(),
            across / FEWEST_PIXELS * placement.metres.unwrap_or(1.0)
        );
        let whole = [(site[0] / pixel_size).floor(), (site[1] / pixel_size).ceil()];
        let [low, high] = wishes.bounds.unwrap_or(whole.map(|it| it * pixel_size));
        let size = ((high - low) / pixel_size - 1e-6).ceil().max(DVec2::ONE);
        ensure!(
            size.max_element() <= MOST_SIDE,
            "the map would be {:.0}×{:.0} pixels, too large for any disk: give a larger --pixel-size, or --bounds",
            size.x,
            size.y
        );
        Ok(Self { placement, corner: DVec2::new(low.x, high.y), pixel_size, size: size.as_uvec2() })
    }

    /// Where a pixel position lies on the map.
    pub fn place(&self, pixel: DVec2) -> DVec2 {
        self.corner + pixel * DVec2::new(1.0, -1.0) * self.pixel_size
    }
}
