use glam::{DVec2, UVec2};
use image::{GrayImage, ImageEncoder, RgbaImage, imageops};

use super::*;
use crate::scene::{Meaning, Photo};
use crate::testing::{damage, message};

fn load(project: &Project, options: &DatasetOptions) -> anyhow::Result<Photo> {
    project.open_at("", options)?.views[0].load()
}

fn assert_shows(photo: &Photo, expected: &RgbImage, within: u8) {
    let got = photo.to_rgb(glam::Vec3::ZERO);
    assert_eq!(got.dimensions(), expected.dimensions());
    assert!(got.iter().zip(expected.iter()).all(|(a, b)| a.abs_diff(*b) <= within));
}

#[test]
fn reads_every_format_and_depth_and_survives_their_damage() {
    let original = DynamicImage::from(picture(32, 24));
    let (deep, grey) = (DynamicImage::from(original.to_rgb16()), original.grayscale());
    for (name, stored, within) in [
        ("a.jpg", &original, 6),
        ("a.webp", &original, 0),
        ("a.tif", &deep, 0),
        ("a.png", &deep, 0),
        ("a.png", &grey, 0),
    ] {
        let project = Project::new();
        project.model("sparse", PINHOLE, &[name]).save(&format!("images/{name}"), stored.clone());
        assert_shows(
            &load(&project, &DatasetOptions::default()).unwrap(),
            &stored.to_rgb8(),
            within,
        );
        damage(&project.path("images").join(name), "", || {
            load(&project, &DatasetOptions::default()).map(drop)
        });
    }
}

#[test]
fn a_jpeg_that_is_cut_short_is_broken() {
    let project = Project::new();
    project.model("sparse", PINHOLE, &["a.jpg"]).save("images/a.jpg", picture(320, 240));
    let whole = std::fs::read(project.path("images/a.jpg")).unwrap();
    put(&project.path("images/a.jpg"), &whole[..whole.len() * 3 / 4]);
    assert_eq!(message(load(&project, &DatasetOptions::default())), "the file ends too soon");
    put(&project.path("images/a.jpg"), [&whole[..], b"a phone's trailer"].concat());
    assert_eq!(load(&project, &DatasetOptions::default()).unwrap().size, UVec2::new(320, 240));
}

#[test]
fn exif_rotation_counts_only_when_the_model_applied_it() {
    const TURN_RIGHT: &[u8] = b"II*\0\x08\0\0\0\x01\0\x12\x01\x03\0\x01\0\0\0\x06\0\0\0\0\0\0\0";
    for stored in [picture(32, 24), imageops::rotate270(&picture(32, 24))] {
        let (project, mut bytes) = (Project::new(), Vec::new());
        let mut encoder = image::codecs::jpeg::JpegEncoder::new_with_quality(&mut bytes, 98);
        encoder.set_exif_metadata(TURN_RIGHT.into()).unwrap();
        stored.write_with_encoder(encoder).unwrap();
        put(&project.model("sparse", PINHOLE, &["a.jpg"]).path("images/a.jpg"), bytes);
        assert_shows(&load(&project, &DatasetOptions::default()).unwrap(), &picture(32, 24), 6);
    }
}

#[test]
fn a_camera_follows_its_photo_to_another_size() {
    let project = Project::new();
    project
        .model("sparse", "PINHOLE 642 481 600 600 321 240.5", &["a.png"])
        .save("images_4/a.png", picture(160, 120));
    let view = project.open().unwrap().views.remove(0).downscaled(2.0);
    assert!(
        view.camera.focal.abs_diff_eq(DVec2::new(600.0 * 80.0 / 642.0, 600.0 * 60.0 / 481.0), 1e-9)
    );
    assert!(view.camera.centre.abs_diff_eq(DVec2::new(40.0, 30.0), 1e-9));
    assert_shows(&view.load().unwrap(), &picture(80, 60), 2);
}

