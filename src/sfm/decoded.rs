//! A photo as the feature extractor wants it.

use crate::scene;
use anyhow::{Context, Result};
use fast_image_resize::PixelType;
use glam::{UVec2, Vec2};
use image::imageops::{self, FilterType};
use image::{DynamicImage, GenericImageView, GrayImage};

use super::features::Extractor;
use super::input::{Source, Tags};
use crate::core::picture::grey_sharpness;
use crate::scene::{DatasetOptions, Meaning};

pub struct Decoded {
    pub picture: DynamicImage,
    /// At the working size, in which positions are given.
    pub grey: GrayImage,
    pub sharpness: f64,
    /// For each pixel of the picture; none if all count.
    allowed: Option<Vec<u8>>,
    pub tags: Tags,
}

impl Decoded {
    fn pixel(&self, position: Vec2) -> UVec2 {
        let [size, working] = [self.picture.dimensions(), self.grey.dimensions()].map(UVec2::from);
        (position * size.as_vec2() / working.as_vec2()).as_uvec2().min(size - 1)
    }

    pub fn is_masked(&self) -> bool {
        self.allowed.iter().flatten().any(|&it| it < 128)
    }

    pub fn allows(&self, position: Vec2) -> bool {
        let (pixel, width) = (self.pixel(position), self.picture.width() as usize);
        self.allowed
            .as_ref()
            .is_none_or(|it| it[pixel.y as usize * width + pixel.x as usize] >= 128)
    }

    pub fn colour(&self, position: Vec2) -> [u8; 3] {
        let pixel = self.pixel(position);
        let image::Rgba([colour @ .., _]) = self.picture.get_pixel(pixel.x, pixel.y);
        colour
    }

    pub fn new(source: &Source, options: &DatasetOptions, max_pixels: usize) -> Result<Self> {
        let file = std::fs::read(&source.path)?;
        let picture = scene::decode_photo(&file)?;
        let size = UVec2::new(picture.width(), picture.height());
        let mut tags = match &source.original {
            // Converting has turned it upright.
            Some(original) => Tags {
                up: glam::DVec3::NEG_Y,
                ..Tags::read(&std::fs::read(original)?, size.as_dvec2())
            },
            None => Tags::read(&file, size.as_dvec2()),
        };
        tags.fix = source.fix.or(tags.fix).filter(|_| !options.survey.no_gps);
        let luma = |pixel: &[u8]| {
            ((77 * u32::from(pixel[0])
                + 150 * u32::from(pixel[1])
                + 29 * u32::from(pixel[2])
                + 128)
                >> 8) as u8
        };
        let (grey, mut allowed): (Vec<_>, Option<Vec<_>>) = match &picture {
            DynamicImage::ImageRgb8(rgb) => {
                (rgb.as_chunks::<3>().0.iter().map(|it| luma(it)).collect(), None)
            }
            other if !other.color().has_alpha() || options.alpha_means == Some(Meaning::Off) => {
                (other.to_rgb8().pixels().map(|it| luma(&it.0)).collect(), None)
            }
            // Over black, so that whatever lies under the alpha makes no features.
            other => {
                let split = |it: &image::Rgba<u8>| {
                    ((u16::from(luma(&it.0)) * u16::from(it[3]) / 255) as u8, it[3])
                };
                let (grey, alpha) = other.to_rgba8().pixels().map(split).unzip();
                (grey, Some(alpha))
            }
        };
        if let Some(path) = &source.mask {
            let read = || {
                scene::decode_mask(
                    &std::fs::read(path)?,
                    size,
                    image::metadata::Orientation::NoTransforms,
                )
            };
            let mut mask = read().with_context(|| format!("its mask {}", path.display()))?;
            mask.iter_mut()
                .zip(allowed.iter().flatten())
                .for_each(|(mask, &alpha)| *mask = alpha.min(*mask));
            allowed = Some(mask);
        }
        let working = Extractor::working_size(size, max_pixels).0;
        let reduced = working.min(size);
        let grey = scene::resize(grey, PixelType::U8, size, reduced)?;
        let mut grey =
            GrayImage::from_raw(reduced.x, reduced.y, grey).context("it has no pixels")?;
        let sharpness = grey_sharpness(&grey);
        if working != reduced {
            grey = imageops::resize(&grey, working.x, working.y, FilterType::Lanczos3);
        }
        Ok(Self { picture, grey, sharpness, allowed, tags })
    }
}
