//! Binary glTF with KHR_gaussian_splatting. It has y up, so a PLY's axes are rotated by 180° about
//! z, as other converters do. If another axis is known to be up, its node stands it up from there.

use std::f64::consts::PI;
use std::io::{Read, Write};

use anyhow::{Context, Result, ensure};
use glam::{DMat3, DMat4, DQuat, DVec3};
use rayon::prelude::*;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::core::io::gltf::{self, Glb};
use crate::geometry::{FrameMark, Similarity};
use crate::splats::format::{FORMATS, Fit, Format, Reach};
use crate::splats::harmonics::Rotation;
use crate::splats::model::{Splat, Splats};

const EXTENSION: &str = "KHR_gaussian_splatting";
const DEEPEST: usize = 64;

#[linkme::distributed_slice(FORMATS)]
static GLB: Format = Format {
    suffix: ".glb",
    read,
    write: |splats, _, out| write(splats, out),
    keeps_origin: true,
    farthest: None,
    fit: Some(fit),
};

fn fit(_: &Splats, reach: &Reach) -> Result<Fit> {
    ensure!(reach.largest_log_scale.exp().is_finite(), "a splat is too large for a float");
    Ok(Fit::of_floats(reach))
}

fn attribute(name: &str) -> String {
    format!("{EXTENSION}:{name}")
}

fn harmonic(term: usize) -> String {
    let degree = term.isqrt();
    attribute(&format!("SH_DEGREE_{degree}_COEF_{}", term - degree * degree))
}

fn half_turn() -> Similarity {
    Similarity {
        rotation: DMat3::from_diagonal(DVec3::new(-1.0, -1.0, 1.0)),
        ..Similarity::IDENTITY
    }
}

fn write(splats: &Splats, out: &mut impl Write) -> Result<()> {
    let (mut glb, rows, rotation) = (Glb::default(), &splats.rows, DQuat::from_rotation_z(PI));
    let (by, terms) = (Rotation::new(rotation), 0..=splats.higher_terms());
    let positions = glb.attribute(&rows.par_iter().map(|it| by.position(it)).collect::<Vec<_>>());
    let colour =
        |it: &Splat| glam::Vec3::from(it.base_colour()).extend(it.alpha()).saturate().into();
    let mut attributes = vec![
        ("POSITION".into(), positions),
        // For viewers that show only points.
        ("COLOR_0".into(), glb.colours(rows.par_iter().map(colour))),
    ];
    let shape = [("ROTATION", 4), ("SCALE", 3), ("OPACITY", 1)].map(|it| (attribute(it.0), it.1));
    for (name, width) in shape.into_iter().chain(terms.clone().map(|it| (harmonic(it), 3))) {
        attributes.push((name, glb.promise(rows.len(), width)));
    }
    let up = splats.up.map(|up| rotation * up);
    let stood = gltf::upright(up.unwrap_or(DVec3::Y));
    let primitive = json!({
        "mode": 0,
        "attributes": Value::from_iter(attributes),
        "extensions": {EXTENSION: {"kernel": "ellipse", "colorSpace": "srgb_rec709_display"}},
        "extras": {"antialiased": splats.antialiased, "up": up, "gausplat": splats.mark, "stood": stood},
    });
    let document = json!({
        "nodes": [{"mesh": 0, "rotation": stood, "translation": stood * half_turn().apply(splats.origin)}],
        "meshes": [{"primitives": [primitive]}],
        "extensionsUsed": [EXTENSION],
    });
    glb.write(document, out)?;
    let xyzw = |[w, x, y, z]: [f32; 4]| [x, y, z, w];
    write_column(rows, |it| xyzw(by.orientation(it)), out)?;
    write_column(rows, |it| it.log_scale.map(f32::exp), out)?;
    write_column(rows, Splat::alpha, out)?;
    terms.into_iter().try_for_each(|term| write_column(rows, |it| by.harmonic(it, term), out))
}

fn write_column<T: bytemuck::Pod + Send>(
    rows: &[Splat],
    value: impl Fn(&Splat) -> T + Sync,
    out: &mut impl Write,
) -> Result<()> {
    let values: Vec<_> = rows.par_iter().map(&value).collect();
    Ok(out.write_all(bytemuck::cast_slice(&values))?)
}

#[derive(Deserialize)]
struct Document {
    #[serde(default)]
    nodes: Vec<Node>,
    #[serde(default)]
    meshes: Vec<Mesh>,
    #[serde(flatten)]
    accessors: gltf::Accessors,
}

#[derive(Deserialize)]
struct Node {
    mesh: Option<usize>,
    #[serde(default)]
    children: Vec<usize>,
    matrix: Option<DMat4>,
    translation: Option<DVec3>,
    rotation: Option<DQuat>,
    scale: Option<DVec3>,
}

#[derive(Deserialize)]
struct Mesh {
    primitives: Vec<Primitive>,
}

