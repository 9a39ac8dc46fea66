//! Knowing a 360° photo by its pixels, since video frames and exports have no tag that says so.

use image::GrayImage;

/// Whether a picture is twice as wide as it is high, goes on from its right edge into its left,
/// and shows one point all along its top and its bottom.
pub fn is_panorama(picture: &GrayImage) -> bool {
    let (width, height) = picture.dimensions();
    if width.abs_diff(2 * height) > 2 || height < 16 {
        return false;
    }
    let gap = |a: (u32, u32), b: (u32, u32)| f64::from(picture[a][0].abs_diff(picture[b][0]));
    let columns =
        |a: u32, b: u32| (0..height).map(|y| gap((a, y), (b, y))).sum::<f64>() / f64::from(height);
    let opposite = |y: u32| {
        (0..height - 1).map(|x| gap((x, y), (x + width / 2, y))).sum::<f64>() / f64::from(height)
    };
    let usual = (1..8).map(|row| opposite(row * height / 8)).sum::<f64>() / 7.0;
    let beside = columns(0, 1).max(columns(width - 2, width - 1));
    columns(width - 1, 0) < (2.0 * beside + 1.0).min(0.6 * usual)
        && opposite(0).min(opposite(height - 1)) < 0.3 * usual
}

#[test]
fn a_panorama_is_told_from_a_wide_photo() {
    use crate::geometry::sphere::{panorama_focal, ray_at};
    use glam::{DVec2, DVec3};

    let size = DVec2::new(256.0, 128.0);
    let picture = |ray: &dyn Fn(DVec2) -> DVec3| {
        GrayImage::from_fn(256, 128, |x, y| {
            let ray =
                ray((DVec2::new(x.into(), y.into()) + 0.5 - size / 2.0) / panorama_focal(size));
            [(128.0 + 60.0 * (7.0 * ray.x + 3.0 * ray.y).sin() + 60.0 * (5.0 * ray.z).cos()) as u8]
                .into()
        })
    };
    assert!(is_panorama(&picture(&ray_at)));
    assert!(!is_panorama(&picture(&|angles| (0.3 * angles).extend(1.0).normalize())));
}
