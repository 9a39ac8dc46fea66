//! Finding each photo's depth map, and reading it as its view's camera sees it.

use std::io::Cursor;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use exr::prelude::{ReadChannels, ReadLayers};
use glam::UVec2;
use image::{DynamicImage, ImageBuffer, ImageFormat, Rgb};
use tiff::decoder::DecodingResult;

use super::decode::decode;
use super::view::View;
use crate::core::io;
use crate::core::raster::places;
use crate::geometry::Camera;
use crate::scene::names::{Finder, stem};

const MAX_PIXELS: u64 = 100_000_000;
/// Networks pad or crop a few pixels, so a map's shape may differ from its photo's by this share.
const SHAPE_SLACK: f64 = 0.03;

/// Numbers of any meaning, row by row, with zeros for holes.
#[derive(Clone)]
pub struct DepthMap {
    pub camera: Camera,
    pub values: Vec<f32>,
    /// Whether the file held whole numbers, which sensors use for millimetres.
    pub is_whole: bool,
}

impl DepthMap {
    pub fn at(&self, pixel: glam::DVec2) -> Option<f64> {
        let value = self.values[pixel.y as usize * self.camera.size.x as usize + pixel.x as usize];
        (value > 0.0).then_some(value.into())
    }
}

/// The file in `folder` for each view's photo, under that photo's name or as sensors' apps name it.
pub fn find_depths(folder: &Path, views: &[&View]) -> Result<Vec<Option<PathBuf>>> {
    ensure!(folder.is_dir(), "{} is not a folder of depth maps", folder.display());
    let spellings: [fn(&str) -> String; 4] = [
        |stem| format!("{stem}.depth.png"),
        |stem| format!("{stem}_depth.png"),
        |stem| format!("{}.png", stem.replace("color", "depth").replace("rgb", "depth")),
        |stem| format!("{stem}.png"),
    ];
    let photos: Vec<_> = views.chunk_by(|a, b| a.shares_photo(b)).collect();
    let (mut finder, mut found) = (Finder::default(), vec![None; photos.len()]);
    for spell in spellings {
        let names: Vec<_> = photos.iter().map(|it| spell(stem(it[0].photo_name()))).collect();
        let files = finder.find_all(folder, names.iter().map(String::as_str));
        found = found.into_iter().zip(files).map(|(before, file)| before.or(file)).collect();
    }
    ensure!(
        found.iter().any(Option::is_some),
        "{} holds no depth map that is named as a photo is, such as {}.png",
        folder.display(),
        stem(views[0].photo_name())
    );
    Ok(photos.iter().zip(found).flat_map(|(views, file)| vec![file; views.len()]).collect())
}

