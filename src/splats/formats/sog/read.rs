//! Reading versions 1 to 3. The first has ranges in place of codebooks, and a logit for opacity.
//! The third differs in its rotations and opacities, and has 24-bit labels.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use glam::Vec3;
use rayon::prelude::*;
use serde::Deserialize;
use serde_json::Value;

use super::meta::{ANTIALIASED, CENTRES_A_ROW, Files, META, Meta, Pixels};
use crate::core::io;
use crate::geometry::FrameMark;
use crate::splats::model::{Splat, Splats, degree_of};
use crate::splats::quantise::from_smallest_three;

const MAX_MEMBER_BYTES: u64 = 1 << 30;

/// The value of each byte.
type Levels = [f32; 256];

/// What all versions come to.
struct Layout {
    count: usize,
    is_third: bool,
    is_antialiased: bool,
    mark: Option<FrameMark>,
    /// Of the squeezed positions.
    range: [Vec3; 2],
    scales: [Levels; 3],
    /// The base colours, and the opacity's logit.
    colours: [Levels; 4],
    /// The low and high bytes of the positions, then scales, rotations and colours.
    files: [String; 5],
    /// The harmonics' levels, and the files of their centres and labels.
    higher: Option<(Levels, [String; 2])>,
}

fn levels(value: impl Fn(f32) -> f32) -> Levels {
    std::array::from_fn(|byte| value(byte as f32))
}

impl Layout {
    fn of(meta: Meta) -> Self {
        let is_third = meta.version == 3;
        let listed = |codebook: &[Option<f32>]| {
            levels(|byte| codebook.get(byte as usize).copied().flatten().unwrap_or(f32::NAN))
        };
        let opacity = levels(|byte| {
            let mut splat = Splat::default();
            splat.set_alpha(if is_third { (byte / 204.0).powi(2) } else { byte / 255.0 });
            splat.opacity
        });
        let ([low, high], base) = (meta.means.files, listed(&meta.sh0.codebook));
        let ([scales], [rotations], [colours]) =
            (meta.scales.files, meta.quats.files, meta.sh0.files);
        Self {
            count: meta.count,
            is_third,
            mark: FrameMark::from_json(&meta.gausplat),
            is_antialiased: meta.model.as_deref() == Some(ANTIALIASED),
            range: [meta.means.mins, meta.means.maxs],
            scales: [listed(&meta.scales.codebook); 3],
            colours: [base, base, base, opacity],
            files: [low, high, scales, rotations, colours],
            higher: meta.higher.map(|it| (listed(&it.codebook), it.files)),
        }
    }

    fn of_first(meta: FirstMeta) -> Result<Self> {
        let between = |low: f32, high: f32| levels(|byte| low + (high - low) * byte / 255.0);
        let FirstMeta { means, scales, quats, sh0, higher } = meta;
        let files = [&means.files[..], &scales.files, &quats.files, &sh0.files].concat();
        Ok(Self {
            count: *means.shape.first().context("its means have no shape")?,
            is_third: false,
            is_antialiased: false,
            mark: None,
            range: [means.mins, means.maxs],
            scales: [0, 1, 2].map(|it| between(scales.mins[it], scales.maxs[it])),
            colours: [0, 1, 2, 3].map(|it| between(sh0.mins[it], sh0.maxs[it])),
            files: files.try_into().expect("their types give five"),
            higher: higher.map(|it| (between(it.mins, it.maxs), it.files)),
        })
    }
}

#[derive(Deserialize)]
struct FirstMeta {
    means: Ranged<Vec3, [String; 2]>,
    scales: Ranged<[f32; 3], [String; 1]>,
    quats: Files,
    sh0: Ranged<[f32; 4], [String; 1]>,
    #[serde(rename = "shN")]
    higher: Option<Ranged<f32, [String; 2]>>,
}

#[derive(Deserialize)]
struct Ranged<Bound, Names> {
    #[serde(default)]
    shape: Vec<usize>,
    mins: Bound,
    maxs: Bound,
    files: Names,
}

pub fn read_zipped(file: File) -> Result<Splats> {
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

fn layout(meta: &[u8]) -> Result<Layout> {
    let meta: Value = serde_json::from_reader(io::text(meta))?;
    match meta["version"].as_u64().unwrap_or(1) {
        1 => Layout::of_first(serde_json::from_value(meta)?),
        2 | 3 => Ok(Layout::of(serde_json::from_value(meta)?)),
        version => bail!("it has SOG version {version}, and only 1 to 3 can be read"),
    }
}

fn read(mut member: impl FnMut(&str) -> Result<Vec<u8>>) -> Result<Splats> {
    let layout = member(META).and_then(|meta| layout(&meta)).context(META)?;
    let mut picture = |name: &str, least: usize| {
        let mut decode = || -> Result<(Pixels, usize)> {
            let pixels = image::load_from_memory(&member(name)?)?.into_rgba8();
            ensure!(pixels.len() / 4 >= least, "it has too few pixels for {least} splats");
            Ok((bytemuck::pod_collect_to_vec(&pixels), pixels.width() as usize))
        };
        decode().with_context(|| io::excerpt(name, 80))
    };
    let [low, high, scales, rotations, colours] =
        layout.files.each_ref().map(|name| anyhow::Ok(picture(name, layout.count)?.0));
    let (low, high, scales, rotations, colours) = (low?, high?, scales?, rotations?, colours?);
    let mut splats =
        Splats { antialiased: layout.is_antialiased, mark: layout.mark, ..Splats::default() };
    let mut palette = None;
    if let Some((levels, [centres, labels])) = &layout.higher {
        let (centres, width) = picture(centres, 0)?;
        let stored = width / CENTRES_A_ROW;
        splats.sh_degree = degree_of(3 * stored)?.min(3);
        palette = Some((centres, stored, picture(labels, layout.count)?.0, levels));
    }

    let (terms, [least, most]) = (splats.higher_terms(), layout.range);
    let splat = |row: usize| {
        let share = Vec3::from([0, 1, 2].map(|axis| {
            f32::from(u16::from_le_bytes([low[row][axis], high[row][axis]])) / 65_535.0
        }));
        let colour = [0, 1, 2, 3].map(|it| layout.colours[it][usize::from(colours[row][it])]);
        let mut splat = Splat {
            position: (least + (most - least) * share)
                .map(|it| it.abs().exp_m1().copysign(it))
                .into(),
            opacity: colour[3],
            log_scale: [0, 1, 2].map(|axis| layout.scales[axis][usize::from(scales[row][axis])]),
            rotation: unpack_rotation(rotations[row], layout.is_third),
            ..Splat::default()
        };
        for (channel, sh) in splat.sh.iter_mut().enumerate() {
            sh[0] = colour[channel];
            if let Some((centres, stored, labels, levels)) = &palette {
                let bits = if layout.is_third { 0xff_ffff } else { 0xffff };
                let first = stored * (u32::from_le_bytes(labels[row]) & bits) as usize;
                for term in 0..terms {
                    let centre = centres.get(first + term);
                    sh[1 + term] = centre.map_or(f32::NAN, |it| levels[usize::from(it[channel])]);
                }
            }
        }
        splat
    };
    splats.rows = (0..layout.count).into_par_iter().map(splat).collect();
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
