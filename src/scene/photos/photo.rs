//! A photo's pixels: as its lens saw them, and ready for the loss.

use std::borrow::Cow;
use std::ops::Range;

use glam::UVec2;

use crate::core::raster::cell_at;

/// A photo with its mask, at the size for training, and still as its lens saw it.
pub struct Distorted {
    /// Premultiplied.
    pub texels: Vec<[u8; 4]>,
    /// The same with 16 bits, if the photo has more than 8.
    pub deep: Option<Vec<[u16; 4]>>,
    /// 255 where a pixel counts; absent when all do.
    pub counts: Option<Vec<u8>>,
}

/// Pixels as the loss reads them: red, green and blue, premultiplied by alpha, and a last byte
/// that is 0 for a pixel that counts for nothing and otherwise 1 + 254 × alpha.
#[derive(Clone)]
pub struct Photo {
    pub size: UVec2,
    pub texels: Vec<[u8; 4]>,
    /// For a photo of more than 8 bits, what each colour was rounded by: the true one is greater
    /// by (this − 128) / 256. Otherwise empty.
    pub remainders: Vec<[u8; 4]>,
}

pub fn grey([red, green, blue, _]: [u8; 4]) -> u8 {
    ((77 * u32::from(red) + 150 * u32::from(green) + 29 * u32::from(blue)) >> 8) as u8
}

impl Photo {
    /// The texel at a pixel, or the nearest on the photo's edge.
    pub fn at(&self, pixel: UVec2) -> [u8; 4] {
        let pixel = pixel.min(self.size - 1);
        self.texels[cell_at(pixel, self.size)]
    }

    pub fn is_deep(&self) -> bool {
        !self.remainders.is_empty()
    }

    /// Some pixels as the GPU holds them: each texel, and after it any remainders.
    pub fn words(&self, pixels: Range<usize>) -> Cow<'_, [[u8; 4]]> {
        match self.is_deep() {
            true => pixels.flat_map(|it| [self.texels[it], self.remainders[it]]).collect(),
            false => self.texels[pixels].into(),
        }
    }

    /// Takes its colours from 16-bit ones.
    pub(crate) fn deepen(&mut self, colours: &[[u16; 4]]) {
        let split = |(texel, colour): (&mut [u8; 4], &[u16; 4])| {
            let parts = colour.map(|it| ((u32::from(it) * 256 + 128) / 257 + 128).to_le_bytes());
            texel[..3].copy_from_slice(&parts.map(|it| it[1])[..3]);
            parts.map(|it| it[0])
        };
        self.remainders = self.texels.iter_mut().zip(colours).map(split).collect();
    }

    pub fn has_transparency(&self) -> bool {
        self.texels.iter().fold(false, |any, texel| any | (1..u8::MAX).contains(&texel[3]))
    }

    /// The photo over `background`, with the pixels that do not count in black.
    pub fn to_rgb(&self, background: glam::Vec3) -> image::RgbImage {
        image::RgbImage::from_fn(self.size.x, self.size.y, |x, y| {
            let [red, green, blue, cover] = self.texels[(y * self.size.x + x) as usize];
            let behind = background * f32::from(u8::MAX - cover) * (255.0 / 254.0);
            let colour = glam::U8Vec3::new(red, green, blue).as_vec3() + behind;
            image::Rgb(if cover == 0 { [0; 3] } else { colour.round().as_u8vec3().into() })
        })
    }
}
