//! Reading files with errors that name them, and writing them whole or not at all.

use std::borrow::Cow;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, BufWriter, ErrorKind, Read, Seek, SeekFrom, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;
use rayon::prelude::*;
use serde::Serialize;
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};

use super::names::{excerpt, folder_of};
use super::unfinished::Unfinished;
use crate::core::error::Error;

pub const TRUNCATED: &str = "the file ends too soon";

/// A parser's error may quote its input, and one damaged line can be megabytes long.
const LONGEST_CAUSE: usize = 240;

/// Runs `read`, naming `path` in its error.
pub fn reading<T>(path: &Path, read: impl FnOnce(File) -> Result<T>) -> Result<T> {
    let outcome = File::open(path).map_err(Into::into).and_then(read);
    let brief = |error: anyhow::Error| match format!("{error:#}") {
        cause if cause.len() > LONGEST_CAUSE => anyhow::Error::msg(excerpt(&cause, LONGEST_CAUSE)),
        _ => error,
    };
    outcome.map_err(brief).with_context(|| Error::reading(path))
}

/// UTF-8 from a file in whichever Unicode encoding its byte-order mark names.
pub fn text(file: impl Read) -> impl BufRead {
    BufReader::new(DecodeReaderBytesBuilder::new().strip_bom(true).build(file))
}

pub fn read_text(path: &Path) -> Result<String> {
    reading(path, |file| Ok(std::io::read_to_string(text(file))?))
}

pub fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    reading(path, |file| Ok(serde_json::from_reader(text(file))?))
}

/// None if there is no such file. `format` gives its version, which must not pass the `newest`.
pub fn read_versioned<T: DeserializeOwned>(
    path: &Path,
    newest: u32,
    format: impl Fn(&T) -> u32,
) -> Result<Option<T>> {
    let read = || {
        let value = read_json(path)?;
        ensure_format(format(&value), newest, path).map(|()| value)
    };
    path.is_file().then(read).transpose()
}

/// Writes under a temporary name and renames, so that `path` is always the old file or the
/// whole new one.
pub fn writing(path: &Path, write: impl FnOnce(&mut BufWriter<File>) -> Result<()>) -> Result<()> {
    let attempt = || -> Result<()> {
        let (unfinished, file) = Unfinished::beside(path)?;
        let mut out = BufWriter::new(file);
        write(&mut out)?;
        out.into_inner().map_err(|error| error.into_error())?;
        Ok(unfinished.finish_as(path)?)
    };
    attempt().with_context(|| Error::writing(path))
}

/// As [`writing`], and returns only when the file would outlast a power cut.
pub fn writing_durably(
    path: &Path,
    write: impl FnOnce(&mut BufWriter<File>) -> Result<()>,
) -> Result<()> {
    writing(path, |out| {
        write(out)?;
        out.flush()?;
        Ok(out.get_ref().sync_all()?)
    })?;
    // The new name is in the folder, which Windows and some network drives cannot sync.
    File::open(folder_of(path)).and_then(|folder| folder.sync_all()).ok();
    Ok(())
}

pub fn write_json(path: &Path, value: &impl Serialize) -> Result<()> {
    writing(path, |out| {
        serde_json::to_writer_pretty(&mut *out, value)?;
        Ok(writeln!(out)?)
    })
}

/// Serialises named times as a JSON object, in their order.
pub fn as_map<S: serde::Serializer>(stages: &[(&str, f64)], to: S) -> Result<S::Ok, S::Error> {
    to.collect_map(stages.iter().copied())
}

/// Saves a picture in the format that the extension names.
pub fn write_image(path: &Path, picture: impl Into<image::DynamicImage>) -> Result<()> {
    writing(path, |out| encode_image(out, &picture.into(), image::ImageFormat::from_path(path)?))
}

pub fn encode_image(
    out: &mut (impl Write + std::io::Seek),
    picture: &image::DynamicImage,
    format: image::ImageFormat,
) -> Result<()> {
    const JPEG_QUALITY: u8 = 92;
    if format != image::ImageFormat::Jpeg {
        return Ok(picture.write_to(out, format)?);
    }
    // Unlike the encoder of `image`, this one uses SIMD, and a texture may have 67 megapixels.
    let rgb = picture.as_rgb8().map_or_else(|| Cow::Owned(picture.to_rgb8()), Cow::Borrowed);
    let [width, height] = [rgb.width(), rgb.height()].map(u16::try_from);
    let encoder = jpeg_encoder::Encoder::new(out, JPEG_QUALITY);
    Ok(encoder.encode(&rgb, width?, height?, jpeg_encoder::ColorType::Rgb)?)
}

/// Deletes a file, if it is there.
pub fn remove(path: &Path) -> Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        removed => removed.with_context(|| format!("cannot delete {}", path.display())),
    }
}

/// A hard link takes no room, but does not cross drives.
pub fn link_or_copy(from: &Path, to: &Path) -> Result<()> {
    let link =
        || fs::create_dir_all(folder_of(to)).and_then(|()| fs::hard_link(from.canonicalize()?, to));
    link().or_else(|_| writing(to, |out| Ok(std::io::copy(&mut File::open(from)?, out).map(drop)?)))
}

/// Refuses a stored file whose format is later than the `newest` that this release writes.
pub fn ensure_format(format: u32, newest: u32, path: &Path) -> Result<()> {
    ensure!(format <= newest, "{} has format version {format}: upgrade gausplat", path.display());
    Ok(())
}

/// Names a file by its content, which is read on all cores.
pub fn digest(path: &Path) -> Result<String> {
    const CHUNK: u64 = 4 << 20;
    let of_chunk = |index: u64| {
        reading(path, |mut file| {
            let mut bytes = Vec::with_capacity(CHUNK as usize);
            file.seek(SeekFrom::Start(index * CHUNK))?;
            file.take(CHUNK).read_to_end(&mut bytes)?;
            Ok(checksum(&bytes))
        })
    };
    let len = reading(path, |file| Ok(file.metadata()?.len()))?;
    let checksums: Vec<_> =
        (0..len.div_ceil(CHUNK)).into_par_iter().map(of_chunk).collect::<Result<_>>()?;
    Ok(format!("{:016x}", hash(&(len, checksums))))
}

/// 48 bits, which JavaScript's numbers hold, and the same on every system.
pub fn hash(value: &impl Serialize) -> u64 {
    let sum =
        Sha256::digest(serde_json::to_vec(value).expect("it has no map with other keys than text"));
    sum[..6].iter().fold(0, |hash, &byte| hash << 8 | u64::from(byte))
}

/// CRC-32.
pub fn checksum(bytes: &[u8]) -> u32 {
    let mut crc = flate2::Crc::new();
    crc.update(bytes);
    crc.sum()
}

#[test]
fn a_failed_write_leaves_the_old_file_and_nothing_else() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("result");
    std::fs::write(&path, "old").unwrap();
    let failed = writing(&path, |out| {
        out.write_all(&[0; 100_000])?;
        anyhow::bail!("disk full")
    });
    assert!(format!("{:#}", failed.unwrap_err()).ends_with("result: disk full"));
    assert_eq!(std::fs::read(&path).unwrap(), b"old");
    assert_eq!(folder.path().read_dir().unwrap().count(), 1);
}
