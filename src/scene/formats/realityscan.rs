//! RealityScan's (RealityCapture's) cameras: one of two kinds of CSV, or an XMP file beside each
//! photo.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use glam::{DMat3, DVec2, DVec3};
use rayon::prelude::*;
use roxmltree::Node;

use super::project::{
    NOT_ALIGNED, clouds_beside, drop_shared_folders, files_like, keep_largest_part, rotation,
};
use super::xml;
use crate::core::{io, median_point};
use crate::geometry::{Distortion, GeoReference, Geodetic, Lens, Measure, Pose};
use crate::scene::folders::{DEPTH, below, common_folder};
use crate::scene::names::Finder;
use crate::scene::reconstruction::{IMPORTERS, Image, Importer, MAX_PHOTOS, Reconstruction};

/// Focal lengths are for a frame this many millimetres long.
const FILM: f64 = 36.0;
/// Each column's names, in old and new versions. The first seven must be there.
const COLUMNS: [&[&str]; 15] = [
    &["x", "lon"],
    &["y", "lat"],
    &["alt", "z"],
    &["heading", "yaw"],
    &["pitch"],
    &["roll"],
    &["f", "f_35mm"],
    &["px", "px_norm"],
    &["py", "py_norm"],
    &["k1"],
    &["k2"],
    &["k3"],
    &["k4"],
    &["t1"],
    &["t2"],
];

