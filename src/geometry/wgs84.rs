//! Latitude, longitude and height on the WGS 84 ellipsoid, and metres from one such place.

use glam::{DAffine3, DMat3, DVec3};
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

    pub(crate) fn from_geocentric(point: DVec3) -> Self {
        Self::on_ellipsoid(point, (EQUATORIAL_RADIUS, EQUATORIAL_RADIUS * (1.0 - FLATTENING)))
    }

    /// The same over an ellipsoid with these semi-axes, by fixed-point iteration of the latitude.
    pub(crate) fn on_ellipsoid(point: DVec3, (major, minor): (f64, f64)) -> Self {
        let (aside, eccentricity) = (point.truncate().length(), 1.0 - (minor / major).powi(2));
        let normal = |latitude: f64| major / (1.0 - eccentricity * latitude.sin().powi(2)).sqrt();
        let latitude = (0..8)
            .fold(0.0, |it: f64, _| (point.z + eccentricity * normal(it) * it.sin()).atan2(aside));
        let altitude =
            aside * latitude.cos() + point.z * latitude.sin() - major * major / normal(latitude);
        Self {
            latitude: latitude.to_degrees(),
            longitude: point.y.atan2(point.x).to_degrees(),
            altitude,
        }
    }

    /// From the Earth's frame to east, north and up here.
    fn axes(&self) -> DMat3 {
        let (sine, cosine) = self.longitude.to_radians().sin_cos();
        let east = DVec3::new(-sine, cosine, 0.0);
        DMat3::from_cols(east, self.up().cross(east), self.up()).transpose()
    }

    /// To metres east, north and up from here.
    pub(crate) fn geocentric_to_local(&self) -> DAffine3 {
        DAffine3::from_mat3(self.axes()) * DAffine3::from_translation(-self.geocentric())
    }

    /// The place so many metres east, north and up from here.
    pub(crate) fn moved(&self, offset: DVec3) -> Self {
        Self::from_geocentric(self.geocentric() + self.axes().transpose() * offset)
    }

    /// As [`Self::seen_from`], for a place whose altitude may be no number, as its height then is.
    pub(crate) fn offset_from(&self, origin: &Self) -> DVec3 {
        match self.altitude.is_nan() {
            true => Self { altitude: origin.altitude, ..*self }.seen_from(origin).with_z(f64::NAN),
            false => self.seen_from(origin),
        }
    }

    /// Metres east, north and up from `origin`.
    pub(crate) fn seen_from(&self, origin: &Self) -> DVec3 {
        origin.axes() * (self.geocentric() - origin.geocentric())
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

#[test]
fn a_place_is_found_from_the_earths_centre() {
    for (latitude, longitude, altitude) in
        [(47.3, 8.5, 410.0), (-89.9, -170.0, 2800.0), (0.0, 0.0, -30.0)]
    {
        let place = Geodetic { latitude, longitude, altitude };
        assert!(Geodetic::from_geocentric(place.geocentric()).seen_from(&place).length() < 1e-6);
    }
}
