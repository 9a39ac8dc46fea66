//! transforms.json, as nerfstudio, instant-ngp and the Blender scenes write it.

mod intrinsics;

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use self::intrinsics::{Fields, Intrinsics};
use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use super::json::{self, Number};
use super::project::{drop_shared_folders, files_like};
use crate::core::io;
use crate::geometry::{Camera, Pose};
use crate::scene::folders::lowercase_name;
use crate::scene::names::Finder;
use crate::scene::points::read_point_cloud;
use crate::scene::reconstruction::{Cloud, IMPORTERS, Image, Importer, MAX_PHOTOS, Reconstruction};

const USUAL_NAMES: [&str; 2] = ["transforms_train.json", "transforms.json"];
const USUAL_CLOUDS: [&str; 3] = ["sparse_pc.ply", "points3D.ply", "points.ply"];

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
    #[serde(default)]
    file_path: String,
    mask_path: Option<String>,
    transform_matrix: Option<Vec<Vec<Number>>>,
    #[serde(flatten)]
    fields: Fields,
}

#[linkme::distributed_slice(IMPORTERS)]
static TRANSFORMS: Importer =
    Importer { name: "transforms.json", find, main_file: Path::to_owned, read };

/// In each folder, the file of the usual name; or else any others that are not for testing.
fn find(files: &[PathBuf]) -> Vec<PathBuf> {
    let usual =
        |path: &Path| USUAL_NAMES.into_iter().find(|name| path.with_file_name(name).is_file());
    let jsons = files.iter().filter(|path| io::extension(path) == "json");
    let (mut found, mut others): (Vec<_>, Vec<_>) =
        jsons.cloned().partition(|path| usual(path).is_some_and(|name| path.ends_with(name)));
    others.retain(|path| usual(path).is_none() && !is_for_testing(path));
    found.extend(files_like(&others, "json", |start| start.contains("\"transform_matrix\"")));
    found
}

fn is_for_testing(path: &Path) -> bool {
    ["_test.json", "_val.json"].iter().any(|end| lowercase_name(path).ends_with(end))
}

fn read(path: &Path) -> Result<Reconstruction> {
    let mut model = read_one(path)?;
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let test_file =
        name.strip_suffix("_train.json").map(|it| path.with_file_name(format!("{it}_test.json")));
    if let Some(test_file) = test_file.filter(|it| it.is_file()) {
        let test = match json::read::<Fields>(&test_file)?.contains_key("frames") {
            true => read_one(&test_file)?.images,
            false => Vec::new(),
        };
        let has_photos = |images: &[Image]| {
            let names = images.iter().map(|it| it.file.as_str());
            Finder::default().find_all(io::folder_of(path), names).iter().any(Option::is_some)
        };
        if test.is_empty() || has_photos(&model.images) && !has_photos(&test) {
            model.warnings.push(format!(
                "{} has no photos, so --eval holds out every 8th",
                test_file.display()
            ));
        } else {
            model.images.iter_mut().for_each(|image| image.held_out = Some(false));
            model
                .images
                .extend(test.into_iter().map(|image| Image { held_out: Some(true), ..image }));
        }
    }
    drop_shared_folders(&mut model.images);
    Ok(model)
}

/// A file's cameras in its own order, with no photos and no distortion. Those that give no size
/// of their own get `size`.
pub fn read_poses(path: &Path, size: glam::UVec2) -> Result<Vec<(String, Camera)>> {
    let camera = |Image { name, lens, pose: Pose { rotation, position }, .. }: Image| {
        let lens = lens.ok().map(|it| it.sized_by(size.as_dvec2()));
        let camera = lens.map(|it| Camera {
            rotation,
            position,
            size: it.size.as_uvec2(),
            focal: it.focal,
            centre: it.centre,
        });
        let impossible = || {
            format!("{}: the camera of {} is impossible", path.display(), io::excerpt(&name, 100))
        };
        let camera = camera.filter(Camera::is_sound).with_context(impossible)?;
        Ok((name, camera))
    };
    read_one(path)?.images.into_iter().map(camera).collect()
}

fn read_one(path: &Path) -> Result<Reconstruction> {
    let file: Transforms = json::read(path)?;
    let test = file.test_filenames.or(file.val_filenames).filter(|names| !names.is_empty());
    let test: Option<HashSet<_>> = test.map(|names| names.iter().map(|it| tidy(it)).collect());
    let image = |frame: &Frame| -> Result<Image> {
        let name = tidy(&frame.file_path);
        let intrinsics = Intrinsics { fields: [&frame.fields, &file.fields] };
        let lens = intrinsics.lens().with_context(|| io::excerpt(&name, 100))?;
        // A matrix with entries missing gives a pose that is not finite, and so is skipped.
        let entry = |row: usize, column: usize| {
            Some(frame.transform_matrix.as_ref()?.get(row)?.get(column)?.0)
        };
        let pose = Pose::from_opengl(|row, column| entry(row, column).unwrap_or(f64::NAN));
        Ok(Image {
            held_out: test.as_ref().map(|test| test.contains(&name)),
            mask: frame.mask_path.as_deref().map(tidy),
            ..Image::new(&name, lens.ok_or("it has no focal length".into()), pose)
        })
    };
    let images = || {
        ensure!(
            file.frames.len() as u64 <= MAX_PHOTOS,
            "it has more frames than the limit of {MAX_PHOTOS}"
        );
        file.frames.iter().map(image).collect()
    };
    let named =
        path.with_file_name(file.ply_file_path.as_deref().map_or("points3d.ply".into(), tidy));
    let is_lost = file.ply_file_path.is_some() && !named.is_file();
    let warnings =
        Vec::from_iter(is_lost.then(|| format!("the points' file {} is missing", named.display())));
    let mut clouds = vec![Cloud::new(named, read_point_cloud)];
    clouds.extend(USUAL_CLOUDS.map(|name| Cloud::guess(path.with_file_name(name))));
    clouds.retain(|cloud| cloud.path.is_file());
    let images = images().with_context(|| format!("cannot read {}", path.display()))?;
    Ok(Reconstruction { path: path.into(), images, clouds, warnings, ..Reconstruction::default() })
}

fn tidy(path: &str) -> String {
    path.replace('\\', "/").trim_start_matches("./").into()
}
