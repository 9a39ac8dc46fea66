//! gausplat-geo.json: where on the Earth a model lies. It stands beside the model's files.

use std::path::Path;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::wgs84::Geodetic;
use crate::core::io;

const FORMAT: u32 = 1;

/// Says that a model is in metres, with x east, y north and z up.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct GeoReference {
    format: u32,
    /// The place of the model's zero.
    pub origin: Geodetic,
    /// The median distance in metres between the cameras and their GPS positions, if that is known.
    pub gps_error_m: Option<f64>,
}

impl GeoReference {
    pub(crate) const FILE: &str = "gausplat-geo.json";

    pub(crate) fn new(origin: Geodetic, gps_error_m: Option<f64>) -> Self {
        Self { format: FORMAT, origin, gps_error_m }
    }

    /// That of the model in `folder`, if it has one.
    pub(crate) fn beside(folder: &Path) -> Result<Option<Self>> {
        let path = folder.join(Self::FILE);
        if !path.is_file() {
            return Ok(None);
        }
        let reference: Self = io::read_json(&path)?;
        io::ensure_format(reference.format, FORMAT, &path)?;
        Ok(Some(reference))
    }
}

#[test]
fn version_1_is_read() {
    let reference = GeoReference::beside(&crate::testing::in_repository("tests/data/geo-v1"));
    let origin = Geodetic { latitude: 41.5, longitude: -83.25, altitude: 280.0 };
    assert_eq!(reference.unwrap(), Some(GeoReference::new(origin, Some(2.5))));
}
