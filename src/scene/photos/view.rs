//! A photo, and the pinhole camera as which it is trained on.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, anyhow, bail, ensure};
use glam::{DVec2, UVec2};
use image::metadata::Orientation;
use image::{DynamicImage, ImageBuffer};
use serde::Serialize;

use super::decode::header;
use super::downscale::downscaled;
use super::resample::same_shape;
use super::wide::WideLens;
use crate::core::io::unfinished::Unfinished;
use crate::core::{Error, io};
use crate::geometry::sphere::Face;
use crate::geometry::{Camera, Distortion, Lens, Pose, Shutter};
use crate::scene::options::{DatasetOptions, Meaning};
use crate::scene::reconstruction::Image;

/// What was found for an image of a model.
pub struct Files {
    pub photo: Option<PathBuf>,
    pub mask: Option<PathBuf>,
    /// The lens of the photo that the mask was drawn on, if that has been undistorted since.
    pub mask_lens: Option<Lens>,
    /// The folder that a zip was unpacked to, which lasts as long as any of its views.
    pub unpacked: Option<Arc<Unfinished>>,
}

#[derive(Clone)]
pub(crate) enum Pixels {
    /// With its picture, if that is decoded already. The first load takes it.
    File(PathBuf, Arc<Mutex<Option<DynamicImage>>>),
    Memory(Arc<DynamicImage>),
}

