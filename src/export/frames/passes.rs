//! The pictures that can be made of one view, and how each is stored.

use std::path::Path;

use anyhow::Result;
use exr::prelude::{AnyChannel, AnyChannels, FlatSamples, Image, WritableImage};
use glam::{UVec2, Vec3, Vec4};
use image::{DynamicImage, ImageBuffer, Luma, Rgb, Rgba32FImage};
use moxcms::TransferCharacteristics::Srgb;

use super::panorama;
use crate::core::{SurfacePicture, io, picture};
use crate::geometry::Camera;
use crate::render::{Paint, Renderer};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Pass {
    #[value(alias = "color")]
    Colour,
    /// How much of each pixel is covered
    Alpha,
    /// Where half of the light is stopped, which keeps edges sharp
    #[value(alias = "median-depth")]
    Depth,
    /// Blended as the colours are
    MeanDepth,
    /// With x right, y up and z toward the camera
    Normals,
    /// In the splats' frame
    WorldNormals,
    /// That of --depth: the blended depth of the splats' centres
    CentreDepth,
}

impl Pass {
    pub fn name(self) -> String {
        clap::ValueEnum::to_possible_value(&self).expect("none is hidden").get_name().into()
    }

    pub fn is_depth(self) -> bool {
        matches!(self, Self::Depth | Self::MeanDepth | Self::CentreDepth)
    }

    pub fn is_geometry(self) -> bool {
        !matches!(self, Self::Colour | Self::Alpha)
    }
}

pub struct FrameOptions {
    pub passes: Vec<Pass>,
    /// None for a transparent one.
    pub background: Option<Vec3>,
    /// The depth of white.
    pub far: f32,
}

/// What the GPU drew for the passes of one camera.
pub struct Drawn {
    camera: Camera,
    colours: Option<Rgba32FImage>,
    centres: Option<Rgba32FImage>,
    surface: Option<SurfacePicture>,
}

const DRAWN: &str = "it was drawn for this pass";

impl Drawn {
    pub fn new(
        renderer: &mut Renderer,
        camera: &Camera,
        passes: &[Pass],
        is_panorama: bool,
    ) -> Result<Self> {
        let mut paint = |paint| match is_panorama {
            true => panorama::draw(camera, |face| renderer.paint(face, paint)),
            false => renderer.paint(camera, paint),
        };
        let needs_surface = passes.iter().any(|it| it.is_geometry() && *it != Pass::CentreDepth);
        Ok(Self {
            camera: *camera,
            colours: passes
                .iter()
                .any(|it| !it.is_geometry())
                .then(|| paint(Paint::Colour))
                .transpose()?,
            centres: passes
                .contains(&Pass::CentreDepth)
                .then(|| paint(Paint::Depth))
                .transpose()?,
            surface: needs_surface.then(|| renderer.render_surface(camera)).transpose()?,
        })
    }

    pub fn is_empty(&self) -> bool {
        match (self.colours.as_ref().or(self.centres.as_ref()), &self.surface) {
            (Some(picture), _) => picture.pixels().all(|it| it[3] == 0.0),
            (None, surface) => surface.iter().flat_map(SurfacePicture::alpha).all(|it| it == 0.0),
        }
    }

    /// The names of a pass's channels, and its pixels as an EXR holds them.
    fn numbers(&self, pass: Pass, options: &FrameOptions) -> (&'static str, Vec<f32>) {
        let pixels = |picture: &Option<Rgba32FImage>| {
            picture
                .as_ref()
                .expect(DRAWN)
                .pixels()
                .map(|it| Vec4::from(it.0))
                .collect::<Vec<_>>()
                .into_iter()
        };
        let surface = || self.surface.as_ref().expect(DRAWN);
        let normals = |rotation: glam::Mat3| {
            surface()
                .normals()
                .into_iter()
                .flat_map(|it| (rotation * Vec3::from(it)).to_array())
                .collect()
        };
        let linear = |colour: Vec3| {
            colour.map(|it| if it > 1.0 { it.powf(2.2) } else { Srgb.linearize(it.into()) as f32 })
        };
        match (pass, options.background) {
            (Pass::Colour, Some(behind)) => (
                "RGB",
                pixels(&self.colours)
                    .flat_map(|it| linear(it.truncate() + (1.0 - it.w) * behind).to_array())
                    .collect(),
            ),
            (Pass::Colour, None) => (
                "RGBA",
                pixels(&self.colours)
                    .flat_map(|it| {
                        (linear(it.truncate() / it.w.max(1e-6)).extend(1.0) * it.w).to_array()
                    })
                    .collect(),
            ),
            (Pass::Alpha, _) => ("Y", pixels(&self.colours).map(|it| it.w).collect()),
            (Pass::Depth, _) => ("Z", surface().median_depth()),
            (Pass::MeanDepth, _) => ("Z", surface().mean_depth()),
            (Pass::CentreDepth, _) => (
                "Z",
                pixels(&self.centres)
                    .map(|it| if it.w < 0.5 { 0.0 } else { it.x / it.w })
                    .collect(),
            ),
            (Pass::Normals, _) => {
                ("RGB", normals(glam::Mat3::from_diagonal(Vec3::new(1.0, -1.0, -1.0))))
            }
            (Pass::WorldNormals, _) => ("RGB", normals(self.camera.rotation.transpose().as_mat3())),
        }
    }

    /// Colours in 8 bits and all else in 16.
    pub fn picture(&self, pass: Pass, options: &FrameOptions) -> DynamicImage {
        if let (Pass::Colour, Some(colours)) = (pass, &self.colours) {
            return options.background.map_or_else(
                || picture::transparent(colours).into(),
                |it| picture::over(colours, it).into(),
            );
        }
        let level = |share: f32| (share * 65_535.0).round() as u16;
        let ((channels, numbers), UVec2 { x: width, y: height }) =
            (self.numbers(pass, options), self.camera.size);
        let levels = numbers.into_iter().map(|it| match channels {
            "Z" => level(it / options.far).max((it > 0.0).into()),
            "Y" => level(it),
            _ => level(0.5 + 0.5 * it),
        });
        let picture = match channels.len() {
            1 => ImageBuffer::<Luma<u16>, _>::from_raw(width, height, levels.collect())
                .map(Into::into),
            _ => ImageBuffer::<Rgb<u16>, _>::from_raw(width, height, levels.collect())
                .map(Into::into),
        };
        picture.expect("it has the camera's size")
    }

    pub fn save(&self, pass: Pass, options: &FrameOptions, path: &Path) -> Result<()> {
        match io::extension(path).as_str() {
            "exr" => {
                let (names, numbers) = self.numbers(pass, options);
                let channel = |index: usize| {
                    let samples = numbers[index..].iter().copied().step_by(names.len()).collect();
                    AnyChannel::new(&names[index..=index], FlatSamples::F32(samples))
                };
                let (channels, size) = (
                    AnyChannels::sort((0..names.len()).map(channel).collect()),
                    self.camera.size.as_usizevec2(),
                );
                let image = Image::from_encoded_channels(
                    (size.x, size.y),
                    exr::prelude::Encoding::SMALL_LOSSLESS,
                    channels,
                );
                io::writing(path, |out| Ok(image.write().non_parallel().to_buffered(out)?))
            }
            "jpg" | "jpeg" | "webp" if pass != Pass::Colour => match self.picture(pass, options) {
                grey @ DynamicImage::ImageLuma16(_) => io::write_image(path, grey.into_luma8()),
                colours => io::write_image(path, colours.into_rgb8()),
            },
            _ => io::write_image(path, self.picture(pass, options)),
        }
    }
}
