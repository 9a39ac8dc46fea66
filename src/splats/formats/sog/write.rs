//! Writing version 2.

use std::io::{Seek, Write};

use anyhow::{Result, anyhow, ensure};
use glam::Vec3;
use rayon::prelude::*;

use super::meta::{ANTIALIASED, CENTRES_A_ROW, Coded, Files, Higher, META, Means, Meta, Pixels};
use crate::core::{Reporter, bounds};
use crate::splats::format::{Fit, Reach};
use crate::splats::model::{Splat, Splats};
use crate::splats::palette::{Codebook, Harmonics, cluster};
use crate::splats::quantise::{in_morton_order, share_between, smallest_three, to_byte, to_steps};

const VERSION: u32 = 2;
const LARGEST_PART_BASE: u8 = 252;
const MOST_CENTRES: usize = 1 << 16;
const SPLATS_A_CENTRE: usize = 28;
/// Fewer levels than a byte allows compress better, and are still finer than the palette.
const HARMONIC_LEVELS: usize = 64;
const MOST_SPLATS: usize = 16_380 * 16_380;

pub fn fit(splats: &Splats, reach: &Reach) -> Result<Fit> {
    ensure!(splats.len() <= MOST_SPLATS, "SOG holds at most {MOST_SPLATS} splats");
    let ([low, high], floats) = (reach.bounds.map(squeeze), Fit::of_floats(reach));
    let step = (1.0 + reach.usual_distance) * (high - low).max_element() / 65_535.0;
    Ok(Fit { position_step: floats.position_step.max(step), ..floats })
}

/// Positions are stored by their logarithms, so precision is finest near zero.
fn squeeze(position: Vec3) -> Vec3 {
    position.map(|it| it.abs().ln_1p().copysign(it))
}

pub fn write(splats: &Splats, reporter: &Reporter, out: &mut (impl Write + Seek)) -> Result<()> {
    let mut archive = zip::ZipWriter::new(out);
    let stored =
        zip::write::SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored);
    for (name, bytes) in members(splats, in_morton_order(&splats.rows), reporter)? {
        archive.start_file(name, stored)?;
        archive.write_all(&bytes)?;
    }
    archive.finish()?;
    Ok(())
}

/// The names and bytes of files.
type Members = Vec<(String, Vec<u8>)>;

/// The files that hold the splats, in the order of `rows`.
pub fn members(splats: &Splats, rows: Vec<&Splat>, reporter: &Reporter) -> Result<Members> {
    let width = (rows.len().isqrt() + 1).next_multiple_of(4);
    // An encoder uses one core, so the palette is made meanwhile.
    let (plain, higher) = rayon::join(
        || plain_pictures(splats, &rows, width),
        || {
            (splats.sh_degree > 0)
                .then(|| palette_pictures(splats, &rows, width, reporter))
                .transpose()
        },
    );
    let (mut meta, mut files) = plain?;
    if let Some((higher, more)) = higher? {
        meta.higher = Some(higher);
        files.extend(more);
    }
    files.push((META.into(), serde_json::to_vec(&meta)?));
    Ok(files)
}

fn opaque([red, green, blue]: [u8; 3]) -> [u8; 4] {
    [red, green, blue, u8::MAX]
}

fn listed(codebook: Codebook) -> Vec<Option<f32>> {
    codebook.0.into_iter().map(Some).collect()
}

