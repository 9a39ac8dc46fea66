//! OpenSfM's reconstruction.json, which OpenDroneMap keeps in its `opensfm` folder.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use glam::{DQuat, DVec2, DVec3};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::json::{self, Number, plain};
use super::project::{APART, clouds_beside};
use crate::core::{io, quantile};
use crate::geometry::crs::Crs;
use crate::geometry::{Distortion, GeoReference, Geodetic, Lens, Placement, Pose, Similarity};
use crate::scene::points::Point;
use crate::scene::reconstruction::{Cloud, IMPORTERS, Image, Importer, Reconstruction};
use glam::DAffine3;
use std::io::BufRead;

/// OpenDroneMap moves the second to a map's grid, and keeps the first as it was.
const NAMES: [&str; 2] = ["reconstruction.topocentric.json", "reconstruction.json"];

#[linkme::distributed_slice(IMPORTERS)]
static OPENSFM: Importer = Importer { name: "opensfm", find, main_file: Path::to_owned, read };

/// One of the file's reconstructions, each of which has a frame of its own.
#[derive(Deserialize)]
struct Part<Points> {
    cameras: BTreeMap<String, Value>,
    shots: BTreeMap<String, Shot>,
    points: Option<Points>,
    reference_lla: Option<Geodetic>,
}

#[derive(Deserialize)]
struct Shot {
    camera: String,
    rotation: [Number; 3],
    translation: [Number; 3],
    gps_position: Option<[Number; 3]>,
}

#[derive(Deserialize)]
struct Landmark {
    coordinates: [Number; 3],
    color: Option<[Number; 3]>,
}

fn find(files: &[PathBuf]) -> Vec<PathBuf> {
    let best =
        |folder: &Path| NAMES.map(|name| folder.join(name)).into_iter().find(|it| it.is_file());
    let is_model = |path: &&PathBuf| {
        let folder = io::folder_of(path);
        let is_copy = folder.ends_with("undistorted") && best(io::folder_of(folder)).is_some();
        // OpenSfM keeps a log under the same name.
        NAMES.iter().any(|name| path.ends_with(name))
            && !folder.ends_with("reports")
            && (files.len() == 1 || !is_copy && best(folder).as_ref() == Some(path))
    };
    files.iter().filter(is_model).cloned().collect()
}

/// The largest first.
fn parts<Points: DeserializeOwned>(path: &Path) -> Result<Vec<Part<Points>>> {
    let mut parts: Vec<Part<Points>> = json::read(path)?;
    parts.sort_by_key(|part| std::cmp::Reverse(part.shots.len()));
    Ok(parts)
}

fn read(path: &Path) -> Result<Reconstruction> {
    let parts = parts::<serde::de::IgnoredAny>(path)?;
    let (part, others) =
        parts.split_first().with_context(|| format!("{} is empty", path.display()))?;
    let image = |(name, shot): (&String, &Shot)| {
        let camera = part.cameras.get(&shot.camera).ok_or("the model lacks its camera".into());
        let rotation = DQuat::from_scaled_axis(plain(shot.rotation).into());
        Image::new(
            name,
            camera.and_then(lens),
            Pose::from_colmap(rotation, plain(shot.translation).into()),
        )
    };
    let mut images: Vec<_> = part.shots.iter().map(image).collect();
    // Without GPS, the reference is all zeros.
    let origin = part
        .reference_lla
        .or_else(|| io::read_json(&path.with_file_name("reference_lla.json")).ok());
    let origin = origin.filter(|it| (it.latitude, it.longitude) != (0.0, 0.0));
    let to_local = origin.map_or(Ok(Similarity::IDENTITY), |it| from_grid(path, &it))?;
    images.iter_mut().for_each(|it| it.pose = to_local.apply_to_pose(&it.pose));
    let miss = |(shot, image): (&Shot, &Image)| {
        let fix = DVec3::from(plain(shot.gps_position?));
        (fix != DVec3::ZERO).then(|| fix.distance(image.pose.position)).filter(|it| it.is_finite())
    };
    let misses: Vec<_> = part.shots.values().zip(&images).filter_map(miss).collect();
    let geo =
        origin.map(|it| GeoReference::new(it, (!misses.is_empty()).then(|| quantile(misses, 0.5))));
    let apart =
        others.iter().flat_map(|it| it.shots.keys()).filter(|it| !part.shots.contains_key(*it));
    images.extend(apart.map(|name| Image::unposed(name, APART)));
    let to_model =
        DAffine3::from_mat3_translation(to_local.rotation * to_local.scale, to_local.translation);
    let clouds = [Cloud::new(path.into(), read_points)].into_iter().chain(clouds_beside(path));
    let clouds = clouds.map(|it| Cloud { to_model, ..it }).collect();
    Ok(Reconstruction { path: path.into(), images, clouds, geo, ..Reconstruction::default() })
}

