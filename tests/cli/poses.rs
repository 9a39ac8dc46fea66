//! From rendered photos and a video, with no poses, to a scene and to splats.

use std::process::Stdio;
use std::sync::{LazyLock, Mutex};

use gausplat::{Camera, Dataset, Gpu, Renderer, Splat, Splats};
use image::RgbImage;

use super::*;

const SIZE: [u32; 2] = [208, 156];

/// A speckled floor with bumps, at z = 0 and above.
pub static SPECKS: LazyLock<Splats> = LazyLock::new(|| {
    let mut random = stage::random();
    let speck = |_| {
        let (x, y, grey) = (10.0 * random() - 5.0, 10.0 * random() - 5.0, random());
        let position = [x, y, (1.6 * x).sin().max(0.0) * (1.6 * y).cos().max(0.0)];
        let colour = [grey, 0.7 * grey + 0.3 * random(), 0.7 * grey + 0.3 * random()];
        Splat::new(position, [-2.9 + 0.7 * random(); 3], [1.0; 4], colour, 0.5)
    };
    Splats::from((0..9000).map(speck).collect::<Vec<_>>())
});
static RENDERER: LazyLock<Mutex<Renderer>> =
    LazyLock::new(|| Mutex::new(Renderer::new(&Gpu::open(None).unwrap(), &SPECKS).unwrap()));

fn photo(position: [f64; 3], target: [f64; 3]) -> RgbImage {
    let camera = Camera::looking_at(position, target, [0.0, 0.0, 1.0], SIZE, 0.75);
    let pixels = RENDERER.lock().unwrap().render(&camera).unwrap().to_rgb8([0.0; 3]);
    RgbImage::from_raw(SIZE[0], SIZE[1], pixels.into_flattened()).unwrap()
}

/// On an arc of radius 3 that looks inward.
fn place(angle: f64) -> [f64; 3] {
    [3.0 * angle.cos(), 3.0 * angle.sin(), 3.0 + 0.3 * (5.0 * angle).sin()]
}

impl Desk {
    fn shoot(&self, folder: &str, photos: impl Iterator<Item = RgbImage>) {
        std::fs::create_dir_all(self.path(folder)).unwrap();
        for (index, photo) in photos.enumerate() {
            photo.save(self.path(format!("{folder}/{index:02}.png"))).unwrap();
        }
    }

    fn film(&self, arguments: &str) {
        let mut ffmpeg = Command::new("ffmpeg");
        ffmpeg.current_dir(self.path("")).args(["-v", "error"]).args(arguments.split(' '));
        assert!(ffmpeg.status().unwrap().success());
    }

    fn arc(&self, folder: &str, count: u32, step: f64) {
        self.shoot(folder, (0..count).map(|it| photo(place(step * f64::from(it)), [0.0; 3])));
    }
}

fn distance(a: [f64; 3], b: [f64; 3]) -> f64 {
    a.iter().zip(b).map(|(a, b)| (a - b).powi(2)).sum::<f64>().sqrt()
}

