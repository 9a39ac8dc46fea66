//! Cameras in JSON: the reference 3DGS cameras.json, and nerfstudio's camera paths.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use glam::{DMat3, DVec2, DVec3, UVec2};
use serde::{Deserialize, Serialize};

use super::camera::Camera;
use super::pose::Pose;
use crate::core::io;

/// `cx` and `cy` are our addition.
#[derive(Serialize, Deserialize)]
struct Entry {
    id: usize,
    img_name: String,
    width: u32,
    height: u32,
    position: DVec3,
    /// Camera to world, by rows.
    rotation: [[f64; 3]; 3],
    fx: f64,
    fy: f64,
    cx: Option<f64>,
    cy: Option<f64>,
}

/// Cameras with their photos' names, in that order. It is stored as a `cameras.json`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Vec<Entry>", into = "Vec<Entry>")]
pub struct NamedCameras(pub Vec<(String, Camera)>);

impl NamedCameras {
    pub fn get(&self, name: &str) -> Option<&Camera> {
        Some(&self.0[self.0.binary_search_by(|it| it.0.as_str().cmp(name)).ok()?].1)
    }

    pub fn poses(&self) -> Vec<(String, Pose)> {
        self.0.iter().map(|(name, camera)| (name.clone(), camera.pose())).collect()
    }
}

impl<Name: Into<String>> FromIterator<(Name, Camera)> for NamedCameras {
    fn from_iter<T: IntoIterator<Item = (Name, Camera)>>(cameras: T) -> Self {
        let mut cameras: Vec<_> = cameras.into_iter().map(|(name, it)| (name.into(), it)).collect();
        cameras.sort_by(|a, b| a.0.cmp(&b.0));
        Self(cameras)
    }
}

impl From<NamedCameras> for Vec<Entry> {
    fn from(cameras: NamedCameras) -> Self {
        let entry = |(id, (name, camera)): (usize, (String, Camera))| Entry {
            id,
            img_name: name,
            width: camera.size.x,
            height: camera.size.y,
            position: camera.position,
            rotation: camera.rotation.to_cols_array_2d(),
            fx: camera.focal.x,
            fy: camera.focal.y,
            cx: Some(camera.centre.x),
            cy: Some(camera.centre.y),
        };
        cameras.0.into_iter().enumerate().map(entry).collect()
    }
}

impl TryFrom<Vec<Entry>> for NamedCameras {
    type Error = anyhow::Error;

    fn try_from(entries: Vec<Entry>) -> Result<Self> {
        let camera = |it: Entry| {
            let size = UVec2::new(it.width, it.height);
            let camera = Camera {
                rotation: DMat3::from_cols_array_2d(&it.rotation),
                position: it.position,
                size,
                focal: DVec2::new(it.fx, it.fy),
                centre: it.cx.zip(it.cy).map_or(size.as_dvec2() / 2.0, DVec2::from),
            };
            ensure!(camera.is_sound(), "the camera of {} is impossible", it.img_name);
            Ok((it.img_name, camera))
        };
        entries.into_iter().map(camera).collect()
    }
}

#[derive(Deserialize)]
struct CameraPath {
    render_width: f64,
    render_height: f64,
    camera_path: Vec<PathFrame>,
    camera_type: Option<String>,
    fps: Option<f64>,
    seconds: Option<f64>,
}

#[derive(Deserialize)]
struct PathFrame {
    camera_to_world: [f64; 16],
    /// Vertical, in degrees.
    fov: f64,
}

pub struct Flight {
    pub cameras: Vec<Camera>,
    pub fps: Option<f64>,
    pub is_panorama: bool,
}

/// Reads a nerfstudio path.
pub fn read_path(path: &Path, size: Option<UVec2>) -> Result<Flight> {
    let file: CameraPath = io::read_json(path)?;
    let kind = file.camera_type.as_deref().unwrap_or("perspective").to_lowercase();
    let is_panorama = kind == "equirectangular";
    let cameras = || {
        ensure!(
            is_panorama || kind == "perspective",
            "its camera_type is {kind:.40}, not perspective or equirectangular"
        );
        ensure!(!file.camera_path.is_empty(), "its camera_path is empty");
        let size = size.unwrap_or(DVec2::new(file.render_width, file.render_height).as_uvec2());
        let camera = |(index, frame): (usize, &PathFrame)| {
            let pose = Pose::from_opengl(|row, column| frame.camera_to_world[4 * row + column]);
            let camera = Camera::with_fov(pose, size, frame.fov.to_radians());
            ensure!(
                camera.is_sound(),
                "frame {index} has an impossible size, field of view or pose"
            );
            Ok(camera)
        };
        file.camera_path.iter().enumerate().map(camera).collect::<Result<Vec<_>>>()
    };
    let cameras = cameras().with_context(|| format!("cannot use {}", path.display()))?;
    let fps = file.fps.or(file.seconds.map(|seconds| cameras.len() as f64 / seconds));
    Ok(Flight { cameras, fps: fps.filter(|fps| fps.is_normal() && *fps > 0.0), is_panorama })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{damage, put};

    #[test]
    fn cameras_json_holds_camera_to_world_rows_and_reads_back() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("cameras.json");
        let camera =
            Camera::look_at(DVec3::ONE, DVec3::new(2.0, 1.0, 1.0), DVec3::Z, UVec2::new(8, 6), 1.0);
        io::write_json(&path, &NamedCameras::from_iter([("a.jpg", camera)])).unwrap();
        let read = || io::read_json::<NamedCameras>(&path);
        let entries: Vec<Entry> = io::read_json(&path).unwrap();
        assert_eq!(entries[0].rotation.map(|row| row[2]), [1.0, 0.0, 0.0]);
        assert_eq!(read().unwrap().0, [("a.jpg".into(), camera)]);
        damage(&path, "cameras.json", || read().map(drop));
    }

    #[test]
    fn reads_a_nerfstudio_path() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("path.json");
        let frame = r#"{"camera_to_world": [1,0,0,5, 0,0,-1,6, 0,1,0,7, 0,0,0,1], "fov": 90}"#;
        put(
            &path,
            format!(
                r#"{{"render_width": 80.0, "render_height": 60, "seconds": 0.5, "camera_path": [{frame}]}}"#
            ),
        );
        let Flight { cameras, fps, .. } = read_path(&path, None).unwrap();
        let camera = cameras[0];
        assert_eq!(
            (camera.position, camera.forward(), camera.up()),
            (DVec3::new(5.0, 6.0, 7.0), DVec3::Y, DVec3::Z)
        );
        assert!(camera.focal.abs_diff_eq(DVec2::splat(30.0), 1e-9) && fps == Some(2.0));
        damage(&path, "path.json", || read_path(&path, None).map(drop));
    }
}