/// A photo and the camera that took it.
#[derive(Clone)]
pub struct View {
    pub(crate) name: String,
    /// What the tracks of the dataset's points call its photo.
    pub(crate) id: Option<u32>,
    /// The pinhole camera of [`Self::load`]'s pixels.
    pub(crate) camera: Camera,
    /// The rolling shutter that the pose solver found, if any.
    pub(crate) shutter: Option<Shutter>,
    pub(crate) held_out: bool,
    pub(crate) lens_model: &'static str,
    pub(crate) pixels: Pixels,
    pub(crate) mask: Option<PathBuf>,
    pub(crate) mask_lens: Option<Lens>,
    _unpacked: Option<Arc<Unfinished>>,
    pub(crate) stored_size: UVec2,
    /// The share of the width and of the height that is ignored along each edge.
    pub(crate) rim: DVec2,
    /// The camera of the photo before it is undistorted.
    pub(crate) source: Camera,
    pub(crate) distortion: Distortion,
    /// Which part of a wide photo it is.
    pub(crate) face: Option<(Face, WideLens)>,
    pub(crate) orientation: Orientation,
    pub(crate) mask_means: Meaning,
    pub(crate) alpha_means: Meaning,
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
        Ok(Self::of_picture(name, camera, picture.into()))
    }

    pub(crate) fn of_picture(name: &str, camera: Camera, picture: DynamicImage) -> Self {
        Self {
            name: name.into(),
            id: None,
            camera,
            shutter: None,
            held_out: false,
            lens_model: "PINHOLE",
            pixels: Pixels::Memory(Arc::new(picture)),
            mask: None,
            mask_lens: None,
            _unpacked: None,
            rim: DVec2::ZERO,
            face: None,
            stored_size: camera.size,
            source: camera,
            distortion: Distortion::default(),
            orientation: Orientation::NoTransforms,
            mask_means: Meaning::Ignore,
            alpha_means: Meaning::Transparent,
        }
    }

    /// The photo's name in the model. The views of a panorama or a wide fisheye add `#ahead`,
    /// `#left` and so on.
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

    /// Checks an image of the model against its photo's header. A wide photo gives several views.
    pub(crate) fn open(image: Image, files: Files, options: &DatasetOptions) -> Result<Vec<Self>> {
        let lens = image.lens.map_err(|reason| anyhow!(reason))?;
        let path = files.photo.context("not found")?;
        let (stored_size, tagged) = header(&path)?;
        let lens = lens.sized_by(stored_size.as_dvec2());
        ensure!(lens.is_sound(), "its camera's size or focal length is impossible");

        // COLMAP reads pixels as they are stored, so the EXIF tag counts only if the size says so.
        use Orientation::{NoTransforms, Rotate90, Rotate90FlipH, Rotate270, Rotate270FlipH};
        let turned_size = UVec2::new(stored_size.y, stored_size.x);
        let (size, orientation) = match tagged {
            _ if same_shape(stored_size, lens.size) => (stored_size, NoTransforms),
            Rotate90 | Rotate270 | Rotate90FlipH | Rotate270FlipH
                if same_shape(turned_size, lens.size) =>
            {
                (turned_size, tagged)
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
        let Pose { rotation, position } = image.pose;
        let source = Camera {
            rotation,
            position,
            size,
            focal: lens.focal * ratio,
            centre: lens.centre * ratio,
        };
        let view = Self {
            name: image.name,
            id: image.id,
            camera: lens.distortion.canvas(&source),
            source,
            face: None,
            shutter: None,
            held_out: image.held_out.unwrap_or(false),
            lens_model: lens.model,
            pixels: Pixels::File(path, Arc::default()),
            mask: files.mask,
            mask_lens: files.mask_lens,
            _unpacked: files.unpacked,
            stored_size,
            rim: image.rim / lens.size,
            distortion: lens.distortion,
            orientation,
            mask_means: options.mask_means.unwrap_or(Meaning::Ignore),
            alpha_means: options.alpha_means.unwrap_or(Meaning::Transparent),
        };
        let views = view.faces().unwrap_or_else(|| vec![view]);
        let longest = views.iter().map(|view| view.camera.size.max_element()).max().unwrap_or(1);
        let excess = f64::from(longest) / f64::from(Camera::MAX_SIDE);
        let views: Vec<_> = views.into_iter().map(|view| view.downscaled(excess)).collect();
        ensure!(views.iter().all(|view| view.camera.is_sound()), "its pose is impossible");
        Ok(views)
    }

    pub(super) fn faces(&self) -> Option<Vec<Self>> {
        let lens = WideLens::new(self.distortion)?;
        let view = |(face, camera): (Face, Camera)| {
            let name = format!("{}#{}", self.name, face.name);
            Self { name, camera, face: Some((face, lens)), ..self.clone() }
        };
        let faces = lens.faces(&self.source, &self.camera);
        (!faces.is_empty()).then(|| faces.into_iter().map(view).collect())
    }

    /// The name of its photo, which the faces of a wide one share.
    pub(crate) fn photo_name(&self) -> &str {
        &self.name[..self.name.len() - self.face.map_or(0, |(face, _)| face.name.len() + 1)]
    }

    /// Whether both are faces of one photo.
    pub(crate) fn shares_photo(&self, other: &Self) -> bool {
        self.face.is_some() && other.face.is_some() && self.photo_name() == other.photo_name()
    }

    /// Gives it a pose that training has refined.
    pub(crate) fn set_pose(&mut self, pose: Pose) {
        self.camera = self.camera.with_pose(pose);
    }

    /// The longer side that decides how much it is downscaled. That is its photo's, which is known
    /// before the lens is, unless undistorting makes it much larger or cuts it into faces.
    pub(crate) fn longer_side(&self) -> f64 {
        const SLIGHT_GROWTH: f64 = 1.1;
        let [photo, own] = [self.source, self.camera].map(|it| f64::from(it.size.max_element()));
        if self.face.is_some() { own } else { photo.max(own / SLIGHT_GROWTH) }
    }

    /// Spares the next load the decoding of the photo's file, if the picture is whole or has been
    /// `reduced` as that load would.
    pub(crate) fn offer(&mut self, picture: DynamicImage) {
        if let Pixels::File(_, decoded) = &self.pixels {
            *decoded.lock().unwrap() = Some(picture);
        }
    }

    /// The same view, to be loaded `factor` times smaller.
    pub(crate) fn downscaled(mut self, factor: f64) -> Self {
        if factor > 1.0 {
            for camera in [&mut self.camera, &mut self.source] {
                *camera = camera.resized(downscaled(camera.size, factor));
            }
        }
        self
    }
}

/// A photo that cannot be used.
#[derive(Clone, Debug, Serialize, serde::Deserialize)]
#[non_exhaustive]
pub struct Skipped {
    /// The photo's name.
    pub name: String,
    /// Why it cannot be used, for a user to read.
    pub reason: String,
}

impl Skipped {
    pub(crate) fn new(name: &str, error: &anyhow::Error) -> Self {
        Self { name: io::excerpt(name, 400), reason: io::excerpt(&format!("{error:#}"), 600) }
    }
}