#[test]
fn photos_become_an_upright_scene_and_those_left_out_are_explained() {
    let desk = Desk::new();
    desk.arc("photos", 9, 0.17);
    image::imageops::blur(&photo(place(0.4), [0.0; 3]), 12.0)
        .save(desk.path("photos/shaken.png"))
        .unwrap();
    std::fs::copy(format!("{TINY}/images/00.jpg"), desk.path("photos/stranger.jpg")).unwrap();
    std::fs::write(desk.path("photos/torn.jpg"), "").unwrap();
    let mask =
        image::GrayImage::from_fn(SIZE[0], SIZE[1], |x, _| [if x < 40 { 0 } else { 255 }].into());
    std::fs::create_dir(desk.path("masks")).unwrap();
    (0..9).for_each(|index| mask.save(desk.path(format!("masks/{index:02}.png"))).unwrap());

    std::fs::copy(desk.path("photos/03.png"), desk.path("photos/03 copy.png")).unwrap();
    let info = desk.json("info photos");
    assert!(info["photos"] == 11 && info["sizes"]["208x156"] == 10 && info["gps"] == 0, "{info}");
    assert_eq!(info["blurred"], serde_json::json!(["shaken.png"]));
    assert_eq!(info["skipped"][1]["reason"], "it is a copy of 03.png");

    let report = desk.json("poses photos -o scene");
    assert!(
        report["photos"] == 12
            && report["registered"] == 9
            && report["seconds"]["mapping"].is_f64(),
        "{report}"
    );
    assert!(report["reprojection_px"].as_f64().unwrap() < 0.5);
    for (index, reason) in ["blurred", "too little overlap", ""].into_iter().enumerate() {
        assert!(report["omitted"][index]["reason"].as_str().unwrap().contains(reason), "{report}");
    }
    assert_eq!(desk.json("info scene")["masks"], 9);

    let dataset = Dataset::open(desk.path("scene")).unwrap();
    let cameras: Vec<_> = dataset.views().iter().map(|view| *view.camera()).collect();
    let scale = distance(place(0.0), place(8.0 * 0.17))
        / distance(cameras[0].position(), cameras[8].position());
    for (index, camera) in (0..).zip(&cameras) {
        let (truth, first) = (place(0.17 * f64::from(index)), cameras[0].position());
        assert!(
            (scale * distance(first, camera.position()) - distance(place(0.0), truth)).abs() < 0.04
        );
        assert!(
            (scale * (first[1] - camera.position()[1]) - (truth[2] - 3.0)).abs() < 0.15,
            "-y is not up"
        );
        assert!(
            (camera.intrinsics()[1] / (78.0 / 0.375f64.tan()) - 1.0).abs() < 0.05,
            "{camera:?}"
        );
    }
    // The first photo's observations follow its name.
    let images = desk.read("scene/sparse/0/images.bin");
    let list = &images[images.windows(7).position(|it| it == b"00.png\0").unwrap() + 7..];
    let count = usize::try_from(u64::from_le_bytes(*list.first_chunk().unwrap())).unwrap();
    let mut columns =
        list[8..].chunks(24).take(count).map(|it| f64::from_le_bytes(*it.first_chunk().unwrap()));
    assert!(count > 50 && columns.all(|x| x >= 40.0), "features lie under the mask");
    assert!(desk.fails("poses photos -o scene").contains("--overwrite"));
}

#[test]
fn train_solves_poses_once_and_keeps_them_for_resuming() {
    let desk = Desk::new();
    desk.arc("photos", 10, 0.15);
    assert!(desk.fails("eval SPLATS --scene photos").contains("gausplat poses photos"));
    desk.run("train photos --eval --steps 200 --max-splats 4000 --downscale 2");
    let run = desk.json("info output/photos");
    assert!(run["held_out"]["psnr"].as_f64().unwrap() > 20.0, "{run}");

    let again = "train photos -o output/photos --eval --steps 200 --max-splats 1000 --downscale 8 --overwrite";
    assert!(desk.says(again).contains("keeping its poses"));
    assert!(
        desk.fails("render output/photos/splats.ply -o photos/00.png --overwrite")
            .contains("never replaced")
    );
    std::fs::remove_file(desk.path("photos/09.png")).unwrap();
    assert!(desk.says(again).contains("Placed 9 of 9"));
    assert_eq!(
        desk.json("eval output/photos/splats.ply --split all")["views"].as_array().unwrap().len(),
        9
    );

    std::fs::remove_dir_all(desk.path("photos")).unwrap();
    let resumed =
        desk.command("train photos -o output/photos --resume --steps 202").output().unwrap();
    let said = stderr(&resumed);
    assert!(
        resumed.status.success()
            && said.contains("resuming from step 200")
            && !said.contains("Placed"),
        "{said}"
    );
}

#[test]
fn new_photos_are_not_ignored_and_can_be_added_to_a_run() {
    let desk = Desk::new();
    desk.arc("photos", 7, 0.17);
    let brief = "--steps 200 --max-splats 4000 --downscale 4";
    desk.run(&format!("train photos -o first {brief}"));
    for index in 7..11 {
        photo(place(0.17 * f64::from(index)), [0.0; 3])
            .save(desk.path(format!("photos/{index:02}.png")))
            .unwrap();
    }
    assert!(desk.says("train photos -o first --resume").contains("photos --add-to first"));

    assert!(
        desk.says(&format!("train photos --add-to first -o second {brief}")).contains("11 of 11")
    );
    let cameras = |run: &str| {
        Vec::from_iter(
            Dataset::open(desk.path(run).join("poses"))
                .unwrap()
                .views()
                .iter()
                .map(|it| it.camera().position()),
        )
    };
    let (old, new) = (cameras("first"), cameras("second"));
    assert!(old.iter().zip(&new).all(|(a, b)| distance(*a, *b) < 1e-6));
    let truth = distance(place(0.0), place(1.7)) / distance(place(0.0), place(1.02));
    assert!((distance(new[0], new[10]) / distance(new[0], new[6]) / truth - 1.0).abs() < 0.02);
    let psnr = |run: &str| {
        desk.json(&format!("eval {run}/splats.ply --scene second/poses --split all"))["psnr"]
            .as_f64()
    };
    assert!(psnr("second") > psnr("first"));
    assert!(desk.fails("train photos --add-to second").contains("every photo"));
}