#[test]
fn masks_and_alpha_mean_what_they_are_told_to() {
    let (ignored, transparent, half, whole) =
        (None, Some([0, 0, 0, 1]), Some([100, 50, 25, 128]), Some([200, 100, 50, 255]));
    let photo = RgbaImage::from_fn(32, 24, |x, _| {
        [200, 100, 50, [0, 128].get(x as usize).copied().unwrap_or(255)].into()
    });
    for mask_name in ["masks/a.jpg.png", "masks/a.png", "mask.png"] {
        let project = Project::new();
        let mask = GrayImage::from_fn(32, 24, |x, _| [u8::from(x != 2)].into());
        project
            .model("sparse", PINHOLE, &["a.jpg"])
            .save("images/a.png", photo.clone())
            .save(mask_name, mask);
        for (alpha_means, mask_means, expected) in [
            (None, None, [transparent, half, ignored, whole]),
            (
                Some(Meaning::Ignore),
                Some(Meaning::Transparent),
                [ignored, whole, transparent, whole],
            ),
            (Some(Meaning::Off), Some(Meaning::Off), [whole; 4]),
        ] {
            let texels =
                load(&project, &DatasetOptions { alpha_means, mask_means, ..Default::default() })
                    .unwrap()
                    .texels;
            assert_eq!(
                [0, 1, 2, 3].map(|x| Some(texels[x]).filter(|it| it[3] != 0)),
                expected,
                "{mask_name}"
            );
        }
    }
}

#[test]
fn undistortion_samples_along_the_ray_and_masks_what_has_no_source() {
    for k in [0.4, -1.2] {
        let project = Project::new();
        project
            .model("sparse", &format!("SIMPLE_RADIAL 120 80 90 60 40 {k}"), &["a.png"])
            .save("images/a.png", picture(120, 80));
        let photo = load(&project, &DatasetOptions::default()).unwrap();
        let slope = (DVec2::new(85.5, 30.5) - DVec2::new(60.0, 40.0)) / 90.0;
        let source = slope * (1.0 + k * slope.length_squared()) * 90.0 + DVec2::new(59.5, 39.5);
        let canvas = project.open().unwrap().views[0].camera;
        assert_eq!(canvas.size.y > 80, k < 0.0);
        let at = (slope * canvas.focal + canvas.centre).as_uvec2();
        let [red, green, _, cover] = photo.texels[(at.y * photo.size.x + at.x) as usize];
        assert!(
            DVec2::new(red.into(), green.into()).abs_diff_eq(source * DVec2::new(2.0, 3.0), 0.6)
        );
        // The corner lies outside the photo for one lens, and past the fold for the other.
        assert_eq!((cover, photo.texels[0][3]), (255, 0));
    }
}

#[test]
fn a_picture_that_is_offered_gives_what_its_file_would_or_is_passed_over() {
    let project = Project::new();
    project.model("sparse", PINHOLE, &["a.png"]).save("images/a.png", picture(320, 240));
    project
        .save("masks/a.png", GrayImage::from_fn(320, 240, |x, _| [255 * u8::from(x > 99)].into()));
    for (mask_means, size, is_taken) in [
        (Meaning::Ignore, [320, 240], true),
        (Meaning::Ignore, [128, 96], true),
        (Meaning::Ignore, [160, 120], false),
        (Meaning::Transparent, [320, 240], true),
        (Meaning::Transparent, [128, 96], false),
    ] {
        let options = DatasetOptions { mask_means: Some(mask_means), ..DatasetOptions::default() };
        let mut view = project.open_at("", &options).unwrap().views.remove(0).downscaled(2.5);
        let from_file = view.load().unwrap().texels;
        for (offered, is_same) in [(picture(320, 240), true), (RgbImage::new(320, 240), !is_taken)]
        {
            view.offer(crate::scene::reduced(offered.into(), size.into()).unwrap());
            assert_eq!(
                view.load().unwrap().texels == from_file,
                is_same,
                "{mask_means:?}, {size:?}"
            );
        }
    }
}
