//! A rectangle on the ground, with all that is above and below it.

use glam::{DVec2, DVec3};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Plot {
    /// Two level directions at right angles.
    pub axes: [DVec3; 2],
    /// Along those, from the world's zero. The low edges belong to it, and the high ones do not.
    pub low: DVec2,
    pub high: DVec2,
}

impl Plot {
    /// Stands for no edge, since JSON has no infinity.
    const ENDLESS: f64 = 1e30;

    pub fn endless(axes: [DVec3; 2]) -> Self {
        Self { axes, low: DVec2::splat(-Self::ENDLESS), high: DVec2::splat(Self::ENDLESS) }
    }

    pub fn on_ground(&self, point: DVec3) -> DVec2 {
        self.axes.map(|axis| axis.dot(point)).into()
    }

    pub fn holds(&self, point: DVec3) -> bool {
        let place = self.on_ground(point);
        place.cmpge(self.low).all() && place.cmplt(self.high).all()
    }

    pub fn widened(&self, by: f64) -> Self {
        Self { low: self.low - by, high: self.high + by, ..*self }
    }
}
