//! From a file on disk to the pixels that a pinhole camera would have seen.

use std::path::Path;

use anyhow::{Context, Result};
use fast_image_resize::PixelType;
use glam::{DVec2, UVec2};
use image::metadata::Orientation::NoTransforms;
use image::{DynamicImage, GenericImageView};

use super::decode::decode_photo;
use super::downscale::reduced;
use super::mask_pixels::{decode_mask, decode_undistorted_mask};
use super::photo::{Distorted, Photo};
use super::resample::{WHOLLY, resize};
use super::undistort::undistort;
use super::undistorter::Undistorter;
use super::view::{Pixels, View};
use super::wide::image_circle;
use crate::core::raster::places;
use crate::scene::options::Meaning;

fn both(counts: Option<Vec<u8>>, mut more: Vec<u8>) -> Option<Vec<u8>> {
    more.iter_mut()
        .zip(counts.iter().flatten())
        .for_each(|(more, &counts)| *more = counts.min(*more));
    Some(more)
}

/// None if 8 bits hold them, as they do in many a file of 16.
fn deep_colours(picture: &DynamicImage) -> Option<Vec<[u16; 4]>> {
    let has_more_bits = picture.color().bytes_per_pixel() > picture.color().channel_count();
    let colours = has_more_bits.then(|| picture.to_rgba16())?;
    colours.iter().any(|it| it % 257 != 0).then(|| bytemuck::pod_collect_to_vec(&colours))
}

impl View {
    pub(crate) fn load(&self) -> Result<Photo> {
        let distorted = self.load_distorted(|path| std::fs::read(path))?;
        Ok(distorted.into_photos(std::slice::from_ref(self), None).remove(0))
    }

    /// Gets the photo's file from `read`, and then its mask's.
    pub(crate) fn load_distorted(
        &self,
        mut read: impl FnMut(&Path) -> std::io::Result<Vec<u8>>,
    ) -> Result<Distorted> {
        let target = self.source.size;
        // A cut-out's colours are multiplied by its mask before they are resized.
        let reduces_first = self.mask.is_none() || self.mask_means != Meaning::Transparent;
        let is_reduced = |it: &DynamicImage| UVec2::from(it.dimensions()) != self.stored_size;
        let serves = |it: &DynamicImage| {
            !is_reduced(it) || reduces_first && UVec2::from(it.dimensions()) == target
        };
        let (mut picture, whole) = match &self.pixels {
            Pixels::File(path, offered) => {
                let (file, offered) = (read(path)?, offered.lock().unwrap().take());
                match offered.filter(|it| serves(it) && self.orientation == NoTransforms) {
                    Some(picture) => (picture, Some(self.stored_size)),
                    None => (decode_photo(&file)?, None),
                }
            }
            Pixels::Memory(picture) => (DynamicImage::clone(picture), None),
        };
        picture.apply_orientation(self.orientation);
        let size = whole.unwrap_or(picture.dimensions().into());
        if reduces_first {
            picture = reduced(picture, target)?;
        }
        let (own_size, has_alpha) = (picture.dimensions().into(), picture.color().has_alpha());
        let mut deep = deep_colours(&picture);
        let mut texels: Vec<[u8; 4]> = match picture {
            DynamicImage::ImageRgb8(rgb) => {
                rgb.as_chunks().0.iter().map(|&[r, g, b]| [r, g, b, u8::MAX]).collect()
            }
            other => bytemuck::pod_collect_to_vec(other.into_rgba8().as_raw()),
        };

        let mut counts = self.within_rim(size);
        if has_alpha && self.alpha_means != Meaning::Transparent {
            if self.alpha_means == Meaning::Ignore {
                let opaque = texels.iter().map(|texel| if texel[3] >= 128 { u8::MAX } else { 0 });
                counts = both(counts, opaque.collect());
            }
            texels.iter_mut().for_each(|texel| texel[3] = u8::MAX);
        }
        if let Some(path) = &self.mask {
            let mut load = || match &self.mask_lens {
                Some(lens) => {
                    decode_undistorted_mask(&read(path)?, lens, &self.source.resized(size))
                }
                None => decode_mask(&read(path)?, size, self.orientation),
            };
            let mask = load().with_context(|| format!("its mask {}", path.display()))?;
            if self.mask_means == Meaning::Transparent {
                texels.iter_mut().zip(mask).for_each(|(texel, keep)| texel[3] = texel[3].min(keep));
            } else {
                counts = both(counts, mask);
            }
        }
        if has_alpha || !reduces_first {
            for (colour, texel) in deep.iter_mut().flatten().zip(&texels) {
                *colour =
                    colour.map(|it| ((u32::from(it) * u32::from(texel[3]) + 127) / 255) as u16);
            }
            for [colour @ .., alpha] in &mut texels {
                *colour =
                    colour.map(|value| ((u16::from(value) * u16::from(*alpha) + 127) / 255) as u8);
            }
        }

        let texels = resize(texels, PixelType::U8x4, own_size, target)?;
        let deep = deep.map(|it| resize(it, PixelType::U16x4, size, target)).transpose()?;
        let mut counts =
            counts.map(|counts| resize(counts, PixelType::U8, size, target)).transpose()?;
        let is_fisheye = self.face.is_some_and(|(_, lens)| !lens.is_panorama()) && !has_alpha;
        if let Some(circle) = is_fisheye.then(|| image_circle(&self.source, &texels)).flatten() {
            counts = both(counts, circle);
        }
        Ok(Distorted { texels, deep, counts })
    }

