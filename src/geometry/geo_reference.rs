//! gausplat-geo.json: where on the Earth a model lies. It stands beside the model's files.

use std::path::Path;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::crs::{Crs, LONGEST_NAME};
use super::wgs84::Geodetic;
use crate::core::io;
use arrayvec::ArrayString;

const FORMAT: u32 = 2;

/// How far a model may be from its place, as standard deviations.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Accuracy {
    /// Whether control points placed it, and not GPS.
    pub by_control: bool,
    /// In metres. These are at least the RMS of the residuals, and for GPS at least what its kind
    /// of receiver may be off by as a whole.
    pub east_m: f64,
    /// As `east_m`.
    pub north_m: f64,
    /// As `east_m`. None if nothing gave a height, so that heights count from an arbitrary level.
    pub up_m: Option<f64>,
    /// Of its scale, as a share.
    pub scale: f64,
    /// Of its level.
    pub tilt_degrees: f64,
}

impl std::fmt::Display for Accuracy {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        let up = self.up_m.map_or("with no known height".into(), |it| format!("{it:.2} m up"));
        let (Self { east_m, north_m, tilt_degrees, .. }, scale) = (self, 100.0 * self.scale);
        write!(
            out,
            "{east_m:.2} m east, {north_m:.2} m north and {up}; {scale:.2}% in scale and {tilt_degrees:.2}° in level"
        )
    }
}

/// Says that a model is in metres, with x east, y north and z up.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct GeoReference {
    format: u32,
    /// The place of the model's zero.
    pub origin: Geodetic,
    /// The median distance in metres between the cameras and their GPS positions, if that is known.
    pub gps_error_m: Option<f64>,
    /// Known if gausplat placed the model.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub accuracy: Option<Accuracy>,
    /// The coordinate system of its control points, which its maps are drawn in.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) crs: Option<ArrayString<{ 2 * LONGEST_NAME }>>,
}

impl GeoReference {
    pub(crate) const FILE: &str = "gausplat-geo.json";

    pub(crate) fn new(origin: Geodetic, gps_error_m: Option<f64>) -> Self {
        Self { format: 1, origin, gps_error_m, accuracy: None, crs: None }
    }

    /// With what version 2 adds.
    pub(crate) fn measured(self, accuracy: Accuracy, crs: Option<&Crs>) -> Self {
        Self {
            format: FORMAT,
            accuracy: Some(accuracy),
            crs: crs.and_then(|it| it.name().parse().ok()),
            ..self
        }
    }

    /// That of the model in `folder`, if it has one.
    pub(crate) fn beside(folder: &Path) -> Result<Option<Self>> {
        io::read_versioned(&folder.join(Self::FILE), FORMAT, |it: &Self| it.format)
    }
}

#[test]
fn version_1_is_read() {
    let reference = GeoReference::beside(&crate::testing::in_repository("tests/data/geo-v1"));
    let origin = Geodetic { latitude: 41.5, longitude: -83.25, altitude: 280.0 };
    assert_eq!(reference.unwrap(), Some(GeoReference::new(origin, Some(2.5))));
}

#[test]
fn version_2_is_read() {
    let reference =
        GeoReference::beside(&crate::testing::in_repository("tests/data/geo-v2")).unwrap().unwrap();
    assert_eq!(
        (reference.accuracy.unwrap().north_m, reference.accuracy.unwrap().up_m),
        (0.03, None)
    );
    assert_eq!(Crs::parse(&reference.crs.unwrap()).unwrap().code(), Some(3734));
}
