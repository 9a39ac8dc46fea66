//! Decoding picture files, within limits.

use std::io::Cursor;
use std::path::Path;

use anyhow::{Result, ensure};
use glam::UVec2;
use image::{DynamicImage, ImageDecoder, ImageFormat, ImageReader};

use crate::io::TRUNCATED;

const MAX_SIDE: u32 = 32_768;
const MAX_PIXELS: u64 = 400_000_000;

pub fn decoder<'a>(
    reader: ImageReader<impl std::io::BufRead + std::io::Seek + 'a>,
) -> Result<impl ImageDecoder + 'a> {
    let mut reader = reader.with_guessed_format()?;
    let mut limits = image::Limits::default();
    limits.max_alloc = Some(8 * MAX_PIXELS);
    reader.limits(limits);
    let decoder = reader.into_decoder()?;
    let (width, height) = decoder.dimensions();
    let pixels = u64::from(width) * u64::from(height);
    ensure!(
        (1..=MAX_PIXELS).contains(&pixels) && width.max(height) <= MAX_SIDE,
        "it is {width}×{height}, and the limits are {MAX_SIDE} a side and {MAX_PIXELS} pixels"
    );
    Ok(decoder)
}

pub fn stored_size(path: &Path) -> Result<UVec2> {
    Ok(decoder(ImageReader::open(path)?)?.dimensions().into())
}

pub fn decode(bytes: &[u8]) -> Result<(DynamicImage, Option<ImageFormat>)> {
    let format = image::guess_format(bytes).ok();
    ensure!(format != Some(ImageFormat::Jpeg) || jpeg_is_whole(bytes), TRUNCATED);
    Ok((DynamicImage::from_decoder(decoder(ImageReader::new(Cursor::new(bytes)))?)?, format))
}

/// The decoder fills the rest of a cut-off JPEG with grey and reports nothing.
fn jpeg_is_whole(bytes: &[u8]) -> bool {
    const START_OF_SCAN: u8 = 0xda;
    const END_OF_IMAGE: [u8; 2] = [0xff, 0xd9];
    // Step over the segments before the scan, since a thumbnail among them has an end of its own.
    let mut rest = &bytes[2..];
    while let &[0xff, marker, high, low, ..] = rest {
        let length = match marker {
            START_OF_SCAN => break,
            0xff => 1,
            _ => 2 + usize::from(u16::from_be_bytes([high, low])),
        };
        rest = rest.get(length..).unwrap_or_default();
    }
    rest.windows(2).rev().any(|pair| pair == END_OF_IMAGE)
}
