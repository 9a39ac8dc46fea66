//! cameras.txt, images.txt and points3D.txt.

use std::fs::File;
use std::io::{BufRead, Read};
use std::str::FromStr;

use anyhow::{Context, Result, ensure};
use glam::DVec2;

use super::image::{Lenses, image};
use crate::core::io;
use crate::geometry::LensModel;
use crate::scene::points::{Point, Track};
use crate::scene::reconstruction::{Image, MAX_PHOTOS, MAX_POINTS};

const MAX_LINE_BYTES: u64 = 256 << 20;

/// What is left of a line.
struct Words<'a>(&'a str);

impl<'a> Words<'a> {
    fn word(&mut self) -> Result<&'a str> {
        let (word, rest) = self.0.split_once([' ', '\t']).unwrap_or((self.0, ""));
        ensure!(!word.is_empty(), "it has too few values");
        self.0 = rest.trim_ascii_start();
        Ok(word)
    }

    fn parsed<T>(&mut self, parse: fn(&str) -> Option<T>) -> Result<T> {
        let word = self.word()?;
        parse(word).with_context(|| format!("{word:.40} is not the kind of number expected"))
    }

    fn number<T: FromStr>(&mut self) -> Result<T> {
        self.parsed(|word| word.parse().ok())
    }

    fn numbers<const N: usize>(&mut self) -> Result<[f64; N]> {
        let mut values = [0.0; N];
        for value in &mut values {
            *value = self.parsed(io::number)?;
        }
        Ok(values)
    }
}

fn records<T>(
    file: File,
    limit: u64,
    mut record: impl FnMut(Words) -> Result<Option<T>>,
) -> Result<Vec<T>> {
    let (mut input, mut bytes, mut records) = (io::text(file), Vec::new(), Vec::new());
    let mut number = 0;
    loop {
        bytes.clear();
        match (&mut input).take(MAX_LINE_BYTES).read_until(b'\n', &mut bytes)? as u64 {
            0 => return Ok(records),
            read => ensure!(read < MAX_LINE_BYTES, "line {} has no end", number + 1),
        }
        for line in String::from_utf8_lossy(bytes.trim_ascii_end()).split('\r') {
            number += 1;
            let line = line.trim_ascii();
            if !line.is_empty() && !line.starts_with('#') {
                records.extend(record(Words(line)).with_context(|| format!("line {number}"))?);
                ensure!(
                    records.len() as u64 <= limit,
                    "it has more records than the limit of {limit}"
                );
            }
        }
    }
}

pub fn lenses(file: File) -> Result<Lenses> {
    let lenses = records(file, MAX_PHOTOS, |mut line| {
        let (id, model, size) = (line.number()?, LensModel::named(line.word()?)?, line.numbers()?);
        let mut parameters = Vec::new();
        while !line.0.is_empty() {
            parameters.push(line.parsed(io::number)?);
        }
        Ok(Some((id, model.lens(DVec2::from(size), &parameters)?)))
    })?;
    Ok(lenses.into_iter().collect())
}

pub fn images(file: File, lenses: &Lenses) -> Result<Vec<Image>> {
    let mut follows_an_image = false;
    records(file, MAX_PHOTOS, |mut line| {
        if std::mem::take(&mut follows_an_image) && is_observations(line.0) {
            return Ok(None);
        }
        let (id, pose, camera): (u64, _, _) = (line.number()?, line.numbers()?, line.number()?);
        ensure!(!line.0.is_empty(), "it names no photo");
        follows_an_image = true;
        Ok(Some(image(id as u32, line.0.trim_matches('"'), pose, camera, lenses)))
    })
}

/// Some exporters leave the observation lines out, so they are known by their triples of numbers.
fn is_observations(line: &str) -> bool {
    let words = || line.split_ascii_whitespace();
    words().take(60).all(|word| io::number(word).is_some()) && words().count() % 3 == 0
}

pub fn points(file: File) -> Result<Vec<Point>> {
    records(file, MAX_POINTS, |mut line| {
        let (_id, position, colour) = (line.word()?, line.numbers()?, line.numbers()?);
        // After the error come pairs of an image and one of its keypoints.
        let photos =
            line.0.split_ascii_whitespace().skip(1).step_by(2).map_while(|it| it.parse().ok());
        let point = Point::new(position, colour.map(|value| value as u8));
        Ok(Some(Point { track: Track::of(photos.collect()), ..point }))
    })
}