#[test]
fn a_video_is_followed_through_a_blur_that_no_feature_survives() {
    let desk = Desk::new();
    // The camera drifts across the floor, and is far out of focus in the middle.
    let eye = |index: u32| [0.07 * f64::from(index) - 2.0, -1.0, 3.0];
    let frame = |index: u32| {
        let [x, y, _] = eye(index);
        let blur = 6.0 * (1.5 - (index as f32 - 28.0).abs() / 12.0).clamp(0.01, 1.0);
        image::imageops::blur(&photo(eye(index), [x, y + 1.0, 0.0]), blur)
    };
    desk.shoot("frames", (0..57).map(frame));
    desk.film("-i frames/%02d.png -crf 12 -pix_fmt yuv420p -vf pad=208:200:0:22 walk.mp4");
    let report = desk.json("poses walk.mp4 -o scene");
    assert!(
        report["registered"] == report["photos"] && report["seconds"]["following"].is_f64(),
        "{report}"
    );
    let dataset = Dataset::open(desk.path("scene")).unwrap();
    let number = |view: &gausplat::View| view.name()[6..12].parse::<f64>().unwrap();
    let speed = |a: usize, b: usize| {
        let [a, b] = [a, b].map(|it| &dataset.views()[it]);
        distance(a.camera().position(), b.camera().position()) / (number(b) - number(a))
    };
    let last = dataset.views().len() - 1;
    assert!((speed(0, 4) / speed(last - 4, last) - 1.0).abs() < 0.1);
    let rows = image::image_dimensions(desk.path("scene/images").join(dataset.views()[0].name()))
        .unwrap()
        .1;
    assert!((150..=156).contains(&rows), "the bars are left");
}

#[test]
fn a_video_becomes_splats() {
    let desk = Desk::new();
    desk.arc("frames", 14, 0.1);
    desk.film("-i frames/%02d.png -crf 12 -pix_fmt yuv420p walk.mp4");
    desk.run("train walk.mp4 --eval --steps 200 --max-splats 4000 --downscale 2");
    let run = desk.json("info output/walk");
    assert!(run["held_out"]["psnr"].as_f64().unwrap() > 20.0, "{run}");
    assert!(desk.list("output/walk/poses/images").len() >= 10);
}

#[test]
fn a_pan_two_photos_and_two_parts_are_called_what_they_are() {
    let desk = Desk::new();
    desk.shoot("pan", (0..5).map(|it| photo(place(0.0), [0.0, 0.4 * f64::from(it) - 0.8, 0.0])));
    assert!(desk.fails("poses pan -o scene").contains("did not move"));
    desk.arc("two", 2, 0.2);
    assert!(desk.fails("train two").contains("too few photos"));
    assert_eq!(desk.path("scene").read_dir().unwrap().count(), 0);

    // A mirror image shares no feature with its original.
    desk.arc("parts/a", 9, 0.15);
    desk.shoot(
        "parts/b",
        (0..8).map(|it| {
            image::imageops::flip_horizontal(&photo(place(3.0 + 0.15 * f64::from(it)), [0.0; 3]))
        }),
    );
    let report = desk.json("poses parts -o scene");
    assert!(
        report["registered"] == 9 && report["warnings"][0].as_str().unwrap().contains("2 parts"),
        "{report}"
    );
    assert_eq!(report["other_parts"][0]["model"], "sparse/1");
    assert_eq!(desk.json("info scene --model sparse/1")["photos"], 8);
}

#[cfg(unix)]
#[test]
fn ctrl_c_while_solving_leaves_nothing() {
    let desk = Desk::new();
    let run = desk
        .command(&format!("poses {TINY}/images -o scene"))
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    while desk.path("scene").read_dir().map_or(0, Iterator::count) == 0 {
        std::thread::sleep(std::time::Duration::from_millis(1));
    }
    assert_eq!(stop(run, "INT").status.code(), Some(130));
    assert_eq!(desk.path("scene").read_dir().unwrap().count(), 0);
}

