//! From a file on disk to the pixels that a pinhole camera would have seen.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, anyhow, bail, ensure};
use fast_image_resize::PixelType;
use glam::UVec2;
use image::metadata::Orientation;
use image::{DynamicImage, ImageBuffer, ImageDecoder, ImageReader};

use super::decode::{decode, decoder};
use super::lens::Distortion;
use super::masks::decode_mask;
use super::options::{DatasetOptions, Meaning};
use super::photo::Photo;
use super::reconstruction::Image;
use super::resample::{WHOLLY, resize, same_shape, undistort};
use crate::camera::Camera;
use crate::error::Error;

#[derive(Clone)]
enum Pixels {
    /// With its picture, if that is decoded already. The first load takes it.
    File(PathBuf, Arc<Mutex<Option<DynamicImage>>>),
    Memory(Arc<DynamicImage>),
}

/// A photo and the camera that took it.
#[derive(Clone)]
pub struct View {
    pub(crate) name: String,
    /// The pinhole camera of [`Self::load`]'s pixels.
    pub(crate) camera: Camera,
    pub(crate) held_out: bool,
    pub(crate) lens_model: &'static str,
    pixels: Pixels,
    pub(crate) mask: Option<PathBuf>,
    pub(crate) stored_size: UVec2,
    /// The camera of the photo before it is undistorted.
    pub(super) source: Camera,
    pub(super) distortion: Distortion,
    turn: Orientation,
    mask_means: Meaning,
    alpha_means: Meaning,
}

impl View {
    /// A view from 8-bit sRGB pixels, row by row, of the camera's size.
    pub fn from_rgb(name: &str, camera: Camera, pixels: &[[u8; 3]]) -> Result<Self, Error> {
        Self::in_memory::<image::Rgb<u8>>(name, camera, pixels.as_flattened())
    }

    /// As [`Self::from_rgb`], with alpha that is not premultiplied. Where it is zero, the splats
    /// learn that nothing is there.
    pub fn from_rgba(name: &str, camera: Camera, pixels: &[[u8; 4]]) -> Result<Self, Error> {
        Self::in_memory::<image::Rgba<u8>>(name, camera, pixels.as_flattened())
    }

    fn in_memory<P>(name: &str, camera: Camera, bytes: &[u8]) -> Result<Self, Error>
    where
        P: image::Pixel<Subpixel = u8>,
        DynamicImage: From<ImageBuffer<P, Vec<u8>>>,
    {
        if !camera.is_sound() {
            return Err(Error::Input(format!("the camera of {name} is impossible")));
        }
        let ([width, height], count) = (camera.size(), bytes.len() / usize::from(P::CHANNEL_COUNT));
        let picture = ImageBuffer::<P, _>::from_raw(width, height, bytes.to_vec());
        let picture = picture.filter(|_| count == camera.pixels()).ok_or_else(|| {
            Error::Input(format!("{name} has {count} pixels, and its camera {width}×{height}"))
        })?;
        Ok(Self {
            name: name.into(),
            camera,
            held_out: false,
            lens_model: "PINHOLE",
            pixels: Pixels::Memory(Arc::new(picture.into())),
            mask: None,
            stored_size: camera.size,
            source: camera,
            distortion: Distortion::default(),
            turn: Orientation::NoTransforms,
            mask_means: Meaning::Ignore,
            alpha_means: Meaning::Transparent,
        })
    }

    /// The photo's name in the model.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The pinhole camera of the photo once it is undistorted.
    pub fn camera(&self) -> &Camera {
        &self.camera
    }

    /// Whether the view is in [`Split::Test`](crate::Split::Test).
    pub fn is_held_out(&self) -> bool {
        self.held_out
    }

    /// The photo's file, unless it came from memory.
    pub fn path(&self) -> Option<&Path> {
        match &self.pixels {
            Pixels::File(path, _) => Some(path),
            Pixels::Memory(_) => None,
        }
    }