#[derive(Deserialize)]
struct Primitive {
    attributes: Map<String, Value>,
    #[serde(default)]
    extensions: Map<String, Value>,
    #[serde(default)]
    extras: Value,
}

fn read(mut file: std::fs::File) -> Result<Splats> {
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes)?;
    let [text, binary] = gltf::chunks(&bytes)?;
    let document: Document = serde_json::from_slice(text)?;
    let (mut all, mut room) = (None::<Splats>, bytes.len());
    for (index, node) in document.nodes.iter().enumerate() {
        let primitives = node
            .mesh
            .and_then(|it| document.meshes.get(it))
            .into_iter()
            .flat_map(|it| &it.primitives);
        for primitive in primitives.filter(|it| it.extensions.contains_key(EXTENSION)) {
            let mut splats = read_primitive(primitive, &document.accessors, binary)?;
            room = room
                .checked_sub(splats.len())
                .context("it repeats its splats to more than one a byte")?;
            let stood =
                DQuat::deserialize(&primitive.extras["stood"]).ok().filter(|it| it.is_normalized());
            let laid_back = Similarity::from_rotation(stood.unwrap_or_default().inverse());
            splats
                .transform(&placement(&document.nodes, index)?.then(&laid_back).then(&half_turn()));
            match &mut all {
                Some(all) => all.append(splats),
                None => all = Some(splats),
            }
        }
    }
    all.with_context(|| format!("it holds no splats ({EXTENSION})"))
}

/// From a node's frame to the scene's.
fn placement(nodes: &[Node], index: usize) -> Result<Similarity> {
    let parent = |child: &usize| nodes.iter().position(|it| it.children.contains(child));
    let line: Vec<_> =
        std::iter::successors(Some(index), parent).take(DEEPEST + 1).map(|it| &nodes[it]).collect();
    ensure!(line.len() <= DEEPEST, "its nodes are nested deeper than the limit of {DEEPEST}");
    let own = |it: &Node| {
        let parts = (
            it.scale.unwrap_or(DVec3::ONE),
            it.rotation.unwrap_or_default(),
            it.translation.unwrap_or_default(),
        );
        it.matrix.unwrap_or(DMat4::from_scale_rotation_translation(parts.0, parts.1, parts.2))
    };
    let matrix = line.into_iter().fold(DMat4::IDENTITY, |below, it| own(it) * below);
    let scale = matrix.x_axis.length();
    let placement = Similarity {
        rotation: DMat3::from_mat4(matrix) / scale,
        scale,
        translation: matrix.w_axis.truncate(),
    };
    ensure!(placement.is_sound(), "its splats are mirrored or stretched");
    Ok(placement)
}

fn read_primitive(
    primitive: &Primitive,
    accessors: &gltf::Accessors,
    binary: &[u8],
) -> Result<Splats> {
    ensure!(
        primitive.extensions[EXTENSION]["extensions"].is_null(),
        "its splats are compressed by a further extension"
    );
    let column = |name: &str, width: usize| {
        let number = primitive
            .attributes
            .get(name)
            .and_then(Value::as_u64)
            .with_context(|| format!("it has no {name}"))?;
        accessors
            .read(number as usize, width, binary)
            .with_context(|| format!("its {name} is damaged"))
    };
    let mut rows = vec![Splat::default(); column("POSITION", 3)?.len() / 3];
    let mut fill = |name: &str, width: usize, set: &(dyn Fn(&mut Splat, &[f32]) + Sync)| {
        let values = column(name, width)?;
        ensure!(
            values.len() == width * rows.len(),
            "its {name} has another length than its POSITION"
        );
        rows.par_iter_mut().zip(values.par_chunks(width)).for_each(|(splat, it)| set(splat, it));
        Ok(())
    };
    fill("POSITION", 3, &|splat, it| splat.position.copy_from_slice(it))?;
    fill(&attribute("ROTATION"), 4, &|splat, it| splat.rotation = [it[3], it[0], it[1], it[2]])?;
    fill(&attribute("SCALE"), 3, &|splat, it| {
        splat.log_scale = [0, 1, 2].map(|axis| it[axis].ln())
    })?;
    fill(&attribute("OPACITY"), 1, &|splat, it| splat.set_alpha(it[0]))?;
    let sh_degree =
        (1..=3).take_while(|it| primitive.attributes.contains_key(&harmonic(it * it))).count();
    for term in 0..(sh_degree + 1).pow(2) {
        fill(&harmonic(term), 3, &|splat, it| {
            splat.sh.iter_mut().zip(it).for_each(|(channel, &it)| channel[term] = it)
        })?;
    }
    let up = DVec3::deserialize(&primitive.extras["up"]).ok().and_then(DVec3::try_normalize);
    Ok(Splats {
        rows,
        sh_degree,
        up,
        mark: FrameMark::from_json(&primitive.extras["gausplat"]),
        antialiased: primitive.extras["antialiased"] == true,
        ..Splats::default()
    })
}
