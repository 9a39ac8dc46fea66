//! OpenDroneMap's gcp_list.txt: a coordinate system, then a line for each mark in a photo.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use glam::{DVec2, DVec3};

use crate::core::io::{self, excerpt};
use crate::geometry::crs::Crs;
use crate::sfm::point_list;

const MOST_POINTS: usize = 2000;
/// OpenDroneMap's way to name a check point, in any case.
const CHECK_PREFIX: &str = "chk-";

pub struct GcpList {
    pub path: PathBuf,
    pub crs: Crs,
    pub points: Vec<GroundPoint>,
}

#[derive(Debug, PartialEq)]
pub struct GroundPoint {
    pub name: String,
    /// Its height is not a number if it is unknown.
    pub place: DVec3,
    /// Photos' names, and pixel positions in them.
    pub marks: Vec<(String, DVec2)>,
    pub is_check: bool,
}

impl GcpList {
    /// `checks` name further points that are kept out of the fit.
    pub fn read(path: &Path, checks: &[String]) -> Result<Self> {
        let mut points = Vec::new();
        let crs = point_list::read(path, |_, words| add_mark(words, &mut points))?;
        ensure!(!points.is_empty(), "{} lists no points", path.display());
        for (number, point) in (1..).zip(&mut points) {
            if point.name.is_empty() {
                point.name = format!("{number}");
            }
            point.is_check =
                checks.contains(&point.name) || point.name.to_lowercase().starts_with(CHECK_PREFIX);
        }
        for name in checks {
            ensure!(
                points.iter().any(|it| it.name == *name),
                "{} has no point {name}",
                path.display()
            );
        }
        Ok(Self { path: path.into(), crs, points })
    }
}

fn add_mark(words: &[&str], points: &mut Vec<GroundPoint>) -> Result<()> {
    ensure!(words.len() >= 6, "expected east, north, height, x, y and a photo's name");
    let number = |word: &&str| {
        io::number(word).with_context(|| format!("{:?} is no number", excerpt(word, 40)))
    };
    let numbers = words[..5].iter().map(number).collect::<Result<Vec<_>>>()?;
    let (place, pixel) = (DVec3::from_slice(&numbers), DVec2::from_slice(&numbers[3..]));
    ensure!(
        (place.truncate() + pixel).is_finite() && !place.z.is_infinite(),
        "only a height may be NaN"
    );
    let (photo, name) = point_list::photo_name(&words[5..]);
    let bits = |place: DVec3| place.to_array().map(f64::to_bits);
    let is_same = |it: &&mut GroundPoint| {
        bits(it.place) == bits(place)
            && name.first().is_none_or(|word| it.name.split(' ').next() == Some(word))
    };
    if let Some(point) = points.iter_mut().find(is_same) {
        // Further fields may follow the name, and differ from mark to mark.
        let shared = point.name.split(' ').zip(name).take_while(|(a, b)| a == *b).count();
        point.name = if name.is_empty() { point.name.clone() } else { name[..shared].join(" ") };
        point.marks.push((photo, pixel));
        return Ok(());
    }
    ensure!(points.len() < MOST_POINTS, "the limit is {MOST_POINTS} points");
    points.push(GroundPoint {
        name: name.join(" "),
        place,
        marks: vec![(photo, pixel)],
        is_check: false,
    });
    Ok(())
}
