//! Decoding picture files, within limits.

use std::io::Cursor;
use std::path::Path;

use anyhow::{Result, ensure};
use glam::UVec2;
use image::metadata::Orientation;
use image::{ColorType, DynamicImage, ImageDecoder, ImageFormat, ImageReader};
use zune_jpeg::JpegDecoder;
use zune_jpeg::errors::DecodeErrors;
use zune_jpeg::zune_core::options::DecoderOptions;

use super::colour;
use super::ycbcr_tiff::{YCbCrTiff, is_ycbcr};
use crate::core::io::TRUNCATED;

const MAX_SIDE: u32 = 32_768;
const MAX_PIXELS: u64 = 400_000_000;
/// Each block of 8×8 takes a bit at the least.
const JPEG_PIXELS_A_BYTE: u64 = 512;

/// Reads the header of a file of this many `bytes`.
fn decoder<'a>(
    reader: ImageReader<impl std::io::BufRead + std::io::Seek + 'a>,
    bytes: u64,
) -> Result<impl ImageDecoder + 'a> {
    let reader = reader.with_guessed_format()?;
    let is_jpeg = reader.format() == Some(ImageFormat::Jpeg);
    let mut limits = image::Limits::default();
    limits.max_alloc = Some(8 * MAX_PIXELS);
    let (format, mut file) = (reader.format(), reader.into_inner());
    let is_ycbcr = format == Some(ImageFormat::Tiff) && is_ycbcr(&mut file);
    file.rewind()?;
    let decoder: Box<dyn ImageDecoder + 'a> = if is_ycbcr {
        Box::new(YCbCrTiff::new(file)?)
    } else {
        let mut reader = ImageReader::new(file);
        format.inspect(|&it| reader.set_format(it));
        reader.limits(limits);
        Box::new(reader.into_decoder()?)
    };
    let (width, height) = decoder.dimensions();
    let pixels = u64::from(width) * u64::from(height);
    ensure!(
        (1..=MAX_PIXELS).contains(&pixels) && width.max(height) <= MAX_SIDE,
        "it is {width}×{height}, and the limits are {MAX_SIDE} a side and {MAX_PIXELS} pixels"
    );
    ensure!(
        !is_jpeg || pixels <= JPEG_PIXELS_A_BYTE * bytes,
        "its header claims {width}×{height}, which its {bytes} bytes cannot hold"
    );
    Ok(decoder)
}

/// A picture's size as it is stored, and its EXIF rotation.
pub fn header(path: &Path) -> Result<(UVec2, Orientation)> {
    let mut decoder = decoder(ImageReader::open(path)?, path.metadata()?.len())?;
    Ok((decoder.dimensions().into(), decoder.orientation().unwrap_or(Orientation::NoTransforms)))
}

pub fn stored_size(path: &Path) -> Result<UVec2> {
    Ok(header(path)?.0)
}

/// A file's numbers as they are, and what it says of their meaning.
pub struct Decoded {
    pub picture: DynamicImage,
    pub format: Option<ImageFormat>,
    profile: Option<Vec<u8>>,
}

pub fn decode(file: &[u8]) -> Result<Decoded> {
    let format = image::guess_format(file).ok();
    let is_jpeg = format == Some(ImageFormat::Jpeg);
    ensure!(!is_jpeg || jpeg_is_whole(file), TRUNCATED);
    let mut decoder = decoder(ImageReader::new(Cursor::new(file)), file.len() as u64)?;
    let profile = decoder.icc_profile().ok().flatten();
    let picture = DynamicImage::from_decoder(decoder)?;
    ensure!(!is_jpeg || jpeg_fills(file, &picture), "its data ends before its last row");
    Ok(Decoded { picture, format, profile })
}

/// A photo in sRGB.
pub fn decode_photo(file: &[u8]) -> Result<DynamicImage> {
    let Decoded { picture, format, profile } = decode(file)?;
    let is_float = matches!(picture.color(), ColorType::Rgb32F | ColorType::Rgba32F);
    Ok(match format == Some(ImageFormat::OpenExr) || is_float && profile.is_none() {
        true => colour::from_linear(picture),
        false => colour::to_srgb(picture, profile.as_deref(), file),
    })
}

/// Where a JPEG's data runs out, the decoder goes on in grey. A photo may be grey too, so a strict
/// decoder then decides.
fn jpeg_fills(file: &[u8], picture: &DynamicImage) -> bool {
    let bytes = picture.as_bytes();
    let last_row = &bytes[bytes.len() - bytes.len() / picture.height() as usize..];
    let options = DecoderOptions::default().set_strict_mode(true);
    let options = options.set_max_width(MAX_SIDE as usize).set_max_height(MAX_SIDE as usize);
    let strictly = || JpegDecoder::new_with_options(Cursor::new(file), options).decode();
    last_row.iter().any(|&it| it != 128) || !matches!(strictly(), Err(DecodeErrors::ExhaustedData))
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
