//! Bringing a photo's colours to sRGB, which is what viewers take splats to be.

use std::io::Cursor;

use image::DynamicImage;
use moxcms::{ColorProfile, DataColorSpace, Layout, TransformOptions};

/// By its ICC profile. One that cannot be used is passed over, as in picture viewers.
pub fn to_srgb(picture: DynamicImage, profile: Option<&[u8]>, file: &[u8]) -> DynamicImage {
    let profile = profile.and_then(|bytes| ColorProfile::new_from_slice(bytes).ok());
    let profile = profile.or_else(|| is_adobe_rgb(file).then(ColorProfile::new_adobe_rgb));
    match profile.and_then(|profile| converted(&picture, &profile)) {
        Some(converted) => converted,
        None => picture,
    }
}

/// A camera that is set to Adobe RGB says so only in the EXIF (DCF 2.0).
fn is_adobe_rgb(file: &[u8]) -> bool {
    let exif = exif::Reader::new().read_from_container(&mut Cursor::new(file)).ok();
    let number = |tag| exif.as_ref()?.get_field(tag, exif::In::PRIMARY)?.value.get_uint(0);
    let index = exif
        .as_ref()
        .and_then(|it| it.get_field(exif::Tag::InteroperabilityIndex, exif::In::PRIMARY));
    number(exif::Tag::ColorSpace) != Some(1)
        && index.is_some_and(|it| it.display_value().to_string().contains("R03"))
}

fn converted(picture: &DynamicImage, profile: &ColorProfile) -> Option<DynamicImage> {
    let from = match profile.color_space {
        DataColorSpace::Rgb => Layout::Rgb,
        DataColorSpace::Gray => Layout::Gray,
        _ => return None,
    };
    let (srgb, options) = (ColorProfile::new_srgb(), TransformOptions::default());
    // The many profiles of sRGB itself differ by rounding, and must leave a photo as it is.
    let probes: Vec<u8> =
        (0..216u8).flat_map(|it| [it / 36, it / 6 % 6, it % 6].map(|it| 17 + 44 * it)).collect();
    let mut seen = vec![0; probes.len() / from.channels() * 3];
    profile
        .create_transform_8bit(from, &srgb, Layout::Rgb, options)
        .ok()?
        .transform(&probes, &mut seen)
        .ok()?;
    if probes.iter().zip(seen.iter().step_by(3 / from.channels())).all(|(a, b)| a.abs_diff(*b) <= 1)
    {
        return None;
    }

    let from = if from == Layout::Gray { Layout::GrayAlpha } else { Layout::Rgba };
    let has_alpha = picture.color().has_alpha();
    if picture.color().bytes_per_pixel() == picture.color().channel_count() {
        let transform = profile.create_transform_8bit(from, &srgb, Layout::Rgba, options).ok()?;
        let mut result = picture.to_rgba8();
        let source = if from == Layout::Rgba {
            result.to_vec()
        } else {
            picture.to_luma_alpha8().into_raw()
        };
        transform.transform(&source, &mut result).ok()?;
        let result = DynamicImage::from(result);
        return Some(if has_alpha { result } else { result.into_rgb8().into() });
    }
    let transform = profile.create_transform_16bit(from, &srgb, Layout::Rgba, options).ok()?;
    let mut result = picture.to_rgba16();
    let source =
        if from == Layout::Rgba { result.to_vec() } else { picture.to_luma_alpha16().into_raw() };
    transform.transform(&source, &mut result).ok()?;
    let result = DynamicImage::from(result);
    Some(if has_alpha { result } else { result.into_rgb16().into() })
}

/// From an EXR's linear light, premultiplied, with sRGB's primaries. It is clipped at white.
pub fn from_linear(picture: DynamicImage) -> DynamicImage {
    let (has_alpha, mut picture) = (picture.color().has_alpha(), picture.into_rgba32f());
    let encoded = |light: f32| match light {
        ..0.003_130_8 => 12.92 * light,
        _ => 1.055 * light.powf(1.0 / 2.4) - 0.055,
    };
    for image::Rgba([colour @ .., alpha]) in picture.pixels_mut() {
        *alpha = if alpha.is_nan() { 1.0 } else { *alpha };
        *colour = colour.map(|it| encoded(it.max(0.0) / alpha.clamp(1e-6, 1.0)).min(1.0));
    }
    let picture = DynamicImage::from(picture);
    if has_alpha { picture.into_rgba16().into() } else { picture.into_rgb16().into() }
}
