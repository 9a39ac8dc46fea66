//! transforms.json, as nerfstudio, instant-ngp and the Blender scenes write it.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use glam::DVec2;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::json::{self, Number};
use super::project::{drop_shared_folders, files_like};
use crate::camera::pose_from_opengl;
use crate::dataset::distortion::Distortion;
use crate::dataset::folders::lowercase_name;
use crate::dataset::lens::{Lens, LensModel, Measure};
use crate::dataset::names::Finder;
use crate::dataset::options::Rules;
use crate::dataset::points::read_point_cloud;
use crate::dataset::reconstruction::{
    Cloud, IMPORTERS, Image, Importer, MAX_PHOTOS, Reconstruction,
};
use crate::io;

const USUAL_NAMES: [&str; 2] = ["transforms_train.json", "transforms.json"];
const USUAL_CLOUDS: [&str; 3] = ["sparse_pc.ply", "points3D.ply", "points.ply"];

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

fn read(path: &Path, rules: Rules) -> Result<Reconstruction> {
    let mut model = read_one(path, rules)?;
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let test_file =
        name.strip_suffix("_train.json").map(|it| path.with_file_name(format!("{it}_test.json")));
    if let Some(test_file) = test_file.filter(|it| it.is_file()) {
        let test = match json::read::<Fields>(&test_file)?.contains_key("frames") {
            true => read_one(&test_file, rules)?.images,
            false => Vec::new(),
        };
        let has_photos = |images: &[Image]| {
            let names = images.iter().map(|it| it.file.as_str());
            Finder::default().find_all(io::folder_of(path), names).iter().any(Option::is_some)
        };
        if rules == Rules::Current
            && (test.is_empty() || has_photos(&model.images) && !has_photos(&test))
        {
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

fn read_one(path: &Path, rules: Rules) -> Result<Reconstruction> {
    let file: Transforms = json::read(path)?;
    let test = file.test_filenames.or(file.val_filenames).filter(|names| !names.is_empty());
    let test: Option<HashSet<_>> = test.map(|names| names.iter().map(|it| tidy(it)).collect());
    let image = |frame: &Frame| -> Result<Image> {
        let name = tidy(&frame.file_path);
        let intrinsics = Intrinsics { fields: [&frame.fields, &file.fields], rules };
        let lens = intrinsics.lens().with_context(|| io::excerpt(&name, 100))?;
        // A matrix with entries missing gives a pose that is not finite, and so is skipped.
        let entry = |row: usize, column: usize| {
            Some(frame.transform_matrix.as_ref()?.get(row)?.get(column)?.0)
        };
        let pose = pose_from_opengl(|row, column| entry(row, column).unwrap_or(f64::NAN));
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

struct Intrinsics<'a> {
    /// The frame's, and the file's.
    fields: [&'a Fields; 2],
    rules: Rules,
}

impl Intrinsics<'_> {
    fn field(&self, key: &str) -> Option<&Value> {
        self.fields.into_iter().find_map(|it| it.get(key).filter(|it| !it.is_null()))
    }

    fn number(&self, key: &str) -> Result<Option<f64>> {
        let parse = |value| Number::of(value).with_context(|| format!("{key} is not a number"));
        self.field(key).map(parse).transpose()
    }

    fn pair(&self, x: &str, y: &str) -> Result<Option<DVec2>> {
        Ok(self.number(x)?.zip(self.number(y)?).map(DVec2::from))
    }

    fn lens(&self) -> Result<Option<Lens>> {
        let name =
            self.field("camera_model").and_then(Value::as_str).unwrap_or("OPENCV").to_uppercase();
        let is_set = |key| self.field(key) == Some(&Value::Bool(true));
        let (stated, centre) = (self.pair("w", "h")?, self.pair("cx", "cy")?);
        if ["EQUIRECTANGULAR", "SPHERICAL"].contains(&name.as_str()) || is_set("equirectangular") {
            return Ok(Some(Lens::panorama(stated.unwrap_or(DVec2::new(2.0, 1.0)))));
        }
        let (model, distortion) =
            self.distortion(&name, name.contains("FISHEYE") || is_set("is_fisheye"))?;

        let size = stated.or(centre.map(|centre| 2.0 * centre));
        let from_angle = |key, side: f64| {
            anyhow::Ok(self.number(key)?.map(|angle| 0.5 * side / (0.5 * angle).tan()))
        };
        let DVec2 { x: width, y: height } = size.unwrap_or(DVec2::ONE);
        let (by_x, by_y) =
            (from_angle("camera_angle_x", width)?, from_angle("camera_angle_y", height)?);
        let (focal_x, focal_y) = (self.number("fl_x")?, self.number("fl_y")?);
        let both = |x: Option<f64>, y: Option<f64>| x.or(y).zip(y.or(x)).map(DVec2::from);
        let lens = match size {
            Some(size) => {
                let centre = [("cx", width), ("cy", height)]
                    .map(|(key, side)| anyhow::Ok(self.number(key)?.unwrap_or(side / 2.0)));
                let ([cx, cy], is_own) = (centre, stated.is_some() || self.rules == Rules::First);
                let (centre, measure) =
                    (DVec2::new(cx?, cy?), if is_own { Measure::Own } else { Measure::Guessed });
                both(focal_x.or(by_x), focal_y.or(by_y))
                    .map(|focal| Lens { measure, ..Lens::new(size, focal, centre, distortion) })
            }
            None => {
                let measures = [
                    (Measure::Width, both(by_x, None)),
                    (Measure::Height, both(by_y, None)),
                    (Measure::Pixels, both(focal_x, focal_y)),
                ];
                measures.into_iter().find_map(|(measure, focal)| {
                    Some(Lens::measured(measure, focal?, DVec2::ZERO, distortion))
                })
            }
        };
        Ok(lens.map(|lens| Lens {
            model: if distortion.is_none() { lens.model } else { model },
            ..lens
        }))
    }

    /// Also returns the name of the nearest model of COLMAP's.
    fn distortion(&self, name: &str, is_fisheye: bool) -> Result<(&'static str, Distortion)> {
        let listed = self.field("distortion_params").filter(|_| self.rules == Rules::Current);
        let listed =
            listed.map(Vec::<Number>::deserialize).transpose().context("distortion_params")?;
        let terms = |keys: &[&str]| -> Result<Vec<f64>> {
            let term = |(index, key)| match &listed {
                Some(listed) => Ok(listed.get(index).map_or(0.0, |it: &Number| it.0)),
                None => Ok(self.number(key)?.unwrap_or(0.0)),
            };
            keys.iter().copied().enumerate().map(term).collect()
        };
        let colmap = |model: &'static str, terms: &[f64]| {
            let lens = LensModel::named(model)?.lens(DVec2::ONE, &[&[1.0; 4], terms].concat())?;
            Ok((model, lens.distortion))
        };
        if name == "FISHEYE624" {
            let keys = ["k1", "k2", "k3", "k4", "k5", "k6", "p1", "p2", "s1", "s2", "s3", "s4"];
            return colmap("RAD_TAN_THIN_PRISM_FISHEYE", &terms(&keys)?);
        }
        if name != "PERSPECTIVE" {
            LensModel::named(name)?;
        }
        let &[k1, k2, k3, k4, p1, p2, k5, k6] =
            &terms(&["k1", "k2", "k3", "k4", "p1", "p2", "k5", "k6"])?[..]
        else {
            unreachable!("there is a term for each key")
        };
        // nerfstudio's k4 multiplies r⁸. OpenCV's divides, and comes with k5 and k6.
        let is_opencv = listed.is_none() && (name == "FULL_OPENCV" || k5 != 0.0 || k6 != 0.0);
        if is_fisheye {
            colmap("OPENCV_FISHEYE", &[k1, k2, k3, k4])
        } else if is_opencv || self.rules == Rules::First {
            colmap("FULL_OPENCV", &[k1, k2, p1, p2, k3, k4, k5, k6])
        } else {
            Ok(("FULL_OPENCV", Distortion::brown(&[k1, k2, k3, k4], [p1, p2])))
        }
    }
}
