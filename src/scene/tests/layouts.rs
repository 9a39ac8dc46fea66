use super::*;
use crate::testing::message;

const TWO: [&str; 2] = ["a.png", "b.png"];

#[test]
fn finds_the_model_and_photos_of_each_layout() {
    for (model, photos) in [
        ("sparse/0", "images"),
        ("sparse", "images"),
        ("", ""),
        ("sparse/0", ""),
        ("sparse/0", "images_4"),
        ("sparse/0", "My Photos"),
        ("colmap/sparse/0", "images"),
        ("dense/0/sparse", "dense/0/images"),
        ("unzipped/sparse/0", "unzipped/Images"),
    ] {
        let project = Project::new();
        project
            .model(&format!("./{model}"), PINHOLE, &TWO)
            .photos(&format!("./{photos}"), &TWO)
            .photos("depth", &TWO);
        for start in ["", model, &format!("./{model}/cameras.txt")] {
            let scene = project.open_at(start, &DatasetOptions::default()).unwrap();
            assert_eq!(
                [project.local(&scene.source.model), project.local(&scene.source.photo_folder)],
                [model, photos]
            );
        }
    }
}

#[test]
fn takes_the_largest_model_unless_told_otherwise() {
    let project = Project::new();
    project
        .photos("images", &TWO)
        .photos("other", &TWO)
        .model("sparse/0", PINHOLE, &TWO[..1])
        .model("sparse/1", PINHOLE, &TWO);
    let scene = project.open().unwrap();
    assert_eq!(
        [&scene.source.model, &scene.source.other_models[0]].map(|it| project.local(it)),
        ["sparse/1", "sparse/0"]
    );
    let options = DatasetOptions {
        model: Some("sparse/0".into()),
        images: Some("other".into()),
        ..Default::default()
    };
    let scene = project.open_at("", &options).unwrap();
    assert_eq!(
        (scene.views.len(), project.local(scene.views[0].path().unwrap()).as_str()),
        (1, "other/a.png")
    );
}

#[test]
fn each_model_of_the_convert_script_gets_its_own_photos() {
    let project = Project::new();
    project
        .model("distorted/sparse/0", "SIMPLE_RADIAL 32 24 30 16 12 0.1", &TWO)
        .photos("input", &TWO);
    project.model("sparse/0", PINHOLE, &TWO).photos("images", &TWO).photos("images_2", &TWO);
    assert_eq!(project.local(&project.open().unwrap().source.photo_folder), "images");
    let distorted = project.open_at("distorted/sparse/0", &DatasetOptions::default()).unwrap();
    assert_eq!(project.local(&distorted.source.photo_folder), "input");
}

#[test]
fn matches_names_that_systems_and_people_changed() {
    let changes = [
        ("IMG_1.JPG", "img_1.jpg"),
        ("IMG_2.HEIC", "IMG_2.png"),
        ("caf\u{e9} (3).png", "cafe\u{301} (3).png"),
        ("Cam0\\4.png", "cam0/4.png"),
        ("C:\\Users\\x\\images\\5.png", "5.png"),
        ("my photo 6.png", "my_photo_6.png"),
        ("gr\u{fffd}n 7.png", "grün 7.png"),
        ("8.jpg", "8.jpg.png"),
    ];
    let project = Project::new();
    project
        .model("sparse/0", PINHOLE, &changes.map(|it| it.0))
        .photos("images", &changes.map(|it| it.1));
    let scene = project.open().unwrap();
    for (name, file) in changes {
        let view =
            scene.views.iter().find(|view| view.name == name.replace('\\', "/")).expect(name);
        assert_eq!(project.local(view.path().unwrap()), format!("images/{file}"));
    }
}