/// All but the higher harmonics.
fn plain_pictures(splats: &Splats, rows: &[&Splat], width: usize) -> Result<(Meta, Members)> {
    let column = |values: fn(&Splat) -> [f32; 3]| -> Vec<_> {
        rows.par_iter().map(|it| values(it)).collect()
    };
    let means = || {
        let squeezed = column(|it| squeeze(it.position.into()).into());
        let range = bounds(squeezed.iter().map(|&it| it.into())).unwrap_or_default();
        let steps = |&it: &[f32; 3]| {
            share_between(it.into(), range).to_array().map(|it| to_steps(it, 65_535))
        };
        let bytes = |steps: [u32; 3]| {
            [0, 8].map(|shift| opaque(steps.map(|it| (it >> shift) as u8))).into()
        };
        (range, squeezed.par_iter().map(steps).map(bytes).unzip())
    };
    let coded = |values: fn(&Splat) -> [f32; 3]| -> (_, Pixels) {
        let values = column(values);
        let codebook = Codebook::fit(values.as_flattened(), 256);
        let pixels =
            values.par_iter().map(|it| opaque(it.map(|it| codebook.nearest(it)))).collect();
        (listed(codebook), pixels)
    };
    let ((range, (low, high)), ((scales, scale_pixels), (colours, mut colour_pixels))) =
        rayon::join(means, || {
            rayon::join(
                || coded(|it| it.log_scale),
                || coded(|it| it.sh.each_ref().map(|it| it[0])),
            )
        });
    colour_pixels.par_iter_mut().zip(rows).for_each(|(pixel, it)| pixel[3] = to_byte(it.alpha()));
    let rotation = |splat: &&Splat| {
        let (largest, others) = smallest_three(splat.rotation);
        let [a, b, c] = others.map(|part| to_byte(0.5 * part + 0.5));
        [a, b, c, LARGEST_PART_BASE + largest as u8]
    };
    let files = encode_all(vec![
        ("means_l", width, low),
        ("means_u", width, high),
        ("scales", width, scale_pixels),
        ("quats", width, rows.par_iter().map(rotation).collect()),
        ("sh0", width, colour_pixels),
    ])?;
    let name = |index: usize| files[index].0.clone();
    let meta = Meta {
        version: VERSION,
        count: rows.len(),
        model: splats.antialiased.then(|| ANTIALIASED.into()),
        gausplat: serde_json::to_value(splats.mark)?,
        means: Means { mins: range[0], maxs: range[1], files: [0, 1].map(name) },
        scales: Coded { files: [name(2)], codebook: scales },
        quats: Files { files: [name(3)] },
        sh0: Coded { files: [name(4)], codebook: colours },
        higher: None,
    };
    Ok((meta, files))
}

/// The palette of higher harmonics, and each splat's entry in it.
fn palette_pictures(
    splats: &Splats,
    rows: &[&Splat],
    width: usize,
    reporter: &Reporter,
) -> Result<(Higher, Members)> {
    let size = (rows.len() / SPLATS_A_CENTRE).clamp(rows.len().min(4096), MOST_CENTRES);
    let (weights, terms) = (weights(splats, rows), splats.higher_terms());
    let point = |index: usize| {
        let mut harmonics = rows[index].sh;
        harmonics.iter_mut().for_each(|channel| channel[0] = 0.0);
        (bytemuck::cast(harmonics), weights[index])
    };
    let (centres, labels) = cluster(rows.len(), point, size, reporter)?;
    let by_term = |&centre: &Harmonics| {
        let channels: [[f32; 16]; 3] = bytemuck::cast(centre);
        (1..=terms).map(move |term| channels.each_ref().map(|it| it[term]))
    };
    let values: Vec<_> = centres.iter().flat_map(by_term).collect();
    let codebook = Codebook::fit(values.as_flattened(), HARMONIC_LEVELS);
    let texels = values.par_iter().map(|rgb| opaque(rgb.map(|it| codebook.nearest(it))));
    let labels = labels.iter().map(|label| (label | 0xff00_0000).to_le_bytes());
    let files = encode_all(vec![
        ("shN_centroids", CENTRES_A_ROW * terms, texels.collect()),
        ("shN_labels", width, labels.collect()),
    ])?;
    let higher = Higher {
        count: centres.len(),
        bands: splats.sh_degree,
        codebook: listed(codebook),
        files: [0, 1].map(|it| files[it].0.clone()),
    };
    Ok((higher, files))
}

/// About how much of a picture each splat paints.
fn weights(splats: &Splats, rows: &[&Splat]) -> Vec<f32> {
    let area = splats.apparent_area();
    rows.par_iter().map(|it| it.alpha().powi(2).mul_add(area(it).min(1e-3), 1e-20)).collect()
}

/// Each picture comes with its name and its width.
fn encode_all(pictures: Vec<(&str, usize, Pixels)>) -> Result<Members> {
    let file = |(name, width, pixels)| Ok((format!("{name}.webp"), encode(pixels, width)?));
    pictures.into_par_iter().with_max_len(1).map(file).collect()
}

fn encode(mut pixels: Pixels, width: usize) -> Result<Vec<u8>> {
    let height = pixels.len().div_ceil(width).next_multiple_of(4);
    pixels.resize(width * height, [0, 0, 0, u8::MAX]);
    let mut config =
        webp::WebPConfig::new().map_err(|()| anyhow!("cannot set up the WebP encoder"))?;
    // `exact` keeps the colour under a zero alpha.
    (config.lossless, config.exact, config.method, config.quality) = (1, 1, 1, 30.0);
    let encoder = webp::Encoder::from_rgba(pixels.as_flattened(), width as u32, height as u32);
    let encoded = encoder
        .encode_advanced(&config)
        .map_err(|error| anyhow!("cannot encode WebP: {error:?}"))?;
    Ok(encoded.to_vec())
}
