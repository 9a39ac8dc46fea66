//! PlayCanvas's compressed PLY: 16 bytes a splat, scaled within chunks of 256.

use std::io::Write;

use anyhow::{Result, ensure};
use glam::Vec3;
use ply_rs_bw::ply::ScalarType;
use rayon::prelude::*;

use crate::core::bounds;
use crate::core::io::numbers;
use crate::core::io::ply::{Ply, element, numbered, write_header};
use crate::splats::format::{FORMATS, Fit, Format};
use crate::splats::model::{Splat, Splats, degree_of};
use crate::splats::quantise::{
    dense_and_sparse, from_smallest_three, share_between, smallest_three, sort_into_chunks, stream,
    to_byte, to_steps,
};

const CHUNK: usize = 256;
/// Starts a comment that gives the first row that only fills a chunk, and the row after the last.
const PADDING: &str = "gausplat padding: ";
const PACKED: [&str; 4] = ["packed_position", "packed_rotation", "packed_scale", "packed_color"];
/// The bounds of position, log scale and colour. Older files have none for colour.
#[rustfmt::skip]
const BOUNDS: [&str; 18] = [
    "min_x", "min_y", "min_z", "max_x", "max_y", "max_z",
    "min_scale_x", "min_scale_y", "min_scale_z", "max_scale_x", "max_scale_y", "max_scale_z",
    "min_r", "min_g", "min_b", "max_r", "max_g", "max_b",
];
/// Each axis's shift and largest value in a word.
const FIELDS: [(u32, u32); 3] = [(21, 2047), (11, 1023), (0, 2047)];
const HARMONIC_RANGE: f32 = 8.0;
const LARGEST_HARMONIC: f32 = HARMONIC_RANGE / 2.0;

#[linkme::distributed_slice(FORMATS)]
static COMPRESSED_PLY: Format = Format {
    suffix: ".compressed.ply",
    // Either kind of PLY is known by its header, whatever its name.
    read: |file| (Format::of(".ply".as_ref())?.read)(file),
    write: |splats, _, out| write(splats, out),
    keeps_origin: true,
    farthest: None,
    fit: Some(|_, reach| Ok(Fit { largest_harmonic: LARGEST_HARMONIC, ..Fit::of_floats(reach) })),
};

pub fn is_compressed(ply: &Ply) -> bool {
    ply.has("vertex", PACKED[0])
}

pub fn read(mut ply: Ply) -> Result<Splats> {
    let mut splats = Splats::from_comments(ply.comments())?;
    let stored = if ply.has("chunk", "min_r") { &BOUNDS[..] } else { &BOUNDS[..12] };
    let chunks = ply.read("chunk", stored, |values| {
        let corner = |index: usize| {
            values.get(3 * index..3 * index + 3).map(|it| glam::DVec3::from_slice(it).as_vec3())
        };
        [0, 2, 4].map(|low| corner(low).zip(corner(low + 1)).unwrap_or((Vec3::ZERO, Vec3::ONE)))
    })?;
    let packed =
        ply.read("vertex", &PACKED, |words| [0, 1, 2, 3].map(|index| words[index] as u32))?;
    ensure!(packed.len() <= chunks.len() * CHUNK, "it has too few chunks for its splats");
    let unpack = |(index, [position, rotation, scale, colour]): (usize, [u32; 4])| {
        let [positions, scales, colours] = chunks[index / CHUNK];
        let within = |(low, high): (Vec3, Vec3), share: [f32; 3]| {
            (low + (high - low) * Vec3::from(share)).to_array()
        };
        let shares =
            |word: u32| FIELDS.map(|(shift, most)| (word >> shift & most) as f32 / most as f32);
        let others = [20, 10, 0].map(|shift| (rotation >> shift & 1023) as f32 / 511.5 - 1.0);
        let [colour @ .., alpha] = colour.to_be_bytes().map(|byte| f32::from(byte) / 255.0);
        Splat::new(
            within(positions, shares(position)),
            within(scales, shares(scale)),
            from_smallest_three((rotation >> 30) as usize, others),
            within(colours, colour),
            alpha,
        )
    };
    splats.rows = packed.into_par_iter().enumerate().map(unpack).collect();

    let higher = ply.count_numbered("sh", "f_rest_");
    splats.sh_degree = degree_of(higher)?.min(3);
    if higher > 0 {
        let terms = splats.higher_terms();
        let names = (0..3 * terms)
            .map(|index| format!("f_rest_{}", index / terms * higher / 3 + index % terms));
        let bytes = ply.read("sh", &names.collect::<Vec<_>>(), |values| {
            std::array::from_fn::<u8, 45, _>(|index| values.get(index).map_or(0, |&it| it as u8))
        })?;
        ensure!(bytes.len() == splats.rows.len(), "it has harmonics for another number of splats");
        splats.rows.par_iter_mut().zip(bytes).for_each(|(splat, bytes)| {
            for (value, byte) in splat.sh.iter_mut().flat_map(|it| &mut it[1..=terms]).zip(bytes) {
                *value = ((f32::from(byte) + 0.5) / 256.0 - 0.5) * HARMONIC_RANGE;
            }
        });
    }
    if let Some([first, end]) =
        ply.comments().iter().find_map(|it| numbers(it.strip_prefix(PADDING)?))
    {
        let mut rows = 0..;
        splats.rows.retain(|it| {
            rows.next().is_some_and(|row| !(first..end).contains(&f64::from(row)))
                || it.alpha() > 1e-3
        });
    }
    Ok(splats)
}