#[test]
fn rendered_panoramas_are_known_as_such_and_posed() {
    let desk = Desk::new();
    SPECKS.save(desk.path("floor.ply")).unwrap();
    let stop = |index: u32| [0.35 * f64::from(index) - 0.9, 0.4 * f64::from(index % 2), 1.8];
    // Looking along +y, with z up.
    let frame = |[x, y, z]: [f64; 3]| {
        let matrix = [1.0, 0.0, 0.0, x, 0.0, 0.0, -1.0, y, 0.0, 1.0, 0.0, z, 0.0, 0.0, 0.0, 1.0];
        serde_json::json!({"camera_to_world": matrix, "fov": 90})
    };
    let frames: Vec<_> = (0..6).map(stop).map(frame).collect();
    let path = serde_json::json!({
        "render_width": 512, "render_height": 256, "camera_type": "equirectangular", "camera_path": frames,
    });
    std::fs::write(desk.path("path.json"), path.to_string()).unwrap();
    desk.run("render floor.ply --path path.json -o photos");
    assert_eq!(desk.json("poses photos -o scene")["registered"], 6);
    let info = desk.json("info scene");
    assert!(info["lenses"]["EQUIRECTANGULAR"] == 6 && info["views"] == 36, "{info}");
    let dataset = Dataset::open(desk.path("scene")).unwrap();
    let place = |index: u32| dataset.views()[6 * index as usize].camera().position();
    let scale = distance(stop(0), stop(5)) / distance(place(0), place(5));
    for index in 1..5 {
        assert!(
            (scale * distance(place(0), place(index)) - distance(stop(0), stop(index))).abs()
                < 0.03
        );
    }
}

#[test]
fn a_turntable_in_a_room_is_solved_and_its_subject_masked() {
    let desk = Desk::new();
    let is_on_the_table = |it: &&Splat| it.position[0].hypot(it.position[1]) < 1.5;
    let table = Splats::from(Vec::from_iter(
        SPECKS.as_slice().iter().filter(is_on_the_table).map(|it| Splat { opacity: 3.0, ..*it }),
    ));
    let mut renderer = Renderer::new(&Gpu::open(None).unwrap(), &table).unwrap();
    let (room, mut alphas) = (photo([3.0, 3.0, 5.0], [2.9, 2.5, 0.0]), Vec::new());
    let eye = |index: u32| {
        let (sine, cosine) = (0.17 * f64::from(index)).sin_cos();
        [3.0 * cosine, 3.0 * sine, 3.5]
    };
    let turned = |index: u32| {
        let camera = Camera::looking_at(eye(index), [0.0; 3], [0.0, 0.0, 1.0], SIZE, 0.75);
        let picture = renderer.render(&camera).unwrap();
        let [dark, light] = [0.0, 1.0].map(|it| picture.to_rgb8([it; 3]));
        let through = Vec::from_iter(dark.iter().zip(light).map(|(a, b)| b[2] - a[2]));
        let photo = RgbImage::from_fn(SIZE[0], SIZE[1], |x, y| {
            let index = (y * SIZE[0] + x) as usize;
            let behind = |it: usize| u16::from(room[(x, y)][it]) * u16::from(through[index]) / 255;
            [0, 1, 2].map(|it| dark[index][it].saturating_add(behind(it) as u8)).into()
        });
        alphas.push(through);
        photo
    };
    desk.shoot("photos", (0..10).map(turned));

    let report = desk.json("poses photos -o scene");
    assert!(report["registered"] == 10 && report["turntable"] == true, "{report}");
    let dataset = Dataset::open(desk.path("scene")).unwrap();
    let from_first = |index: usize| {
        distance(dataset.views()[0].camera().position(), dataset.views()[index].camera().position())
    };
    let truth = distance(eye(0), eye(9)) / distance(eye(0), eye(3));
    assert!((from_first(9) / from_first(3) / truth - 1.0).abs() < 0.03);
    for (name, through) in desk.list("scene/masks").iter().zip(alphas) {
        let mask = image::open(desk.path("scene/masks").join(name)).unwrap().into_luma8();
        let wrong = mask.iter().zip(&through).filter(|it| (*it.0 >= 128) == (*it.1 >= 128));
        assert!(wrong.count() < through.len() / 16, "{name}");
    }
    assert_eq!(desk.json("info scene")["masks"], 10);
    assert_eq!(desk.json("info scene --keep-background")["masks"], 0);
}
