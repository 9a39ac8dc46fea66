//! Coordinate systems: those that control points come in, and those that maps are drawn in.

use anyhow::{Context, Result, bail, ensure};
use glam::{DMat2, DVec2, DVec3};
use proj4rs::Proj;

use super::epsg::{self, Entry};
use super::wgs84::Geodetic;
use crate::core::io::excerpt;

/// A map is a similar copy of the model, so its grid must be true to scale within this share.
const MOST_STRETCH: f64 = 0.003;
/// The words of a PROJ string that give its datum.
const DATUM_KEYS: [&str; 8] = ["datum", "ellps", "a", "b", "rf", "R", "towgs84", "pm"];
/// NAD27's shift needs grid files. This is its mean over the United States (EPSG:1173).
const NAD27: &str = "+ellps=clrk66 +towgs84=-8,160,176";
pub const LONGEST_NAME: usize = 480;

#[derive(Clone)]
pub struct Crs {
    proj: Proj,
    /// Its PROJ string, with each flag in one spelling.
    definition: String,
    code: Option<u16>,
    /// The metres in the unit of its heights, if it names one.
    height_metres: Option<f64>,
    /// By how many metres its datum's shift to WGS 84 may be off. None if no shift is known.
    pub datum_error: Option<f64>,
}

impl Crs {
    fn new(definition: String, code: Option<u16>, datum_error: Option<f64>) -> Result<Self> {
        let proj =
            Proj::from_proj_string(&definition).map_err(|error| anyhow::anyhow!("{error}"))?;
        ensure!(proj.has_forward() && proj.has_inverse() && !proj.is_geocent(), "it gives no map");
        let names_unit = definition.contains("+vunits=") || definition.contains("+vto_meter=");
        let height_metres = names_unit.then(|| proj.vto_meter());
        Ok(Self { proj, definition, code, height_metres, datum_error })
    }

    pub fn wgs84() -> Self {
        Self::new("+proj=longlat +datum=WGS84".into(), Some(4326), Some(0.0)).expect("it is valid")
    }

    fn utm(zone: u16, is_south: bool) -> Result<Self> {
        ensure!((1..=60).contains(&zone), "there is no zone {zone}");
        let (south, first) = if is_south { (" +south", 32_700) } else { ("", 32_600) };
        Self::new(
            format!("+proj=utm +zone={zone}{south} +datum=WGS84 +units=m"),
            Some(first + zone),
            Some(0.0),
        )
    }

    /// `EPSG:32617`, `EPSG:26918+6360`, `WGS84 UTM 17N`, `WGS84 UTM 32T` or a PROJ string.
    pub fn parse(text: &str) -> Result<Self> {
        let text = text.trim().trim_matches('"');
        let upper = text.to_uppercase().replace("WGS 84", "WGS84");
        let words = upper.split([' ', '\t', ':', '/']).filter(|it| !["", "ZONE"].contains(it));
        let parse = || match words.collect::<Vec<_>>()[..] {
            _ if text.len() > LONGEST_NAME => bail!("the limit is {LONGEST_NAME} bytes"),
            ["EPSG" | "+INIT=EPSG", ref codes @ ..] => {
                Self::with_codes(&codes.concat().replace("EPSG", ""))
            }
            ["WGS84"] => Ok(Self::wgs84()),
            ["WGS84", "UTM", ref name @ ..] => {
                let name = name.concat();
                let (zone, band) =
                    name.split_at(name.find(char::is_alphabetic).unwrap_or(name.len()));
                // Bands up to M are southern. S is a northern band too, but more often means south.
                let is_south = match band.as_bytes() {
                    [b'C'..=b'M' | b'S'] | b"SOUTH" => true,
                    [b'N'..=b'X'] | b"NORTH" => false,
                    _ => bail!("its zone needs N, S or a latitude band"),
                };
                Self::utm(zone.parse()?, is_south)
            }
            _ if text.starts_with('+') => Self::with_definition(text),
            _ => bail!("expected EPSG:CODE, WGS84 UTM 17N or +proj=…"),
        };
        parse().with_context(|| format!("{:?} is an unknown coordinate system", excerpt(text, 80)))
    }

