//! The 3DGS PLY.

use std::io::Write;

use anyhow::{Context, Result, ensure};
use glam::DVec3;
use ply_rs_bw::ply::ScalarType;
use rayon::prelude::*;

use super::{Splat, Splats, degree_of};
use crate::io::ply::{Ply, element, numbered, write_header};
use crate::statistics::median_point;

const XYZ: [&str; 3] = ["x", "y", "z"];
/// A 2D Gaussian becomes a 3D one this many e-folds thinner than it is wide.
const FLAT: f32 = 6.0;
const ROWS_A_CHUNK: usize = 1 << 15;

pub fn read(mut ply: Ply) -> Result<Splats> {
    let mut splats = Splats::from_comments(ply.comments())?;
    ensure!(
        ply.has("vertex", "opacity") || !ply.has("vertex", "x"),
        "it holds points or a mesh, not splats: its vertices have no \"opacity\""
    );
    let mut shift = DVec3::ZERO;
    if ply.scalar_type("vertex", "x") == Some(ScalarType::Double) {
        let mut positions = ply.read("vertex", &XYZ, DVec3::from_slice)?;
        positions.retain(|position| position.is_finite());
        shift = median_point(&positions).round();
        splats.origin += shift;
    }
    let scales = ply.count_numbered("vertex", "scale_").clamp(2, 3);
    let stored = ply.count_numbered("vertex", "f_rest_");
    splats.sh_degree = degree_of(stored)?.min(3);
    let terms = splats.higher_terms();

    let mut names: Vec<String> = ["x", "y", "z", "opacity"].map(String::from).into();
    names.extend(numbered("rot_", 4).chain(numbered("f_dc_", 3)));
    names.extend(numbered("scale_", scales).chain(numbered("f_rest_", stored)));
    splats.rows = ply.read("vertex", &names, |values| {
        let (place, values) = values.split_at(4);
        let (rotation, values) = values.split_at(4);
        let (base, values) = values.split_at(3);
        let (scale, higher) = values.split_at(scales);
        let thin = scale[0].min(scale[1]) as f32 - FLAT;
        let mut splat = Splat {
            position: (DVec3::from_slice(place) - shift).as_vec3().into(),
            // Exporters write the logits of 0 and 1 as infinities.
            opacity: if place[3].is_infinite() { 20.0 * place[3].signum() } else { place[3] }
                as f32,
            log_scale: [0, 1, 2].map(|axis| scale.get(axis).map_or(thin, |&it| it as f32)),
            rotation: [0, 1, 2, 3].map(|index| rotation[index] as f32),
            ..Splat::default()
        };
        for (channel, sh) in splat.sh.iter_mut().enumerate() {
            sh[0] = base[channel] as f32;
            for (to, from) in sh[1..=terms].iter_mut().zip(&higher[channel * stored / 3..]) {
                *to = *from as f32;
            }
        }
        splat
    })?;
    Ok(splats)
}

pub fn write(splats: &Splats, out: &mut impl Write) -> Result<()> {
    let terms = splats.higher_terms();
    let mut names: Vec<String> = ["x", "y", "z", "nx", "ny", "nz"].map(String::from).into();
    names.extend(numbered("f_dc_", 3).chain(numbered("f_rest_", 3 * terms)));
    names.push("opacity".into());
    names.extend(numbered("scale_", 3).chain(numbered("rot_", 4)));
    let vertex = element("vertex", splats.rows.len(), ScalarType::Float, &names);
    write_header(out, splats.comments(), vec![vertex])?;

    let mut floats = Vec::new();
    for rows in splats.rows.chunks(ROWS_A_CHUNK) {
        floats.resize(rows.len() * names.len(), [0; 4]);
        floats.par_chunks_mut(names.len()).zip(rows).for_each(|(mut row, splat)| {
            let [red, green, blue] = &splat.sh;
            let (base, opacity) = ([red[0], green[0], blue[0]], [splat.opacity]);
            let [red, green, blue] = [red, green, blue].map(|channel| &channel[1..=terms]);
            let Splat { position, log_scale, rotation, .. } = splat;
            for part in
                [position, &[0.0; 3], &base, red, green, blue, &opacity, log_scale, rotation]
            {
                let slots = row.split_off_mut(..part.len()).expect("the names match the parts");
                slots.iter_mut().zip(part).for_each(|(slot, value)| *slot = value.to_le_bytes());
            }
        });
        out.write_all(floats.as_flattened())?;
    }
    Ok(())
}

impl Splats {
    /// No splats yet, but all that a PLY's comments say about them.
    pub(super) fn from_comments(comments: &[String]) -> Result<Self> {
        let vector = |text: &str| {
            let numbers = text.split([' ', ',']).filter(|word| !word.is_empty()).map(str::parse);
            let numbers: [f64; 3] = numbers.collect::<Result<Vec<_>, _>>().ok()?.try_into().ok()?;
            Some(DVec3::from(numbers)).filter(|vector| vector.is_finite())
        };
        let mut splats = Self::default();
        for comment in comments.iter().map(|it| it.trim().to_lowercase()) {
            let (key, value) = comment.split_once(':').unwrap_or((&comment, ""));
            match (key, value.trim()) {
                ("splatrendermode", "mip") | ("antialiased 1", _) => splats.antialiased = true,
                ("vertical axis", "x") => splats.up = Some(DVec3::X),
                ("vertical axis", "y") => splats.up = Some(DVec3::NEG_Y),
                ("vertical axis", "z") => splats.up = Some(DVec3::Z),
                ("vertical axis", text) => splats.up = vector(text).and_then(DVec3::try_normalize),
                ("gausplat origin", text) => {
                    splats.origin = vector(text).context("its origin is not three numbers")?;
                }
                _ => {}
            }
        }
        Ok(splats)
    }

    pub(super) fn comments(&self) -> Vec<String> {
        let mode = if self.antialiased { "mip" } else { "default" };
        let mut comments = vec!["Written by gausplat".into(), format!("SplatRenderMode: {mode}")];
        if let Some(DVec3 { x, y, z }) = self.up {
            comments.push(format!("Vertical axis: {x:.6} {y:.6} {z:.6}"));
        }
        if self.origin != DVec3::ZERO {
            let DVec3 { x, y, z } = self.origin;
            comments.push(format!("gausplat origin: {x} {y} {z}"));
        }
        comments
    }
}
