//! Folders, archives, EXIF and videos, as people have them.

use std::fs;
use std::io::{Cursor, Write};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use exif::{Field, In, Tag, Value};
use glam::{DVec2, DVec3};
use image::{GrayImage, ImageEncoder, RgbImage, imageops};

use super::keyframes::{self, Measure};
use super::{Source, Tags, gather};
use crate::core::Random;
use crate::scene::DatasetOptions;
use crate::sfm::progress::Watch;
use crate::testing::{damage, message, put};

fn list(folder: &Path, inputs: &[&str]) -> Result<Vec<Source>> {
    let inputs: Vec<PathBuf> = inputs.iter().map(|it| folder.join(it)).collect();
    Ok(gather(&inputs, &folder.join(".scratch"), &DatasetOptions::default(), &Watch::silent())?.0)
}

fn names(folder: &Path, inputs: &[&str]) -> String {
    list(folder, inputs).unwrap().into_iter().map(|it| it.name).collect::<Vec<_>>().join(" ")
}

#[test]
fn photos_are_found_without_masks_copies_or_runs() {
    let folder = tempfile::tempdir().unwrap();
    for name in "a/1.JPG a/1.HEIC a/1.MOV a/b/2.png a/3.jpg a/._3.jpg a/masks/3.png a/@eaDir/3.jpg/THUMB.jpg a/thumbnails/3.jpg f/1.insv a/run/previews/p.png a/run/.gausplat-lock \
                 c/images/1.jpg c/images_2/1.jpg c/cover.jpg d/1.nef"
        .split_whitespace()
    {
        put(&folder.path().join(name), "");
    }
    assert_eq!(names(folder.path(), &["a"]), "1.JPG 3.jpg b/2.png");
    assert_eq!(names(folder.path(), &["c", "a", "c"]), "a/1.JPG a/3.jpg a/b/2.png c/1.jpg");
    assert_eq!(names(folder.path(), &["a/3.jpg", "c/cover.jpg"]), "3.jpg cover.jpg");
    assert!(
        list(folder.path(), &["a"]).unwrap()[1].mask.as_ref().unwrap().ends_with("masks/3.png")
    );
    assert!(message(list(folder.path(), &["d"])).contains("1.nef is a raw photo"));
    assert!(message(list(folder.path(), &["f/1.insv"])).contains("stitch it"));
    put(&folder.path().join("e/IMG.HEIC"), "not a picture");
    assert!(message(list(folder.path(), &["e"])).contains("convert the photos to JPEG"));
}

#[test]
fn a_zip_is_unpacked_within_its_folder_and_its_limits() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("capture.zip");
    let pack = |members: &[(&str, usize)]| {
        let mut archive = zip::ZipWriter::new(fs::File::create(&path).unwrap());
        for &(name, size) in members {
            archive.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
            archive.write_all(&vec![7; size]).unwrap();
        }
        archive.finish().unwrap();
    };
    pack(&[
        ("trip/1.jpg", 90),
        ("trip/é 2.jpg", 9),
        ("__MACOSX/trip/1.jpg", 9),
        ("../../out.jpg", 9),
    ]);
    assert_eq!(names(folder.path(), &["capture.zip"]), "1.jpg é 2.jpg");
    assert!(!folder.path().join("out.jpg").exists());
    damage(&path, "capture.zip", || list(folder.path(), &["capture.zip"]).map(drop));
    pack(&[("1.jpg", 5_000_000)]);
    assert!(message(list(folder.path(), &["capture.zip"])).contains("100 times its size"));
}

#[test]
fn exif_gives_the_focal_length_the_place_and_the_up() {
    let ratios =
        |numbers: &[u32]| Value::Rational(numbers.iter().map(|&it| (it, 10).into()).collect());
    let text = |text: &str| Value::Ascii(vec![text.into()]);
    let fields = [
        (Tag::Make, text("Acme")),
        (Tag::Orientation, Value::Short(vec![6])),
        (Tag::FocalLength, ratios(&[50])),
        (Tag::FocalPlaneXResolution, ratios(&[60_000])),
        (Tag::FocalPlaneResolutionUnit, Value::Short(vec![3])),
        (Tag::PixelXDimension, Value::Long(vec![4000])),
        (Tag::PixelYDimension, Value::Short(vec![3000])),
        (Tag::GPSLatitude, ratios(&[330, 300, 360])),
        (Tag::GPSLatitudeRef, text("S")),
        (Tag::GPSLongitude, ratios(&[700, 150, 0])),
        (Tag::GPSLongitudeRef, text("W")),
        (Tag::GPSAltitude, ratios(&[125])),
        (Tag::GPSAltitudeRef, Value::Byte(vec![1])),
    ]
    .map(|(tag, value)| Field { tag, ifd_num: In::PRIMARY, value });
    let (mut writer, mut exif, mut jpeg) =
        (exif::experimental::Writer::new(), Cursor::new(Vec::new()), Vec::new());
    fields.iter().for_each(|field| writer.push_field(field));
    writer.write(&mut exif, true).unwrap();
    let mut encoder = image::codecs::jpeg::JpegEncoder::new(&mut jpeg);
    encoder.set_exif_metadata(exif.into_inner()).unwrap();
    encoder.write_image(&[0; 12], 4, 3, image::ExtendedColorType::L8).unwrap();

    let size = DVec2::new(4.0, 3.0);
    let tags = Tags::read(&jpeg, size);
    let place = tags.fix.unwrap().place;
    assert_eq!((tags.camera.trim(), tags.focal, tags.up), ("Acme", Some(0.6), DVec3::NEG_X));
    assert_eq!((place.latitude, place.longitude, place.altitude), (-33.51, -70.25, -12.5));
    let mut random = Random::new(&[1]);
    for _ in 0..2000 {
        let mut broken = jpeg.clone();
        broken[random.below(350)] = [0, 255, random.bits() as u8][random.below(3)];
        let tags = Tags::read(&broken, size);
        assert!(
            tags.focal.is_none_or(|it| it > 0.0)
                && tags.fix.is_none_or(|it| it.place.latitude.abs() <= 90.0)
        );
    }
}

