//! cameras.bin, images.bin and points3D.bin: little-endian records after a count.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};

use anyhow::{Context, Result, ensure};
use glam::DVec2;

use super::image::{Lenses, image};
use crate::core::io::TRUNCATED;
use crate::geometry::LensModel;
use crate::scene::points::{Point, Track};
use crate::scene::reconstruction::{Image, MAX_PHOTOS, MAX_POINTS};

const MAX_NAME_BYTES: u64 = 4096;

struct Input {
    file: BufReader<File>,
    left: u64,
}

impl Input {
    fn advance(&mut self, bytes: u64) -> Result<()> {
        self.left = self.left.checked_sub(bytes).context(TRUNCATED)?;
        Ok(())
    }

    fn bytes<const N: usize>(&mut self) -> Result<[u8; N]> {
        self.advance(N as u64)?;
        let mut bytes = [0; N];
        self.file.read_exact(&mut bytes)?;
        Ok(bytes)
    }

    fn u32(&mut self) -> Result<u32> {
        self.bytes().map(u32::from_le_bytes)
    }

    fn u64(&mut self) -> Result<u64> {
        self.bytes().map(u64::from_le_bytes)
    }

    fn f64s<const N: usize>(&mut self) -> Result<[f64; N]> {
        let mut values = [0.0; N];
        for value in &mut values {
            *value = f64::from_le_bytes(self.bytes()?);
        }
        Ok(values)
    }

    fn name(&mut self) -> Result<String> {
        let mut bytes = Vec::new();
        (&mut self.file).take(MAX_NAME_BYTES).read_until(0, &mut bytes)?;
        self.advance(bytes.len() as u64)?;
        ensure!(bytes.pop() == Some(0), "a photo's name has no end");
        Ok(String::from_utf8_lossy(&bytes).into())
    }

    /// Seeks past a counted list: keypoints are most of a model, and training needs none.
    fn skip_list(&mut self, item_bytes: u64) -> Result<()> {
        let bytes = self.u64()?.saturating_mul(item_bytes);
        self.advance(bytes)?;
        Ok(self.file.seek_relative(bytes as i64)?)
    }
}

fn records<T>(
    file: File,
    least_bytes: u64,
    limit: u64,
    mut record: impl FnMut(&mut Input) -> Result<T>,
) -> Result<Vec<T>> {
    let mut input = Input { left: file.metadata()?.len(), file: BufReader::new(file) };
    let count = input.u64()?;
    ensure!(
        count <= input.left / least_bytes,
        "{TRUNCATED} for the {count} records that it declares"
    );
    ensure!(count <= limit, "it has {count} records, and the limit is {limit}");
    let numbered = |index| record(&mut input).with_context(|| format!("record {index} of {count}"));
    (1..=count).map(numbered).collect()
}

pub fn lenses(file: File) -> Result<Lenses> {
    let lenses = records(file, 40, MAX_PHOTOS, |input| {
        let id = input.u32()?;
        let model = LensModel::with_id(input.u32()?.cast_signed())?;
        let size = DVec2::new(input.u64()? as f64, input.u64()? as f64);
        let parameters: Result<Vec<_>> =
            (0..model.parameters()).map(|_| input.f64s::<1>()).collect();
        Ok((id, model.lens(size, parameters?.as_flattened())?))
    })?;
    Ok(lenses.into_iter().collect())
}

pub fn images(file: File, lenses: &Lenses) -> Result<Vec<Image>> {
    records(file, 73, MAX_PHOTOS, |input| {
        let (id, pose, camera, name) = (input.u32()?, input.f64s()?, input.u32()?, input.name()?);
        input.skip_list(24)?;
        Ok(image(id, &name, pose, camera, lenses))
    })
}

pub fn points(file: File) -> Result<Vec<Point>> {
    records(file, 51, MAX_POINTS, |input| {
        let (_id, position, colour, _error) =
            (input.u64()?, input.f64s()?, input.bytes()?, input.u64()?);
        // Each observation is an image, and one of its keypoints.
        let photos = (0..input.u64()?).map(|_| input.u64().map(|it| it as u32));
        Ok(Point {
            track: Track::of(photos.collect::<Result<_>>()?),
            ..Point::new(position, colour)
        })
    })
}