    /// A second code gives the heights' unit. Their datum is taken as it comes.
    fn with_codes(codes: &str) -> Result<Self> {
        let entry = |text: &str| {
            let code: u16 = text.parse().ok()?;
            epsg::entries().find(|it| it.0 == code)
        };
        let (first, second) = codes.split_once('+').map_or((codes, None), |it| (it.0, Some(it.1)));
        let crs = match entry(first) {
            Some((code, Entry::Horizontal { proj, error })) => {
                Self::new(proj.into(), Some(code), error)?
            }
            Some((_, Entry::Compound(parts))) => Self::with_codes(parts)?,
            _ => bail!("the EPSG dataset has no map with that code"),
        };
        Ok(match second.map(entry) {
            None => crs,
            Some(Some((_, Entry::Vertical(metres)))) => crs.with_heights_in(metres),
            Some(_) => bail!("its second code is not one of heights"),
        })
    }

    fn with_definition(text: &str) -> Result<Self> {
        let word = |word: &str| {
            let (key, value) = word
                .trim_start_matches('+')
                .split_once('=')
                .unwrap_or((word.trim_start_matches('+'), ""));
            match (key.to_lowercase().as_str(), value.to_lowercase().as_str()) {
                ("south", "" | "true" | "t" | "yes" | "1") => Ok("+south".into()),
                ("south", "false" | "f" | "no" | "0")
                | ("no_defs" | "type" | "wktext" | "geoidgrids", _)
                | ("nadgrids", "@null") => Ok(String::new()),
                ("south" | "nadgrids", _) => bail!("{word} cannot be used"),
                ("datum", "nad27") => Ok(NAD27.into()),
                _ => Ok(word.to_owned()),
            }
        };
        let words = text.split_whitespace().map(word).collect::<Result<Vec<_>>>()?;
        let mut crs = Self::new(words.join(" "), None, None)?;
        let is_modern = (crs.proj.ellipse_parameters().0 - 6_378_137.0).abs() < 0.5;
        let has_shift = crs.parameter("towgs84").or(crs.parameter("datum")).is_some();
        crs.datum_error = if crs.definition.contains(NAD27) {
            Some(10.0)
        } else {
            (is_modern || has_shift).then_some(0.0)
        };
        Ok(crs)
    }

    /// A text that [`Self::parse`] takes for it.
    pub fn name(&self) -> String {
        // The codes of heights above the sea in metres, feet and US survey feet.
        let units = [(1.0, 5714), (0.3048, 8050), (1200.0 / 3937.0, 8052)];
        let heights = self.height_metres.filter(|it| self.metres() != 1.0 || *it != 1.0);
        let unit =
            heights.and_then(|metres| units.into_iter().find(|it| (it.0 - metres).abs() < 1e-9));
        match (self.code, unit, heights) {
            (Some(code), Some((_, heights)), _) => format!("EPSG:{code}+{heights}"),
            (Some(code), _, None) => format!("EPSG:{code}"),
            (.., Some(metres)) if !self.definition.contains("+v") => {
                format!("{} +vto_meter={metres}", self.definition)
            }
            _ => self.definition.clone(),
        }
    }

    /// A value of its PROJ string, which is empty for a flag.
    pub fn parameter(&self, key: &str) -> Option<&str> {
        self.definition.split_whitespace().find_map(|word| {
            let rest = word.strip_prefix('+')?.strip_prefix(key)?;
            rest.strip_prefix('=').or(rest.is_empty().then_some(rest))
        })
    }

    pub fn shares_datum(&self, other: &Self) -> bool {
        DATUM_KEYS.iter().all(|key| self.parameter(key) == other.parameter(key))
    }

    /// The semi-axes of its ellipsoid.
    pub fn ellipsoid(&self) -> (f64, f64) {
        self.proj.ellipse_parameters()
    }

    pub fn code(&self) -> Option<u16> {
        self.code
    }

    /// In one of its units of length.
    pub fn metres(&self) -> f64 {
        if self.proj.is_latlong() { 1.0 } else { self.proj.to_meter() }
    }

    /// In one of its units of height.
    pub fn height_metres(&self) -> f64 {
        self.height_metres.unwrap_or(self.metres())
    }

    pub fn with_heights_in(self, metres: f64) -> Self {
        Self { height_metres: Some(metres), ..self }
    }

    /// Itself, and beside a grid in feet that names no unit for heights, itself with those in
    /// metres.
    pub fn height_readings(&self) -> Vec<Self> {
        let is_open = self.height_metres.is_none() && self.metres() != 1.0;
        [self.clone()]
            .into_iter()
            .chain(is_open.then(|| self.clone().with_heights_in(1.0)))
            .collect()
    }

    /// The same UTM zone in the other hemisphere.
    pub fn other_hemisphere(&self) -> Option<Self> {
        let other =
            Self::utm(self.parameter("zone")?.parse().ok()?, self.parameter("south").is_none())
                .ok()?;
        Some(Self { height_metres: self.height_metres, ..other })
    }

