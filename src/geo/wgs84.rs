//! Latitude, longitude and height on the WGS 84 ellipsoid, and metres from one such place.

use glam::DVec3;
use serde::{Deserialize, Serialize};

const EQUATORIAL_RADIUS: f64 = 6_378_137.0;
const FLATTENING: f64 = 1.0 / 298.257_223_563;

/// A place by WGS 84, as GPS gives it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Geodetic {
    /// In degrees north.
    pub latitude: f64,
    /// In degrees east.
    pub longitude: f64,
    /// In metres, from whatever the receiver counts from: mostly sea level.
    pub altitude: f64,
}

impl Geodetic {
    fn up(&self) -> DVec3 {
        let (latitude, longitude) = (self.latitude.to_radians(), self.longitude.to_radians());
        DVec3::new(
            latitude.cos() * longitude.cos(),
            latitude.cos() * longitude.sin(),
            latitude.sin(),
        )
    }

    /// From the Earth's centre.
    fn geocentric(&self) -> DVec3 {
        let (up, squash) = (self.up(), (1.0 - FLATTENING).powi(2));
        let normal = EQUATORIAL_RADIUS / (1.0 - (1.0 - squash) * up.z * up.z).sqrt();
        up * (normal * DVec3::new(1.0, 1.0, squash) + self.altitude)
    }

    /// Metres east, north and up from `origin`.
    pub(crate) fn seen_from(&self, origin: &Self) -> DVec3 {
        let (offset, up) = (self.geocentric() - origin.geocentric(), origin.up());
        let (sine, cosine) = origin.longitude.to_radians().sin_cos();
        let east = DVec3::new(-sine, cosine, 0.0);
        DVec3::new(offset.dot(east), offset.dot(up.cross(east)), offset.dot(up))
    }
}

#[test]
fn a_minute_of_arc_has_its_known_length_also_across_the_date_line() {
    let at = |latitude, longitude, altitude| Geodetic { latitude, longitude, altitude };
    let north = at(45.0 + 1.0 / 60.0, 10.0, 0.0).seen_from(&at(45.0, 10.0, 0.0));
    assert!(north.abs_diff_eq(DVec3::new(0.0, 1852.2, -0.27), 0.02), "{north}");
    let east = at(0.0, -180.0 + 0.5 / 60.0, 5.0).seen_from(&at(0.0, 180.0 - 0.5 / 60.0, 0.0));
    assert!(east.abs_diff_eq(DVec3::new(1855.33, 0.0, 4.73), 0.02), "{east}");
}
