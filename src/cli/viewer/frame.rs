//! What the page asks to see, and the picture that answers it.

use anyhow::Result;
use glam::{DVec2, DVec3, UVec2, Vec3};
use image::RgbImage;
use serde::Deserialize;

use super::setting::{MAX_PIXELS, MAX_SIDE, Setting};
use crate::core::io::numbers;
use crate::core::{picture, quantile};
use crate::geometry::{Camera, Region};
use crate::render::{Paint, PendingPicture};

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Show {
    #[default]
    Colour,
    Depth,
    Normals,
}

#[derive(Deserialize)]
pub struct Query {
    width: u32,
    height: u32,
    /// Position, forward, up and the vertical field of view: ten numbers with commas between.
    pose: String,
    /// A photo's camera, in place of that.
    camera: Option<usize>,
    #[serde(default)]
    show: Show,
    /// A box, outside which the picture is dimmed.
    crop: Option<String>,
    /// A place in the picture, in shares of its sides, whose depth is asked for.
    at: Option<String>,
}

impl Query {
    pub fn camera(&self, setting: &Setting) -> Option<Camera> {
        let ([vectors @ .., fov], size) =
            (numbers::<10>(&self.pose)?, UVec2::new(self.width, self.height));
        let [position, forward, up] = [0, 3, 6].map(|first| DVec3::from_slice(&vectors[first..]));
        let mut camera = match self.camera {
            Some(index) => setting.cameras.get(index)?.camera.resized(size),
            None => Camera::look_at(position, position + forward, up, size, fov),
        };
        if let Some(at) = &self.at {
            const PATCH: u32 = 7;
            let corner = DVec2::from(numbers::<2>(at)?) * size.as_dvec2() - f64::from(PATCH) / 2.0;
            (camera.size, camera.centre) = (UVec2::splat(PATCH), camera.centre - corner);
        }
        (camera.is_sound()
            && camera.size.max_element() <= MAX_SIDE
            && camera.pixels() <= MAX_PIXELS)
            .then_some(camera)
    }

    pub fn paints(&self) -> Vec<Paint> {
        match (self.show, &self.crop) {
            (Show::Colour, None) if self.at.is_none() => vec![Paint::Colour],
            (Show::Colour, Some(_)) => vec![Paint::Colour, Paint::Surface],
            _ => vec![Paint::Surface],
        }
    }

    /// From what [`Self::paints`] asked for. `usual` is the depth that shows as mid grey.
    pub fn picture(
        &self,
        drawn: Vec<PendingPicture>,
        camera: &Camera,
        usual: f32,
        background: Vec3,
    ) -> Result<RgbImage> {
        let mut drawn = drawn.into_iter();
        let colours = drawn.by_ref().take((self.paints()[0] == Paint::Colour).into()).next();
        let colours =
            colours.map(|it| it.wait().map(|it| picture::over(&it, background))).transpose()?;
        let mut picture = colours.unwrap_or_else(|| RgbImage::new(camera.size.x, camera.size.y));
        let Some(surface) = drawn.next().map(PendingPicture::wait_for_surface).transpose()? else {
            return Ok(picture);
        };
        let crop = self.crop.as_deref().and_then(Region::parse_box);
        for (((x, y, pixel), depth), normal) in
            picture.enumerate_pixels_mut().zip(surface.median_depth()).zip(surface.normals())
        {
            let colour = match self.show {
                Show::Colour => glam::U8Vec3::from(pixel.0).as_vec3() / 255.0,
                _ if depth == 0.0 => Vec3::ZERO,
                Show::Depth => Vec3::splat(1.0 / (1.0 + (depth / usual).powi(2))),
                Show::Normals => 0.5 + Vec3::from(normal) * Vec3::new(0.5, -0.5, -0.5),
            };
            let is_kept = crop.is_none_or(|it| {
                it.holds(camera.unproject(UVec2::new(x, y).as_dvec2() + 0.5, depth.into()))
            });
            pixel.0 = (colour * if is_kept { 255.0 } else { 70.0 }).round().as_u8vec3().into();
        }
        Ok(picture)
    }
}

/// The median where there is a surface, or zero.
pub fn depth(mut drawn: Vec<PendingPicture>) -> Result<f64> {
    let depths = drawn.swap_remove(drawn.len() - 1).wait_for_surface()?.median_depth();
    Ok(quantile(depths.into_iter().filter(|it| *it > 0.0).map(f64::from), 0.5))
}