    /// Whether its units are of one true length each way here, with east to the right of north.
    pub fn is_true_at(&self, place: &Geodetic) -> bool {
        let at =
            |offset: DVec3| self.of(&place.moved(offset)).map(|it| it.truncate() * self.metres());
        let axes = || {
            anyhow::Ok(DMat2::from_cols(
                at(DVec3::X)? - at(DVec3::ZERO)?,
                at(DVec3::Y)? - at(DVec3::ZERO)?,
            ))
        };
        axes().is_ok_and(|it| {
            it.determinant() > 0.0
                && (it.transpose() * it).abs_diff_eq(DMat2::IDENTITY, 2.0 * MOST_STRETCH)
        })
    }

    /// Itself if a map of this place can be drawn in it, or else the UTM zone of the place.
    pub fn for_a_map_at(&self, place: &Geodetic) -> Result<Self> {
        if self.is_true_at(&Geodetic { altitude: 0.0, ..*place }) {
            return Ok(Self { code: self.code.or_else(|| self.listed_at(place)), ..self.clone() });
        }
        match place.latitude {
            84.0.. => Self::with_codes("5041"),
            ..-80.0 => Self::with_codes("5042"),
            _ => Self::utm(
                ((place.longitude + 180.0).rem_euclid(360.0) / 6.0) as u16 + 1,
                place.latitude < 0.0,
            ),
        }
    }

    /// The code of a PROJ string, if it is that of one listed system and not of several.
    fn listed_at(&self, place: &Geodetic) -> Option<u16> {
        let own = self.of(place).ok()?.truncate();
        let is_alike = |other: &Self| {
            let datum_agrees = self.datum_error.is_none()
                || other
                    .of(place)
                    .is_ok_and(|it| it.truncate().distance(own) * self.metres() < 1.0);
            let on_datum = |crs: &Self| crs.transform(&crs.geographic().ok()?, own).ok();
            datum_agrees
                && (other.ellipsoid().1 - self.ellipsoid().1).abs() < 0.01
                && other.metres() == self.metres()
                && on_datum(self).zip(on_datum(other)).is_some_and(|(a, b)| a.distance(b) < 1e-8)
        };
        let zone = self
            .parameter("zone")
            .and_then(|it| Self::utm(it.parse().ok()?, self.parameter("south").is_some()).ok());
        if let Some(utm) = zone.filter(|it| self.definition.contains("=WGS84") && is_alike(it)) {
            return utm.code;
        }
        let kind = format!("+proj={} ", self.parameter("proj")?);
        let listed = epsg::entries().filter_map(|(code, entry)| match entry {
            Entry::Horizontal { proj, error } if proj.starts_with(&kind) => {
                Self::new(proj.into(), Some(code), error).ok()
            }
            _ => None,
        });
        // Many have a twin that differs only in the order of its axes.
        let alike: Vec<_> = listed.filter(is_alike).take(3).collect();
        alike.first().filter(|_| alike.len() < 3)?.code
    }

    /// Longitudes and latitudes on its datum.
    fn geographic(&self) -> Result<Self> {
        let datum =
            DATUM_KEYS.iter().filter_map(|key| Some(format!(" +{key}={}", self.parameter(key)?)));
        Self::new(format!("+proj=longlat{}", datum.collect::<String>()), None, self.datum_error)
    }

    /// Angles are longitude and latitude, in degrees.
    fn transform(&self, to: &Self, point: DVec2) -> Result<DVec2> {
        let unit = |it: &Self| if it.proj.is_latlong() { 1f64.to_radians() } else { 1.0 };
        let (x, y) = (point * unit(self)).into();
        let converted = proj4rs::adaptors::transform_xy(&self.proj, &to.proj, x, y);
        let converted = converted.map_or(DVec2::NAN, |it| DVec2::from(it) / unit(to));
        ensure!(
            converted.is_finite(),
            "{}, {} is no place in its coordinate system",
            point.x,
            point.y
        );
        Ok(converted)
    }

    /// A height changes only its unit.
    pub fn convert(&self, point: DVec3, to: &Self) -> Result<DVec3> {
        let across = if self.definition == to.definition {
            point.truncate()
        } else {
            self.transform(to, point.truncate())?
        };
        Ok(across.extend(point.z * self.height_metres() / to.height_metres()))
    }

