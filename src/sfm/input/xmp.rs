//! What a drone adds to a photo's XMP: RTK fixes, the gimbal's angles and the factory's lens.

use std::collections::HashMap;
use std::sync::LazyLock;

use glam::{DVec2, DVec3};
use regex_lite::Regex;

use super::fix::Fix;
use crate::geometry::{Distortion, Lens, Measure};

/// A JPEG's XMP lies within its first few segments.
const SEARCHED_BYTES: usize = 512 << 10;
/// `RtkFlag` of a fixed solution, and of a float one, whose stated errors are far too small.
const FIXED: f64 = 50.0;
const FLOAT: f64 = 34.0;
const LEAST_FLOAT_ERROR: f64 = 0.3;

/// By their names without a namespace. They may be attributes or elements.
pub struct Xmp(HashMap<String, String>);

impl Xmp {
    pub fn of(file: &[u8]) -> Self {
        static PROPERTY: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r#"(?:drone-dji|Camera):(\w+)(?:=["']|>)([^"'<\s][^"'<]*)"#)
                .expect("a test uses it")
        });
        let (start, mark) = (&file[..file.len().min(SEARCHED_BYTES)], b"<rdf:RDF");
        let packet = start
            .windows(mark.len())
            .position(|it| it == mark)
            .map_or(&[][..], |at| &start[at..start.len().min(at + (1 << 16))]);
        let text = String::from_utf8_lossy(packet);
        let text = text.split("</rdf:RDF>").next().unwrap_or_default();
        Self(PROPERTY.captures_iter(text).map(|it| (it[1].into(), it[2].trim().into())).collect())
    }

    fn number(&self, name: &str) -> Option<f64> {
        self.0.get(name)?.parse().ok().filter(|it: &f64| it.is_finite())
    }

    /// It has more digits than the EXIF's, which stands in for what it lacks.
    pub fn fix(&self, exif: Option<Fix>) -> Option<Fix> {
        let altitude = self.number("AbsoluteAltitude").or(exif.map(|it| it.place.altitude));
        let longitude = self.number("GpsLongitude").or(self.number("GpsLongtitude"));
        let own = self
            .number("GpsLatitude")
            .zip(longitude)
            .and_then(|(north, east)| Fix::new(north, east, altitude));
        let vector = |names: [&str; 3]| {
            Some(DVec3::new(self.number(names[0])?, self.number(names[1])?, self.number(names[2])?))
        };
        let rtk = vector(["RtkStdLon", "RtkStdLat", "RtkStdHgt"]);
        let deviation = match self.number("RtkFlag") {
            Some(FIXED) => rtk,
            Some(FLOAT) => rtk.map(|it| it.max(DVec3::splat(LEAST_FLOAT_ERROR))),
            Some(_) => None,
            None => vector(["GPSXYAccuracy", "GPSXYAccuracy", "GPSZAccuracy"]),
        };
        Some(own.or(exif)?.with_deviation(deviation))
    }

    /// Up, in the camera's frame. Drones with no gimbal reading write zeros.
    pub fn up(&self) -> Option<DVec3> {
        let [pitch, roll, yaw] = ["Pitch", "Roll", "Yaw"]
            .map(|it| self.number(&format!("Gimbal{it}Degree")).map(f64::to_radians));
        let (pitch, roll) = pitch.zip(roll).filter(|&it| (it, yaw) != ((0.0, 0.0), Some(0.0)))?;
        Some(DVec3::new(-pitch.cos() * roll.sin(), -pitch.cos() * roll.cos(), pitch.sin()))
    }

    /// For a photo of this size, which may have been reduced since it was `taken`, and unless the
    /// drone has undistorted it.
    pub fn factory_lens(&self, size: DVec2, taken: DVec2) -> Option<Lens> {
        let terms = self
            .0
            .get("DewarpData")
            .filter(|_| self.number("DewarpFlag") != Some(1.0))?
            .split_once(';')?
            .1;
        let terms: Vec<f64> =
            terms.split(',').map(|it| it.trim().parse().ok()).collect::<Option<_>>()?;
        let &[fx, fy, cx, cy, k1, k2, p1, p2, k3] = &terms[..] else { return None };
        let middle =
            self.number("CalibratedOpticalCenterX").zip(self.number("CalibratedOpticalCenterY"));
        let scale = size / middle.map_or(taken, |it| 2.0 * DVec2::from(it));
        let lens = Lens::measured(
            Measure::Pixels,
            DVec2::new(fx, fy) * scale.x,
            DVec2::new(cx, cy) * scale.x,
            Distortion::brown(&[k1, k2, k3], [p1, p2]),
        );
        ((scale.x / scale.y - 1.0).abs() < 0.02 && lens.is_sound()).then_some(lens)
    }
}

#[test]
fn attributes_and_elements_give_the_fix_the_up_and_the_lens() {
    let file = br#"junk<rdf:RDF><rdf:Description drone-dji:GpsLatitude="+45.5" drone-dji:GpsLongtitude='-7.25'
        drone-dji:AbsoluteAltitude="-12.5" drone-dji:RtkFlag="50" drone-dji:RtkStdLon="0.01" drone-dji:RtkStdLat="0.02"
        drone-dji:RtkStdHgt="0.03" drone-dji:DewarpData="2022-03-02;2000,1990,-20,10,-0.4,0.3,0.004,0.002,-0.2">
        <drone-dji:GimbalPitchDegree>-90.0</drone-dji:GimbalPitchDegree>
        <drone-dji:GimbalRollDegree>+0.0</drone-dji:GimbalRollDegree></rdf:Description></rdf:RDF>"#;
    let xmp = Xmp::of(file);
    assert_eq!(
        xmp.fix(None),
        Fix::new(45.5, -7.25, Some(-12.5))
            .map(|it| it.with_deviation(Some(DVec3::new(0.01, 0.02, 0.03))))
    );
    assert!(xmp.up().unwrap().abs_diff_eq(DVec3::NEG_Z, 1e-9));
    let lens = xmp.factory_lens(DVec2::new(800.0, 650.0), DVec2::new(1600.0, 1300.0)).unwrap();
    assert_eq!((lens.focal.y, lens.centre.x, lens.radial().z), (995.0, -10.0, -0.2));
    assert!(
        xmp.factory_lens(DVec2::splat(650.0), DVec2::new(1600.0, 1300.0)).is_none(),
        "it was cropped"
    );
    assert!((0..file.len()).all(|end| Xmp::of(&file[..end]).up().is_none_or(DVec3::is_normalized)));
}
