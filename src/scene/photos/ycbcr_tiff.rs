//! TIFFs in YCbCr, as GDAL and scanners write those with JPEG compression. The `image` crate
//! refuses them, though the `tiff` crate beneath it reads their samples.

use std::io::{Read, Seek};

use image::error::{DecodingError, ImageError};
use image::metadata::Orientation;
use image::{ColorType, ImageDecoder, ImageFormat, ImageResult};
use tiff::decoder::Decoder;
use tiff::tags::Tag;

pub struct YCbCrTiff<R: Read + Seek>(Decoder<R>, (u32, u32));

pub fn is_ycbcr(reader: impl Read + Seek) -> bool {
    Decoder::new(reader)
        .and_then(|mut it| it.colortype())
        .is_ok_and(|it| it == tiff::ColorType::YCbCr(8))
}

impl<R: Read + Seek> YCbCrTiff<R> {
    pub fn new(reader: R) -> tiff::TiffResult<Self> {
        let mut decoder = Decoder::new(reader)?;
        let size = decoder.dimensions()?;
        Ok(Self(decoder, size))
    }
}

impl<R: Read + Seek> ImageDecoder for YCbCrTiff<R> {
    fn dimensions(&self) -> (u32, u32) {
        self.1
    }

    fn color_type(&self) -> ColorType {
        ColorType::Rgb8
    }

    fn icc_profile(&mut self) -> ImageResult<Option<Vec<u8>>> {
        Ok(self.0.get_tag_u8_vec(Tag::IccProfile).ok())
    }

    fn orientation(&mut self) -> ImageResult<Orientation> {
        let tag = self.0.get_tag_unsigned(Tag::Orientation).ok();
        Ok(tag.and_then(Orientation::from_exif).unwrap_or(Orientation::NoTransforms))
    }

    fn read_image(mut self, pixels: &mut [u8]) -> ImageResult<()> {
        let failed =
            |error| ImageError::Decoding(DecodingError::new(ImageFormat::Tiff.into(), error));
        self.0.read_image_bytes(pixels).map_err(failed)?;
        // JPEG's matrix, over the full range.
        for pixel in pixels.as_chunks_mut::<3>().0 {
            let [y, cb, cr] = pixel.map(f32::from);
            let (cb, cr) = (cb - 128.0, cr - 128.0);
            *pixel = [1.402 * cr, -0.344_136 * cb - 0.714_136 * cr, 1.772 * cb]
                .map(|it| (y + it + 0.5) as u8);
        }
        Ok(())
    }

    fn read_image_boxed(self: Box<Self>, pixels: &mut [u8]) -> ImageResult<()> {
        (*self).read_image(pixels)
    }
}

#[test]
fn a_tiff_with_subsampled_jpeg_strips_has_its_colours() {
    let path = crate::testing::in_repository("tests/data/ycbcr-jpeg.tif");
    let photo = super::decode::decode_photo(&std::fs::read(&path).unwrap()).unwrap().into_rgb8();
    assert_eq!(super::decode::stored_size(&path).unwrap(), glam::uvec2(70, 40));
    for (at, colour) in [((9, 35), [200, 60, 30]), ((66, 5), [20, 120, 220])] {
        assert!(photo[at].0.iter().zip(colour).all(|(a, b)| a.abs_diff(b) < 4), "{:?}", photo[at]);
    }
}
