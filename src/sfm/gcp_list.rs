//! OpenDroneMap's gcp_list.txt: a coordinate system, then a line for each mark in a photo.

use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use glam::{DVec2, DVec3};

use crate::core::io::{self, excerpt};
use crate::geometry::crs::Crs;

const MOST_BYTES: u64 = 4_000_000;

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
}

impl GcpList {
    pub fn read(path: &Path) -> Result<Self> {
        io::reading(path, |file| {
            ensure!(
                file.metadata()?.len() <= MOST_BYTES,
                "it is over the limit of {MOST_BYTES} bytes"
            );
            let text = std::io::read_to_string(io::text(file.take(MOST_BYTES)))?;
            let lines = text.lines().flat_map(|it| it.split('\r')).map(str::trim).zip(1..);
            let mut lines = lines.filter(|(line, _)| !line.is_empty() && !line.starts_with('#'));
            let crs = Crs::parse(lines.next().context("it is empty")?.0)?;
            let mut points = Vec::new();
            for (line, number) in lines {
                add_mark(line, &mut points).with_context(|| format!("line {number}"))?;
            }
            ensure!(!points.is_empty(), "it lists no points");
            Ok(Self { path: path.into(), crs, points })
        })
    }
}

fn add_mark(line: &str, points: &mut Vec<GroundPoint>) -> Result<()> {
    const MOST_POINTS: usize = 2000;
    let words: Vec<_> = line.split_whitespace().collect();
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
    // A photo's name may hold spaces, and ends with its extension.
    let last = words[5..].iter().position(|it| crate::scene::is_photo(Path::new(it))).unwrap_or(0);
    let (photo, rest) = words[5..].split_at(last + 1);

    let bits = |place: DVec3| place.to_array().map(f64::to_bits);
    let name = rest.first().map(|it| it.to_string());
    let index = points.iter().position(|it| {
        bits(it.place) == bits(place) && name.as_ref().is_none_or(|name| *name == it.name)
    });
    let index = index.unwrap_or(points.len());
    if index == points.len() {
        ensure!(index < MOST_POINTS, "the limit is {MOST_POINTS} points");
        points.push(GroundPoint {
            name: name.unwrap_or((index + 1).to_string()),
            place,
            marks: Vec::new(),
        });
    }
    points[index].marks.push((photo.join(" "), pixel));
    Ok(())
}