/// A file's size and numbers, and whether they are whole.
fn decode_depths(file: &[u8]) -> Result<(UVec2, Vec<f32>, bool)> {
    let within_limits = |size: UVec2| {
        let fits = (1..=MAX_PIXELS).contains(&size.as_u64vec2().element_product());
        ensure!(fits, "it is {}×{}, and the limit is {MAX_PIXELS} pixels", size.x, size.y);
        Ok(size)
    };
    // The general decoder reads floats only as colours.
    let format = image::guess_format(file)?;
    if format == ImageFormat::OpenExr {
        let headers = exr::meta::MetaData::read_from_buffered(Cursor::new(file), false)?.headers;
        let sizes =
            headers.iter().map(|it| UVec2::new(it.layer_size.0 as u32, it.layer_size.1 as u32));
        let size = sizes.map(within_limits).collect::<Result<Vec<_>>>()?[0];
        let flat = exr::prelude::read().no_deep_data().largest_resolution_level().all_channels();
        let image = flat.first_valid_layer().all_attributes().from_buffered(Cursor::new(file))?;
        let channels = &image.layer_data.channel_data.list;
        let named = |end: &str| {
            channels.iter().find(|it| it.name.to_string().to_lowercase().ends_with(end))
        };
        let channel = ["z", "depth", "y", "r"].into_iter().find_map(named).or(channels.first());
        let values: Vec<_> =
            channel.context("it has no channel")?.sample_data.values_as_f32().collect();
        ensure!(values.len() == size.element_product() as usize, "its channel is subsampled");
        return Ok((size, values, false));
    }
    if format == ImageFormat::Tiff {
        let mut tiff = tiff::decoder::Decoder::new(Cursor::new(file))?;
        let size = within_limits(tiff.dimensions()?.into())?;
        if matches!(tiff.colortype()?, tiff::ColorType::Gray(32 | 64)) {
            return match tiff.read_image()? {
                DecodingResult::F32(values) => Ok((size, values, false)),
                DecodingResult::F64(values) => {
                    Ok((size, values.iter().map(|&it| it as f32).collect(), false))
                }
                _ => bail!("its numbers are neither floats nor of 16 bits"),
            };
        }
    }
    let picture = decode(file)?.picture;
    let size = within_limits(UVec2::new(picture.width(), picture.height()))?;
    let is_whole = picture.color().bytes_per_pixel() < 4 * picture.color().channel_count();
    let colours = picture.into_rgb32f();
    let is_grey = colours.pixels().all(|Rgb([red, green, _])| red.to_bits() == green.to_bits());
    ensure!(is_grey, "it is a colour picture: save the depths themselves, not a preview of them");
    // Sensors mark a hole with the largest number as well as with zero.
    let number = |level: f32| if is_whole { (level * 65_535.0).round() % 65_535.0 } else { level };
    Ok((size, colours.pixels().map(|it| number(it[0])).collect(), is_whole))
}

impl View {
    /// Its photo's depth map, at no more than `most_pixels`, and no finer than the file or the
    /// view.
    pub(crate) fn load_depths(&self, path: &Path, most_pixels: usize) -> Result<DepthMap> {
        io::reading(path, |_| {
            let (size, values, is_whole) = decode_depths(&std::fs::read(path)?)?;
            let fits = |size: UVec2| {
                let ratios = size.as_dvec2() / self.source.size.as_dvec2();
                (ratios.x / ratios.y).ln().abs() < SHAPE_SLACK
            };
            let stored = ImageBuffer::from_fn(size.x, size.y, |x, y| {
                Rgb([values[(y * size.x + x) as usize]; 3])
            });
            let mut stored = DynamicImage::from(stored);
            if !fits(size) {
                stored.apply_orientation(self.orientation);
            }
            let stored = stored.into_rgb32f();
            let (size, photo) = (UVec2::from(stored.dimensions()), self.source.size);
            ensure!(
                fits(size),
                "it is {}×{}, another shape than its photo's {}×{}",
                size.x,
                size.y,
                photo.x,
                photo.y
            );

            let (ratios, locate) = (size.as_dvec2() / photo.as_dvec2(), self.locator());
            let shrink = (most_pixels as f64 / self.camera.pixels() as f64).sqrt();
            let canvas = self.camera.size.as_dvec2() * ratios.x.min(shrink).min(1.0);
            let camera = self.camera.resized(canvas.as_uvec2().max(UVec2::ONE));
            // Blending across an edge would invent depths, so each pixel takes the nearest.
            let value = |pixel: UVec2| {
                let slope = (pixel.as_dvec2() + 0.5 - camera.centre) / camera.focal;
                let at = (locate(slope)? * ratios).as_uvec2().min(size - 1);
                // A wide photo has no one axis, so its depths are distances.
                let length = if self.face.is_some() { slope.extend(1.0).length() } else { 1.0 };
                Some(stored[(at.x, at.y)][0] / length as f32)
                    .filter(|it| it.is_normal() && *it > 0.0)
            };
            let values = places(camera.size).map(|it| value(it).unwrap_or(0.0));
            Ok(DepthMap { camera, values: values.collect(), is_whole })
        })
    }
}