/// From the model's frame to metres east, north and up from `origin`. OpenDroneMap's own
/// reconstruction.json is in a map's grid less an offset, and coords.txt begins with those two.
fn from_grid(path: &Path, origin: &Geodetic) -> Result<Similarity> {
    let project = io::folder_of(io::folder_of(path));
    let names = ["coords.txt", "odm_georeferencing_model_geo.txt"];
    let coords = names
        .map(|it| project.join("odm_georeferencing").join(it))
        .into_iter()
        .find(|it| it.is_file());
    let Some(coords) = coords.filter(|_| path.ends_with(NAMES[1])) else {
        return Ok(Similarity::IDENTITY);
    };
    io::reading(&coords, |file| {
        let lines = io::text(file).lines().take(2).collect::<Result<Vec<_>, _>>()?;
        let numbers =
            |line: &String| line.split_whitespace().map(io::number).collect::<Option<Vec<_>>>();
        let offset =
            lines.get(1).and_then(numbers).and_then(|it| Some(DVec2::from(*it.first_chunk()?)));
        let offset = offset
            .filter(|it| it.is_finite())
            .context("its second line is no offset east and north")?;
        let geo = GeoReference::new(*origin, None);
        let placement =
            Placement::on_earth(&geo, &Similarity::IDENTITY, DVec3::ZERO, &Crs::parse(&lines[0])?)?;
        Ok(Similarity::from_translation(offset.extend(0.0)).then(&placement.to_map.inverse()))
    })
}

fn read_points(path: &Path) -> Result<Vec<Point>> {
    let points =
        parts::<BTreeMap<String, Landmark>>(path)?.into_iter().next().and_then(|it| it.points);
    let point = |it: Landmark| json::point(it.coordinates, it.color);
    Ok(points.unwrap_or_default().into_values().map(point).collect())
}

fn lens(camera: &Value) -> Result<Lens, String> {
    let given = |key: &str| camera.get(key).map(|it| Number::of(it).unwrap_or(f64::NAN));
    let term = |key: &str| given(key).unwrap_or(0.0);
    let size = DVec2::new(term("width"), term("height"));
    let brown =
        Distortion::brown(&["k1", "k2", "k3", "k4", "k5", "k6"].map(term), ["p1", "p2"].map(term));
    let distortion = match camera["projection_type"].as_str().unwrap_or("perspective") {
        "spherical" | "equirectangular" => return Ok(Lens::panorama(size)),
        "perspective" | "brown" | "radial" | "simple_radial" => brown,
        "fisheye" | "fisheye_opencv" | "fisheye62" | "fisheye624" => {
            let prism = [["s0", "s2"], ["s1", "s3"]].map(|keys| keys.map(term).into());
            Distortion { prism, ..brown.fisheye() }
        }
        other => return Err(format!("its lens model {other:.40} cannot be read")),
    };
    let focal_x = given("focal_x").unwrap_or(term("focal"));
    let focal = DVec2::new(focal_x, given("focal_y").unwrap_or(focal_x)) * size.max_element();
    let centre = size / 2.0 + DVec2::new(term("c_x"), term("c_y")) * size.max_element();
    Ok(Lens::new(size, focal, centre, distortion))
}
