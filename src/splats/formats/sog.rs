//! PlayCanvas's SOG: meta.json and lossless WebP pictures with a pixel a splat. Version 2 is
//! written. Version 3 differs in its rotations and opacities, and has 24-bit labels.

use std::fs::File;
use std::io::{Read, Seek, Write};
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use glam::Vec3;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::io;
use crate::splats::format::{FORMATS, Fit, Format, Reach};
use crate::splats::model::{Splat, Splats, bounds};
use crate::splats::palette::{Codebook, Harmonics, cluster};
use crate::splats::quantise::{
    from_smallest_three, in_morton_order, share_between, smallest_three, to_byte, to_steps,
};
use crate::statistics::{median_point, quantile};

const META: &str = "meta.json";
const VERSION: u32 = 2;
const ANTIALIASED: &str = "antialiased";
const LARGEST_PART_BASE: u8 = 252;
const CENTRES_A_ROW: usize = 64;
const MOST_CENTRES: usize = 1 << 16;
const SPLATS_A_CENTRE: usize = 28;
/// Fewer levels than a byte allows compress better, and are still finer than the palette.
const HARMONIC_LEVELS: usize = 64;
const MAX_MEMBER_BYTES: u64 = 1 << 30;
const MOST_SPLATS: usize = 16_380 * 16_380;

type Pixels = Vec<[u8; 4]>;

#[derive(Serialize, Deserialize)]
struct Meta {
    version: u32,
    count: usize,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    model: Option<String>,
    means: Means,
    scales: Coded,
    quats: Files,
    sh0: Coded,
    #[serde(rename = "shN", default, skip_serializing_if = "Option::is_none")]
    higher: Option<Higher>,
}

#[derive(Serialize, Deserialize)]
struct Means {
    mins: Vec3,
    maxs: Vec3,
    files: [String; 2],
}

#[derive(Serialize, Deserialize)]
struct Files {
    files: [String; 1],
}

#[derive(Serialize, Deserialize)]
struct Coded {
    /// Some writers leave unused entries null.
    codebook: Vec<Option<f32>>,
    files: [String; 1],
}

#[derive(Serialize, Deserialize)]
struct Higher {
    #[serde(default)]
    count: usize,
    bands: usize,
    codebook: Vec<Option<f32>>,
    /// The centres, and the labels.
    files: [String; 2],
}

#[linkme::distributed_slice(FORMATS)]
static SOG: Format = Format {
    suffix: ".sog",
    read: read_zipped,
    write: |splats, _, out| write(splats, out),
    keeps_origin: false,
    fit: Some(fit),
};

fn fit(splats: &Splats, reach: &Reach) -> Result<Fit> {
    ensure!(splats.len() <= MOST_SPLATS, "SOG holds at most {MOST_SPLATS} splats");
    let ([low, high], floats) = (reach.bounds.map(squeeze), Fit::of_floats(reach));
    let step = (1.0 + reach.usual_distance) * (high - low).max_element() / 65_535.0;
    Ok(Fit { position_step: floats.position_step.max(step), ..floats })
}

fn read_zipped(file: File) -> Result<Splats> {
    let mut archive = zip::ZipArchive::new(std::io::BufReader::new(file))?;
    read(|name| {
        let mut bytes = Vec::new();
        archive.by_name(name)?.take(MAX_MEMBER_BYTES).read_to_end(&mut bytes)?;
        Ok(bytes)
    })
}

pub fn read_unpacked(path: &Path) -> Result<Splats> {
    let folder = if path.is_dir() { path } else { io::folder_of(path) };
    read(|name| {
        Ok(std::fs::read(folder.join(Path::new(name).file_name().context("it is no file name")?))?)
    })
}

