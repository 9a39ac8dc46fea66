//! What is known of a photo besides its features, and which photos are blurred or copies.

use anyhow::Result;
use fast_image_resize::PixelType;
use glam::UVec2;
use image::{DynamicImage, GenericImageView, RgbImage};
use rayon::prelude::*;

use super::decoded::Decoded;
use super::features::Extractor;
use super::input::{Source, Tags};
use super::panorama::is_panorama;
use crate::core::quantile;
use crate::scene;

/// The mapper's photos are no longer than this.
const LONGEST_SIDE: f64 = 2000.0;
/// With less than this share of the usual sharpness, a photo is blurred.
const BLURRED: f64 = 0.3;
/// Photos are copies if, reduced to this many pixels a side, they nowhere differ by more levels.
const THUMBNAIL: u32 = 64;
const SAME_LEVELS: u8 = 3;

pub struct Shot {
    pub source: Source,
    pub size: UVec2,
    /// The size in which its keypoints are given.
    pub working_size: UVec2,
    /// Its pixels to one of the mapper's.
    pub reduction: f64,
    pub tags: Tags,
    sharpness: f64,
    thumbnail: Vec<u8>,
    pub is_panorama: bool,
    /// Whether a mask or its alpha leaves out some of it.
    pub is_masked: bool,
    /// At each keypoint.
    pub colours: Vec<[u8; 3]>,
    /// Kept for training, while there is room.
    pub picture: Option<DynamicImage>,
    /// The size that training wants.
    kept_size: UVec2,
}

impl Shot {
    /// Training will want it `downscale` times smaller.
    pub fn new(source: Source, decoded: Decoded, downscale: f64) -> Result<Self> {
        let is_masked = decoded.is_masked();
        let Decoded { picture, grey, sharpness, tags, .. } = decoded;
        let [size, working_size] = [picture.dimensions(), grey.dimensions()].map(UVec2::from);
        let reduction = (f64::from(size.max_element()) / LONGEST_SIDE)
            .max(Extractor::enlargement(size).recip());
        let kept_size = scene::downscaled(size, downscale);
        Ok(Self {
            source,
            size,
            working_size,
            reduction,
            tags,
            sharpness,
            is_masked,
            is_panorama: is_panorama(&grey),
            thumbnail: scene::resize(
                grey.into_raw(),
                PixelType::U8,
                working_size,
                UVec2::splat(THUMBNAIL),
            )?,
            colours: Vec::new(),
            picture: Some(scene::reduced(picture, kept_size)?),
            kept_size,
        })
    }

    /// The same whether or not there was room to keep it.
    pub fn rgb(&self) -> Result<RgbImage> {
        if let Some(picture) = &self.picture {
            return Ok(picture.to_rgb8());
        }
        let picture = scene::decode_photo(&std::fs::read(&self.source.path)?)?;
        Ok(scene::reduced(picture, self.kept_size)?.into_rgb8())
    }
}

/// For each photo, whether it is far less sharp than is usual.
pub fn blurred(shots: &[Shot]) -> Vec<bool> {
    let usual = quantile(shots.iter().map(|it| it.sharpness), 0.5);
    shots.iter().map(|it| it.sharpness > 0.0 && it.sharpness < BLURRED * usual).collect()
}

/// For each photo, the better one that it is a copy of, also if it was reduced or saved again.
pub fn originals(shots: &[Shot]) -> Vec<Option<usize>> {
    // A copy's name is mostly its original's with something added.
    let rank = |photo: usize| {
        let Shot { source, size, .. } = &shots[photo];
        (!source.is_posed, std::cmp::Reverse(size.element_product()), source.name.len(), photo)
    };
    let are_same = |a: &Shot, b: &Shot| {
        a.thumbnail.iter().zip(&b.thumbnail).all(|(a, b)| a.abs_diff(*b) <= SAME_LEVELS)
    };
    let original = |photo: usize| {
        let same = (0..shots.len()).filter(|&other| are_same(&shots[photo], &shots[other]));
        same.min_by_key(|&other| rank(other))
            .filter(|&it| it != photo && shots[photo].sharpness > 0.0)
    };
    (0..shots.len()).into_par_iter().map(original).collect()
}
