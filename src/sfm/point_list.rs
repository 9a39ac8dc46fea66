//! The layout that OpenDroneMap's gcp_list.txt and geo.txt share: a coordinate system, then rows.

use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use crate::core::io;
use crate::geometry::crs::Crs;

const MOST_BYTES: u64 = 4_000_000;

/// Hands over the words of each row, and returns the coordinate system.
pub fn read(path: &Path, mut row: impl FnMut(&Crs, &[&str]) -> Result<()>) -> Result<Crs> {
    io::reading(path, |file| {
        ensure!(file.metadata()?.len() <= MOST_BYTES, "it is over the limit of {MOST_BYTES} bytes");
        let text = std::io::read_to_string(io::text(file.take(MOST_BYTES)))?;
        let lines = text.lines().flat_map(|it| it.split('\r')).map(str::trim).zip(1..);
        let mut lines = lines.filter(|(line, _)| !line.is_empty() && !line.starts_with('#'));
        let crs = Crs::parse(lines.next().context("it is empty")?.0)?;
        for (line, number) in lines {
            let words: Vec<_> = line.split_whitespace().map(|it| it.trim_matches('"')).collect();
            row(&crs, &words).with_context(|| format!("line {number}"))?;
        }
        Ok(crs)
    })
}

/// The photo's name that the words begin with, and the rest. It may hold spaces, and ends with its
/// extension.
pub fn photo_name<'a>(words: &'a [&'a str]) -> (String, &'a [&'a str]) {
    let last = words.iter().position(|it| crate::scene::is_photo(Path::new(it))).unwrap_or(0);
    let (photo, rest) = words.split_at(words.len().min(last + 1));
    (photo.join(" "), rest)
}