#[test]
fn never_gives_two_names_one_photo_by_guessing() {
    let project = Project::new();
    project
        .model("sparse/0", PINHOLE, &["left/1.png", "right/1.png", "2.png", "2.jpg"])
        .photos("images", &["1.png", "2.png"]);
    let names: Vec<_> = project.open().unwrap().views.into_iter().map(|view| view.name).collect();
    assert_eq!(names, ["2.png"]);
}

#[test]
fn skips_what_is_missing_or_broken_without_moving_the_split() {
    let names: Vec<_> = (0..10).map(|index| format!("{index}.png")).collect();
    let names: Vec<_> = names.iter().map(String::as_str).collect();
    let project = Project::new();
    project
        .model("sparse/0", PINHOLE, &names)
        .photos("images", &names[2..])
        .save("images/3.png", picture(24, 24));
    put(&project.path("images/2.png"), "not a picture");
    let scene = project.open().unwrap();
    let warning = scene.skip_warning(&[]).unwrap();
    assert!(warning.starts_with("skipped 4 photos, among them 0.png (not found)"), "{warning}");
    assert!(scene.skipped[3].reason.contains("24×24"));
    assert_eq!(
        scene.split(crate::scene::Split::Test).iter().map(|it| &it.name).collect::<Vec<_>>(),
        ["8.png"]
    );
}

#[test]
fn says_what_to_do_when_a_part_is_absent() {
    let project = Project::new();
    project.photos("my photos", &TWO);
    let advice = message(project.open());
    assert!(advice.contains("COLMAP") && advice.contains("gausplat poses"), "{advice}");
    project.model("sparse/0", PINHOLE, &["elsewhere.png"]);
    assert!(message(project.open()).contains("elsewhere.png: name their folder with --images"));
    std::fs::remove_file(project.path("sparse/0/cameras.txt")).unwrap();
    assert!(message(project.open()).contains("no cameras.bin"));
}

#[test]
fn a_zipped_scene_is_named_as_such_and_unpacked_for_as_long_as_a_view_lives() {
    let project = Project::new();
    project.model("a/sparse/0", PINHOLE, &["a.png", "b.png", "lost.png"]).photos("a/images", &TWO);
    let zipped = |name: &str, folder: &str| {
        let mut zip = zip::ZipWriter::new(std::fs::File::create(project.path(name)).unwrap());
        for file in
            crate::scene::folders::below(&project.path(folder), 3).iter().filter(|it| it.is_file())
        {
            zip.start_file(project.local(file), zip::write::SimpleFileOptions::default()).unwrap();
            std::io::copy(&mut std::fs::File::open(file).unwrap(), &mut zip).unwrap();
        }
        zip.finish().unwrap();
        crate::scene::holds_a_model(&project.path(name))
    };
    assert_eq!([zipped("scene.zip", "a"), zipped("photos.zip", "a/images")], [true, false]);
    let mut scene = project.open_at("scene.zip", &DatasetOptions::default()).unwrap();
    assert_eq!(scene.source.model, project.path("scene.zip/a/sparse/0"));
    let view = scene.views.remove(0);
    drop(scene);
    let photo = view.path().unwrap().to_owned();
    assert_eq!(view.load().unwrap().to_rgb(glam::Vec3::ZERO), picture(32, 24));
    drop(view);
    assert!(!photo.exists());
    assert!(
        message(project.open_at("photos.zip", &DatasetOptions::default()))
            .contains("photos.zip. The photos need")
    );
}

#[test]
fn photos_of_another_part_are_not_unlisted_when_a_model_is_named() {
    let project = Project::new();
    project
        .photos("images", &["a.png", "b.png", "c.png"])
        .model("sparse/0", PINHOLE, &TWO[..1])
        .model("sparse/1", PINHOLE, &TWO[1..]);
    let options = DatasetOptions { model: Some("sparse/1".into()), ..Default::default() };
    let unlisted = project.open_at("", &options).unwrap().unlisted();
    assert_eq!(Vec::from_iter(unlisted.iter().map(|it| project.local(it))), ["images/c.png"]);
}
