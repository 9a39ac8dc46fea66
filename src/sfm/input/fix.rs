//! Where a receiver put a camera, and OpenDroneMap's geo.txt, which lists such fixes.

use std::collections::HashMap;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use glam::DVec3;

use crate::core::io;
use crate::geometry::Geodetic;
use crate::geometry::crs::Crs;
use crate::sfm::point_list;

pub const GEO_TXT: &str = "geo.txt";

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Fix {
    /// Its altitude is not a number if it is unknown.
    pub place: Geodetic,
    /// The standard deviations east, north and up in metres, if the receiver states them.
    pub deviation: Option<DVec3>,
}

impl Fix {
    /// Receivers with no fix write zeros.
    pub fn new(latitude: f64, longitude: f64, altitude: Option<f64>) -> Option<Self> {
        let altitude = altitude.filter(|it| it.abs() < 1e5).unwrap_or(f64::NAN);
        let is_a_place = latitude.abs() <= 90.0
            && longitude.abs() <= 180.0
            && (latitude, longitude) != (0.0, 0.0);
        is_a_place
            .then_some(Self { place: Geodetic { latitude, longitude, altitude }, deviation: None })
    }

    pub fn with_deviation(self, deviation: Option<DVec3>) -> Self {
        Self { deviation: deviation.filter(|it| it.is_finite() && it.min_element() > 0.0), ..self }
    }
}

/// By the photos' names in lower case. After a coordinate system, each line is
/// `photo east north [height [yaw pitch roll [error_across error_up]]]`.
pub fn read_geo_txt(path: &Path) -> Result<HashMap<String, Fix>> {
    let mut fixes = HashMap::new();
    let add = |crs: &Crs, fields: &[&str]| {
        let (photo, rest) = point_list::photo_name(fields);
        let numbers: Vec<_> = rest.iter().map_while(|it| io::number(it)).collect();
        ensure!(numbers.len() >= 2, "expected a photo's name, east, north and perhaps a height");
        let Geodetic { latitude, longitude, altitude } = crs.place(DVec3::new(
            numbers[0],
            numbers[1],
            numbers.get(2).copied().unwrap_or(f64::NAN),
        ))?;
        let deviation = numbers.get(6..8).map(|it| DVec3::new(it[0], it[0], it[1]));
        fixes.extend(
            Fix::new(latitude, longitude, Some(altitude))
                .map(|it| (photo.to_lowercase(), it.with_deviation(deviation))),
        );
        Ok(())
    };
    let crs = point_list::read(path, add)?;
    crs.datum_error.with_context(|| {
        format!("{} is on a datum whose shift to WGS 84 is unknown", path.display())
    })?;
    Ok(fixes)
}