#[test]
fn geo_txt_gives_fixes_as_editors_save_it() {
    let folder = tempfile::tempdir().unwrap();
    ["a b.JPG", "c.jpg", "d.jpg"]
        .iter()
        .for_each(|name| put(&folder.path().join("site/images").join(name), ""));
    let (path, text) = (
        folder.path().join("site/geo.txt"),
        "EPSG:32632\nA B.jpg 500000 4982950.4 210 0 0 0 0.02 0.05\nc.jpg\t500010\t4982950.4\n",
    );
    for bytes in crate::testing::as_editors_save(text) {
        put(&path, bytes);
        let fixes: Vec<_> =
            list(folder.path(), &["site/images"]).unwrap().iter().map(|it| it.fix).collect();
        let [first, second] = [0, 1].map(|it| fixes[it].unwrap());
        assert!(
            (first.place.latitude - 45.0).abs() < 1e-6
                && first.place.altitude == 210.0
                && first.deviation.unwrap().z == 0.05
        );
        assert!(second.place.altitude.is_nan() && second.deviation.is_none() && fixes[2].is_none());
    }
    put(&path, text);
    damage(&path, "geo.txt", || list(folder.path(), &["site"]).map(drop));
}

fn texture(width: u32, height: u32) -> GrayImage {
    let mut random = Random::new(&[3]);
    let coarse = GrayImage::from_fn(width / 6, height / 6, |_, _| [random.bits() as u8].into());
    imageops::resize(&coarse, width, height, imageops::FilterType::Triangle)
}

#[test]
fn frames_are_chosen_by_motion_and_sharpness() {
    // A slow pan, a pause, and a pan twice as fast. Only every third frame is sharp.
    let left = |frame: u32| 2 * frame.min(300) + 4 * frame.saturating_sub(500);
    let wall = texture(1800, 180);
    let walls = [imageops::blur(&wall, 1.5), wall];
    let frame = |index: u32| {
        imageops::crop_imm(&walls[usize::from(index.is_multiple_of(3))], left(index), 0, 240, 180)
            .to_image()
    };
    let small = |index: u32| keyframes::reduced(&frame(index));
    let measure =
        |index: u32| Measure::of(&frame(index), [&small(index.saturating_sub(1)), &small(index)]);
    let chosen = keyframes::choose(&(0..730).map(measure).collect::<Vec<_>>());
    let lefts: Vec<_> = chosen.iter().map(|&it| left(it as u32)).collect();
    assert!(lefts.windows(2).all(|pair| (8..=24).contains(&(pair[1] - pair[0]))), "{lefts:?}");
    assert!(lefts[0] < 10 && lefts[lefts.len() - 1] > 1490);
    assert!(10 * chosen.iter().filter(|&&it| it % 3 == 0).count() > 9 * chosen.len(), "{chosen:?}");
}

#[test]
fn a_phone_video_comes_out_upright_and_in_srgb() {
    let folder = tempfile::tempdir().unwrap();
    let wall = texture(300, 96);
    // Textured, but for a band of one colour along the top.
    let colour = |x, y| if y < 32 { [150, 90, 60] } else { [wall[(x, y)][0] / 2; 3] };
    RgbImage::from_fn(300, 96, |x, y| colour(x, y).into())
        .save(folder.path().join("wall.png"))
        .unwrap();
    let ffmpeg = |arguments: &str| {
        let status = Command::new("ffmpeg")
            .current_dir(folder.path())
            .args(["-v", "error"])
            .args(arguments.split(' '))
            .status();
        assert!(status.expect("this test needs ffmpeg").success());
    };
    let to_hlg = "format=gbrpf32le,setparams=color_trc=iec61966-2-1:color_primaries=bt709,\
                  zscale=p=bt2020:t=arib-std-b67:m=bt2020nc:r=tv:npl=203,format=yuv420p10le";
    let tags = "-color_trc arib-std-b67 -color_primaries bt2020 -colorspace bt2020nc";
    ffmpeg(&format!(
        "-loop 1 -i wall.png -frames:v 20 -vf crop=128:96:3*n:0,{to_hlg} {tags} -crf 5 flat.mp4"
    ));
    // The track header's matrix, set to a quarter turn clockwise.
    let mut video = fs::read(folder.path().join("flat.mp4")).unwrap();
    let matrix = video.windows(4).rposition(|it| it == b"tkhd").unwrap() + 44;
    video[matrix..matrix + 20]
        .copy_from_slice([0, 1, 0, -1, 0].map(|it: i32| (it << 16).to_be_bytes()).as_flattened());
    put(&folder.path().join("-a:b.MOV"), &video);

    let frames = list(folder.path(), &["-a:b.MOV"]).unwrap();
    let first = image::open(&frames[0].path).unwrap().into_rgb8();
    assert!(frames.len() > 10 && first.dimensions() == (96, 128));
    let band = first[(85, 60)].0;
    assert!(
        band.iter().zip([150, 90, 60]).all(|(got, expected)| got.abs_diff(expected) < 10),
        "{band:?}"
    );
    put(&folder.path().join("cut.mp4"), &video[..video.len() / 2]);
    assert!(message(list(folder.path(), &["cut.mp4"])).contains("cut.mp4: it is cut short"));
}
