//! What a photo's EXIF and XMP say of its camera and its place.

use std::io::Cursor;

use exif::{Exif, In, Tag, Value};
use glam::{DVec2, DVec3};

use super::fix::Fix;
use super::xmp::Xmp;
use crate::geometry::Lens;

/// The diagonal of a 36×24 mm frame.
const FULL_FRAME: f64 = 43.267;

#[derive(Clone, Debug, PartialEq)]
pub struct Tags {
    /// The make and model.
    pub camera: String,
    /// As a share of the photo's diagonal.
    pub focal: Option<f64>,
    /// In millimetres. It tells zooms apart even where the sensor's size is unknown.
    pub focal_length: Option<f64>,
    /// The top of the upright picture, in the camera's frame.
    pub up: DVec3,
    pub fix: Option<Fix>,
    /// Up in the camera's frame, as its gimbal had it.
    pub gimbal: Option<DVec3>,
    /// The maker's calibration, in the photo's pixels from its middle.
    pub factory_lens: Option<Lens>,
    /// When it was taken, in seconds that are good only for short differences.
    pub time: Option<f64>,
}

impl Tags {
    /// A file with no EXIF, or with broken EXIF, says nothing. `size` is that of its pixels.
    pub fn read(file: &[u8], size: DVec2) -> Self {
        let mut reader = exif::Reader::new();
        let exif = reader.continue_on_error(true).read_from_container(&mut Cursor::new(file));
        let exif = exif.or_else(|error| error.distill_partial_result(drop)).ok();
        let fields = Fields(exif.as_ref());
        let is_below = fields.number(Tag::GPSAltitudeRef, 0) == Some(1.0)
            || ["1", "\u{1}"].contains(&fields.text(Tag::GPSAltitudeRef).as_str());
        let altitude =
            fields.number(Tag::GPSAltitude, 0).map(|it| if is_below { -it.abs() } else { it });
        let place = fields.degrees(Tag::GPSLatitude, Tag::GPSLatitudeRef);
        let place = place.zip(fields.degrees(Tag::GPSLongitude, Tag::GPSLongitudeRef));
        let (xmp, taken) = (
            Xmp::of(file),
            exif::DateTime::from_ascii(fields.text(Tag::DateTimeOriginal).as_bytes()),
        );
        let seconds = |it: exif::DateTime| {
            let days = (f64::from(it.year) * 12.0 + f64::from(it.month)) * 31.0 + f64::from(it.day);
            ((days * 24.0 + f64::from(it.hour)) * 60.0 + f64::from(it.minute)) * 60.0
                + f64::from(it.second)
        };
        Self {
            camera: [Tag::Make, Tag::Model].map(|tag| fields.text(tag)).join(" "),
            focal: fields.focal(size).filter(|focal| (0.1..30.0).contains(focal)),
            focal_length: fields.positive(Tag::FocalLength),
            up: match fields.number(Tag::Orientation, 0).unwrap_or(1.0) as u8 {
                3 | 4 => DVec3::Y,
                5 | 6 => DVec3::NEG_X,
                7 | 8 => DVec3::X,
                _ => DVec3::NEG_Y,
            },
            fix: xmp.fix(place.and_then(|(north, east)| Fix::new(north, east, altitude))),
            gimbal: xmp.up(),
            factory_lens: xmp.factory_lens(size, fields.taken(size)),
            time: taken.ok().map(seconds),
        }
    }
}

struct Fields<'a>(Option<&'a Exif>);

impl Fields<'_> {
    fn value(&self, tag: Tag) -> Option<&Value> {
        Some(&self.0?.get_field(tag, In::PRIMARY)?.value)
    }

    fn text(&self, tag: Tag) -> String {
        match self.value(tag) {
            Some(Value::Ascii(lines)) => String::from_utf8_lossy(&lines.concat()).trim().into(),
            _ => String::new(),
        }
    }

    fn number(&self, tag: Tag, index: usize) -> Option<f64> {
        let number = match self.value(tag)? {
            Value::Rational(numbers) => numbers.get(index)?.to_f64(),
            Value::SRational(numbers) => numbers.get(index)?.to_f64(),
            whole => whole.get_uint(index)?.into(),
        };
        number.is_finite().then_some(number)
    }

    fn positive(&self, tag: Tag) -> Option<f64> {
        self.number(tag, 0).filter(|&number| number > 0.0)
    }

    fn degrees(&self, tag: Tag, side: Tag) -> Option<f64> {
        let [minutes, seconds] = [1, 2].map(|index| self.number(tag, index).unwrap_or(0.0));
        let sign = if self.text(side).starts_with(['S', 'W']) { -1.0 } else { 1.0 };
        Some(sign * (self.number(tag, 0)? + minutes / 60.0 + seconds / 3600.0))
    }

    /// The size of the photo as it was taken, before it was reduced to `size`.
    fn taken(&self, size: DVec2) -> DVec2 {
        self.positive(Tag::PixelXDimension)
            .zip(self.positive(Tag::PixelYDimension))
            .map_or(size, DVec2::from)
    }

    fn focal(&self, size: DVec2) -> Option<f64> {
        let by_sensor = || {
            let millimetres =
                match self.number(Tag::FocalPlaneResolutionUnit, 0).unwrap_or(2.0) as u8 {
                    2 => 25.4,
                    3 => 10.0,
                    4 => 1.0,
                    _ => return None,
                };
            let diagonal = self.taken(size).length();
            Some(
                self.positive(Tag::FocalLength)? * self.positive(Tag::FocalPlaneXResolution)?
                    / millimetres
                    / diagonal,
            )
        };
        self.positive(Tag::FocalLengthIn35mmFilm).map(|it| it / FULL_FRAME).or_else(by_sensor)
    }
}
