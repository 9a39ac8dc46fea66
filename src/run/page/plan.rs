//! The cameras and the points from above, and how many photos see each place.

use std::fmt::Write;

use anyhow::Result;
use glam::{DMat3, DVec2, DVec3};
use image::RgbImage;
use rayon::prelude::*;

use crate::core::io::{self, escaped};
use crate::core::{quantile, sample};
use crate::geometry::Camera;
use crate::scene::{Dataset, Point};

const SIDE: u32 = 600;
/// Pixels along a cell of the overlap.
const CELL: u32 = 8;
const MOST_POINTS: usize = 60_000;
/// From this many photos on, each colour. They differ in lightness too.
pub const OVERLAPS: [(usize, [u8; 3], &str); 4] = [
    (0, [180, 30, 40], "2 or fewer"),
    (3, [240, 150, 60], "3 or 4"),
    (5, [170, 215, 225], "5 to 8"),
    (9, [60, 120, 190], "9 or more"),
];

pub struct Plan<'a> {
    scene: &'a Dataset,
    /// From the world to right, down and up.
    axes: DMat3,
    middle: DVec2,
    /// Pixels for one of the scene's units.
    scale: f64,
}

pub fn picture_uri(picture: RgbImage, format: image::ImageFormat) -> Result<String> {
    let mut bytes = std::io::Cursor::new(Vec::new());
    io::encode_image(&mut bytes, &picture.into(), format)?;
    Ok(format!(
        "data:{};base64,{}",
        format.to_mime_type(),
        base64::Engine::encode(&base64::prelude::BASE64_STANDARD, bytes.get_ref())
    ))
}

impl<'a> Plan<'a> {
    /// With a geo-reference, north is at the top.
    pub fn new(scene: &'a Dataset, up: DVec3) -> Self {
        let right = DVec3::X.reject_from(up).try_normalize().unwrap_or(up.any_orthonormal_vector());
        let axes = DMat3::from_cols(right, right.cross(up), up).transpose();
        let flat = |position: DVec3| (axes * position).truncate();
        let end = |share: f64| {
            DVec2::from([0, 1].map(|axis| {
                quantile(sample(&scene.points, 5000).map(|it| flat(it.position)[axis]), share)
            }))
        };
        let places = scene.views.iter().map(|it| flat(it.camera.position));
        let places =
            places.chain([end(0.02), end(0.98)].into_iter().filter(|_| !scene.points.is_empty()));
        let (low, high) =
            places.fold((DVec2::MAX, DVec2::MIN), |(low, high), it| (low.min(it), high.max(it)));
        Self {
            scene,
            axes,
            middle: low.midpoint(high),
            scale: 0.92 * f64::from(SIDE) / (high - low).max_element().max(1e-9),
        }
    }

    fn pixel(&self, position: DVec3) -> DVec2 {
        ((self.axes * position).truncate() - self.middle) * self.scale + f64::from(SIDE) / 2.0
    }

    /// Each point that lies on the plan with its pixel, the lowest first.
    fn points(&self) -> Vec<(&Point, [u32; 2])> {
        let pixel = |it: &Point| {
            Some(self.pixel(it.position))
                .filter(|it| it.min(f64::from(SIDE - 1) - it).min_element() >= 0.0)
        };
        let mut points: Vec<_> = sample(&self.scene.points, MOST_POINTS)
            .filter_map(|it| Some((it, pixel(it)?.as_uvec2().into())))
            .collect();
        points
            .sort_by(|a, b| (self.axes * a.0.position).z.total_cmp(&(self.axes * b.0.position).z));
        points
    }

    fn svg(&self, picture: RgbImage, label: &str, over: &str) -> Result<String> {
        let uri = picture_uri(picture, image::ImageFormat::Png)?;
        let mut bar = String::new();
        if self.scene.geo.is_some() {
            let metres = 10f64.powf((150.0 / self.scale).log10().floor());
            write!(
                bar,
                r#"<path d="M12 588h{:.1}" stroke="black" stroke-width="3"/><text x="12" y="580">{metres} m; north is up</text>"#,
                metres * self.scale
            )?;
        }
        Ok(format!(
            r#"<svg viewBox="0 0 {SIDE} {SIDE}" role="img" aria-label="{label}"><image href="{uri}" width="{SIDE}" height="{SIDE}"/>{over}{bar}</svg>"#
        ))
    }

    /// The photos in `weak` are ringed.
    pub fn cameras(&self, weak: &[&str]) -> Result<String> {
        let mut picture = RgbImage::from_pixel(SIDE, SIDE, [255; 3].into());
        for (point, [x, y]) in self.points() {
            [(0, 0), (1, 0), (0, 1), (1, 1)]
                .iter()
                .for_each(|(right, down)| picture[(x + right, y + down)] = point.colour.into());
        }
        let mut marks = String::new();
        for view in self.scene.photos() {
            let (DVec2 { x, y }, ahead) =
                (self.pixel(view.camera.position), 9.0 * (self.axes * view.camera.forward()));
            let ring = if weak.contains(&view.photo_name()) {
                format!(r#"<circle class="weak" cx="{x:.1}" cy="{y:.1}" r="9"/>"#)
            } else {
                String::new()
            };
            let name = escaped(view.photo_name());
            write!(
                marks,
                r#"<g class="camera"><title>{name}</title><circle cx="{x:.1}" cy="{y:.1}" r="4"/><path d="M{x:.1} {y:.1}l{:.1} {:.1}"/>{ring}</g>"#,
                ahead.x, ahead.y
            )?;
        }
        self.svg(picture, "The cameras and the points from above", &marks)
    }

    /// Each cell counts the photos that saw any of its points: by their tracks, or else by the
    /// frusta.
    pub fn overlap(&self) -> Result<String> {
        let (cells, has_tracks) =
            (SIDE / CELL, self.scene.points.iter().any(|it| !it.track.photos().is_empty()));
        let mut members = vec![Vec::new(); (cells * cells) as usize];
        self.points().into_iter().for_each(|(point, [x, y])| {
            members[(y / CELL * cells + x / CELL) as usize].push(point)
        });
        let cameras: Vec<Camera> = self.scene.views.iter().map(|it| it.camera).collect();
        let count = |points: &Vec<&Point>| match has_tracks {
            true => {
                let photos: std::collections::BTreeSet<_> =
                    points.iter().flat_map(|it| it.track.photos()).collect();
                points.first().map(|_| photos.len())
            }
            false => points
                .last()
                .map(|point| cameras.iter().filter(|it| it.sees(point.position).is_some()).count()),
        };
        let counts: Vec<_> = members.par_iter().map(count).collect();
        let colour = |x: u32, y: u32| {
            let count = counts[(y / CELL * cells + x / CELL) as usize];
            count
                .and_then(|count| OVERLAPS.iter().rfind(|it| it.0 <= count))
                .map_or([255; 3], |it| it.1)
                .into()
        };
        self.svg(RgbImage::from_fn(SIDE, SIDE, colour), "How many photos see each place", "")
    }
}
