//! From the renderer's premultiplied floats to pictures for people.

use std::path::Path;

use glam::{UVec2, Vec3, Vec4};
use image::{ImageBuffer, Pixel, Rgb, RgbImage, Rgba, Rgba32FImage, RgbaImage, imageops};

use super::error::Result;
use super::io;

/// A rendered picture.
#[derive(Clone, Debug)]
pub struct Picture(pub(crate) Rgba32FImage);

impl Picture {
    /// The width and height in pixels.
    pub fn size(&self) -> [u32; 2] {
        self.0.dimensions().into()
    }

    /// Red, green and blue premultiplied by alpha, and alpha, row by row.
    pub fn pixels(&self) -> &[[f32; 4]] {
        self.0.as_chunks().0
    }

    /// 8-bit pixels, row by row, over a background whose channels go from 0 to 1.
    pub fn to_rgb8(&self, background: [f32; 3]) -> Vec<[u8; 3]> {
        over(&self.0, background.into()).as_chunks().0.to_vec()
    }

    /// Saves it over black, as the PNG, JPEG, TIFF or WebP that the extension names.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        Ok(io::write_image(path.as_ref(), over(&self.0, Vec3::ZERO))?)
    }

    /// Saves it with its alpha, which a JPEG cannot hold.
    pub fn save_transparent(&self, path: impl AsRef<Path>) -> Result<()> {
        Ok(io::write_image(path.as_ref(), transparent(&self.0))?)
    }
}

/// Rendered depths and normals. Depths are along the camera's axis, in the splats' units, and each
/// method gives its pixels row by row.
#[derive(Clone, Debug)]
pub struct SurfacePicture {
    pub(crate) size: UVec2,
    /// Eight a pixel, as the GPU leaves them.
    pub(crate) words: Vec<f32>,
}

impl SurfacePicture {
    fn each<T>(&self, of: impl Fn(&[f32; 8]) -> T) -> Vec<T> {
        self.words.as_chunks().0.iter().map(of).collect()
    }

    /// The width and height in pixels.
    pub fn size(&self) -> [u32; 2] {
        self.size.into()
    }

    /// How much of each pixel the splats cover.
    pub fn alpha(&self) -> Vec<f32> {
        self.each(|it| it[3])
    }

    /// The depth at which half of the light is stopped, which keeps edges sharp. Zero where alpha
    /// is under a half.
    pub fn median_depth(&self) -> Vec<f32> {
        self.each(|it| it[5].max(0.0))
    }

    /// The splats' depths, weighted as their colours are. Zero where there is nothing.
    pub fn mean_depth(&self) -> Vec<f32> {
        self.each(|it| (it[4] / it[3].max(1e-6)).max(0.0))
    }

    /// Unit vectors that face the camera, with x right, y down and z forward. Zeros where there is
    /// nothing.
    pub fn normals(&self) -> Vec<[f32; 3]> {
        self.each(|it| Vec3::from_slice(it).normalize_or_zero().into())
    }
}

fn map<P: Pixel>(
    picture: &Rgba32FImage,
    convert: impl Fn(Vec4) -> P,
) -> ImageBuffer<P, Vec<P::Subpixel>> {
    let mut converted = ImageBuffer::new(picture.width(), picture.height());
    converted
        .pixels_mut()
        .zip(picture.pixels())
        .for_each(|(to, from)| *to = convert(from.0.into()));
    converted
}

fn byte(value: f32) -> u8 {
    (value * 255.0 + 0.5) as u8
}

fn unpremultiplied(pixel: Vec4) -> Vec3 {
    pixel.truncate() / pixel.w.max(1e-6)
}

pub fn over(picture: &Rgba32FImage, background: Vec3) -> RgbImage {
    map(picture, |pixel| {
        Rgb((pixel.truncate() + (1.0 - pixel.w) * background).to_array().map(byte))
    })
}

pub fn transparent(picture: &Rgba32FImage) -> RgbaImage {
    map(picture, |pixel| Rgba(unpremultiplied(pixel).extend(pixel.w).to_array().map(byte)))
}

/// Where two pictures differ, brightened so that small errors show.
pub fn difference(a: &RgbImage, b: &RgbImage) -> RgbImage {
    const GAIN: u8 = 4;
    let mut difference = a.clone();
    difference.iter_mut().zip(b.iter()).for_each(|(a, b)| *a = a.abs_diff(*b).saturating_mul(GAIN));
    difference
}

/// The mean square of the Laplacian, which blur lowers.
pub fn grey_sharpness(picture: &image::GrayImage) -> f64 {
    let rows: Vec<_> = picture.chunks(picture.width() as usize).collect();
    let of_row = |rows: &[&[u8]]| -> u64 {
        let columns = rows[1].windows(3).zip(&rows[0][1..]).zip(&rows[2][1..]);
        let laplacian = |((across, &above), &below): ((&[u8], &u8), &u8)| {
            [across[0], across[2], above, below].map(i32::from).iter().sum::<i32>()
                - 4 * i32::from(across[1])
        };
        columns.map(|it| laplacian(it).pow(2) as u64).sum()
    };
    rows.windows(3).map(of_row).sum::<u64>() as f64 / picture.len() as f64
}

/// Pictures of one size in a row.
pub fn side_by_side(pictures: &[&RgbImage]) -> RgbImage {
    let (width, height) = pictures[0].dimensions();
    let mut row = RgbImage::new(width * pictures.len() as u32, height);
    for (index, picture) in (0..).zip(pictures) {
        imageops::replace(&mut row, *picture, index * i64::from(width), 0);
    }
    row
}
