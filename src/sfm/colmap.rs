//! Writing a model as COLMAP's cameras.bin, images.bin and points3D.bin.

use std::io::Write;
use std::path::Path;

use anyhow::Result;
use glam::{DQuat, DVec2};

use super::mapper::{Model, Point};
use super::shot::Shot;
use crate::core::io;
use crate::geometry::{Lens, Projection};

const PINHOLE: u32 = 1;
const OPENCV: u32 = 4;
const OPENCV_FISHEYE: u32 = 5;
const FULL_OPENCV: u32 = 6;
const EQUIRECTANGULAR: u32 = 17;

/// A point's mean reprojection error, in the photos' own pixels.
pub fn point_error(model: &Model, shots: &[Shot], point: &Point) -> f64 {
    let errors = point
        .track
        .iter()
        .map(|seen| model.cameras.error(point.position, seen) * shots[seen.photo()].reduction);
    errors.sum::<f64>() / point.track.len() as f64
}

/// Ids count from 1. A photo lists only the keypoints that show a point.
pub fn write(model: &Model, shots: &[Shot], folder: &Path) -> Result<()> {
    // COLMAP's cameras have one size each.
    let key = |photo: usize| (model.cameras.calibration_of[photo], shots[photo].size.to_array());
    let mut cameras: Vec<_> = model.cameras.placed().map(|(photo, _)| photo).collect();
    cameras.sort_by_key(|&photo| key(photo));
    cameras.dedup_by_key(|photo| key(*photo));
    io::writing(&folder.join("cameras.bin"), |out| {
        put(out, (cameras.len() as u64).to_le_bytes())?;
        for (id, &photo) in (1u32..).zip(&cameras) {
            let (kind, parameters) = parameters(model.cameras.lens(photo), &shots[photo]);
            put(out, [id, kind].map(u32::to_le_bytes).as_flattened())?;
            put(
                out,
                shots[photo].size.to_array().map(|it| u64::from(it).to_le_bytes()).as_flattened(),
            )?;
            put_floats(out, &parameters)?;
        }
        Ok(())
    })?;

    let mut listed = vec![Vec::new(); shots.len()];
    io::writing(&folder.join("points3D.bin"), |out| {
        put(out, (model.points.len() as u64).to_le_bytes())?;
        for (id, point) in (1u64..).zip(&model.points) {
            let colours =
                point.track.iter().map(|seen| shots[seen.photo()].colours[usize::from(seen.index)]);
            let colour = colours.map(|it| glam::U8Vec3::from(it).as_uvec3()).sum::<glam::UVec3>()
                / point.track.len() as u32;
            put(out, id.to_le_bytes())?;
            put_floats(out, &point.position.to_array())?;
            put(out, colour.as_u8vec3().to_array())?;
            put_floats(out, &[point_error(model, shots, point)])?;
            put(out, (point.track.len() as u64).to_le_bytes())?;
            for seen in &point.track {
                let list = &mut listed[seen.photo()];
                put(out, [seen.photo + 1, list.len() as u32].map(u32::to_le_bytes).as_flattened())?;
                list.push((seen.keypoint.pixel, id));
            }
        }
        Ok(())
    })?;

    io::writing(&folder.join("images.bin"), |out| {
        put(out, (model.placed_count() as u64).to_le_bytes())?;
        for (photo, pose) in model.cameras.placed() {
            let (shot, [x, y, z, w]) =
                (&shots[photo], DQuat::from_mat3(&pose.rotation).normalize().to_array());
            let camera = cameras.partition_point(|&other| key(other) <= key(photo)) as u32;
            put(out, (photo as u32 + 1).to_le_bytes())?;
            put_floats(out, &[w, x, y, z])?;
            put_floats(out, &(pose.rotation * -pose.position).to_array())?;
            put(out, camera.to_le_bytes())?;
            put(out, format!("{}\0", shot.source.name))?;
            put(out, (listed[photo].len() as u64).to_le_bytes())?;
            for (pixel, id) in &listed[photo] {
                put_floats(out, &in_photo(pixel.as_dvec2(), shot).to_array())?;
                put(out, id.to_le_bytes())?;
            }
        }
        Ok(())
    })
}

fn in_photo(pixel: DVec2, shot: &Shot) -> DVec2 {
    pixel * shot.reduction + shot.size.as_dvec2() / 2.0
}

fn parameters(lens: &Lens, shot: &Shot) -> (u32, Vec<f64>) {
    let pinhole = [lens.focal * shot.reduction, in_photo(lens.centre, shot)];
    let (radial, k3) = (lens.radial().truncate(), DVec2::X * lens.radial().z);
    let tangential = DVec2::new(lens.distortion.tangential.y, lens.distortion.tangential.x);
    let (kind, terms): (_, &[_]) = match (lens.projection(), radial) {
        (Projection::Equirectangular, _) => {
            return (EQUIRECTANGULAR, shot.size.as_dvec2().to_array().into());
        }
        (Projection::Equidistant, radial) => (OPENCV_FISHEYE, &[radial, DVec2::ZERO]),
        _ if k3 != DVec2::ZERO => (FULL_OPENCV, &[radial, tangential, k3, DVec2::ZERO]),
        (_, DVec2::ZERO) => (PINHOLE, &[]),
        (_, radial) => (OPENCV, &[radial, DVec2::ZERO]),
    };
    (kind, pinhole.iter().chain(terms).flat_map(DVec2::to_array).collect())
}

fn put(out: &mut impl Write, bytes: impl AsRef<[u8]>) -> Result<()> {
    Ok(out.write_all(bytes.as_ref())?)
}

fn put_floats(out: &mut impl Write, numbers: &[f64]) -> Result<()> {
    numbers.iter().try_for_each(|number| put(out, number.to_le_bytes()))
}
