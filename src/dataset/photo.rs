//! A photo's pixels, ready for the loss.

use glam::UVec2;

/// Pixels as the loss reads them: red, green and blue, premultiplied by alpha, and a last byte
/// that is 0 for a pixel that counts for nothing and otherwise 1 + 254 × alpha.
#[derive(Clone)]
pub struct Photo {
    pub size: UVec2,
    pub texels: Vec<[u8; 4]>,
}

impl Photo {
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
