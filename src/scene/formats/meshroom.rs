//! Meshroom's cameras.sfm: AliceVision's JSON, whose numbers are strings.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use glam::DVec2;
use serde::Deserialize;
use serde_json::Value;

use super::json::{self, Number, plain};
use super::project::{NOT_ALIGNED, clouds_beside, drop_shared_folders, files_like, rotation};
use crate::geometry::{Distortion, Lens, Pose, Projection};
use crate::scene::folders::lowercase_name;
use crate::scene::points::Point;
use crate::scene::reconstruction::{Cloud, IMPORTERS, Image, Importer, Reconstruction};

const EXPORT_POINTS: &str = "the model has no points, which would give better splats. Meshroom keeps them in \
     sfm.abc: export them with a ConvertSfMFormat node, as .sfm or .ply, and put that beside cameras.sfm";

#[linkme::distributed_slice(IMPORTERS)]
static MESHROOM: Importer = Importer { name: "meshroom", find, main_file: Path::to_owned, read };

#[derive(Deserialize)]
struct Scene {
    version: [Number; 3],
    views: Vec<View>,
    intrinsics: Vec<Value>,
    #[serde(default)]
    poses: Vec<Placed>,
    #[serde(default)]
    rigs: Vec<Rig>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct View {
    path: String,
    pose_id: Option<Number>,
    intrinsic_id: Option<Number>,
    rig_id: Option<Number>,
    sub_pose_id: Option<Number>,
    /// Meshroom spells it this way.
    is_pose_independant: Option<Value>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Placed {
    pose_id: Number,
    pose: Locked,
}

#[derive(Deserialize)]
struct Locked {
    transform: Transform,
}

#[derive(Deserialize)]
struct Transform {
    /// World to camera, by columns.
    rotation: [Number; 9],
    center: [Number; 3],
}

impl Transform {
    fn get(&self) -> Pose {
        Pose {
            rotation: rotation(plain(self.rotation)).transpose(),
            position: plain(self.center).into(),
        }
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Rig {
    rig_id: Number,
    sub_poses: Vec<SubPose>,
}

#[derive(Deserialize)]
struct SubPose {
    pose: Transform,
}

#[derive(Deserialize)]
struct Structure {
    #[serde(default)]
    structure: Vec<Landmark>,
}

#[derive(Deserialize)]
struct Landmark {
    #[serde(rename = "X")]
    position: [Number; 3],
    color: Option<[Number; 3]>,
}

/// The files from before the alignment have no poses.
fn find(files: &[PathBuf]) -> Vec<PathBuf> {
    let lists_views =
        |start: &str| start.contains("\"viewId\"") && start.contains("\"intrinsicId\"");
    let mut found =
        [files_like(files, "sfm", |_| true), files_like(files, "json", lists_views)].concat();
    found.retain(|path| {
        !["camerainit.sfm", "viewpoints.sfm"].contains(&lowercase_name(path).as_str())
    });
    found
}

fn read(path: &Path) -> Result<Reconstruction> {
    let scene: Scene = json::read(path)?;
    let (version, id) = (plain(scene.version), |number: Number| number.0 as u64);
    let lens = |it: &Value| Some((Number::of(&it["intrinsicId"])? as u64, lens(it, version)));
    let lenses: HashMap<_, _> = scene.intrinsics.iter().filter_map(lens).collect();
    let poses: HashMap<_, _> =
        scene.poses.iter().map(|it| (id(it.pose_id), it.pose.transform.get())).collect();
    let pose = |view: &View| {
        let &Pose { rotation, position } = poses.get(&id(view.pose_id?))?;
        let is_in_rig = view
            .is_pose_independant
            .as_ref()
            .is_some_and(|it| it == "false" || it == "0" || it == false);
        let Some(rig) = view.rig_id.filter(|_| is_in_rig) else {
            return Some(Pose { rotation, position });
        };
        let rig = scene.rigs.iter().find(|it| id(it.rig_id) == id(rig))?;
        let in_rig = rig.sub_poses.get(id(view.sub_pose_id?) as usize)?.pose.get();
        let position = position + rotation.transpose() * in_rig.position;
        Some(Pose { rotation: in_rig.rotation * rotation, position })
    };
    let image =
        |view: &View| match (pose(view), view.intrinsic_id.and_then(|it| lenses.get(&id(it)))) {
            (Some(pose), Some(lens)) => Image::new(&view.path, lens.clone(), pose),
            _ => Image::unposed(&view.path, NOT_ALIGNED),
        };
    let mut images: Vec<_> = scene.views.iter().map(image).collect();
    drop_shared_folders(&mut images);
    let clouds =
        [Cloud::new(path.into(), read_points)].into_iter().chain(clouds_beside(path)).collect();
    Ok(Reconstruction {
        path: path.into(),
        images,
        clouds,
        without_points: Some(EXPORT_POINTS),
        ..Reconstruction::default()
    })
}

fn read_points(path: &Path) -> Result<Vec<Point>> {
    let point = |it: Landmark| json::point(it.position, it.color);
    Ok(json::read::<Structure>(path)?.structure.into_iter().map(point).collect())
}

fn lens(intrinsic: &Value, version: [f64; 3]) -> Result<Lens, String> {
    // An empty list is written as an empty string.
    let list = |key: &str| match &intrinsic[key] {
        Value::Array(values) => {
            values.iter().map(|it| Number::of(it).unwrap_or(f64::NAN)).collect()
        }
        Value::Null => Vec::new(),
        one => Vec::from_iter(Number::of(one)),
    };
    let pair = |key| list(key).first().copied().zip(list(key).last().copied()).map(DVec2::from);
    let number = |key| pair(key).map_or(f64::NAN, |it| it.x);
    let size = DVec2::new(number("width"), number("height"));
    let in_millimetres = || DVec2::splat(number("focalLength") * size.x / number("sensorWidth"));
    let focal = pair("pxFocalLength").unwrap_or_else(in_millimetres);
    if (number("pixelRatio") - 1.0).abs() > 1e-4 {
        return Err(
            "its pixels are not square, which Meshroom's versions record in different ways".into(),
        );
    }
    let corner = if version < [1.0, 2.0, 1.0] { DVec2::ZERO } else { size / 2.0 };
    let centre = pair("principalPoint").map_or(size / 2.0, |it| corner + it);

    let name = |key: &str| intrinsic[key].as_str().filter(|it| *it != "none");
    let kind = match (name("type").unwrap_or("pinhole"), name("undistortionType")) {
        (_, Some(undistortion)) => undistortion,
        ("pinhole", None) => name("distortionType").unwrap_or("pinhole"),
        (kind, None) => kind,
    };
    let distortion = match (kind, &list("distortionParams")[..]) {
        ("pinhole", _) => Distortion::default(),
        ("radial1" | "radial3" | "radialk1" | "radialk3", radial) => {
            Distortion::brown(radial, [0.0; 2])
        }
        ("brown", &[k1, k2, k3, p1, p2]) => Distortion::brown(&[k1, k2, k3], [p1, p2]),
        ("fisheye" | "fisheye4", radial) => Distortion::brown(radial, [0.0; 2]).fisheye(),
        ("fisheye1", &[omega]) => {
            Distortion { projection: Projection::Fov { omega }, ..Default::default() }
        }
        _ => return Err(format!("its lens model {kind:.40} cannot be read")),
    };
    Ok(Lens::new(size, focal, centre, distortion))
}