    fn within_rim(&self, size: UVec2) -> Option<Vec<u8>> {
        let rim = (self.rim * size.as_dvec2()).round().as_uvec2();
        let keeps = |pixel: UVec2| pixel.cmpge(rim).all() && (pixel + rim).cmplt(size).all();
        (rim != UVec2::ZERO)
            .then(|| places(size).map(|it| if keeps(it) { u8::MAX } else { 0 }).collect())
    }

    /// Finds a ray in the photo, by its slope in this view.
    pub(crate) fn locator(&self) -> impl Fn(DVec2) -> Option<DVec2> + Copy {
        let face = self.face.map(|(face, lens)| (face.face_from_camera().transpose(), lens));
        move |slope| match face {
            Some((camera_from_face, lens)) => {
                lens.pixel_in(&self.source, camera_from_face * slope.extend(1.0))
            }
            None => self.distortion.pixel_in(&self.source, slope),
        }
    }

    /// The slope in this view of the ray through a pixel of the photo, if the view shows it.
    pub(crate) fn slope_through(&self, pixel: DVec2) -> Option<DVec2> {
        const STEPS: u32 = 32;
        let (locate, camera) = (self.locator(), self.camera);
        let start = |index: u32| {
            let share =
                (glam::uvec2(index % STEPS, index / STEPS).as_dvec2() + 0.5) / f64::from(STEPS);
            let slope = (share * camera.size.as_dvec2() - camera.centre) / camera.focal;
            Some((locate(slope)?.distance(pixel), slope))
        };
        let mut slope = (0..STEPS * STEPS).filter_map(start).min_by(|a, b| a.0.total_cmp(&b.0))?.1;
        // Newton's method, with short steps so that it stays within the photo.
        for _ in 0..30 {
            let here = locate(slope)?;
            let [x, y] = DVec2::AXES.map(|axis| Some((locate(slope + 1e-7 * axis)? - here) * 1e7));
            slope += 0.5 * (glam::DMat2::from_cols(x?, y?).inverse() * (pixel - here));
        }
        (locate(slope)?.distance(pixel) < 0.01).then_some(slope)
    }

    /// Its photo's size, and whether that wraps from side to side.
    pub(super) fn source_shape(&self) -> (UVec2, bool) {
        (self.source.size, self.face.is_some_and(|(_, lens)| lens.is_panorama()))
    }

    /// Whether both find each of their pixels at the same place in their photos.
    pub(super) fn shares_lens(&self, other: &Self) -> bool {
        let lens = |it: &Self| {
            let cameras = [it.camera, it.source].map(|it| (it.size, it.focal, it.centre));
            (cameras, it.distortion, it.face.map(|it| it.0))
        };
        lens(self) == lens(other)
    }

    pub(super) fn undistorted(&self, photo: &Distorted) -> Photo {
        let (locate, shape) = (self.locator(), self.source_shape());
        let deep = photo.deep.as_ref().map(|it| undistort(&self.camera, locate, shape, it, None).0);
        let (texels, has_source) =
            undistort(&self.camera, locate, shape, &photo.texels, photo.counts.as_deref());
        Distorted { texels, deep, counts: Some(has_source) }.into_photo(self.camera.size)
    }
}

impl Distorted {
    /// As each of its `views` sees it.
    pub(crate) fn into_photos(self, views: &[View], gpu: Option<&Undistorter>) -> Vec<Photo> {
        let undistorted = |view| {
            gpu.and_then(|it| it.run(view, &self)).unwrap_or_else(|| view.undistorted(&self))
        };
        match views {
            [view] if view.distortion.is_none() => vec![self.into_photo(view.camera.size)],
            _ => views.iter().map(undistorted).collect(),
        }
    }

    fn into_photo(self, size: UVec2) -> Photo {
        let Self { mut texels, deep, counts } = self;
        for (index, texel) in texels.iter_mut().enumerate() {
            let is_ignored = counts.as_ref().is_some_and(|counts| counts[index] < WHOLLY);
            texel[3] = if is_ignored { 0 } else { texel[3] + u8::from(texel[3] < 128) };
        }
        let mut photo = Photo { size, texels, remainders: Vec::new() };
        deep.inspect(|colours| photo.deepen(colours));
        photo
    }
}
