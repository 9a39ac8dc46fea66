use image::ImageEncoder;
use image::codecs::png::PngEncoder;
use moxcms::ColorProfile;

use super::*;
use crate::scene::decode_photo;
use crate::testing::message;

fn tagged(picture: impl Into<DynamicImage>, profile: Vec<u8>) -> [u8; 3] {
    let mut file = Vec::new();
    let mut encoder = PngEncoder::new(&mut file);
    encoder.set_icc_profile(profile).unwrap();
    picture.into().write_with_encoder(encoder).unwrap();
    decode_photo(&file).unwrap().into_rgb8()[(0, 0)].0
}

fn assert_near(got: [u8; 3], expected: [u8; 3]) {
    assert!(got.iter().zip(expected).all(|(a, b)| a.abs_diff(b) <= 1), "{got:?}, not {expected:?}");
}

#[test]
fn profiles_are_converted_to_srgb() {
    let red = DynamicImage::from(RgbImage::from_pixel(2, 2, [202, 59, 51].into()));
    let p3 = ColorProfile::new_display_p3().encode().unwrap();
    assert_near(tagged(red.clone(), p3.clone()), [220, 40, 40]);
    assert_near(tagged(red.to_rgba16(), p3), [220, 40, 40]);
    assert_eq!(tagged(red.clone(), ColorProfile::new_srgb().encode().unwrap()), [202, 59, 51]);
    assert_eq!(tagged(red, b"not a profile".into()), [202, 59, 51]);
    let grey = image::GrayImage::from_pixel(2, 2, [55].into());
    assert_near(tagged(grey, ColorProfile::new_gray_with_gamma(1.0).encode().unwrap()), [128; 3]);
}

#[test]
fn a_photo_regraded_to_linear_floats_is_found_and_encoded() {
    for name in ["graded/a.exr", "images/a.tiff"] {
        let project = Project::new();
        let linear = image::Rgb32FImage::from_pixel(32, 24, [0.216, -1.0, 7.0].into());
        project.model("sparse", PINHOLE, &["a.jpg"]).save(name, linear);
        assert_eq!(project.open().unwrap().views[0].load().unwrap().texels[0], [128, 0, 255, 255]);
    }
}

#[test]
fn a_jpeg_whose_header_claims_more_than_its_data_is_broken() {
    let project = Project::new();
    project.model("sparse", PINHOLE, &["a.jpg"]).save("images/a.jpg", picture(320, 240));
    let mut file = std::fs::read(project.path("images/a.jpg")).unwrap();
    let size = file.windows(2).position(|it| it == [0xff, 0xc0]).unwrap() + 5;
    for ([height, width], cause) in
        [([15_000u16, 20_000], "claims 20000×15000"), ([480, 640], "ends before")]
    {
        file[size..size + 4].copy_from_slice([height, width].map(u16::to_be_bytes).as_flattened());
        put(&project.path("images/a.jpg"), &file);
        let said = message(project.open().and_then(|scene| scene.views[0].load()));
        assert!(said.contains(cause), "{said}");
    }
    project.save("images/a.jpg", RgbImage::from_pixel(320, 240, [128; 3].into()));
    project.open().unwrap().views[0].load().unwrap();
}

#[test]
fn sixteen_bits_outlast_scaling_and_undistortion() {
    let colour = [0, 1000, 65_535u16];
    let project = Project::new();
    let photo = image::ImageBuffer::from_pixel(32, 24, image::Rgb(colour));
    project
        .model("sparse", "SIMPLE_RADIAL 32 24 30 16 12 0.1", &["a.tif"])
        .save("images/a.tif", photo);
    let photo = project.open().unwrap().views.remove(0).downscaled(2.0).load().unwrap();
    let [texel, remainders] = photo.words(100..101)[..] else { panic!("it is not deep") };
    for channel in 0..3 {
        let level = f64::from(texel[channel]) + (f64::from(remainders[channel]) - 128.0) / 256.0;
        assert!((257.0 * level - f64::from(colour[channel])).abs() <= 1.0);
    }
}