    pub fn of(&self, place: &Geodetic) -> Result<DVec3> {
        Self::wgs84().convert(DVec3::new(place.longitude, place.latitude, place.altitude), self)
    }

    pub fn place(&self, point: DVec3) -> Result<Geodetic> {
        let DVec3 { x: longitude, y: latitude, z: altitude } =
            self.convert(point, &Self::wgs84())?;
        ensure!(
            latitude.abs() <= 90.0 && longitude.abs() <= 360.0,
            "{longitude}, {latitude} is no longitude and latitude"
        );
        Ok(Geodetic { latitude, longitude, altitude })
    }

    /// The place of a point that is given in metres from the centre of this system's ellipsoid, if
    /// its datum's shift is known. The height stays that over the ellipsoid.
    pub fn geocentric_to_wgs84(&self, point: DVec3) -> Option<Geodetic> {
        let Geodetic { latitude, longitude, altitude } =
            Geodetic::on_ellipsoid(point, self.ellipsoid());
        self.datum_error
            .and(self.geographic().ok()?.place(DVec3::new(longitude, latitude, altitude)).ok())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::message;

    fn map(text: &str, x: f64, y: f64) -> Crs {
        let crs = Crs::parse(text).unwrap();
        crs.for_a_map_at(&crs.place(DVec3::new(x, y, 0.0)).unwrap()).unwrap()
    }

    #[test]
    fn each_spelling_gives_its_system_and_a_map_gets_a_true_grid() {
        let rd = "+proj=sterea +lat_0=52.15616055555555 +lon_0=5.38763888888889 +k=0.9999079 +x_0=155000 +y_0=463000 +ellps=bessel +units=m";
        for (text, x, y, code) in [
            ("epsg: 32617+5703", 4e5, 4.5e6, 32617),
            ("WGS84 UTM 17N", 4e5, 4.5e6, 32617),
            ("WGS 84 / UTM zone 17 T", 4e5, 4.5e6, 32617),
            ("WGS84 UTM 56H", 4e5, 6e6, 32756),
            ("+proj=utm +zone=56 +south=True +datum=WGS84", 4e5, 6e6, 32756),
            ("+proj=utm +zone=56 +south=false +ellps=WGS84", 4e5, 6e6, 32656),
            ("EPSG:4326", -83.3, 41.0, 32617),
            ("WGS84", 151.2, -33.9, 32756),
            ("EPSG:3857", 1e6, 6e6, 32632),
            ("EPSG:2056", 2.6e6, 1.2e6, 2056),
            ("EPSG:7405", 4e5, 3e5, 27700),
            ("EPSG:22617", 4e5, 4.9e6, 22617),
            ("EPSG:26717", 4e5, 4.5e6, 26717),
            (rd, 1.2e5, 4.8e5, 28992),
        ] {
            assert_eq!(map(text, x, y).code(), Some(code), "{text}");
        }
        assert_eq!(map("+proj=tmerc +lon_0=9.123 +datum=WGS84", 10.0, 5e6).code(), None);
        for text in [
            "EPSG:1",
            "EPSG:5703",
            "EPSG:32617+4326",
            "WGS84 UTM 61N",
            "WGS84 UTM 17",
            "+proj=flat",
            "+proj=utm +zone=3 +south=maybe",
            "metres",
        ] {
            assert!(message(Crs::parse(text)).contains("unknown coordinate system"), "{text}");
        }
    }

    #[test]
    fn heights_keep_their_own_unit_also_through_a_name() {
        for (text, metres) in [
            ("EPSG:26918+6360", 1200.0 / 3937.0),
            ("EPSG:2249+5703", 1.0),
            ("+proj=utm +zone=9 +vunits=ft", 0.3048),
        ] {
            let crs = Crs::parse(&Crs::parse(text).unwrap().name()).unwrap();
            let place = crs.place(DVec3::new(7e5, 3e6, 100.0)).unwrap();
            assert!(
                (place.altitude - 100.0 * metres).abs() < 1e-9 && crs.height_readings().len() == 1,
                "{text}"
            );
        }
        assert_eq!(Crs::parse("EPSG:2249").unwrap().height_readings()[1].height_metres(), 1.0);
    }

    #[test]
    fn a_datum_is_shifted() {
        // The tower in Amersfoort, from which the Dutch grid counts.
        let place = Crs::parse("EPSG:28992").unwrap().place(DVec3::new(155e3, 463e3, 0.0)).unwrap();
        assert!(
            (place.latitude - 52.155_174).abs() + (place.longitude - 5.387_206).abs() < 1e-5,
            "{place:?}"
        );
    }
}