fn write(splats: &Splats, out: &mut impl Write) -> Result<()> {
    let ((mut dense, mut rows), terms) = (dense_and_sparse(&splats.rows), splats.higher_terms());
    rayon::join(|| sort_into_chunks(&mut dense, CHUNK), || sort_into_chunks(&mut rows, CHUNK));
    // Only the last chunk may be short, so transparent splats fill the sparse field's.
    let transparent = rows.last().map(|&&it| Splat { opacity: f32::NEG_INFINITY, ..it });
    let (padding, mut comments) =
        (rows.len()..rows.len().next_multiple_of(CHUNK), splats.comments());
    if let Some(transparent) = transparent.as_ref().filter(|_| !dense.is_empty()) {
        rows.resize(padding.end, transparent);
        comments.push(format!("{PADDING}{},{}", padding.start, padding.end));
    }
    rows.extend(dense);
    let mut elements = vec![
        element("chunk", rows.len().div_ceil(CHUNK), ScalarType::Float, &BOUNDS),
        element("vertex", rows.len(), ScalarType::UInt, &PACKED),
    ];
    if terms > 0 {
        let names: Vec<_> = numbered("f_rest_", 3 * terms).collect();
        elements.push(element("sh", rows.len(), ScalarType::UChar, &names));
    }
    write_header(out, comments, elements)?;

    let parts =
        |splat: &Splat| [splat.position, splat.log_scale, splat.base_colour()].map(Vec3::from);
    let pack_chunk = |chunk: &[&Splat]| {
        let bounds = [0, 1, 2]
            .map(|part| bounds(chunk.iter().map(|it| parts(it)[part])).unwrap_or_default());
        let words = chunk.iter().map(|splat| {
            let [position, scale, colour] =
                [0, 1, 2].map(|part| share_between(parts(splat)[part], bounds[part]));
            let pack = |shares: Vec3| {
                (0..3).map(|axis| to_steps(shares[axis], FIELDS[axis].1) << FIELDS[axis].0).sum()
            };
            let (largest, others) = smallest_three(splat.rotation);
            let rotation = others
                .iter()
                .fold(largest as u32, |word, part| word << 10 | to_steps(0.5 * part + 0.5, 1023));
            let colour = u32::from_be_bytes(colour.extend(splat.alpha()).to_array().map(to_byte));
            [pack(position), rotation, pack(scale), colour].map(u32::to_le_bytes)
        });
        (bounds.map(|it| it.map(|it| it.to_array().map(f32::to_le_bytes))), words.collect())
    };
    let (bounds, words): (Vec<_>, Vec<Vec<_>>) = rows.par_chunks(CHUNK).map(pack_chunk).unzip();
    out.write_all(bytemuck::cast_slice(&bounds))?;
    words.iter().try_for_each(|it| out.write_all(bytemuck::cast_slice(it)))?;
    if terms > 0 {
        out.write_all(&stream(&rows, 3 * terms, |splat, bytes| {
            for (bytes, channel) in bytes.chunks_mut(terms).zip(&splat.sh) {
                let level = |value: &f32| (256.0 * (value / HARMONIC_RANGE + 0.5)) as u8;
                bytes.iter_mut().zip(&channel[1..]).for_each(|(byte, it)| *byte = level(it));
            }
        }))?;
    }
    Ok(())
}
