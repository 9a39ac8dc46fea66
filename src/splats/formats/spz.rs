//! Niantic's SPZ: a byte stream an attribute. Versions 2 and 3 are one gzip; 4 has a zstd a stream.

use std::io::{Read, Write};

use anyhow::{Context, Result, ensure};
use flate2::read::GzDecoder;
use flate2::{Compression, GzBuilder};
use rayon::prelude::*;

use super::spz_axes;
use crate::core::io::TRUNCATED;
use crate::splats::format::{FORMATS, Fit, Format, Reach, WriteOptions};
use crate::splats::harmonics::Rotation;
use crate::splats::model::{Splat, Splats};
use crate::splats::quantise::{
    from_smallest_three, in_morton_order, smallest_three, stream, to_byte, to_steps,
};

const MAGIC: &[u8; 4] = b"NGSP";
const GZIP_HEADER: usize = 16;
const ZSTD_HEADER: usize = 32;
const FRACTION_BITS: u8 = 12;
const ANTIALIASED: u8 = 1;
const EXTENDED: u8 = 2;
/// Version 3 is for readers that know no extensions, so gzip's comment names its axes.
const DEFAULT_AXES: &[u8] = b"axes: RUB";
const MAX_TRAILING_BYTES: u64 = 64 << 20;
const COLOUR_SCALE: f32 = 0.15;
/// Harmonics are rounded to every this many byte values, so that they compress.
const HARMONIC_STEP: f32 = 13.0;

const FARTHEST: f32 = (1 << (23 - FRACTION_BITS)) as f32 - 0.001;
const POSITION_STEP: f32 = 1.0 / (1 << FRACTION_BITS) as f32;
const LARGEST_LOG_SCALE: f32 = 255.5 / 16.0 - 10.0;
const LARGEST_BASE: f32 = 0.5 / COLOUR_SCALE;

#[linkme::distributed_slice(FORMATS)]
static SPZ: Format = Format {
    suffix: ".spz",
    read,
    write: |splats, options, out| write(splats, options, out),
    keeps_origin: false,
    farthest: Some(FARTHEST),
    fit: Some(fit),
};

fn fit(_: &Splats, reach: &Reach) -> Result<Fit> {
    let [low, high] = reach.bounds;
    let farthest = low.abs().max(high.abs()).max_element();
    ensure!(
        farthest <= FARTHEST && reach.largest_log_scale <= LARGEST_LOG_SCALE,
        "SPZ reaches 2048 units from zero and splat sizes of 380, and this reaches {farthest:.0} \
         and {:.0}: try --recentre or --crop, or another format",
        reach.largest_log_scale.exp()
    );
    Ok(Fit {
        position_step: POSITION_STEP,
        largest_base_colour: LARGEST_BASE,
        largest_harmonic: 1.0,
        warnings: Vec::new(),
    })
}

struct Header {
    version: u32,
    count: usize,
    degree: usize,
    fraction_bits: u8,
    flags: u8,
}

impl Header {
    fn parse(bytes: &[u8]) -> Result<Self> {
        let words = bytes.get(..GZIP_HEADER).context(TRUNCATED)?.as_chunks::<4>().0;
        ensure!(&words[0] == MAGIC, "it is not an SPZ file");
        let (version, [degree, fraction_bits, flags, _]) = (u32::from_le_bytes(words[1]), words[3]);
        ensure!(
            (2..=4).contains(&version),
            "it has SPZ version {version}, and only 2 to 4 can be read"
        );
        ensure!(degree <= 4 && fraction_bits < 24, "its header is damaged");
        Ok(Self {
            version,
            count: u32::from_le_bytes(words[2]) as usize,
            degree: degree.into(),
            fraction_bits,
            flags,
        })
    }

    /// The extension records in `bytes`, which count only if the header's flag announces them.
    fn extensions(&self, bytes: Vec<u8>) -> Vec<u8> {
        if self.flags & EXTENDED == 0 { Vec::new() } else { bytes }
    }

    /// Bytes a splat of positions, alphas, colours, scales, rotations and harmonics.
    fn widths(&self) -> [usize; 6] {
        [9, 1, 3, 3, if self.version == 2 { 3 } else { 4 }, 3 * ((self.degree + 1).pow(2) - 1)]
    }
}

/// Exactly `len` bytes, allocated only as they arrive.
fn inflate(from: impl Read, len: usize) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    from.take(len as u64).read_to_end(&mut bytes)?;
    ensure!(bytes.len() == len, TRUNCATED);
    Ok(bytes)
}

