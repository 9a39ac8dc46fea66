use image::GrayImage;

use super::*;

const TWO: [&str; 2] = ["a.jpg", "b.jpg"];

fn white(width: u32, height: u32) -> GrayImage {
    GrayImage::from_pixel(width, height, [255].into())
}

#[test]
fn each_programs_names_are_found_and_are_not_taken_for_photos() {
    for name in [
        "masks/a.jpg.png",
        "masks/A.mask.png",
        "masks/a_mask.png",
        "exported/a_mask.tif",
        "images/a.jpg.mask.png",
        "images/a_mask.png",
        "images/.mask/a.png",
        "_mask/a.png",
    ] {
        let project = Project::new();
        project.model("sparse", PINHOLE, &TWO).photos("images", &TWO).save(name, white(32, 24));
        let scene = project.open().unwrap();
        let masks: Vec<_> =
            scene.views.iter().map(|it| it.mask.as_ref().map(|it| project.local(it))).collect();
        assert_eq!(
            (masks, scene.warnings.len()),
            (vec![Some(name.into()), None], 0),
            "{:?}",
            scene.warnings
        );
        assert_eq!(
            crate::scene::capture_files(&project.path(""), crate::scene::is_photo).1.len(),
            2
        );
    }
}

#[test]
fn a_mask_of_no_photo_is_warned_of_and_a_photo_of_a_mask_is_a_photo() {
    let (project, names) = (Project::new(), ["gold.png", "gold_mask.png"]);
    project
        .model("sparse", PINHOLE, &names)
        .photos("images", &names)
        .photos("images", &["unposed.png"]);
    project.save("masks/unposed.png", white(32, 24)).save("masks/silver.png", white(32, 24));
    let scene = project.open().unwrap();
    assert!(scene.views.iter().all(|view| view.mask.is_none()));
    assert_eq!(project.local(&scene.unlisted()[0]), "images/unposed.png");
    assert!(
        scene.warnings[0].starts_with("1 mask file matching no photo")
            && scene.warnings[0].ends_with("silver.png")
    );
}

#[test]
fn a_mask_from_before_undistortion_follows_its_photo() {
    let project = Project::new();
    project
        .model("dense/sparse", "PINHOLE 132 99 90 90 66 49.5", &["a.png"])
        .save("dense/images/a.png", picture(132, 99));
    project.save(
        "masks/a.png",
        GrayImage::from_fn(120, 90, |x, _| [if x < 100 { 255 } else { 0 }].into()),
    );
    assert!(project.open().unwrap().warnings[0].contains("nearly the size"));
    project.model("sparse/0", "SIMPLE_RADIAL 120 90 90 60 45 -0.4", &["a.png"]);
    let photo = project.open().unwrap().views[0].load().unwrap();
    // The slope 0.4925 bends to 40 / 90, and lies at 66 + 44.3.
    let first_ignored = photo.texels[49 * 132..].iter().position(|texel| texel[3] == 0);
    assert_eq!(first_ignored, Some(110));
}
