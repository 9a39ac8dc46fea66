//! The 3DGS PLY.

use std::io::Write;

use anyhow::{Result, ensure};
use glam::{DVec3, Vec3};
use ply_rs_bw::ply::ScalarType;
use rayon::prelude::*;

use super::compressed_ply;
use crate::core::io::ply::{Ply, element, numbered, write_header};
use crate::core::median_point;
use crate::splats::format::{FORMATS, Format};
use crate::splats::model::{SH_DC, Splat, Splats, degree_of};

const XYZ: [&str; 3] = ["x", "y", "z"];
/// Mip-Splatting's, a length that it adds to each size in quadrature (Yu et al. 2024).
const FILTER: &str = "filter_3d";
const ROWS_A_CHUNK: usize = 1 << 15;

#[linkme::distributed_slice(FORMATS)]
static PLY: Format = Format {
    suffix: ".ply",
    read: |file| match Ply::open(file)? {
        ply if compressed_ply::is_compressed(&ply) => compressed_ply::read(ply),
        ply => read(ply),
    },
    write: |splats, _, out| write(splats, out),
    keeps_origin: true,
    farthest: None,
    fit: None,
};

fn read(mut ply: Ply) -> Result<Splats> {
    let mut splats = Splats::from_comments(ply.comments())?;
    let is_linear = !ply.has("vertex", "opacity") && ply.has("vertex", "opacity_linear");
    let opacity = if is_linear { "opacity_linear" } else { "opacity" };
    ensure!(
        ply.has("vertex", opacity) || !ply.has("vertex", "x"),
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

    let colours = ply.colours().filter(|_| !ply.has("vertex", "f_dc_0"));
    let base = colours.map_or(["f_dc_0", "f_dc_1", "f_dc_2"], |it| it.0);
    let mut names: Vec<String> = ["x", "y", "z", opacity].map(String::from).into();
    names.extend(numbered("rot_", 4).chain(base.map(String::from)));
    names.extend(numbered("scale_", scales).chain(numbered("f_rest_", stored)));
    names.extend(ply.has("vertex", FILTER).then(|| FILTER.into()));
    splats.rows = ply.read("vertex", &names, |values| {
        let (place, values) = values.split_at(4);
        let (rotation, values) = values.split_at(4);
        let (base, values) = values.split_at(3);
        let (scale, values) = values.split_at(scales);
        let (higher, filter) = values.split_at(stored);
        let mut splat = Splat {
            position: (DVec3::from_slice(place) - shift).as_vec3().into(),
            // Exporters write the logits of 0 and 1 as infinities.
            opacity: if place[3].is_infinite() { 20.0 * place[3].signum() } else { place[3] }
                as f32,
            log_scale: [0, 1, 2].map(|axis| *scale.get(axis).unwrap_or(&f64::NEG_INFINITY) as f32),
            rotation: [0, 1, 2, 3].map(|index| rotation[index] as f32),
            ..Splat::default()
        };
        for (channel, sh) in splat.sh.iter_mut().enumerate() {
            let base = base[channel] as f32;
            sh[0] = colours.map_or(base, |(_, full)| (base / full as f32 - 0.5) / SH_DC);
            for (to, from) in sh[1..=terms].iter_mut().zip(&higher[channel * stored / 3..]) {
                *to = *from as f32;
            }
        }
        if is_linear {
            splat.set_alpha(place[3] as f32);
        }
        if let &[radius] = filter {
            fold_in_filter(&mut splat, radius as f32);
        }
        splat
    })?;
    Ok(splats)
}

fn fold_in_filter(splat: &mut Splat, radius: f32) {
    let sharp = Vec3::from(splat.log_scale).exp();
    let wide = sharp.map(|size| size.hypot(radius));
    splat.set_alpha(splat.alpha() * (sharp / wide).element_product());
    splat.log_scale = wide.map(f32::ln).into();
}

fn write(splats: &Splats, out: &mut impl Write) -> Result<()> {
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