/// What follows the data. A checksum comes last, and is only checked once it is read.
fn trailer(from: impl Read) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    from.take(MAX_TRAILING_BYTES).read_to_end(&mut bytes)?;
    Ok(bytes)
}

struct Unpacked {
    header: Header,
    streams: Vec<Vec<u8>>,
    extensions: Vec<u8>,
}

fn read(mut file: impl Read) -> Result<Splats> {
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes)?;
    let Unpacked { header, streams, extensions } =
        if bytes.starts_with(MAGIC) { unpack_zstd(&bytes) } else { unpack_gzip(&bytes) }?;
    let mut splats = Splats {
        sh_degree: header.degree.min(3),
        antialiased: header.flags & ANTIALIASED != 0,
        ..Splats::default()
    };
    let (widths, terms) = (header.widths(), splats.higher_terms());
    let splat = |row: usize| {
        let [position, alpha, colour, scale, rotation, higher] =
            [0, 1, 2, 3, 4, 5].map(|it| &streams[it][row * widths[it]..][..widths[it]]);
        let fixed = |axis: usize| {
            i32::from_le_bytes([
                0,
                position[3 * axis],
                position[3 * axis + 1],
                position[3 * axis + 2],
            ]) >> 8
        };
        let mut splat = Splat {
            position: [0, 1, 2].map(|axis| fixed(axis) as f32 / (1 << header.fraction_bits) as f32),
            log_scale: [0, 1, 2].map(|axis| f32::from(scale[axis]) / 16.0 - 10.0),
            rotation: unpack_rotation(rotation),
            ..Splat::default()
        };
        splat.set_alpha(f32::from(alpha[0]) / 255.0);
        for (channel, sh) in splat.sh.iter_mut().enumerate() {
            sh[0] = (f32::from(colour[channel]) / 255.0 - 0.5) / COLOUR_SCALE;
            (0..terms).for_each(|term| {
                sh[1 + term] = f32::from(higher[3 * term + channel]) / 128.0 - 1.0
            });
        }
        splat
    };
    splats.rows = (0..header.count).into_par_iter().map(splat).collect();
    match spz_axes::to_ply_axes(&extensions)? {
        Some(axes) if axes == glam::DMat3::IDENTITY => {}
        Some(axes) => splats.reorient(axes),
        None => splats.has_assumed_axes = true,
    }
    Ok(splats)
}

fn unpack_gzip(bytes: &[u8]) -> Result<Unpacked> {
    let mut gzip = GzDecoder::new(bytes);
    let header = Header::parse(&inflate(&mut gzip, GZIP_HEADER).context("it is not an SPZ file")?)?;
    let streams = header
        .widths()
        .iter()
        .map(|width| inflate(&mut gzip, width * header.count))
        .collect::<Result<_>>()?;
    let is_named = gzip.header().and_then(|it| it.comment()) == Some(DEFAULT_AXES);
    let trailer = header.extensions(trailer(gzip)?);
    Ok(Unpacked {
        header,
        streams,
        extensions: if is_named { spz_axes::record() } else { trailer },
    })
}

fn unpack_zstd(bytes: &[u8]) -> Result<Unpacked> {
    let header = Header::parse(bytes)?;
    let table =
        u32::from_le_bytes(*bytes[GZIP_HEADER..].first_chunk().context(TRUNCATED)?) as usize;
    let sizes = bytes
        .get(table..)
        .and_then(|it| it.split_at_checked(16 * usize::from(bytes[GZIP_HEADER - 1])));
    let (sizes, mut rest) = sizes.context(TRUNCATED)?;
    let mut sizes =
        sizes.as_chunks::<8>().0.iter().step_by(2).map(|size| u64::from_le_bytes(*size) as usize);
    let stream = |width: &usize| match width * header.count {
        0 => Ok(Vec::new()),
        len => {
            let packed = sizes.next().and_then(|size| rest.split_off(..size)).context(TRUNCATED)?;
            let mut frame = zstd::Decoder::new(packed)?;
            let stream = inflate(&mut frame, len)?;
            trailer(frame).map(|_| stream)
        }
    };
    let streams = header.widths().iter().map(stream).collect::<Result<_>>()?;
    let extensions = header.extensions(bytes.get(ZSTD_HEADER..table).unwrap_or_default().into());
    Ok(Unpacked { header, streams, extensions })
}