    /// Checks an image of the model against its photo's header.
    pub(super) fn open(
        image: Image,
        path: Option<PathBuf>,
        mask: Option<PathBuf>,
        held_out: bool,
        options: &DatasetOptions,
    ) -> Result<Self> {
        let path = path.context("not found")?;
        let mut lens = image.lens.map_err(|reason| anyhow!(reason))?;
        ensure!(lens.is_sound(), "its camera's size or focal length is impossible");
        let mut decoder = decoder(ImageReader::open(&path)?)?;
        let stored_size = UVec2::from(decoder.dimensions());
        if lens.takes_photo_shape {
            lens.size = stored_size.as_dvec2();
            lens.focal *= lens.size.x;
            lens.centre = lens.size / 2.0;
        }

        // COLMAP reads pixels as they are stored, so the EXIF tag counts only if the size says so.
        use Orientation::{NoTransforms, Rotate90, Rotate90FlipH, Rotate270, Rotate270FlipH};
        let turned_size = UVec2::new(stored_size.y, stored_size.x);
        let (size, turn) = match decoder.orientation() {
            _ if same_shape(stored_size, lens.size) => (stored_size, NoTransforms),
            Ok(turn @ (Rotate90 | Rotate270 | Rotate90FlipH | Rotate270FlipH))
                if same_shape(turned_size, lens.size) =>
            {
                (turned_size, turn)
            }
            _ => bail!(
                "it is {}×{}, another shape than its camera's {}×{}",
                stored_size.x,
                stored_size.y,
                lens.size.x,
                lens.size.y
            ),
        };
        let ratio = size.as_dvec2() / lens.size;
        let (rotation, position) = (image.rotation, image.position);
        let source = Camera {
            rotation,
            position,
            size,
            focal: lens.focal * ratio,
            centre: lens.centre * ratio,
        };
        let view = Self {
            name: image.name,
            camera: lens.distortion.canvas(&source),
            source,
            held_out,
            lens_model: lens.model,
            pixels: Pixels::File(path, Arc::default()),
            mask,
            stored_size,
            distortion: lens.distortion,
            turn,
            mask_means: options.mask_means.unwrap_or(Meaning::Ignore),
            alpha_means: options.alpha_means.unwrap_or(Meaning::Transparent),
        };
        let longest = view.camera.size.max_element();
        let view = view.downscaled(f64::from(longest) / f64::from(Camera::MAX_SIDE));
        ensure!(view.camera.is_sound(), "its pose is impossible");
        Ok(view)
    }

    /// Spares the next load the decoding of the photo's file.
    pub(crate) fn offer(&mut self, picture: Option<DynamicImage>) {
        if let Pixels::File(_, decoded) = &self.pixels {
            *decoded.lock().unwrap() = picture;
        }
    }

    /// The same view, to be loaded `factor` times smaller.
    pub(crate) fn downscaled(mut self, factor: f64) -> Self {
        if factor > 1.0 {
            for camera in [&mut self.camera, &mut self.source] {
                let size = (camera.size.as_dvec2() / factor).round().as_uvec2();
                *camera = camera.resized(size.max(UVec2::ONE));
            }
        }
        self
    }

    pub(crate) fn load(&self) -> Result<Photo> {
        self.load_through(|path| std::fs::read(path))
    }

    /// Gets the photo's file from `read`, and then its mask's.
    pub(super) fn load_through(
        &self,
        mut read: impl FnMut(&Path) -> std::io::Result<Vec<u8>>,
    ) -> Result<Photo> {
        let mut picture = match &self.pixels {
            Pixels::File(path, decoded) => {
                let (file, decoded) = (read(path)?, decoded.lock().unwrap().take());
                decoded.map_or_else(|| decode(&file).map(|it| it.0), Ok)?
            }
            Pixels::Memory(picture) => DynamicImage::clone(picture),
        };
        picture.apply_orientation(self.turn);
        let size = UVec2::new(picture.width(), picture.height());
        let has_alpha = picture.color().has_alpha();
        let mut texels: Vec<[u8; 4]> = bytemuck::pod_collect_to_vec(picture.into_rgba8().as_raw());

        // 255 where a pixel counts; absent when all do.
        let mut counts: Option<Vec<u8>> = None;
        if has_alpha && self.alpha_means != Meaning::Transparent {
            let opaque = texels.iter().map(|texel| if texel[3] >= 128 { u8::MAX } else { 0 });
            counts = (self.alpha_means == Meaning::Ignore).then(|| opaque.collect());
            texels.iter_mut().for_each(|texel| texel[3] = u8::MAX);
        }
        if let Some(path) = &self.mask {
            let mask = read(path)
                .map_err(Into::into)
                .and_then(|file| decode_mask(&file, size, self.turn))
                .with_context(|| format!("its mask {}", path.display()))?;
            if self.mask_means == Meaning::Transparent {
                texels.iter_mut().zip(mask).for_each(|(texel, keep)| texel[3] = texel[3].min(keep));
            } else {
                let both =
                    |counts: Vec<u8>| counts.iter().zip(&mask).map(|(a, b)| *a.min(b)).collect();
                counts = Some(counts.map(both).unwrap_or(mask));
            }
        }
        if has_alpha || self.mask.is_some() {
            for [colour @ .., alpha] in &mut texels {
                *colour =
                    colour.map(|value| ((u16::from(value) * u16::from(*alpha) + 127) / 255) as u8);
            }
        }

        let target = self.source.size;
        let mut texels = resize(texels, PixelType::U8x4, size, target)?;
        let mut counts =
            counts.map(|counts| resize(counts, PixelType::U8, size, target)).transpose()?;
        if !self.distortion.is_none() {
            let (undistorted, has_source) =
                undistort(&self.distortion, &self.source, &self.camera, &texels, counts.as_deref());
            (texels, counts) = (undistorted, Some(has_source));
        }
        for (index, texel) in texels.iter_mut().enumerate() {
            let is_ignored = counts.as_ref().is_some_and(|counts| counts[index] < WHOLLY);
            texel[3] = if is_ignored { 0 } else { texel[3] + u8::from(texel[3] < 128) };
        }
        Ok(Photo { size: self.camera.size, texels })
    }
}
