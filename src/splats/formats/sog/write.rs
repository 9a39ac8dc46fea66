//! Writing version 2.

use std::io::{Seek, Write};

use anyhow::{Result, anyhow, ensure};
use glam::Vec3;
use rayon::prelude::*;

use super::meta::{ANTIALIASED, CENTRES_A_ROW, Coded, Files, Higher, META, Means, Meta, Pixels};
use crate::core::{bounds, median_point, quantile};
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

pub fn write(splats: &Splats, out: &mut (impl Write + Seek)) -> Result<()> {
    let mut archive = zip::ZipWriter::new(out);
    let stored =
        zip::write::SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored);
    for (name, bytes) in members(splats, in_morton_order(&splats.rows))? {
        archive.start_file(name, stored)?;
        archive.write_all(&bytes)?;
    }
    archive.finish()?;
    Ok(())
}

/// The names and bytes of the files that hold the splats, in the order of `rows`.
pub fn members(splats: &Splats, rows: Vec<&Splat>) -> Result<Vec<(String, Vec<u8>)>> {
    let width = (rows.len().isqrt() + 1).next_multiple_of(4);
    let mut pictures = Vec::new();
    let mut add = |name: &str, width: usize, pixels: Pixels| {
        pictures.push((format!("{name}.webp"), width, pixels));
        format!("{name}.webp")
    };
    let each = |pixel: &(dyn Fn(&Splat) -> [u8; 4] + Sync)| -> Pixels {
        rows.par_iter().map(|it| pixel(it)).collect()
    };
    let opaque = |[red, green, blue]: [u8; 3]| [red, green, blue, u8::MAX];
    let listed = |codebook: Codebook| codebook.0.into_iter().map(Some).collect();

    let range = bounds(rows.iter().map(|it| squeeze(it.position.into()))).unwrap_or_default();
    let mean = |splat: &Splat, byte: usize| {
        let share = share_between(squeeze(splat.position.into()), range);
        opaque(share.to_array().map(|it| to_steps(it, 65_535).to_le_bytes()[byte]))
    };
    let fit = |values: fn(&Splat) -> [f32; 3], levels| {
        Codebook::fit(&rows.iter().flat_map(|it| values(it)).collect::<Vec<_>>(), levels)
    };
    let base = |splat: &Splat| splat.sh.map(|channel| channel[0]);
    let (scales, colours) = (fit(|splat| splat.log_scale, 256), fit(base, 256));
    let colour = |splat: &Splat| {
        let [red, green, blue] = base(splat).map(|it| colours.nearest(it));
        [red, green, blue, to_byte(splat.alpha())]
    };
    let rotation = |splat: &Splat| {
        let (largest, others) = smallest_three(splat.rotation);
        let [a, b, c] = others.map(|part| to_byte(0.5 * part + 0.5));
        [a, b, c, LARGEST_PART_BASE + largest as u8]
    };
    let means = [
        add("means_l", width, each(&|it| mean(it, 0))),
        add("means_u", width, each(&|it| mean(it, 1))),
    ];
    let terms = splats.higher_terms();
    let meta = Meta {
        version: VERSION,
        count: rows.len(),
        model: splats.antialiased.then(|| ANTIALIASED.into()),
        gausplat: serde_json::to_value(splats.mark)?,
        means: Means { mins: range[0], maxs: range[1], files: means },
        scales: Coded {
            files: [add(
                "scales",
                width,
                each(&|it| opaque(it.log_scale.map(|value| scales.nearest(value)))),
            )],
            codebook: listed(scales),
        },
        quats: Files { files: [add("quats", width, each(&rotation))] },
        sh0: Coded { files: [add("sh0", width, each(&colour))], codebook: listed(colours) },
        higher: (terms > 0).then(|| {
            let size = (rows.len() / SPLATS_A_CENTRE).clamp(rows.len().min(4096), MOST_CENTRES);
            let (centres, labels) = cluster(&weighted_harmonics(splats, &rows), size);
            let values: Vec<_> =
                centres.iter().flat_map(|centre| &centre[..3 * terms]).copied().collect();
            let codebook = Codebook::fit(&values, HARMONIC_LEVELS);
            let texels = values
                .as_chunks()
                .0
                .iter()
                .map(|rgb: &[f32; 3]| opaque(rgb.map(|it| codebook.nearest(it))));
            let labels = labels.iter().map(|label| (label | 0xff00_0000).to_le_bytes());
            let files = [
                add("shN_centroids", CENTRES_A_ROW * terms, texels.collect()),
                add("shN_labels", width, labels.collect()),
            ];
            Higher {
                count: centres.len(),
                bands: splats.sh_degree,
                codebook: listed(codebook),
                files,
            }
        }),
    };

    let encoded =
        pictures.into_par_iter().map(|(name, width, pixels)| Ok((name, encode(pixels, width)?)));
    encoded.chain([Ok((META.into(), serde_json::to_vec(&meta)?))]).collect()
}

/// Each splat's higher harmonics, term by term, and about how much of a picture it paints.
fn weighted_harmonics(splats: &Splats, rows: &[&Splat]) -> Vec<(Harmonics, f32)> {
    let sample = splats.sample_positions();
    let middle = median_point(&sample);
    let usual = quantile(sample.iter().map(|it| it.distance_squared(middle)), 0.5) as f32;
    let weigh = |splat: &&Splat| {
        let scales = Vec3::from(splat.log_scale);
        let area = (scales.element_sum() - scales.min_element()).exp();
        let share = area / (usual + Vec3::from(splat.position).distance_squared(middle.as_vec3()));
        let harmonics = std::array::from_fn(|index| {
            splat.sh[index % 3].get(1 + index / 3).copied().unwrap_or(0.0)
        });
        (harmonics, splat.alpha().powi(2).mul_add(share.min(1e-3), 1e-20))
    };
    rows.par_iter().map(weigh).collect()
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