fn read(mut member: impl FnMut(&str) -> Result<Vec<u8>>) -> Result<Splats> {
    let meta: serde_json::Value =
        serde_json::from_reader(io::text(&member(META).context(META)?[..])).context(META)?;
    let is_third = meta["version"] == 3;
    ensure!(is_third || meta["version"] == VERSION, "only SOG versions 2 and 3 can be read");
    let meta: Meta = serde_json::from_value(meta).context(META)?;
    let mut picture = |name: &str, least: usize| {
        let mut decode = || -> Result<Pixels> {
            let pixels = image::load_from_memory(&member(name)?)?.into_rgba8();
            ensure!(pixels.len() / 4 >= least, "it has too few pixels for {least} splats");
            Ok(bytemuck::pod_collect_to_vec(&pixels))
        };
        decode().with_context(|| name.to_owned())
    };
    let (low, high) =
        (picture(&meta.means.files[0], meta.count)?, picture(&meta.means.files[1], meta.count)?);
    let (scales, colours) =
        (picture(&meta.scales.files[0], meta.count)?, picture(&meta.sh0.files[0], meta.count)?);
    let rotations = picture(&meta.quats.files[0], meta.count)?;
    let mut splats =
        Splats { antialiased: meta.model.as_deref() == Some(ANTIALIASED), ..Splats::default() };
    let mut palette = None;
    if let Some(higher) = &meta.higher {
        ensure!(higher.bands <= 3, "it has {} bands of harmonics, not 1 to 3", higher.bands);
        splats.sh_degree = higher.bands;
        palette = Some((
            picture(&higher.files[0], 0)?,
            picture(&higher.files[1], meta.count)?,
            &higher.codebook,
        ));
    }

    let terms = splats.higher_terms();
    let decode = |codebook: &[Option<f32>], byte: u8| {
        codebook.get(usize::from(byte)).copied().flatten().unwrap_or(f32::NAN)
    };
    let splat = |row: usize| {
        let share = Vec3::from([0, 1, 2].map(|axis| {
            f32::from(u16::from_le_bytes([low[row][axis], high[row][axis]])) / 65_535.0
        }));
        let squeezed = meta.means.mins + (meta.means.maxs - meta.means.mins) * share;
        let mut splat = Splat {
            position: squeezed.map(|it| it.abs().exp_m1().copysign(it)).into(),
            log_scale: [0, 1, 2].map(|axis| decode(&meta.scales.codebook, scales[row][axis])),
            rotation: unpack_rotation(rotations[row], is_third),
            ..Splat::default()
        };
        let alpha = f32::from(colours[row][3]);
        splat.set_alpha(if is_third { (alpha / 204.0).powi(2) } else { alpha / 255.0 });
        for (channel, sh) in splat.sh.iter_mut().enumerate() {
            sh[0] = decode(&meta.sh0.codebook, colours[row][channel]);
            if let Some((centres, labels, codebook)) = &palette {
                let label =
                    u32::from_le_bytes(labels[row]) & if is_third { 0xff_ffff } else { 0xffff };
                let first = terms * label as usize;
                (0..terms).for_each(|term| {
                    sh[1 + term] = centres
                        .get(first + term)
                        .map_or(f32::NAN, |it| decode(codebook, it[channel]))
                });
            }
        }
        splat
    };
    splats.rows = (0..meta.count).into_par_iter().map(splat).collect();
    Ok(splats)
}

fn unpack_rotation([others @ .., largest]: [u8; 4], is_third: bool) -> [f32; 4] {
    if is_third {
        let half_turns = Vec3::from(others.map(|it| (f32::from(it) - 128.0) / 127.0));
        let [x, y, z, w] =
            glam::Quat::from_scaled_axis(std::f32::consts::PI * half_turns).to_array();
        return [w, x, y, z];
    }
    from_smallest_three(usize::from(largest % 4), others.map(|it| f32::from(it) / 127.5 - 1.0))
}

/// Positions are stored by their logarithms, so precision is finest near zero.
fn squeeze(position: Vec3) -> Vec3 {
    position.map(|it| it.abs().ln_1p().copysign(it))
}

fn write(splats: &Splats, out: &mut (impl Write + Seek)) -> Result<()> {
    let rows = in_morton_order(&splats.rows);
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
    let mut archive = zip::ZipWriter::new(out);
    let stored =
        zip::write::SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored);
    for (name, bytes) in encoded
        .collect::<Result<Vec<_>>>()?
        .into_iter()
        .chain([(META.into(), serde_json::to_vec(&meta)?)])
    {
        archive.start_file(name, stored)?;
        archive.write_all(&bytes)?;
    }
    archive.finish()?;
    Ok(())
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
