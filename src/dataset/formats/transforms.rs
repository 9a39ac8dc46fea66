//! transforms.json, as nerfstudio, instant-ngp and the Blender scenes write it.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use glam::{DMat3, DVec2, DVec3};
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::camera::pose_from_opengl;
use crate::dataset::lens::{Lens, LensModel};
use crate::dataset::points::read_point_cloud;
use crate::dataset::reconstruction::{IMPORTERS, Image, Importer, MAX_PHOTOS, Reconstruction};
use crate::io;

/// Intrinsics, which may stand at the top of the file or in a frame.
type Fields = Map<String, Value>;

#[derive(Deserialize)]
struct Transforms {
    frames: Vec<Frame>,
    ply_file_path: Option<String>,
    test_filenames: Option<Vec<String>>,
    val_filenames: Option<Vec<String>>,
    #[serde(flatten)]
    fields: Fields,
}

#[derive(Deserialize)]
struct Frame {
    file_path: String,
    mask_path: Option<String>,
    transform_matrix: Vec<Vec<Option<f64>>>,
    #[serde(flatten)]
    fields: Fields,
}

#[linkme::distributed_slice(IMPORTERS)]
static TRANSFORMS: Importer =
    Importer { name: "transforms.json", find, main_file: Path::to_owned, read };

fn find(path: &Path) -> Option<PathBuf> {
    if path.is_file() {
        return (io::extension(path) == "json").then(|| path.into());
    }
    let usual = ["transforms_train.json", "transforms.json"].map(|name| path.join(name));
    usual.into_iter().find(|path| path.is_file())
}

fn read(path: &Path) -> Result<Reconstruction> {
    let mut model = read_one(path)?;
    let test_file = path.with_file_name("transforms_test.json");
    if path.ends_with("transforms_train.json") && test_file.is_file() {
        let train_len = model.images.len();
        model.images.extend(read_one(&test_file)?.images);
        for (index, image) in model.images.iter_mut().enumerate() {
            image.held_out = Some(index >= train_len);
        }
    }
    drop_shared_folders(&mut model.images);
    Ok(model)
}

fn read_one(path: &Path) -> Result<Reconstruction> {
    let file: Transforms = io::read_json(path)?;
    let test = file.test_filenames.or(file.val_filenames).filter(|names| !names.is_empty());
    let test: Option<HashSet<_>> = test.map(|names| names.iter().map(|it| tidy(it)).collect());
    let image = |frame: &Frame| -> Result<Image> {
        let name = tidy(&frame.file_path);
        let (rotation, position) = pose(&frame.transform_matrix);
        Ok(Image {
            held_out: test.as_ref().map(|test| test.contains(&name)),
            file: name.clone(),
            mask: frame.mask_path.as_deref().map(tidy),
            lens: lens(&frame.fields, &file.fields)
                .with_context(|| name.clone())?
                .ok_or("it has no focal length".into()),
            name,
            rotation,
            position,
        })
    };
    let images = || {
        ensure!(
            file.frames.len() as u64 <= MAX_PHOTOS,
            "it has more frames than the limit of {MAX_PHOTOS}"
        );
        file.frames.iter().map(image).collect()
    };
    let cloud =
        io::folder_of(path).join(file.ply_file_path.as_deref().map_or("points3d.ply".into(), tidy));
    Ok(Reconstruction {
        path: path.into(),
        images: images().with_context(|| format!("cannot read {}", path.display()))?,
        points: cloud.is_file().then_some((cloud, read_point_cloud)),
    })
}

fn tidy(path: &str) -> String {
    path.replace('\\', "/").trim_start_matches("./").into()
}

/// Names photos as COLMAP would, from the folder that holds them all.
fn drop_shared_folders(images: &mut [Image]) {
    while let Some((folder, _)) = images.first().and_then(|image| image.name.split_once('/')) {
        let prefix = format!("{folder}/");
        if !images.iter().all(|image| image.name.starts_with(&prefix)) {
            break;
        }
        images.iter_mut().for_each(|image| drop(image.name.drain(..prefix.len())));
    }
}

/// A matrix with entries missing gives a pose that is not finite, and so is skipped.
fn pose(rows: &[Vec<Option<f64>>]) -> (DMat3, DVec3) {
    pose_from_opengl(|row, column| {
        rows.get(row).and_then(|row| *row.get(column)?).unwrap_or(f64::NAN)
    })
}

fn lens(frame: &Fields, top: &Fields) -> Result<Option<Lens>> {
    let field =
        |key: &str| [frame, top].into_iter().find_map(|it| it.get(key).filter(|it| !it.is_null()));
    let number = |key: &str| {
        let parse = |value: &Value| {
            value.as_f64().with_context(|| format!("{key} is {value}, not a number"))
        };
        field(key).map(parse).transpose()
    };
    let name = field("camera_model").and_then(Value::as_str).unwrap_or("OPENCV");
    LensModel::named(name)?;
    let is_fisheye = name.contains("FISHEYE") || field("is_fisheye") == Some(&Value::Bool(true));

    let (cx, cy) = (number("cx")?, number("cy")?);
    let (focal_x, focal_y) = (number("fl_x")?, number("fl_y")?);
    let size = number("w")?.zip(number("h")?).or(cx.zip(cy).map(|(x, y)| (2.0 * x, 2.0 * y)));
    let (width, height) = size.unwrap_or((1.0, 1.0));
    let from_angle =
        |key, side: f64| anyhow::Ok(number(key)?.map(|angle| 0.5 * side / (0.5 * angle).tan()));
    let (focal_x, focal_y) = match size {
        Some(_) => (
            focal_x.or(from_angle("camera_angle_x", width)?),
            focal_y.or(from_angle("camera_angle_y", height)?),
        ),
        None => (from_angle("camera_angle_x", width)?, None),
    };
    let Some((focal_x, focal_y)) = focal_x.or(focal_y).zip(focal_y.or(focal_x)) else {
        return Ok(None);
    };
    let mut parameters =
        vec![focal_x, focal_y, cx.unwrap_or(width / 2.0), cy.unwrap_or(height / 2.0)];
    let (model, terms): (_, &[_]) = match is_fisheye {
        true => ("OPENCV_FISHEYE", &["k1", "k2", "k3", "k4"]),
        false => ("FULL_OPENCV", &["k1", "k2", "p1", "p2", "k3", "k4", "k5", "k6"]),
    };
    for term in terms {
        parameters.push(number(term)?.unwrap_or(0.0));
    }
    let lens = LensModel::named(model)?.lens(DVec2::new(width, height), &parameters)?;
    let model = if lens.distortion.is_none() { "PINHOLE" } else { model };
    Ok(Some(Lens { model, takes_photo_shape: size.is_none(), ..lens }))
}
