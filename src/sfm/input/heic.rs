//! Phones' HEIC photos, which only a recent ffmpeg can decode.

use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::ffmpeg;
use crate::core::io;

const ADVICE: &str = "Install ffmpeg 9 or later. Or convert the photos to JPEG with their EXIF (`heif-convert IMG.HEIC IMG.jpg`; on \
    macOS, `sips -s format jpeg *.HEIC --out folder`), or set the phone's camera to Most Compatible";

pub fn convert(heic: &Path, jpeg: &Path) -> Result<()> {
    let file = std::fs::read(heic)?;
    let decode = || {
        let mut first = None;
        ffmpeg::pictures(heic, None, ffmpeg::Pixels::Rgb, |picture| {
            first.get_or_insert(picture);
            Ok(())
        })?;
        let picture = first.context("ffmpeg finds no picture in it")?;
        // A photo is a grid of tiles, and some versions give just one of them.
        let pixels = u64::from(picture.width()) * u64::from(picture.height());
        ensure!(2 * pixels > largest_picture(&file), "ffmpeg decodes only a tile of it");
        Ok(picture)
    };
    let picture =
        decode().map_err(|cause| anyhow::anyhow!("it is a HEIC photo, and {cause:#}. {ADVICE}"))?;
    io::write_image(jpeg, crate::scene::to_srgb(picture, profile(&file), &file))
}

/// The ICC profile in its first `colr` box. An iPhone's is Display P3.
fn profile(file: &[u8]) -> Option<&[u8]> {
    let start =
        file[..file.len().min(1 << 16)].windows(12).position(|it| it.ends_with(b"colrprof"))?;
    file[start..].get(12..u32::from_be_bytes(*file[start..].first_chunk()?) as usize)
}

/// In pixels, by the `ispe` boxes near the start of the file.
fn largest_picture(file: &[u8]) -> u64 {
    let boxes =
        file[..file.len().min(1 << 16)].windows(20).filter(|it| it.starts_with(b"\0\0\0\x14ispe"));
    let side = |bytes: &[u8; 4]| u64::from(u32::from_be_bytes(*bytes));
    boxes.map(|it| it[12..].as_chunks().0.iter().map(side).product()).max().unwrap_or(0)
}