/// The same for the "OpenCV-compliant" export, of which the first fifteen must be there.
const OPENCV_COLUMNS: [&[&str]; 21] = [
    &["tx"],
    &["ty"],
    &["tz"],
    &["r00"],
    &["r01"],
    &["r02"],
    &["r10"],
    &["r11"],
    &["r12"],
    &["r20"],
    &["r21"],
    &["r22"],
    &["f_pix"],
    &["px_pix"],
    &["py_pix"],
    &["k1"],
    &["k2"],
    &["k3"],
    &["k4"],
    &["t1"],
    &["t2"],
];
/// Each kind of CSV: its columns, how many are needed, and how they give a camera.
type Layout = (&'static [&'static [&'static str]], usize, fn(&[f64]) -> (Lens, Pose));
const LAYOUTS: [Layout; 2] = [(&COLUMNS, 7, from_angles), (&OPENCV_COLUMNS, 15, from_matrix)];

#[linkme::distributed_slice(IMPORTERS)]
static CSV: Importer = Importer {
    name: "realityscan-csv",
    find: |files| files_like(files, "csv", |start| start.lines().take(20).any(is_header)),
    main_file: Path::to_owned,
    read: read_csv,
};

#[linkme::distributed_slice(IMPORTERS)]
static XMP: Importer = Importer {
    name: "realityscan-xmp",
    find: |files| {
        Vec::from_iter(
            common_folder(&files_like(files, "xmp", |it| it.contains("xcr:Rotation")))
                .map(Into::into),
        )
    },
    main_file: Path::to_owned,
    read: read_xmps,
};

/// `terms` are k1 to k4, t1 and t2. Its t1 is OpenCV's p2.
fn brown(terms: &[f64]) -> Distortion {
    Distortion::brown(&terms[..4], [terms[5], terms[4]])
}

fn lens(focal: DVec2, centre: DVec2, terms: &[f64], skew: f64) -> Lens {
    let distortion = Distortion { skew: skew / (focal.x / FILM), ..brown(terms) };
    Lens::measured(Measure::LongerSide, focal / FILM, centre, distortion)
}

fn from_angles(values: &[f64]) -> (Lens, Pose) {
    let [heading, pitch, roll] = [3, 4, 5].map(|it| values[it].to_radians());
    let to_world = DMat3::from_rotation_z(-heading)
        * DMat3::from_rotation_x(pitch)
        * DMat3::from_rotation_y(roll)
        * DMat3::from_diagonal(DVec3::new(1.0, -1.0, -1.0));
    let lens = lens(DVec2::splat(values[6]), DVec2::from_slice(&values[7..]), &values[9..], 0.0);
    (lens, Pose { rotation: to_world.transpose(), position: DVec3::from_slice(values) })
}

/// As in OpenCV, the pose is from the world to the camera, and the centre counts from the corner.
fn from_matrix(values: &[f64]) -> (Lens, Pose) {
    let (rotation, centre) =
        (rotation(std::array::from_fn(|it| values[3 + it])), DVec2::from_slice(&values[13..]));
    let lens = Lens::new(2.0 * centre, DVec2::splat(values[12]), centre, brown(&values[15..]));
    (
        Lens { measure: Measure::Guessed, ..lens },
        Pose { rotation, position: rotation.transpose() * -DVec3::from_slice(values) },
    )
}

fn column_name(field: &str) -> String {
    field.trim_matches([' ', '"', '#', '\r']).to_lowercase()
}

/// A flight log has all of these columns but the focal length.
fn layout_of(line: &str) -> Option<Layout> {
    let names: Vec<_> = line.split([',', ';', '\t']).map(column_name).collect();
    let has = |column: &&[&str]| names.iter().any(|name| column.contains(&name.as_str()));
    LAYOUTS.into_iter().find(|(columns, needed, _)| columns[..*needed].iter().all(has))
}

fn is_header(line: &str) -> bool {
    layout_of(line.trim_end()).is_some()
}

fn read_csv(path: &Path) -> Result<Reconstruction> {
    let mut images = io::reading(path, |file| rows(&std::io::read_to_string(io::text(file))?))?;
    let geo = from_degrees(&mut images);
    drop_shared_folders(&mut images);
    let clouds = clouds_beside(path);
    Ok(Reconstruction {
        path: path.into(),
        images,
        clouds,
        geo,
        has_bare_names: true,
        ..Default::default()
    })
}

fn rows(text: &str) -> Result<Vec<Image>> {
    let lines = text.split_inclusive(['\n', '\r']);
    let start: usize =
        lines.clone().take_while(|line| !is_header(line.trim_end())).map(str::len).sum();
    let table = &text[start..];
    let delimiter = table.bytes().find(|it| b",;\t".contains(it)).context("it has no header")?;
    let mut reader = csv::ReaderBuilder::new();
    let mut reader = reader
        .delimiter(delimiter)
        .flexible(true)
        .trim(csv::Trim::All)
        .from_reader(table.as_bytes());
    let header: HashMap<_, _> = reader.headers()?.iter().map(column_name).zip(0..).collect();
    let name = header.get("name").copied().unwrap_or(0);
    let (names, needed, camera) =
        table.split(['\n', '\r']).next().and_then(layout_of).context("it has no header")?;
    let columns: Vec<_> = names
        .iter()
        .map(|names| names.iter().find_map(|name| header.get(*name).copied()))
        .collect();
    let mut images = Vec::new();
    for row in reader.records() {
        let row = row?;
        let Some(name) = row.get(name).filter(|it| !it.is_empty() && row.len() > 1) else {
            continue;
        };
        let line = || {
            let rest = &table[row.position().map_or(0, |it| it.byte() as usize)..];
            text[..text.len() - rest.trim_start().len()].matches('\n').count() + 1
        };
        let mut values = vec![0.0; names.len()];
        for (index, (value, column)) in values.iter_mut().zip(&columns).enumerate() {
            // A spreadsheet that parts columns by semicolons writes decimal commas.
            let field = column.and_then(|it| row.get(it)).unwrap_or_default();
            *value = match if delimiter == b',' { field.into() } else { field.replace(',', ".") } {
                word if word.is_empty() && index >= needed => 0.0,
                word if word.is_empty() => f64::NAN,
                word => io::number(&word).with_context(|| {
                    format!("line {}: {} is {field:.40}, not a number", line(), names[index][0])
                })?,
            };
        }
        let (lens, pose) = camera(&values);
        images.push(match values[0].is_nan() && lens.focal.is_nan() {
            true => Image::unposed(name, NOT_ALIGNED),
            false => Image::new(name, Ok(lens), pose),
        });
        ensure!(
            images.len() as u64 <= MAX_PHOTOS,
            "it has more rows than the limit of {MAX_PHOTOS}"
        );
    }
    Ok(images)
}

/// The file does not name its coordinate system. Longitudes and latitudes are known by how little
/// they vary, beside the altitudes and beside their own size, and become metres.
fn from_degrees(images: &mut [Image]) -> Option<GeoReference> {
    let posed = images.iter().filter(|it| it.is_posed());
    let positions: Vec<_> = posed.map(|it| it.pose.position).collect();
    let middle = median_point(&positions);
    let spread = positions.iter().map(|it| (it - middle).abs()).reduce(DVec3::max)?;
    let is_on_earth =
        middle.x.abs() <= 180.0 && middle.y.abs() <= 90.0 && middle.truncate().length() > 0.5;
    let (across, away) = (spread.truncate().max_element(), middle.truncate().length());
    (is_on_earth
        && across > 0.0
        && across < (0.01 * spread.z.min(10.0)).max(1e-3 * away.min(50.0)))
    .then_some(())?;
    let place = |it: DVec3| Geodetic { longitude: it.x, latitude: it.y, altitude: it.z };
    images
        .iter_mut()
        .for_each(|it| it.pose.position = place(it.pose.position).seen_from(&place(middle)));
    Some(GeoReference::new(place(middle), None))
}

fn read_xmps(folder: &Path) -> Result<Reconstruction> {
    let files = files_like(&below(folder, DEPTH), "xmp", |start| {
        start.is_empty() || start.contains("xcr:")
    });
    let name = |path: &PathBuf| {
        path.strip_prefix(folder)
            .unwrap_or(path)
            .with_extension("")
            .to_string_lossy()
            .replace('\\', "/")
    };
    let names: Vec<_> = files.iter().map(name).collect();
    let photos = Finder::default().find_all(folder, names.iter().map(String::as_str));
    let read = |((path, name), photo): ((&PathBuf, String), Option<PathBuf>)| {
        let name = photo
            .map_or(name, |it| it.strip_prefix(folder).unwrap_or(&it).to_string_lossy().into());
        let image = xml::read(path, |root| sidecar(root, &name));
        image.unwrap_or_else(|error| (String::new(), Image::unposed(&name, &format!("{error:#}"))))
    };
    let images = keep_largest_part(files.par_iter().zip(names).zip(photos).map(read).collect());
    let clouds =
        [folder.join("cloud"), folder.into()].iter().flat_map(|it| clouds_beside(it)).collect();
    Ok(Reconstruction {
        path: folder.into(),
        images,
        clouds,
        has_bare_names: true,
        ..Default::default()
    })
}

/// Also returns the component that the photo was aligned in.
fn sidecar(root: Node, name: &str) -> Result<(String, Image)> {
    let Some(node) = root.descendants().find(|&it| xml::value(it, "Rotation").is_some()) else {
        return Ok((String::new(), Image::unposed(name, NOT_ALIGNED)));
    };
    let or = |key, usual: f64| anyhow::Ok(xml::number(node, key)?.unwrap_or(usual));
    let focal = or("FocalLength35mm", f64::NAN)? * DVec2::new(1.0, or("AspectRatio", 1.0)?);
    let centre = DVec2::new(or("PrincipalPointU", 0.0)?, or("PrincipalPointV", 0.0)?);
    let terms: [f64; 6] = xml::numbers(node, "DistortionCoeficients")?.unwrap_or_default();
    let lens = match xml::value(node, "DistortionModel").unwrap_or("brown3") {
        "perspective" => Ok(lens(focal, centre, &[0.0; 6], or("Skew", 0.0)?)),
        model if model.starts_with("brown") || terms == [0.0; 6] => {
            Ok(lens(focal, centre, &terms, or("Skew", 0.0)?))
        }
        model => Err(format!(
            "its lens model is {model:.40}: align with a Brown model, or export undistorted photos"
        )),
    };
    let rotation = rotation(xml::numbers(node, "Rotation")?.unwrap_or_default());
    let position = xml::numbers(node, "Position")?.map_or(DVec3::NAN, DVec3::from);
    let component = xml::value(node, "ComponentId").unwrap_or_default();
    Ok((component.into(), Image::new(name, lens, Pose { rotation, position })))
}