fn unpack_rotation(bytes: &[u8]) -> [f32; 4] {
    let [x, y, z, w] = match *bytes {
        [a, b, c, d] => {
            let word = u32::from_le_bytes([a, b, c, d]);
            let part =
                |field: u32| (field & 511) as f32 / if field & 512 == 0 { 511.0 } else { -511.0 };
            from_smallest_three((word >> 30) as usize, [20, 10, 0].map(|shift| part(word >> shift)))
        }
        _ => {
            let axis =
                glam::Vec3::from([0, 1, 2].map(|index| f32::from(bytes[index]) / 127.5 - 1.0));
            axis.extend((1.0 - axis.length_squared()).max(0.0).sqrt()).into()
        }
    };
    [w, x, y, z]
}

fn pack_rotation([w, x, y, z]: [f32; 4]) -> [u8; 4] {
    let (largest, others) = smallest_three([x, y, z, w]);
    let field = |part: &f32| u32::from(*part < 0.0) << 9 | to_steps(part.abs(), 511);
    others.iter().fold(largest as u32, |word, part| word << 10 | field(part)).to_le_bytes()
}

fn write(splats: &Splats, options: WriteOptions, out: &mut impl Write) -> Result<()> {
    let (version, terms) = (options.spz_version, splats.higher_terms());
    let (rows, by) =
        (in_morton_order(&splats.rows), Rotation::new(glam::DQuat::from_xyzw(1.0, 0.0, 0.0, 0.0)));
    let mut streams = vec![
        stream(&rows, 9, |splat, bytes| {
            for (bytes, value) in bytes.chunks_mut(3).zip(by.position(splat)) {
                bytes.copy_from_slice(&((value / POSITION_STEP).round() as i32).to_le_bytes()[..3]);
            }
        }),
        stream(&rows, 1, |splat, bytes| bytes[0] = to_byte(splat.alpha())),
        stream(&rows, 3, |splat, bytes| {
            bytes.copy_from_slice(
                &splat.sh.each_ref().map(|it| to_byte(COLOUR_SCALE * it[0] + 0.5)),
            );
        }),
        stream(&rows, 3, |splat, bytes| {
            bytes.copy_from_slice(&splat.log_scale.map(|it| (16.0 * (it + 10.0) + 0.5) as u8));
        }),
        stream(&rows, 4, |splat, bytes| {
            bytes.copy_from_slice(&pack_rotation(by.orientation(splat)))
        }),
    ];
    let level = |it: f32| (128.0 + (128.0 * it / HARMONIC_STEP).round() * HARMONIC_STEP) as u8;
    streams.extend((terms > 0).then(|| {
        stream(&rows, 3 * terms, |splat, bytes| {
            for (bytes, term) in bytes.as_chunks_mut().0.iter_mut().zip(1..) {
                *bytes = by.harmonic(splat, term).map(level);
            }
        })
    }));

    let flags =
        if splats.antialiased { ANTIALIASED } else { 0 } | if version < 4 { 0 } else { EXTENDED };
    let details = [
        splats.sh_degree as u8,
        FRACTION_BITS,
        flags,
        if version < 4 { 0 } else { streams.len() as u8 },
    ];
    let mut header =
        [*MAGIC, version.to_le_bytes(), u32::try_from(rows.len())?.to_le_bytes(), details].concat();
    if version < 4 {
        let mut gzip = GzBuilder::new().comment(DEFAULT_AXES).write(out, Compression::new(3));
        [header].iter().chain(&streams).try_for_each(|bytes| gzip.write_all(bytes))?;
        return Ok(gzip.try_finish()?);
    }
    let packed: Vec<_> = streams.par_iter().map(|bytes| compress(bytes)).collect::<Result<_>>()?;
    let extension = spz_axes::record();
    header.extend(((ZSTD_HEADER + extension.len()) as u32).to_le_bytes());
    header.resize(ZSTD_HEADER, 0);
    header.extend(extension);
    header.extend(
        packed
            .iter()
            .zip(&streams)
            .flat_map(|(packed, raw)| [packed.len(), raw.len()])
            .flat_map(|len| (len as u64).to_le_bytes()),
    );
    Ok([header].iter().chain(&packed).try_for_each(|bytes| out.write_all(bytes))?)
}

/// Short matches in noisy bytes cost more than they save, so only long ones are sought.
fn compress(bytes: &[u8]) -> Result<Vec<u8>> {
    let mut compressor = zstd::bulk::Compressor::new(1)?;
    compressor.set_parameter(zstd::zstd_safe::CParameter::MinMatch(7))?;
    compressor.include_checksum(true)?;
    Ok(compressor.compress(bytes)?)
}
